// The host's side of a CustomopTensor. Nothing here touches Python.
#pragma once

#include "block_cache.h"
#include "elements.h"
#include "reserve.h"
#include "storage.h"

namespace customop::runtime {

class Loan;
struct Origin;
class Tensor;
using TensorRef = Ref<Tensor>;

class Tensor final : public CustomopTensor, public Counted {
 public:
  // Unallocated if `dtype` is undefined.
  static TensorRef Create(const int64_t* sizes, int64_t rank, int32_t dtype, CustomopDevice device);
  // A tensor on the caller's memory, and the loan that the caller must end.
  static std::pair<TensorRef, Loan*> Borrow(const View& view);

  // A tensor on memory that `storage` keeps.
  static TensorRef On(StorageRef storage, const View& view);

  void Release() {
    if (Drop()) delete this;
  }

  static void* operator new(size_t) { return BlockCache<sizeof(Tensor)>::Take(); }
  static void operator delete(void* block) { BlockCache<sizeof(Tensor)>::Give(block); }

  size_t bytes() const { return numel * ItemSize(dtype); }
  Storage* storage() const { return storage_.get(); }
  // Whether nothing else can reach this memory, so that a caller may have it.
  bool Exclusive() const {
    return Unique() && storage_->Unique() && !storage_->lent && !storage_->foreign;
  }
  // For an exclusive tensor that is about to be released.
  StorageRef TakeStorage() { return std::move(storage_); }
  bool SameTypeAndShape(const CustomopTensor& other) const;

  // These follow CustomopHost.
  TensorRef Slice(int64_t offset, const int64_t* sizes, int64_t rank) const;
  void Reshape(const int64_t* sizes, int64_t rank);
  void Allocate(int32_t dtype, CustomopDevice device);
  void CopyFrom(const Tensor& source, bool blocking);
  void Fill(const CustomopValue& value);
  TensorRef Clone() const;

  // Set on the dense copy that stands for a strided view.
  std::shared_ptr<Origin> origin;
  Reserve::Claim claim;

 private:
  friend class Loan;

  Tensor(const int64_t* sizes, int64_t rank, int32_t dtype, CustomopDevice device);
  ~Tensor() { Detach(); }

  void SetShape(const int64_t* sizes, int64_t rank);
  void Attach(StorageRef storage, void* first);
  void Detach();
  void RequireAllocated() const;
  // How many elements fit between `data` and the end of the storage.
  int64_t Capacity() const;

  StorageRef storage_;
  // The other tensors on the same Loan.
  Tensor* previous_ = nullptr;
  Tensor* next_ = nullptr;
};

// Memory that is valid for one call. It knows its tensors, to move them if they outlive the call.
class Loan final : public Storage {
 public:
  // Starts with two references: one for its first tensor, and the lender's, which End() takes.
  Loan(void* data, size_t bytes, CustomopDevice device, bool input)
      : Storage(data, bytes, device, /*lent=*/true, /*references=*/2), input(input) {}

  // Tensors that are still alive get a copy of the memory, or none if that cannot be made.
  void End() noexcept;

  // The usual end of a loan, which needs no lock: `tensor` is the last reference to the only tensor
  // on it. Releases that and ends the loan, or gives false and does nothing.
  bool EndWith(Tensor* tensor) noexcept;

  static void* operator new(size_t) { return BlockCache<sizeof(Loan)>::Take(); }
  static void operator delete(void* block) { BlockCache<sizeof(Loan)>::Give(block); }

  // Whether it holds an input's values, rather than room for a result.
  const bool input;

 private:
  friend class Tensor;

  void Link(Tensor* tensor);
  void Unlink(Tensor* tensor);
  void MoveTensors() noexcept;

  // Kernels may make and drop views on several threads.
  void Lock() {
    while (locked_.exchange(true, std::memory_order_acquire)) continue;
  }
  void Unlock() { locked_.store(false, std::memory_order_release); }

  std::atomic<bool> locked_{false};
  Tensor* first_ = nullptr;
};

// In CPU memory, the ranges may overlap.
void CopyBytes(void* target, CustomopDevice target_device, const void* source,
               CustomopDevice source_device, size_t bytes, bool blocking);

}  // namespace customop::runtime
