// How the gate reads and makes the arrays of one library.
#pragma once

#include "python.h"
#include "tensor.h"

namespace customop::runtime {

// A family is made once and lives as long as the process. All its methods here need the GIL.
class Family : public Caller {
 public:
  // Fills `view` if `array` is of this family and has the plain layout: dense, aligned,
  // native-endian, of a known dtype, and writable if `written`. Sets no Python error.
  virtual bool Borrow(PyObject* array, bool written, View& view) = 0;

  // A copy that may be plain, of an array that is not, or null. Sets no Python error.
  virtual Owned Densify(PyObject* array) { return nullptr; }

  // Makes an array from an exclusive tensor, without a copy.
  virtual Owned Wrap(TensorRef tensor) = 0;

  // Whether the gate may go ahead by itself, rather than leave a gradient or a trace to Python.
  virtual bool AdmitsCall() { return true; }
  virtual bool Admits(PyObject* array) { return true; }

  // Called for each written array once the kernel has run, even if it failed.
  virtual void MarkWritten(PyObject* array) {}

  // What to hold during the call, if holding a borrowed array is not enough to keep its memory.
  virtual Owned Keeper(PyObject* array) { return nullptr; }

  // From now on GPU tensors are arrays made by `empty(shape, dtype name, device id)`.
  void AllocateGpuArraysWith(Owned empty) { empty_ = std::move(empty); }
  // The same for CPU tensors too, whose device id is -1.
  void AllocateAllArraysWith(Owned empty) {
    empty_ = std::move(empty);
    allocates_on_cpu_ = true;
  }

  // An exclusive tensor as the array that a call returns.
  Owned Output(TensorRef tensor);

  // These two are called without the GIL.
  StorageRef Allocate(const View& wanted, size_t bytes) override;
  StorageRef AllocateLasting(size_t bytes, CustomopDevice device) override;

 private:
  bool Allocates(CustomopDevice device) const {
    return empty_ &&
           (device.type == CUSTOMOP_GPU || (allocates_on_cpu_ && device.type == CUSTOMOP_CPU));
  }

  Owned empty_;
  bool allocates_on_cpu_ = false;
};

// Lets the gate run calls on arrays of exactly this type.
void AdmitType(PyTypeObject* type, Family* family);

// Null if the type was not admitted.
Family* FamilyOf(PyTypeObject* type);

}  // namespace customop::runtime
