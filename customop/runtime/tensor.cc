#include "tensor.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "failure.h"
#include "gpu.h"
#include "string_storage.h"

namespace customop::runtime {
namespace {

// Leaves room for the widest dtype, so that a count of bytes cannot overflow either.
constexpr uint64_t kMostElements = INT64_MAX / 32;

// Where an empty array points when its owner gave it no address.
alignas(64) char no_elements[1];

[[noreturn]] __attribute__((cold, noinline)) void RefuseShape(const int64_t* sizes, int64_t rank) {
  const bool negative = *std::min_element(sizes, sizes + rank) < 0;
  throw Failure(CUSTOMOP_ERROR_VALUE,
                "the shape " + Spell(sizes, rank) +
                    (negative ? " has a negative size" : " is too large: its size overflows"));
}

bool OnGpu(CustomopDevice device) { return device.type == CUSTOMOP_GPU; }

}  // namespace

void CopyBytes(void* target, CustomopDevice target_device, const void* source,
               CustomopDevice source_device, size_t bytes, bool blocking) {
  if (OnGpu(target_device) || OnGpu(source_device)) {
    return gpu::Copy(target, target_device, source, source_device, bytes, blocking);
  }
  std::memmove(target, source, bytes);
}

Tensor::Tensor(const int64_t* sizes, int64_t rank, int32_t dtype, CustomopDevice device) {
  this->data = nullptr;
  this->dtype = dtype;
  this->device = device;
  SetShape(sizes, rank);
}

TensorRef Tensor::Create(const int64_t* sizes, int64_t rank, int32_t dtype, CustomopDevice device) {
  TensorRef tensor(new Tensor(sizes, rank, CUSTOMOP_UNDEFINED, device));
  if (dtype != CUSTOMOP_UNDEFINED) tensor->Allocate(dtype, device);
  return tensor;
}

std::pair<TensorRef, Loan*> Tensor::Borrow(const View& view) {
  TensorRef tensor(new Tensor(view.sizes, view.rank, view.dtype, view.device));
  tensor->data = view.data ? view.data : no_elements;
  Loan* loan = new Loan(tensor->data, tensor->bytes(), view.device, /*input=*/true);
  loan->first_ = tensor.get();
  tensor->storage_.reset(loan);
  return {std::move(tensor), loan};
}

TensorRef Tensor::On(StorageRef storage, const View& view) {
  TensorRef tensor(new Tensor(view.sizes, view.rank, view.dtype, view.device));
  tensor->Attach(std::move(storage), view.data ? view.data : no_elements);
  return tensor;
}

bool Tensor::SameTypeAndShape(const CustomopTensor& other) const {
  return dtype == other.dtype &&
         std::equal(shape.sizes, shape.sizes + shape.rank, other.shape.sizes,
                    other.shape.sizes + other.shape.rank);
}

CUSTOMOP_OFF_PATH TensorRef Tensor::Slice(int64_t offset, const int64_t* sizes,
                                          int64_t rank) const {
  RequireAllocated();
  TensorRef view(new Tensor(sizes, rank, dtype, device));
  if (offset < 0 || offset > numel - view->numel) {
    Fail(CUSTOMOP_ERROR_INDEX, [&] {
      return "a view of " + Spell(*view) + " from element " + std::to_string(offset) +
             " is outside " + Spell(*this);
    });
  }
  view->Attach(Share(storage()), static_cast<char*>(data) + offset * ItemSize(dtype));
  return view;
}

void Tensor::Reshape(const int64_t* sizes, int64_t rank) {
  SetShape(sizes, rank);
  if (data && numel > Capacity()) Detach();
}

void Tensor::Allocate(int32_t new_dtype, CustomopDevice new_device) {
  if (data && new_dtype == dtype && new_device == device) return;
  if (new_dtype <= CUSTOMOP_UNDEFINED || new_dtype >= CUSTOMOP_NUM_DTYPES) {
    Fail(CUSTOMOP_ERROR_VALUE,
         [&] { return "cannot allocate dtype code " + std::to_string(new_dtype); });
  }
  if (data && storage_->lent && static_cast<Loan&>(*storage_).input) {
    Fail(CUSTOMOP_ERROR_VALUE, [&] {
      return std::string("the kernel asked for ") + DataTypeName(DataType(new_dtype)) +
             " data on " + Spell(new_device) + ", but the input is " + Spell(*this) + " on " +
             Spell(device);
    });
  }
  const View wanted{nullptr, shape.sizes, shape.rank, new_dtype, new_device};
  StorageRef storage = new_dtype == CUSTOMOP_PSTRING
                           ? AllocateStrings(numel * ItemSize(new_dtype), new_device)
                           : Caller::Current().Allocate(wanted, numel * ItemSize(new_dtype));
  Detach();
  dtype = new_dtype;
  device = storage->device;
  char* first = storage->data;
  Attach(std::move(storage), first);
}

void Tensor::CopyFrom(const Tensor& source, bool blocking) {
  RequireAllocated();
  source.RequireAllocated();
  if (numel != source.numel) {
    Fail(CUSTOMOP_ERROR_VALUE,
         [&] { return "cannot copy " + Spell(source) + " into " + Spell(*this); });
  }
  if (dtype == source.dtype) {
    if (dtype == CUSTOMOP_PSTRING) return CopyStrings(data, source.data, bytes());
    return CopyBytes(data, device, source.data, source.device, bytes(), blocking);
  }
  if (!OnGpu(device) && !OnGpu(source.device)) {
    ConvertElements(data, dtype, source.data, source.dtype, numel);
  } else if (device == source.device) {
    gpu::Convert(data, dtype, source.data, source.dtype, numel, device);
  } else {
    const TensorRef converted = Create(shape.sizes, shape.rank, dtype, source.device);
    converted->CopyFrom(source, blocking);
    CopyFrom(*converted, blocking);
  }
}

void Tensor::Fill(const CustomopValue& value) {
  RequireAllocated();
  complex128 element;
  ConvertElements(&element, dtype, value.data, value.type, 1);
  if (OnGpu(device)) return gpu::Fill(data, dtype, &element, numel, device);
  FillElements(data, dtype, &element, numel);
}

CUSTOMOP_OFF_PATH TensorRef Tensor::Clone() const {
  TensorRef copy = Create(shape.sizes, shape.rank, dtype, device);
  copy->CopyFrom(*this, /*blocking=*/false);
  return copy;
}

void Tensor::SetShape(const int64_t* sizes, int64_t rank) {
  if (rank < 0 || rank > CUSTOMOP_MAX_RANK) {
    Fail(CUSTOMOP_ERROR_VALUE, [&] {
      return "a shape has " + std::to_string(rank) + " axes; the limit is " +
             std::to_string(CUSTOMOP_MAX_RANK);
    });
  }
  // An empty tensor's other sizes count too: its strides must not overflow.
  uint64_t extent = 1;
  int64_t count = 1;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const uint64_t size = sizes[axis];
    if (__builtin_mul_overflow(extent, size + !size, &extent) || extent > kMostElements) {
      RefuseShape(sizes, rank);
    }
    count *= size;
  }
  numel = count;
  shape.rank = rank;
  // A loop with an exit, because a call to memmove costs more than these few sizes do.
  for (int64_t axis = 0; axis < CUSTOMOP_MAX_RANK && axis != rank; ++axis) {
    shape.sizes[axis] = sizes[axis];
  }
}

void Tensor::Attach(StorageRef storage, void* first) {
  data = first;
  storage_ = std::move(storage);
  if (storage_->lent) static_cast<Loan&>(*storage_).Link(this);
}

void Tensor::Detach() {
  if (storage_ && storage_->lent) static_cast<Loan&>(*storage_).Unlink(this);
  storage_.reset();
  origin.reset();
  data = nullptr;
}

void Tensor::RequireAllocated() const {
  if (!data) Fail(CUSTOMOP_ERROR_VALUE, [&] { return "a tensor was used before mutable_data()"; });
}

int64_t Tensor::Capacity() const {
  return (storage_->data + storage_->bytes - static_cast<char*>(data)) / ItemSize(dtype);
}

void Loan::End() noexcept {
  if (!Unique()) MoveTensors();
  Release();
}

bool Loan::EndWith(Tensor* tensor) noexcept {
  if (!tensor || !tensor->Unique() || tensor->storage() != this || References() != 2) return false;
  tensor->storage_.release();
  delete tensor;
  delete this;
  return true;
}

CUSTOMOP_OFF_PATH void Loan::Link(Tensor* tensor) {
  Lock();
  tensor->previous_ = nullptr;
  tensor->next_ = first_;
  if (first_) first_->previous_ = tensor;
  first_ = tensor;
  Unlock();
}

CUSTOMOP_OFF_PATH void Loan::Unlink(Tensor* tensor) {
  Lock();
  (tensor->previous_ ? tensor->previous_->next_ : first_) = tensor->next_;
  if (tensor->next_) tensor->next_->previous_ = tensor->previous_;
  Unlock();
}

CUSTOMOP_OFF_PATH void Loan::MoveTensors() noexcept {
  Lock();
  const bool strings = first_ && first_->dtype == CUSTOMOP_PSTRING;
  Unlock();
  StorageRef copy;
  try {
    if (strings) {
      copy = AllocateStrings(bytes, device);
      CopyStrings(copy->data, data, bytes);
    } else {
      copy = Caller::Current().AllocateLasting(bytes, device);
      CopyBytes(copy->data, device, data, device, bytes, /*blocking=*/false);
    }
  } catch (const std::exception&) {
    copy.reset();
  }
  Lock();
  // Another thread may be waiting to unlink one of these, so none is left pointing to another.
  while (Tensor* tensor = first_) {
    first_ = std::exchange(tensor->next_, nullptr);
    tensor->previous_ = nullptr;
    tensor->data = copy ? copy->data + (static_cast<char*>(tensor->data) - data) : nullptr;
    tensor->storage_ = copy ? Share(copy.get()) : nullptr;
  }
  Unlock();
}

}  // namespace customop::runtime
