#include "xla_handler.h"

#include <cfenv>
#include <map>
#include <mutex>
#include <shared_mutex>

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

#include "failure.h"
#include "xla_attributes.h"
#include "xla_caller.h"

namespace customop::runtime::xla {
namespace {

struct Registry {
  std::shared_mutex mutex;
  std::map<std::string, std::unique_ptr<Target>, std::less<>> targets;
};

// Never destroyed: XLA's threads may still be running programs at exit.
Registry& registry = *new Registry;

Target& FindTarget(std::string_view key) {
  const std::shared_lock lock(registry.mutex);
  const auto found = registry.targets.find(key);
  if (found != registry.targets.end()) return *found->second;
  throw Failure(CUSTOMOP_ERROR_VALUE,
                "this program calls the op " + std::string(key) +
                    ", which is not registered; load the very build that it was exported with, and "
                    "pass that to customop.frameworks.jax.register()");
}

// XLA flushes subnormal numbers to zero. A kernel must give the same bits for every caller.
class KeepSubnormals {
#ifdef __x86_64__
 public:
  // Here <cfenv> would also save the x87 unit, which takes as long as all the rest of a call.
  KeepSubnormals() { _mm_setcsr(saved_ & ~(_MM_FLUSH_ZERO_MASK | _MM_DENORMALS_ZERO_MASK)); }
  ~KeepSubnormals() { _mm_setcsr(saved_); }

 private:
  const unsigned saved_ = _mm_getcsr();
#else
 public:
  KeepSubnormals() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~KeepSubnormals() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
#endif
};

bool AnswerProbe(const CallFrame& frame) {
  Extension* extension = frame.header.extensions;
  while (extension && extension->type != kMetadataExtension) extension = extension->next;
  if (!extension) return false;
  Metadata& metadata = *reinterpret_cast<MetadataExtension*>(extension)->metadata;
  metadata.version = Make<Version>(kMajorVersion, kMinorVersion);
  // Not even on CUDA may XLA record a kernel once and replay it: it may decide on the host.
  metadata.traits = 0;
  return true;
}

CustomopDevice Gpu(const CallFrame& frame) {
  auto request = Make<GetDevice>(frame.context);
  Check(*frame.api, frame.api->get_device(&request), CUSTOMOP_ERROR_KERNEL);
  return {CUSTOMOP_GPU, request.ordinal};
}

int32_t StatusCode(int32_t kind) {
  switch (kind) {
    case CUSTOMOP_ERROR_KERNEL:
      return kUnknown;
    case CUSTOMOP_ERROR_MEMORY:
      return kResourceExhausted;
    case CUSTOMOP_ERROR_UNIMPLEMENTED:
      return kUnimplemented;
    default:
      return kInvalidArgument;
  }
}

Error* Handle(const CallFrame& frame, bool on_gpu) noexcept {
  if (AnswerProbe(frame)) return nullptr;
  Target* target = nullptr;
  try {
    target = &FindTarget(ReadText(frame.attrs, "op"));
    const KeepSubnormals subnormals;
    Execute(frame, *target, on_gpu ? Gpu(frame) : kCpu);
    return nullptr;
  } catch (const std::exception&) {
    const Failure failure = CurrentFailure();
    const std::string message = (target ? target->kernel.name + "(): " : "") + failure.message;
    auto request = Make<CreateError>(message.c_str(), StatusCode(failure.kind));
    return frame.api->create_error(&request);
  }
}

}  // namespace

void Register(const std::string& key, const Kernel& kernel, bool is_gradient,
              std::vector<std::string> contradictions) {
  std::unique_ptr<Target> target(new Target{kernel, is_gradient, std::move(contradictions), {}});
  const std::unique_lock lock(registry.mutex);
  registry.targets.try_emplace(key, std::move(target));
}

Error* HandleOnCpu(CallFrame* frame) { return Handle(*frame, /*on_gpu=*/false); }
Error* HandleOnCuda(CallFrame* frame) { return Handle(*frame, /*on_gpu=*/true); }

}  // namespace customop::runtime::xla
