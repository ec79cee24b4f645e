#include "reserve.h"

#include <utility>

#include "tensor.h"

namespace customop::runtime {
namespace {

constexpr int kSpares = 8;

thread_local Reserve* current_reserve = nullptr;

const void* ThisThread() {
#if defined(__linux__) && defined(__x86_64__)
  // A thread-local address costs a call in a shared library.
  const void* self;
  asm("mov %%fs:0, %0" : "=r"(self));
  return self;
#else
  return &current_reserve;
#endif
}

bool Claimed(const Tensor& tensor) {
  return tensor.claim.thread.load(std::memory_order_relaxed) == ThisThread();
}

}  // namespace

Reserve::Reserve() : current_(&current_reserve), outer_(std::exchange(*current_, this)) {}

Reserve::~Reserve() {
  *current_ = outer_;
  if (!tensor_) return;
  const TensorRef held(tensor_);
  --held->claim.spare;
  Close(*held);
}

void Reserve::Offer(Tensor& tensor) {
  Reserve* reserve = current_reserve;
  if (!reserve || reserve->tensor_) return;
  reserve->tensor_ = &tensor;
  tensor.SetReferences(1 + kSpares);
  tensor.claim.spare = kSpares;
  tensor.claim.reserve = reserve;
  tensor.claim.thread.store(ThisThread(), std::memory_order_relaxed);
}

void Reserve::Retain(Tensor& tensor) {
  if (Claimed(tensor) && tensor.claim.spare > 1) {
    --tensor.claim.spare;
  } else {
    tensor.Retain();
  }
}

void Reserve::Release(Tensor& tensor) {
  if (Claimed(tensor) && tensor.References() > tensor.claim.spare + 1) {
    ++tensor.claim.spare;
  } else {
    CloseAndRelease(tensor);
  }
}

CUSTOMOP_OFF_PATH void Reserve::CloseAndRelease(Tensor& tensor) {
  Close(tensor);
  tensor.Release();
}

void Reserve::Close(Tensor& tensor) {
  if (!Claimed(tensor)) return;
  tensor.claim.thread.store(nullptr, std::memory_order_relaxed);
  tensor.claim.reserve->tensor_ = nullptr;
  if (tensor.References() == tensor.claim.spare + 1) {
    tensor.SetReferences(1);
  } else {
    tensor.DropShared(tensor.claim.spare);
  }
}

}  // namespace customop::runtime
