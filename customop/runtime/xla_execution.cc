#include "xla_execution.h"

#include "failure.h"
#include "invocation.h"
#include "xla_attributes.h"

namespace customop::runtime::xla {
namespace {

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

  void RunOnce() {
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

  [[noreturn]] void Contradict(size_t output, const std::string& expected,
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

}  // namespace

void Execute(const CallFrame& frame, Target& target, CustomopDevice device) {
  Execution(frame, target, device).Run();
}

}  // namespace customop::runtime::xla
