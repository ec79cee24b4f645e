#include "lease.h"

#include <algorithm>
#include <cstring>
#include <tuple>
#include <utility>

#include "customop/pstring.h"
#include "customop/python_abi.h"
#include "failure.h"
#include "gpu.h"

namespace customop::runtime {
namespace {

TensorRef OnCpu(Tensor& tensor) {
  if (tensor.device.type != CUSTOMOP_GPU) return Share(&tensor);
  TensorRef copy = Tensor::Create(tensor.shape.sizes, tensor.shape.rank, tensor.dtype, kCpu);
  copy->CopyFrom(tensor, /*blocking=*/true);
  return copy;
}

bool SameValues(Tensor& a, Tensor& b) {
  if (a.dtype != CUSTOMOP_PSTRING) return !std::memcmp(OnCpu(a)->data, OnCpu(b)->data, a.bytes());
  const auto* first = static_cast<const pstring*>(a.data);
  return std::equal(first, first + a.numel, static_cast<const pstring*>(b.data));
}

[[noreturn]] void RefuseWrite(const Tensor& home) {
  throw Failure(CUSTOMOP_ERROR_VALUE, "the function wrote to its argument of " + Spell(home) +
                                          ", which is read-only; pass a writable copy");
}

}  // namespace

std::unique_ptr<Lease> Lease::On(PyObject* array) {
  if (array == Py_None) return nullptr;
  View view;
  Family* family = FamilyOf(Py_TYPE(array));
  if (family && family->AdmitsCall() && family->Admits(array) &&
      family->Borrow(array, /*written=*/true, view)) {
    return std::unique_ptr<Lease>(new Lease(*family, Hold(array), view, true, nullptr));
  }
  const Owned lending = Own(PyImport_ImportModule("customop.tensor.lending"));
  const Owned staged = Own(PyObject_CallMethod(lending.get(), "stage", "(O)", array));
  if (staged.get() == Py_None) return nullptr;
  PyObject *plain, *write_back;
  int writable;
  if (!PyArg_ParseTuple(staged.get(), "OpO", &plain, &writable, &write_back)) throw PythonError();
  if (!(family = FamilyOf(Py_TYPE(plain))) || !family->Borrow(plain, /*written=*/false, view)) {
    throw Failure(CUSTOMOP_ERROR_TYPE, std::string("cannot pass this ") + Py_TYPE(array)->tp_name +
                                           " as a Tensor: its dtype is not supported");
  }
  return std::unique_ptr<Lease>(new Lease(*family, Hold(plain), view, writable,
                                          write_back == Py_None ? nullptr : Hold(write_back)));
}

Lease::Lease(Family& family, Owned array, const View& view, bool writable, Owned write_back)
    : family_(family),
      array_(std::move(array)),
      writable_(writable),
      write_back_(std::move(write_back)) {
  // Outside an op, a tensor's stream is the default one.
  if (view.device.type == CUSTOMOP_GPU && (on_side_stream_ = family.Stream(view.device))) {
    const Caller::Scope theirs(&family);
    gpu::Synchronize(view.device);
  }
  std::tie(home_, loan_) = Tensor::Borrow(view);
}

Lease::~Lease() {
  home_.reset();
  if (loan_) loan_->End();
}

TensorRef Lease::Claim(int access) {
  access_ = access;
  if (copy_ || (writable_ && !write_back_)) return nullptr;
  copy_ = home_->Clone();
  return copy_->Slice(0, copy_->shape.sizes, copy_->shape.rank);
}

void Lease::Settle(Tensor* assigned) {
  if (assigned && !assigned->SameTypeAndShape(*home_)) {
    throw Failure(CUSTOMOP_ERROR_VALUE, "the function turned its argument from " + Spell(*home_) +
                                            " into " + Spell(*assigned) +
                                            "; only a customop.Tensor can change so");
  }
  if (assigned) copy_ = assigned->Clone();
  if (writable_ || !copy_ || SameValues(*copy_, *home_)) return;
  copy_.reset();
  RefuseWrite(*home_);
}

void Lease::Finish() {
  const bool changed = copy_ && !SameValues(*copy_, *home_);
  if (changed && !writable_) RefuseWrite(*home_);
  if (changed) home_->CopyFrom(*copy_, /*blocking=*/true);
  const CustomopDevice device = home_->device;
  home_.reset();
  std::exchange(loan_, nullptr)->End();
  if (on_side_stream_) gpu::Synchronize(device);
  if (write_back_) {
    if (changed) Own(PyObject_CallNoArgs(write_back_.get()));
  } else if (writable_ && access_ == CUSTOMOP_BY_REFERENCE) {
    family_.MarkWritten(array_.get());
  }
}

}  // namespace customop::runtime
