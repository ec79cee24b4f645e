#include "xla_handler.h"

#include <cfenv>
#include <map>
#include <mutex>
#include <shared_mutex>

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

#include "failure.h"
#include "invocation.h"
#include "xla_attributes.h"
#include "xla_caller.h"

namespace customop::runtime::xla {
namespace {

struct Target {
  Kernel kernel;
  bool is_gradient;
  std::vector<std::string> contradictions;
  Habits habits;
};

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

int32_t FromXla(int32_t dtype) {
  switch (dtype) {
#define CUSTOMOP_ROW_(ours, theirs, code) \
  case code:                              \
    return CUSTOMOP_##ours;
    CUSTOMOP_XLA_DTYPES(CUSTOMOP_ROW_)
#undef CUSTOMOP_ROW_
    default:
      throw Failure(CUSTOMOP_ERROR_TYPE,
                    "XLA's dtype " + std::to_string(dtype) + " is unsupported");
  }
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

// One custom call. It runs the kernel once for each index of the axes that vmap added.
class Execution {
 public:
  Execution(const CallFrame& frame, Target& target, CustomopDevice device)
      : frame_(frame),
        target_(target),
        kernel_(target.kernel),
        device_(device),
        attrs_(Words(frame.attrs, "attrs"), kernel_.attr_types) {
    Words layout(frame.attrs, "layout");
    const int64_t axes = layout.Next();
    RequireWellFormed(frame.results.count > 0 && axes >= 0 && axes < 63 &&
                      axes <= frame.results.items[0]->rank);
    batch_ = frame.results.items[0]->sizes;
    for (int64_t axis = 0; axis < axes; ++axis) index_.push_back(0);
    ReadInputs(layout);
    ReadOutputs(layout);
  }

  void Run() {
    if (std::count(batch_, batch_ + index_.size(), 0)) return;
    do RunOnce();
    while (Advance());
  }

 private:
  using Range = Invocation::Range;

  // An operand or result, without the batch axes.
  struct Slices {
    View first;
    size_t bytes;
    // Bit i is set if it has batch axis i.
    int64_t axes;
  };

  struct Operand {
    Slices slices;
    // For an in-place input, the result that the kernel writes to instead.
    Slices written;
  };

  Slices Slice(const Buffers& buffers, int64_t position, int64_t axes) const {
    RequireWellFormed(position < buffers.count);
    const Buffer& buffer = *buffers.items[position];
    View view{buffer.data, buffer.sizes, buffer.rank, FromXla(buffer.dtype), device_};
    for (size_t axis = 0; axis < index_.size(); ++axis) {
      if (axes >> axis & 1) RequireWellFormed(view.rank-- > 0 && *view.sizes++ == batch_[axis]);
    }
    size_t bytes = ItemSize(view.dtype);
    for (int64_t axis = 0; axis < view.rank; ++axis) bytes *= view.sizes[axis];
    return {view, bytes, axes};
  }

  void ReadInputs(Words& layout) {
    for (const Kernel::Input& input : kernel_.inputs) {
      const int64_t count = layout.Next();
      RequireWellFormed(count == 1 || (input.list && count >= 0) || (input.optional && !count));
      inputs_.push_back({static_cast<int>(operands_.size()), static_cast<int>(count)});
      for (int64_t i = 0; i < count; ++i) {
        operands_.push_back({Slice(frame_.operands, operands_.size(), layout.Next()), {}});
      }
    }
  }

  void ReadOutputs(Words& layout) {
    int64_t position = 0;
    for (const Kernel::Output& output : kernel_.outputs) {
      const int count = static_cast<int>(layout.Next());
      outputs_.push_back({static_cast<int>(results_.size()), count});
      if (output.inplace) RequireWellFormed(std::max(count, 0) == inputs_[output.follows].size);
      for (int i = 0; i < count; ++i) {
        const Slices result = layout.Next() ? Slice(frame_.results, position++, -1) : Slices{};
        if (output.inplace) {
          Operand& operand = operands_[inputs_[output.follows].begin + i];
          RequireWellFormed(Wanted(result) && result.bytes == operand.slices.bytes);
          operand.written = result;
        } else {
          results_.push_back(result);
        }
      }
    }
  }

  static bool Wanted(const Slices& result) { return result.first.dtype != CUSTOMOP_UNDEFINED; }

  View Current(const Slices& slices) const {
    size_t offset = 0;
    for (size_t axis = 0; axis < index_.size(); ++axis) {
      if (slices.axes >> axis & 1) offset = offset * batch_[axis] + index_[axis];
    }
    View view = slices.first;
    view.data = static_cast<char*>(view.data) + offset * slices.bytes;
    return view;
  }

  bool Advance() {
    for (size_t axis = index_.size(); axis-- > 0; index_[axis] = 0) {
      if (++index_[axis] < batch_[axis]) return true;
    }
    return false;
  }

  CUSTOMOP_HOT_PATH void RunOnce() {
    XlaCaller caller(frame_, device_, target_.habits);
    for (const Slices& result : results_) {
      if (Wanted(result)) caller.Offer(Current(result).data, result.bytes, result.first.dtype);
    }
    Invocation invocation(kernel_);
    for (const Range& input : inputs_) {
      for (int i = 0; i < input.size; ++i)
        invocation.AddTensor(Prepare(operands_[input.begin + i]));
      invocation.EndInput();
    }
    invocation.Run(attrs_.data());

    size_t buffer = 0;
    for (size_t output = 0; output < outputs_.size(); ++output) {
      if (!kernel_.outputs[output].inplace) Collect(invocation, output, caller, buffer);
    }
    caller.Deliver();
  }

  View Prepare(const Operand& operand) const {
    View view = Current(operand.slices);
    if (!Wanted(operand.written)) return view;
    void* written = Current(operand.written).data;
    if (written != view.data && operand.slices.bytes) {
      CopyBytes(written, device_, view.data, device_, operand.slices.bytes, /*blocking=*/false);
    }
    view.data = written;
    return view;
  }

  // A grad op may give a gradient that nobody asked for, and may leave out one that is zero.
  void Collect(Invocation& invocation, size_t output, XlaCaller& caller, size_t& buffer) const {
    const Range expected = outputs_[output];
    const Range actual = invocation.OutputRange(output);
    if (kernel_.outputs[output].list && expected.size != actual.size &&
        !(target_.is_gradient && std::min(expected.size, actual.size) < 0)) {
      Contradict(output, SpellList(expected.size), SpellList(actual.size));
    }
    for (int i = 0; i < std::max(expected.size, actual.size); ++i) {
      TensorRef tensor = i < actual.size ? invocation.TakeResult(actual.begin + i) : nullptr;
      if (i >= expected.size || !Wanted(results_[expected.begin + i])) {
        if (tensor && !target_.is_gradient) Contradict(output, "None", Spell(*tensor));
        continue;
      }
      const View& view = results_[expected.begin + i].first;
      if (!tensor && target_.is_gradient) tensor = Zeros(view);
      if (!tensor || !Fits(*tensor, view)) {
        Contradict(output, DataTypeName(DataType(view.dtype)) + Spell(view.sizes, view.rank),
                   tensor ? Spell(*tensor) : "None");
      }
      caller.Assign(buffer++, std::move(tensor));
    }
  }

  static std::string SpellList(int size) {
    return size < 0 ? "None" : "a list of " + std::to_string(size);
  }

  static bool Fits(const Tensor& tensor, const View& view) {
    return tensor.dtype == view.dtype && tensor.shape.rank == view.rank &&
           std::equal(view.sizes, view.sizes + view.rank, tensor.shape.sizes);
  }

  static TensorRef Zeros(const View& view) {
    TensorRef tensor = Tensor::Create(view.sizes, view.rank, view.dtype, view.device);
    const double zero = 0;
    tensor->Fill({CUSTOMOP_FLOAT64, 1, &zero});
    return tensor;
  }

  [[noreturn]] CUSTOMOP_OFF_PATH void Contradict(size_t output, const std::string& expected,
                                                 const std::string& actual) const {
    std::string message = target_.contradictions[output];
    message.replace(message.find(kExpectedMark), 1, expected);
    message.replace(message.find(kActualMark), 1, actual);
    throw Failure(CUSTOMOP_ERROR_KERNEL, message);
  }

  const CallFrame& frame_;
  Target& target_;
  const Kernel& kernel_;
  const CustomopDevice device_;
  const AttrValues attrs_;
  const int64_t* batch_;
  InlineVector<int64_t> index_;
  InlineVector<Range> inputs_;
  InlineVector<Range> outputs_;
  InlineVector<Operand> operands_;
  // One for each tensor of each output that is not in-place.
  InlineVector<Slices> results_;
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
    Execution(frame, *target, on_gpu ? Gpu(frame) : kCpu).Run();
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
