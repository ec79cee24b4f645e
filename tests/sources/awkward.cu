// The awkward ops for both devices, and ops that only make sense on a GPU.
#include "awkward.cc"

template <class T>
__global__ void SumKernel(const T* x, int64_t count, T* total) {
  for (int64_t i = threadIdx.x; i < count; i += blockDim.x) customop::CudaAtomicAdd(total, x[i]);
}

Tensor AtomicSum(const Tensor& x) {
  Tensor total = customop::zeros({}, x.dtype(), x.place());
  const auto launch = [&](auto* sum) {
    using T = std::remove_pointer_t<decltype(sum)>;
    SumKernel<<<1, 64, 0, x.stream()>>>(x.data<T>(), x.numel(), sum);
  };
  if (x.dtype() == DataType::INT64) {
    launch(total.data<int64_t>());
  } else {
    PD_DISPATCH_FLOATING_AND_COMPLEX_AND_2_TYPES(DataType::FLOAT16, DataType::BFLOAT16, x.dtype(),
                                                 "atomic_sum",
                                                 [&] { launch(total.data<data_t>()); });
  }
  return total;
}
PD_BUILD_OP(atomic_sum).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(AtomicSum));

template <class T>
struct SquarePlusSelf {
  const T* x;
  T* out;
  CUSTOMOP_HOST_DEVICE void operator()(int64_t i) const { out[i] = x[i] * x[i] + x[i]; }
};

// x * x + x in the arithmetic of a small float type.
template <class T>
bool TrySquarePlusSelf(const Tensor& x, Tensor& out) {
  if (x.dtype() != customop::CppTypeToDataType<T>::Type()) return false;
  ForEach(out, SquarePlusSelf<T>{x.data<T>(), out.data<T>()});
  return true;
}
Tensor SmallArithmetic(const Tensor& x) {
  using namespace customop;
  Tensor out = empty_like(x);
  PD_CHECK(TrySquarePlusSelf<float16>(x, out) || TrySquarePlusSelf<bfloat16>(x, out) ||
           TrySquarePlusSelf<float8_e4m3fn>(x, out) || TrySquarePlusSelf<float8_e5m2>(x, out));
  return out;
}
PD_BUILD_OP(small_arithmetic)
    .Inputs({"X"})
    .Outputs({"Out"})
    .SetKernelFn(PD_KERNEL(SmallArithmetic));

// No GPU has blocks this large.
Tensor BadLaunch(const Tensor& x) {
  SumKernel<float><<<1, 1 << 20, 0, x.stream()>>>(nullptr, 0, nullptr);
  return customop::empty_like(x);
}
PD_BUILD_OP(bad_launch).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(BadLaunch));
