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

  // A plain copy of an ndarray, or null if kernels cannot take its dtype.
  Owned DenseCopy(PyObject* array);

  // An object that keeps this memory alive.
  Owned Keep(StorageRef storage);

  // An array on memory that `owner` keeps alive. `strides` are in bytes, or null if dense.
  Owned MakeArray(const View& view, const int64_t* strides, bool writable, Owned owner);

  PyArray_Descr* Descr(int32_t dtype);

 private:
  // Imports ml_dtypes for the dtypes that NumPy lacks.
  PyArray_Descr* FindDescr(int32_t dtype);
  int32_t DtypeOf(const PyArray_Descr* descr);

  static inline NumpyFamily* instance_;
  PyTypeObject* memory_type_;
  PyArray_Descr* descrs_[CUSTOMOP_NUM_DTYPES] = {};
  int8_t builtin_dtypes_[NPY_NTYPES_LEGACY] = {};
};

}  // namespace customop::runtime
