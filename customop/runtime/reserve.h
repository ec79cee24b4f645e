// `return {out}` copies and drops a handle twice, and those four locked instructions would be a
// seventh of a small call. So the first tensor that a kernel makes is born with spare references,
// which the kernel's own thread takes and puts back with plain ones. Other threads count as usual,
// and never free it: one spare always stays, until the reserve is closed.
#pragma once

#include <atomic>

namespace customop::runtime {

class Tensor;

// Lives on the stack of the thread that runs a kernel, for as long as that runs.
class Reserve {
 public:
  Reserve();
  ~Reserve();
  Reserve(const Reserve&) = delete;

  // For a tensor that no one else has seen yet. Does nothing unless this thread's reserve is free.
  static void Offer(Tensor& tensor);

  // These are for the references that a library holds.
  static void Retain(Tensor& tensor);
  static void Release(Tensor& tensor);
  // Makes the count exact again, for a caller that holds a reference.
  static void Close(Tensor& tensor);

  // What a tensor knows of its reserve. Only `thread` touches the other fields.
  struct Claim {
    std::atomic<const void*> thread{nullptr};
    int spare;
    Reserve* reserve;
  };

 private:
  static void CloseAndRelease(Tensor& tensor);

  Tensor* tensor_ = nullptr;
  Reserve** current_;
  Reserve* outer_;
};

}  // namespace customop::runtime
