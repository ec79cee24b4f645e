// The op author's tensor: a shared handle to dense memory that the host manages.
#pragma once

#include "customop/dims.h"
#include "customop/math_methods.h"
#include "customop/place.h"
#include "customop/pstring.h"

struct CUstream_st;

namespace customop {

enum class DataLayout {
  UNDEFINED,
  NHWC,
  NCHW,
  NCDHW,
  NDHWC,
  ANY = UNDEFINED,
  ALL_LAYOUT = ANY,
  kAnyLayout = ANY,
  kNHWC = NHWC,
  kNCHW = NCHW,
  kNCDHW = NCDHW,
  kNDHWC = NDHWC
};

// Copies of a Tensor are the same tensor: they see each other's writes, and its reshape().
class Tensor : public arithmetic::MathMethods<Tensor> {
 public:
  Tensor() = default;
  // These two have no memory until mutable_data().
  explicit Tensor(const Place& place) : Tensor(place, {}) {}
  Tensor(const Place& place, const IntArray& shape)
      : Tensor(Create(shape, DataType::UNDEFINED, place)) {}

  Tensor(const Tensor& other) noexcept : handle_(other.handle_) {
    if (handle_) customop_host->retain(handle_);
  }
  Tensor(Tensor&& other) noexcept : handle_(other.release_handle()) {}
  Tensor& operator=(Tensor other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Tensor() {
    if (handle_) customop_host->release(handle_);
  }

  bool defined() const { return handle_ != nullptr; }
  bool has_allocation() const { return handle_ && handle_->data; }
  // False for a tensor with no elements, which is how sources recognise a placeholder.
  bool initialized() const { return has_allocation() && handle_->numel; }
  bool is_initialized() const { return initialized(); }
  void reset() { *this = Tensor(); }

  int64_t numel() const { return Fields().numel; }
  int64_t size() const { return numel(); }
  const DDim& dims() const { return reinterpret_cast<const DDim&>(Fields().shape); }
  std::vector<int64_t> shape() const { return dims().GetData(); }
  DDim strides() const {
    DDim strides = dims();
    int64_t step = 1;
    for (int axis = strides.size(); axis-- > 0; step *= dims()[axis]) strides[axis] = step;
    return strides;
  }
  DataType dtype() const { return static_cast<DataType>(Fields().dtype); }
  DataType type() const { return dtype(); }
  DataLayout layout() const { return DataLayout::NCHW; }
  bool is_dense_tensor() const { return defined() && !is_string_tensor(); }
  bool is_string_tensor() const { return dtype() == DataType::PSTRING; }
  bool is_contiguous() const { return true; }
  // In-place math on the result of transpose() or slice() reaches its base; on this, it does not.
  Tensor contiguous() const { return has_allocation() ? View(0, dims()) : *this; }

  Place place() const { return Place(Fields().device); }
  bool is_cpu() const { return Fields().device.type == CUSTOMOP_CPU; }
  bool is_gpu() const { return Fields().device.type == CUSTOMOP_GPU; }
  bool is_gpu_pinned() const { return Fields().device.type == CUSTOMOP_GPU_PINNED; }
  bool is_xpu() const { return false; }
  bool is_custom_device() const { return false; }

  // The caller's current cudaStream_t.
  CUstream_st* stream() const {
    void* stream = nullptr;
    internals::Require(customop_host->stream(Fields().device, &stream));
    return static_cast<CUstream_st*>(stream);
  }

  const void* data() const { return Data(dtype()); }
  void* data() { return Data(dtype()); }
  template <class T>
  const T* data() const {
    return const_cast<Tensor*>(this)->data<T>();
  }
  template <class T>
  T* data() {
    if constexpr (std::is_void_v<T>) {
      return data();
    } else {
      return static_cast<T*>(Data(CppTypeToDataType<T>::Type()));
    }
  }

  // Allocates, unless the tensor already has memory of this type in this place.
  template <class T>
  T* mutable_data(const Place& place) {
    const auto dtype = static_cast<int32_t>(CppTypeToDataType<T>::Type());
    internals::Require(customop_host->allocate(Handle(), dtype, place.abi_device()));
    return static_cast<T*>(handle_->data);
  }
  template <class T>
  T* mutable_data() {
    return mutable_data<T>(place());
  }

  // Sets the shape. A larger one leaves the tensor unallocated until mutable_data().
  void reshape(const IntArray& shape) {
    internals::Require(customop_host->reshape(Handle(), shape.Get(), shape.size()));
  }

  // A view of rows [begin, end).
  Tensor slice(int64_t begin, int64_t end) const {
    DDim shape = dims();
    if (begin < 0 || begin > end || end > shape[0]) {
      internals::Raise(CUSTOMOP_ERROR_INDEX, "slice(%d, %d) is outside the shape %s",
                       {begin, end, shape});
    }
    shape[0] = end - begin;
    return View(begin * strides()[0], shape);
  }

  Tensor copy_to(const Place& place, bool blocking) const {
    return Converted(dtype(), place, blocking);
  }
  template <class T>
  Tensor copy_to(const Place& place) const {
    return copy_to(place, true);
  }
  Tensor cast(DataType dtype) const { return Converted(dtype, place(), false); }
  Tensor assign() const { return cast(dtype()); }

  // Takes the source's shape, and writes into this tensor's memory if that is large enough.
  void copy_(const Tensor& source, const Place& place, bool blocking) {
    if (!defined()) *this = Tensor(place);
    reshape(source.dims());
    if (!has_allocation()) {
      internals::Require(
          customop_host->allocate(handle_, source.Fields().dtype, place.abi_device()));
    }
    internals::Require(customop_host->copy(handle_, source.Handle(), blocking));
  }

  // Not Paddle's: the way to and from the C ABI, on which the free functions are built.
  static Tensor Create(const IntArray& shape, DataType dtype, const Place& place) {
    if (PD_UNLIKELY(!customop_host)) return TooEarly();
    return Adopt(customop_host->create(shape.Get(), shape.size(), static_cast<int32_t>(dtype),
                                       place.abi_device()));
  }
  Tensor View(int64_t offset, const IntArray& shape) const {
    return Adopt(customop_host->view(Handle(), offset, shape.Get(), shape.size()));
  }
  // Takes over the reference that a host service returned, or throws its error.
  static Tensor Adopt(CustomopTensor* handle) {
    internals::Require(!handle);
    Tensor tensor;
    tensor.handle_ = handle;
    return tensor;
  }
  CustomopTensor* Handle() const {
    if (!handle_) RaiseUnusable(DataType::UNDEFINED);
    return handle_;
  }
  CustomopTensor* release_handle() noexcept {
    CustomopTensor* handle = handle_;
    handle_ = nullptr;
    return handle;
  }
  // The host arrives after the library's initialisers, and an exception there would end the
  // process.
  static Tensor TooEarly() {
    customop_registry.error =
        "it makes a tensor at namespace scope; make that a static inside a function";
    return Tensor();
  }

 private:
  const CustomopTensor& Fields() const {
    static constexpr CustomopTensor kUndefined{};
    return handle_ ? *handle_ : kUndefined;
  }

  void* Data(DataType wanted) const {
    if (!has_allocation() || handle_->dtype != static_cast<int32_t>(wanted)) RaiseUnusable(wanted);
    return handle_->data;
  }

  Tensor Converted(DataType dtype, const Place& place, bool blocking) const {
    Tensor result = Create(dims(), dtype, place);
    result.copy_(*this, place, blocking);
    return result;
  }

  [[noreturn]] CUSTOMOP_COLD void RaiseUnusable(DataType wanted) const {
    const char* pattern = !defined() ? "a tensor was used while undefined%.0s%.0s"
                          : !has_allocation()
                              ? "a tensor was read before mutable_data()%.0s%.0s"
                              : "the kernel asked for %s data, but the tensor is %s";
    internals::Raise(CUSTOMOP_ERROR_VALUE, pattern, {wanted, dtype()});
  }

  CustomopTensor* handle_ = nullptr;
};

}  // namespace customop
