// One run of a kernel: lends it the inputs, and matches what it returns to the declared outputs.
// Every caller goes through this. It touches no Python, so it runs without the GIL.
#pragma once

#include <utility>

#include "host.h"
#include "inline_vector.h"
#include "kernel.h"

namespace customop::runtime {

class Invocation final : private Call {
 public:
  // The tensors of one input or output, as positions in a flat array. The size is -1 if absent.
  struct Range {
    int begin;
    int size;
  };

  explicit Invocation(const Kernel& kernel) : kernel_(kernel) {}
  ~Invocation() { Close(); }

  // Drops the results and ends the loans. First tells `kept` of each that still has tensors.
  void Close(void (*kept)(void* context, Loan& loan) = nullptr, void* context = nullptr);

  // Give each declared input in order: its tensors, if any, and then EndInput().
  void AddTensor(const View& view);
  void EndInput();

  // Runs the kernel and completes in-place writes. Throws Failure.
  void Run(const CustomopValue* attrs);

  // Copies each result that shares its memory with anything else.
  void MakeResultsExclusive();

  // For an output that is not in-place. A result is null where an optional output has no value.
  Range OutputRange(size_t output) const {
    return kernel_.simple ? Range{static_cast<int>(output), 1} : outputs_[output];
  }
  TensorRef TakeResult(int position) {
    return TensorRef(std::exchange(results_[position], nullptr));
  }

 private:
  struct Lent {
    Loan* loan;
    // For a written input, a view that the kernel cannot reshape or replace.
    Tensor* home;
  };

  void TakeTensor(TensorRef tensor) override;

  void RunWithCuda(const CustomopValue* attrs);
  void RunKernel(const CustomopValue* attrs);
  // The GPU that the inputs are on, or -1.
  int32_t InputsGpu() const;
  void SeparateWrites();
  // For two inputs that overlap.
  void Separate(size_t first, size_t second);
  void AddOutputSlots();
  CustomopValue Argument(Kernel::Param param, const CustomopValue* attrs) const;
  int OutputSize(const Kernel::Output& output) const;
  void SettleResults();
  bool MatchResults(bool with_inplace, bool with_absent);
  void CheckResults() const;
  void CompleteWrites();
  // In quotes, and with its index if it is in a list.
  std::string InputName(int position) const;

  const Kernel& kernel_;
  InlineVector<Range> inputs_;
  InlineVector<Range> outputs_;
  InlineVector<Lent> lent_;
  // The inputs' tensors, one per Lent, and then those of output parameters. Each is a reference.
  InlineVector<Tensor*> slots_;
  InlineVector<Tensor*> results_;
  int next_input_ = 0;
};

}  // namespace customop::runtime
