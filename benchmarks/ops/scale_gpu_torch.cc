// Launches scale_launch.cu from a pybind11 extension of PyTorch's.
#include <ATen/ops/empty_like.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/csrc/utils/pybind.h>

void LaunchScale(const float* in, float* out, float a, int64_t count, cudaStream_t stream);

at::Tensor Scale(const at::Tensor& given, double a) {
  const c10::cuda::CUDAGuard guard(given.device());
  const at::Tensor x = given.contiguous();
  at::Tensor out = at::empty_like(x);
  LaunchScale(x.data_ptr<float>(), out.data_ptr<float>(), a, x.numel(),
              c10::cuda::getCurrentCUDAStream());
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return out;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("scale", &Scale); }
