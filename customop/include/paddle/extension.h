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
using gpuStream_t = cudaStream_t;
#endif

#include "customop/extension.h"

namespace paddle {
using namespace ::customop;
namespace experimental {
using namespace ::customop;
}
}  // namespace paddle

namespace phi {
using namespace ::customop;
namespace dtype {
using namespace ::customop;
}
}  // namespace phi

namespace common {
using namespace ::customop;
}
