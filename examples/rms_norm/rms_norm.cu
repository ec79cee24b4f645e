// The GPU half of RMSNorm: one block of threads for each row.
#include "rms_norm.h"

constexpr int kThreads = 256;

// The sum of every thread's value, given to all the threads of the block.
template <class W>
__device__ W BlockSum(W value) {
  __shared__ W warps[kThreads / 32];
  for (int step = 16; step; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  __syncthreads();
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
  __syncthreads();
  W total = 0;
  for (W warp : warps) total += warp;
  return total;
}

template <class T, class W = Wide<T>>
__device__ W InverseRmsOfRow(Problem problem, const T* x) {
  W squares = 0;
  for (int64_t i = threadIdx.x; i < problem.width; i += kThreads) squares += W(x[i]) * W(x[i]);
  return 1 / sqrt(BlockSum(squares) / problem.width + W(problem.eps));
}

template <class T, class W = Wide<T>>
__global__ void ForwardKernel(Problem problem, const T* x, const T* weight, T* out) {
  const int64_t start = blockIdx.x * problem.width;
  const W scale = InverseRmsOfRow(problem, x + start);
  for (int64_t i = threadIdx.x; i < problem.width; i += kThreads) {
    out[start + i] = W(x[start + i]) * scale * W(weight[i]);
  }
}

template <class T, class W = Wide<T>>
__global__ void InputGradKernel(Problem problem, const T* x, const T* weight, const T* dy, T* dx,
                                W* scales) {
  const int64_t start = blockIdx.x * problem.width;
  x += start, dy += start, dx += start;
  const W scale = InverseRmsOfRow(problem, x);
  W product = 0;
  for (int64_t i = threadIdx.x; i < problem.width; i += kThreads)
    product += W(dy[i]) * W(weight[i]) * W(x[i]);
  const W along_x = BlockSum(product) * scale * scale / problem.width;
  for (int64_t i = threadIdx.x; i < problem.width; i += kThreads) {
    dx[i] = (W(dy[i]) * W(weight[i]) - W(x[i]) * along_x) * scale;
  }
  if (threadIdx.x == 0) scales[blockIdx.x] = scale;
}

template <class T, class W>
__global__ void PartialSumsKernel(Problem problem, const T* x, const T* dy, const W* scales,
                                  W* sums) {
  const int64_t first = blockIdx.x * kRowsPerSum;
  for (int64_t i = blockIdx.y * kThreads + threadIdx.x; i < problem.width;
       i += gridDim.y * kThreads) {
    W sum = 0;
    for (int64_t row = first; row < first + kRowsPerSum && row < problem.rows; ++row) {
      sum += W(dy[row * problem.width + i]) * W(x[row * problem.width + i]) * scales[row];
    }
    sums[blockIdx.x * problem.width + i] = sum;
  }
}

template <class T, class W>
__global__ void WeightGradKernel(int64_t count, int64_t width, const W* sums, T* dweight) {
  const int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i >= width) return;
  W total = 0;
  for (int64_t sum = 0; sum < count; ++sum) total += sums[sum * width + i];
  dweight[i] = total;
}

void ForwardOnGpu(Problem problem, const Tensor& x, const Tensor& weight, Tensor& out) {
  PD_CHECK(problem.rows <= INT32_MAX, "x has too many rows");
  if (problem.rows == 0) return;
  PD_DISPATCH_FLOATING_AND_HALF_TYPES(x.dtype(), "rms_norm", [&] {
    ForwardKernel<<<problem.rows, kThreads, 0, x.stream()>>>(
        problem, x.data<data_t>(), weight.data<data_t>(), out.data<data_t>());
  });
}

void BackwardOnGpu(Problem problem, const Tensor& x, const Tensor& weight, const Tensor& dy,
                   Tensor& dx, Tensor& dweight) {
  if (problem.width == 0) return;
  const int64_t columns = (problem.width + kThreads - 1) / kThreads;
  PD_DISPATCH_FLOATING_AND_HALF_TYPES(x.dtype(), "rms_norm_grad", [&] {
    using W = Wide<data_t>;
    // Temporaries come from the caller's allocator, so they may go while the kernels are queued.
    const auto wide = customop::CppTypeToDataType<W>::Type();
    Tensor scales = customop::empty({problem.rows}, wide, x.place());
    Tensor sums = customop::empty({problem.sums(), problem.width}, wide, x.place());
    if (problem.rows) {
      InputGradKernel<<<problem.rows, kThreads, 0, x.stream()>>>(
          problem, x.data<data_t>(), weight.data<data_t>(), dy.data<data_t>(), dx.data<data_t>(),
          scales.data<W>());
      const dim3 grid(problem.sums(), columns < 1024 ? columns : 1024);
      PartialSumsKernel<<<grid, kThreads, 0, x.stream()>>>(
          problem, x.data<data_t>(), dy.data<data_t>(), scales.data<W>(), sums.data<W>());
    }
    WeightGradKernel<<<columns, kThreads, 0, x.stream()>>>(problem.sums(), problem.width,
                                                           sums.data<W>(), dweight.data<data_t>());
  });
}
