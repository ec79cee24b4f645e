#include "invocation.h"

#include <numeric>
#include <optional>

#include "failure.h"
#include "gpu.h"

namespace customop::runtime {
namespace {

// The number of tensors in a list output that follows no input: whatever the kernel has left.
constexpr int kRemaining = -2;

void Replace(Tensor*& slot, TensorRef tensor) {
  if (slot) slot->Release();
  slot = tensor.release();
}

void ReleaseAll(InlineVector<Tensor*>& tensors) {
  for (Tensor* tensor : tensors) {
    if (tensor) tensor->Release();
  }
  tensors.clear();
}

void Append(InlineVector<Tensor*>& tensors, TensorRef tensor) {
  tensors.push_back(tensor.get());
  tensor.release();
}

bool OnInput(const Tensor* tensor) {
  return tensor && tensor->data && tensor->storage()->lent &&
         static_cast<Loan*>(tensor->storage())->input;
}

}  // namespace

void Invocation::Close(void (*kept)(void*, Loan&), void* context) {
  ReleaseAll(results_);
  ReleaseAll(slots_);
  for (const Lent& lent : lent_) {
    if (lent.home) lent.home->Release();
    if (!lent.loan) continue;
    if (kept && !lent.loan->Unique()) kept(context, *lent.loan);
    lent.loan->End();
  }
  lent_.clear();
}

void Invocation::AddTensor(const View& view) {
  lent_.push_back({});
  Lent& lent = lent_[lent_.size() - 1];
  auto [tensor, loan] = Tensor::Borrow(view);
  lent.loan = loan;
  if (kernel_.inputs[inputs_.size()].written) {
    lent.home = tensor->Slice(0, view.sizes, view.rank).release();
  }
  Append(slots_, std::move(tensor));
}

void Invocation::EndInput() {
  const int size = static_cast<int>(slots_.size()) - next_input_;
  inputs_.push_back(
      {next_input_, size == 0 && kernel_.inputs[inputs_.size()].optional ? -1 : size});
  next_input_ += size;
}

void Invocation::Run(const CustomopValue* attrs) {
  const bool uses_gpu =
      kernel_.built_with_cuda || std::any_of(slots_.begin(), slots_.end(), [](Tensor* input) {
        return input->device.type == CUSTOMOP_GPU;
      });
  if (uses_gpu) {
    RunWithCuda(attrs);
  } else {
    RunKernel(attrs);
  }
}

CUSTOMOP_OFF_PATH void Invocation::RunWithCuda(const CustomopValue* attrs) {
  const uint64_t uses = gpu::Uses();
  std::optional<gpu::Scope> scope;
  if (const int32_t device = InputsGpu(); device >= 0) scope.emplace(device);

  // Asking starts the library's CUDA runtime, so a call that stays on the CPU does not. Asking also
  // clears the error, which would otherwise be raised by some later call.
  const CustomopLibrary& library = *kernel_.function.library;
  const auto launch_error = [&] {
    return gpu::Uses() != uses && library.cuda_last_error ? library.cuda_last_error() : 0;
  };
  try {
    RunKernel(attrs);
  } catch (const Failure&) {
    launch_error();
    throw;
  }
  if (const int error = launch_error()) {
    throw Failure(CUSTOMOP_ERROR_KERNEL,
                  "CUDA error " + std::to_string(error) + ": " + library.cuda_error_string(error));
  }
}

void Invocation::RunKernel(const CustomopValue* attrs) {
  if (kernel_.writes) SeparateWrites();
  if (kernel_.takes_outputs) AddOutputSlots();
  // What absent arguments point to.
  slots_.push_back(nullptr);

  InlineVector<CustomopValue> arguments(kernel_.params.size());
  CustomopValue* argument = arguments.data();
  for (Kernel::Param param : kernel_.params) *argument++ = Argument(param, attrs);
  Call::Run(kernel_.function, arguments.data(), arguments.size());

  const bool complete = kernel_.simple && results_.size() == kernel_.outputs.size() &&
                        std::all_of(results_.begin(), results_.end(),
                                    [](Tensor* result) { return result && result->data; });
  if (!complete) SettleResults();

  for (size_t i = 0; i < lent_.size(); ++i) {
    if (!lent_[i].loan->EndWith(slots_[i])) continue;
    lent_[i].loan = nullptr;
    slots_[i] = nullptr;
  }
  ReleaseAll(slots_);
}

CUSTOMOP_OFF_PATH void Invocation::SettleResults() {
  if (kernel_.takes_outputs && results_.size() == 0) {
    for (size_t i = lent_.size(); i + 1 < slots_.size(); ++i) {
      Append(results_, TensorRef(std::exchange(slots_[i], nullptr)));
    }
  }
  // A kernel may leave out its in-place outputs, and those that follow an absent input.
  if (!MatchResults(false, true) && !MatchResults(true, true) && !MatchResults(false, false) &&
      !MatchResults(true, false)) {
    std::string names;
    for (const Kernel::Output& output : kernel_.outputs) {
      const int size = OutputSize(output);
      names += (names.empty() ? "" : ", ") + output.name +
               (output.list && size >= 0 ? " (a list of " + std::to_string(size) + ")" : "");
    }
    Fail(CUSTOMOP_ERROR_KERNEL, [&] {
      return "the kernel returned " + std::to_string(results_.size()) +
             " tensors, but the op declares " + std::to_string(kernel_.outputs.size()) +
             " outputs: {" + names + "}" +
             (results_.size() ? "" : "; one that is written in place needs SetInplaceMap");
    });
  }
  CheckResults();
  if (kernel_.writes) CompleteWrites();
}

void Invocation::MakeResultsExclusive() {
  for (Tensor*& result : results_) {
    if (result && !result->Exclusive()) Replace(result, result->Clone());
  }
}

CUSTOMOP_HOT_PATH void Invocation::TakeTensor(TensorRef tensor) {
  Append(results_, std::move(tensor));
}

int32_t Invocation::InputsGpu() const {
  const auto where = [&](size_t i) { return InputName(i) + " is on " + Spell(slots_[i]->device); };
  std::optional<size_t> first;
  for (size_t i = 0; i < lent_.size(); ++i) {
    if (slots_[i]->device.type != CUSTOMOP_GPU) continue;
    if (!kernel_.built_with_cuda) {
      throw Failure(CUSTOMOP_ERROR_VALUE, where(i) +
                                              ", but the library was built without CUDA; add a .cu "
                                              "source, or move the tensor to the CPU");
    }
    if (!first) first = i;
    if (slots_[i]->device.id != slots_[*first]->device.id) {
      throw Failure(CUSTOMOP_ERROR_VALUE,
                    where(*first) + ", but " + where(i) + "; move them to one GPU");
    }
  }
  return first ? slots_[*first]->device.id : -1;
}

// The kernel reads what the caller passed, even where it writes to the same memory.
CUSTOMOP_OFF_PATH void Invocation::SeparateWrites() {
  if (lent_.size() < 2) return;
  // In order of address, because an optimiser's op writes to thousands of tensors.
  InlineVector<size_t> order(lent_.size());
  std::iota(order.begin(), order.end(), 0);
  const auto loan = [&](size_t i) -> const Loan& { return *lent_[i].loan; };
  std::sort(order.begin(), order.end(),
            [&](size_t a, size_t b) { return loan(a).data < loan(b).data; });

  for (const size_t* lower = order.begin(); lower != order.end(); ++lower) {
    const char* end = loan(*lower).data + loan(*lower).bytes;
    for (const size_t* upper = lower + 1; upper != order.end() && loan(*upper).data < end;
         ++upper) {
      if (loan(*upper).bytes && loan(*upper).device == loan(*lower).device) {
        Separate(std::min(*lower, *upper), std::max(*lower, *upper));
      }
    }
  }
}

void Invocation::Separate(size_t first, size_t second) {
  if (lent_[first].home && lent_[second].home) {
    Fail(CUSTOMOP_ERROR_VALUE, [&] {
      return InputName(first) + " and " + InputName(second) +
             " share memory, and the op writes to both; pass separate arrays";
    });
  }
  if (!lent_[first].home && !lent_[second].home) return;
  Tensor*& read = slots_[lent_[first].home ? second : first];
  if (OnInput(read)) Replace(read, read->Clone());
}

CUSTOMOP_OFF_PATH void Invocation::AddOutputSlots() {
  const int32_t gpu = InputsGpu();
  const CustomopDevice device = gpu < 0 ? kCpu : CustomopDevice{CUSTOMOP_GPU, gpu};
  for (const Kernel::Output& output : kernel_.outputs) {
    if (output.inplace) {
      outputs_.push_back(inputs_[output.follows]);
      continue;
    }
    const int size = OutputSize(output);
    outputs_.push_back({static_cast<int>(slots_.size()), size});
    if (size < 0) slots_.push_back(nullptr);
    for (int i = 0; i < size; ++i) {
      Append(slots_, Tensor::Create(nullptr, 0, CUSTOMOP_UNDEFINED, device));
    }
  }
}

CustomopValue Invocation::Argument(Kernel::Param param, const CustomopValue* attrs) const {
  if (param.source == Kernel::Param::kAttr) return attrs[param.index];
  const bool input = param.source == Kernel::Param::kInput;
  const Range range = (input ? inputs_ : outputs_)[param.index];
  const bool list = input ? kernel_.inputs[param.index].list : kernel_.outputs[param.index].list;
  const uint32_t type = (input ? CUSTOMOP_TENSOR : CUSTOMOP_OUTPUT) | (list ? CUSTOMOP_LIST : 0);
  return {type, range.size, range.size < 0 ? slots_.end() - 1 : slots_.data() + range.begin};
}

int Invocation::OutputSize(const Kernel::Output& output) const {
  if (output.follows >= 0) return inputs_[output.follows].size;
  return output.list ? kRemaining : 1;
}

// Tries one reading of the flat results. An absent output takes one place, if it is there at all.
bool Invocation::MatchResults(bool with_inplace, bool with_absent) {
  const auto places = [&](const Kernel::Output& output) {
    const int size = OutputSize(output);
    if (output.inplace && !with_inplace) return 0;
    return size == -1 ? int{with_absent} : size;
  };
  int remaining = static_cast<int>(results_.size());
  bool open = false;
  for (const Kernel::Output& output : kernel_.outputs) {
    const int count = places(output);
    if (count == kRemaining) {
      open = true;
    } else {
      remaining -= count;
    }
  }
  if (open ? remaining < 0 : remaining != 0) return false;

  outputs_.clear();
  int position = 0;
  for (const Kernel::Output& output : kernel_.outputs) {
    const int count = places(output) == kRemaining ? remaining : places(output);
    const bool absent = OutputSize(output) == -1;
    if (absent && count) Replace(results_[position], nullptr);
    outputs_.push_back({position, absent ? -1 : count});
    position += count;
  }
  return true;
}

void Invocation::CheckResults() const {
  for (size_t index = 0; index < kernel_.outputs.size(); ++index) {
    const Kernel::Output& output = kernel_.outputs[index];
    for (int i = 0; i < outputs_[index].size; ++i) {
      Tensor*& result = results_[outputs_[index].begin + i];
      if (result && result->data) continue;
      if (!output.optional && !output.inplace) {
        Fail(CUSTOMOP_ERROR_KERNEL, [&] {
          return "the kernel never allocated output '" + output.name +
                 "'; make it with empty() or mutable_data(), or declare it Optional";
        });
      }
      Replace(result, nullptr);
    }
  }
}

// A kernel may put an in-place result in other memory, by returning it or by assigning to its
// parameter. The caller's array gets those values all the same.
void Invocation::CompleteWrites() {
  for (size_t index = 0; index < kernel_.outputs.size(); ++index) {
    const Kernel::Output& output = kernel_.outputs[index];
    for (int i = 0; output.inplace && i < outputs_[index].size; ++i) {
      TensorRef result = TakeResult(outputs_[index].begin + i);
      if (result) Replace(slots_[inputs_[output.follows].begin + i], std::move(result));
    }
  }

  bool moved = false;
  for (size_t i = 0; i < lent_.size(); ++i) {
    const Tensor* home = lent_[i].home;
    if (!home) continue;
    Tensor*& result = slots_[i];
    if (!result || !result->data || !result->SameTypeAndShape(*home)) {
      Fail(CUSTOMOP_ERROR_KERNEL, [&] {
        return "the kernel turned in-place " + InputName(i) + " from " + Spell(*home) + " into " +
               (result ? Spell(*result) : "an undefined tensor") +
               "; return that as a separate output";
      });
    }
    if (result->data == home->data) continue;
    moved = true;
    if (OnInput(result)) Replace(result, result->Clone());
  }
  if (!moved) return;

  // Whatever still shows an input's old values is copied before they are overwritten.
  for (Tensor*& result : results_) {
    if (OnInput(result)) Replace(result, result->Clone());
  }
  for (size_t i = 0; i < lent_.size(); ++i) {
    Tensor* home = lent_[i].home;
    if (home && home->data != slots_[i]->data) home->CopyFrom(*slots_[i], /*blocking=*/false);
  }
}

CUSTOMOP_OFF_PATH std::string Invocation::InputName(int position) const {
  size_t index = 0;
  while (position >= inputs_[index].begin + std::max(inputs_[index].size, 0)) ++index;
  const Kernel::Input& input = kernel_.inputs[index];
  const std::string item = "[" + std::to_string(position - inputs_[index].begin) + "]";
  return "'" + input.name + "'" + (input.list ? item : "");
}

}  // namespace customop::runtime
