// NumPy arrays, through NumPy's C API.
#pragma once

#include "family.h"

namespace customop::runtime {

class NumpyFamily final : public Family {
 public:
  // Needs NumPy's API to be imported.
  static void Initialize();
  static NumpyFamily& Get() { return *instance_; }

  bool Borrow(PyObject* array, bool written, View& view) override;
  Owned Wrap(TensorRef tensor) override;

  // An array on memory that `owner` keeps alive. `strides` are in bytes, or null if dense.
  Owned MakeArray(const View& view, const int64_t* strides, bool writable, Owned owner);

 private:
  // Imports ml_dtypes, when first asked for one of the dtypes that NumPy lacks.
  PyArray_Descr* Descr(int32_t dtype);
  int32_t DtypeOf(const PyArray_Descr* descr);

  static inline NumpyFamily* instance_;
  PyTypeObject* memory_type_;
  PyArray_Descr* descrs_[CUSTOMOP_NUM_DTYPES] = {};
  int8_t builtin_dtypes_[NPY_NTYPES_LEGACY] = {};
};

}  // namespace customop::runtime
