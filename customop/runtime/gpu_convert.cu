// `make ptx` compiles this into gpu_convert.ptx.h, so that installing customop needs no nvcc.
#include "gpu_convert.h"

extern "C" __global__ void customop_convert(customop::runtime::gpu::Conversion conversion) {
  const int64_t threads = int64_t{gridDim.x} * blockDim.x;
#pragma unroll 1
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < conversion.count;
       i += threads) {
    ConvertOne(conversion, i);
  }
}
