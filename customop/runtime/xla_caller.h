// XLA's side of one kernel run. XLA owns the result buffers, so they are lent to the kernel's
// allocations, and a result is copied only if it ends up elsewhere.
#pragma once

#include <array>
#include <atomic>

#include "inline_vector.h"
#include "tensor.h"
#include "xla_ffi.h"

namespace customop::runtime::xla {

// Throws XLA's error, if there is one, as a Failure.
void Check(const Api& api, Error* error, int32_t kind);

// For each result, which of a kernel's allocations became it last time, counting from 1. A kernel
// that makes temporaries first, or its outputs in another order, then costs a copy only once.
using Habits = std::array<std::atomic<int>, 32>;

// It is this thread's current caller while it lives.
class XlaCaller final : public Caller {
 public:
  XlaCaller(const CallFrame& frame, CustomopDevice device, Habits& habits)
      : frame_(frame), device_(device), habits_(habits), scope_(this) {}
  ~XlaCaller() override;

  // Adds the next result buffer.
  void Offer(void* data, size_t bytes, int32_t dtype);
  // Names the tensor, of the buffer's dtype and size, whose values a buffer must get.
  void Assign(size_t buffer, TensorRef tensor);
  // Fills every buffer.
  void Deliver();

  StorageRef Allocate(const View& wanted, size_t bytes) override;
  void* Stream(CustomopDevice device) override;

 private:
  struct Result {
    void* data;
    size_t bytes;
    int32_t dtype;
    Loan* loan;
    Tensor* tensor;
  };

  Result* Choose(size_t bytes, int32_t dtype);
  StorageRef Lend(Result& result);
  StorageRef AllocateScratch(size_t bytes);
  void ReturnScratch(Loan* loan) noexcept;
  void Remember(size_t buffer);

  const CallFrame& frame_;
  const CustomopDevice device_;
  Habits& habits_;
  InlineVector<Result> results_;
  // The address of each allocation so far.
  InlineVector<const void*> allocations_;
  // GPU memory that is borrowed from XLA's allocator.
  InlineVector<Loan*> scratch_;
  const Scope scope_;
};

}  // namespace customop::runtime::xla
