// customop under Paddle's namespaces, with the headers that Paddle's sources take for granted.
#pragma once

#include <algorithm>
#include <cassert>
#include <cfloat>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <iostream>
#include <limits>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <sstream>
#include <string>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#ifdef PADDLE_WITH_CUDA
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
using gpuDeviceProp = cudaDeviceProp;
using gpuError_t = cudaError_t;
using gpuEvent_t = cudaEvent_t;
using gpuStream_t = cudaStream_t;
constexpr gpuError_t gpuSuccess = cudaSuccess;
#endif

#include "customop/blob.h"
#include "customop/devices.h"
#include "customop/extension.h"
#include "customop/math.h"
#include "customop/std_numbers.h"
#include "paddle/common/hostdevice.h"
#include "paddle/common/macros.h"

namespace paddle {
using namespace ::customop;
// Inside this namespace, these hide a source's global names rather than clash with them.
using ::customop::DataType, ::customop::optional, ::customop::Place, ::customop::Tensor;
using Deleter = std::function<void(void*)>;
namespace experimental {
using namespace ::customop;
using namespace ::customop::math;
}  // namespace experimental
namespace platform {
using namespace ::customop;
using namespace ::customop::devices;
}  // namespace platform
}  // namespace paddle

namespace phi {
using namespace ::customop;
namespace dtype {
using namespace ::customop;
}
namespace backends::gpu {
using namespace ::customop::devices;
}
#ifdef PADDLE_WITH_CUDA
using ::gpuDeviceProp, ::gpuError_t, ::gpuEvent_t, ::gpuStream_t;
#endif
}  // namespace phi

namespace common {
using namespace ::customop;
}
