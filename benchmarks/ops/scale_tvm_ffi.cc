// scale.cc and scale.cu for tvm-ffi, whose callers allocate the output. It is copied to a .cu file
// for the CUDA build.
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>

#ifdef __CUDACC__
#include <tvm/ffi/extra/c_env_api.h>

template <class T>
__global__ void ScaleKernel(const T* in, T* out, T factor, int64_t n) {
  const int64_t i = blockIdx.x * int64_t{blockDim.x} + threadIdx.x;
  if (i < n) out[i] = in[i] * factor;
}
#endif

template <class T>
void ScaleAs(tvm::ffi::TensorView x, tvm::ffi::TensorView out, T factor) {
  const T* in = static_cast<const T*>(x.data_ptr());
  T* result = static_cast<T*>(out.data_ptr());
  const int64_t n = x.numel();
#ifdef __CUDACC__
  auto stream = static_cast<cudaStream_t>(TVMFFIEnvGetStream(kDLCUDA, x.device().device_id));
  if (n != 0) ScaleKernel<<<(n + 255) / 256, 256, 0, stream>>>(in, result, factor, n);
#else
  for (int64_t i = 0; i < n; ++i) result[i] = in[i] * factor;
#endif
}

void Scale(tvm::ffi::TensorView x, tvm::ffi::TensorView out, double a) {
  if (x.dtype().code != kDLFloat || x.dtype().bits < 32) {
    TVM_FFI_THROW(TypeError) << "scale needs float32 or float64";
  }
  x.dtype().bits == 32 ? ScaleAs(x, out, static_cast<float>(a)) : ScaleAs(x, out, a);
}

TVM_FFI_DLL_EXPORT_TYPED_FUNC(scale, Scale);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(scale_grad, Scale);
