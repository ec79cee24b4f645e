#include "host.h"

#include <utility>

#include "array_math.h"
#include "blob.h"
#include "failure.h"
#include "gpu.h"
#include "interpreter.h"
#include "thread_pool.h"

namespace customop::runtime {
namespace {

thread_local Failure last_failure{0, ""};
thread_local std::string last_text;

CUSTOMOP_OFF_PATH void NoteFailure() { last_failure = CurrentFailure(); }

[[noreturn]] CUSTOMOP_OFF_PATH void ThrowLastFailure() {
  Failure failure = std::exchange(last_failure, Failure(0, ""));
  if (failure.kind == 0) throw Failure(CUSTOMOP_ERROR_KERNEL, "failed without setting an error");
  throw failure;
}

// No exception may cross into a library.
template <class Body>
int Guarded(Body&& body) noexcept {
  try {
    body();
    return 0;
  } catch (const std::exception&) {
    NoteFailure();
    return 1;
  }
}

template <class Body>
CustomopTensor* Made(Body&& body) noexcept {
  CustomopTensor* tensor = nullptr;
  Guarded([&] { tensor = body().release(); });
  return tensor;
}

Tensor& Whole(const CustomopTensor* tensor) {
  return static_cast<Tensor&>(const_cast<CustomopTensor&>(*tensor));
}

// Errors are per thread, so the first is carried back from whichever thread met it.
void ParallelForOrThrow(int64_t begin, int64_t end, int64_t grain, RangeBody body, void* context) {
  struct Errand {
    RangeBody body;
    void* context;
    std::atomic<bool> failed{false};
    Failure failure{0, ""};
  } errand{body, context};
  const auto run = [](void* context, int64_t first, int64_t last) {
    Errand& errand = *static_cast<Errand*>(context);
    const int status = errand.body(errand.context, first, last);
    if (status && !errand.failed.exchange(true)) std::swap(errand.failure, last_failure);
    return status;
  };
  const auto loop = [&] {
    if (!ParallelFor(begin, end, grain, run, &errand)) throw errand.failure;
  };
  if (!HoldsGil()) return loop();
  // The caller is a pybind11 function, and array math on the other threads would wait for it.
  const PythonScope python;
  WithoutGil(loop);
}

constexpr CustomopHost MakeHost() {
  CustomopHost host{};
  host.size = sizeof host;
  host.version = CUSTOMOP_ABI_VERSION;

  host.set_error = [](int32_t kind, const char* message) {
    Guarded([&] { last_failure = Failure(kind, message ? message : ""); });
  };
  host.last_error = [](int32_t* kind) {
    if (kind) *kind = last_failure.kind;
    return last_failure.what();
  };
  host.format = [](const char* pattern, const CustomopValue* values, int64_t count) {
    const bool failed = Guarded([&] { last_text = Format(pattern, values, count); });
    return failed ? last_failure.what() : last_text.c_str();
  };

  host.create = [](const int64_t* sizes, int64_t rank, int32_t dtype, CustomopDevice device)
                    CUSTOMOP_HOT_PATH {
                      return Made([&] {
                        TensorRef tensor = Tensor::Create(sizes, rank, dtype, device);
                        Reserve::Offer(*tensor);
                        return tensor;
                      });
                    };
  host.view = [](CustomopTensor* base, int64_t offset, const int64_t* sizes, int64_t rank) {
    return Made([&] { return ViewOf(Whole(base), offset, sizes, rank); });
  };
  host.retain = [](CustomopTensor* tensor) { Reserve::Retain(Whole(tensor)); };
  host.release = [](CustomopTensor* tensor) { Reserve::Release(Whole(tensor)); };
  host.reshape = [](CustomopTensor* tensor, const int64_t* sizes, int64_t rank) {
    return Guarded([&] { Whole(tensor).Reshape(sizes, rank); });
  };
  host.allocate = [](CustomopTensor* tensor, int32_t dtype, CustomopDevice device) {
    return Guarded([&] { Whole(tensor).Allocate(dtype, device); });
  };
  host.copy = [](CustomopTensor* target, const CustomopTensor* source, int blocking) {
    return Guarded([&] {
      const Tensor& values = UpToDate(Whole(source));
      WriteThrough(Whole(target), [&] { Whole(target).CopyFrom(values, blocking); });
    });
  };
  host.fill = [](CustomopTensor* target, const CustomopValue* value) {
    return Guarded([&] { WriteThrough(Whole(target), [&] { Whole(target).Fill(*value); }); });
  };

  host.current_gpu = [] {
    int32_t device = 0;
    Guarded([&] { device = gpu::CurrentDevice(); });
    return device;
  };
  host.stream = [](CustomopDevice device, void** stream) {
    return Guarded([&] { *stream = Caller::Current().Stream(device); });
  };

  host.return_tensor = [](CustomopCall* call, CustomopTensor* tensor) {
    return Guarded([&] {
      TensorRef result(static_cast<Tensor*>(tensor));
      if (result) Reserve::Close(*result);
      // A result is no longer a view, so it need not keep its base alive.
      if (result && result->origin && UpToDate(*result).Unique()) result->origin.reset();
      Call::From(call).TakeTensor(std::move(result));
    });
  };
  host.return_shape = [](CustomopCall* call, const int64_t* sizes, int64_t rank) {
    return Guarded([&] { Call::From(call).TakeShape(sizes, rank); });
  };
  host.return_dtype = [](CustomopCall* call, int32_t dtype) {
    return Guarded([&] { Call::From(call).TakeDtype(dtype); });
  };

  host.parallel_for = [](int64_t begin, int64_t end, int64_t grain, RangeBody body, void* context) {
    return Guarded([&] { ParallelForOrThrow(begin, end, grain, body, context); });
  };
  host.compute = [](const char* function, const CustomopValue* args, int64_t num_args,
                    CustomopTensor** results, int64_t num_results) {
    return Guarded([&] { Compute(function, args, num_args, results, num_results); });
  };
  host.wrap = [](void* data, const int64_t* sizes, int64_t rank, int32_t dtype,
                 CustomopDevice device, void (*release)(void*), void* context) {
    return Made([&] { return WrapBlob({data, sizes, rank, dtype, device}, release, context); });
  };
  return host;
}

[[noreturn]] void RefuseResult(const char* what) {
  throw Failure(CUSTOMOP_ERROR_KERNEL,
                std::string("a function returned ") + what +
                    "; kernels return tensors, shape functions shapes, and dtype functions dtypes");
}

}  // namespace

const CustomopHost kHost = MakeHost();

void Call::Run(const CustomopFunction& function, const CustomopValue* arguments, size_t count) {
  size = sizeof(CustomopCall);
  num_args = static_cast<int32_t>(count);
  args = arguments;
  host = &kHost;
  context = function.context;
  Reserve reserve;
  if (function.run(this) != 0) ThrowLastFailure();
}

void Call::TakeTensor(TensorRef) { RefuseResult("a tensor"); }
void Call::TakeShape(const int64_t*, int64_t) { RefuseResult("a shape"); }
void Call::TakeDtype(int32_t) { RefuseResult("a dtype"); }

}  // namespace customop::runtime
