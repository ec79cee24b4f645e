// out = x * a on float32, written to keep a GPU's memory busy. Both contenders launch this.
#include <cstdint>

// Sixteen bytes for each thread: narrower loads leave much of the bandwidth unused.
__global__ void ScaleByFours(const float* in, float* out, float a, int64_t count, bool aligned) {
  const int64_t first = 4 * (blockIdx.x * int64_t{blockDim.x} + threadIdx.x);
  if (aligned && first + 4 <= count) {
    const float4 x = *reinterpret_cast<const float4*>(in + first);
    *reinterpret_cast<float4*>(out + first) = {x.x * a, x.y * a, x.z * a, x.w * a};
  } else {
    for (int64_t i = first; i < first + 4 && i < count; ++i) out[i] = in[i] * a;
  }
}

void LaunchScale(const float* in, float* out, float a, int64_t count, cudaStream_t stream) {
  const bool aligned =
      (reinterpret_cast<uintptr_t>(in) | reinterpret_cast<uintptr_t>(out)) % 16 == 0;
  if (count) ScaleByFours<<<(count + 1023) / 1024, 256, 0, stream>>>(in, out, a, count, aligned);
}
