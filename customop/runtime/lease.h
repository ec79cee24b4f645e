// Another library's array, lent to a pybind11 function for one call.
#pragma once

#include "family.h"

namespace customop::runtime {

// A function declares no writes. So where one could not go straight to the array, the function gets
// a copy, and a difference afterwards is written back or, if the array is read-only, is an error.
class Lease {
 public:
  // Null if it is not an array.
  static std::unique_ptr<Lease> On(PyObject* array);
  ~Lease();

  // The tensor for a function that only reads.
  TensorRef Given() const { return home_->Slice(0, home_->shape.sizes, home_->shape.rank); }
  // The tensor for one that may write, or null if the same will do. Needs no GIL.
  TensorRef Claim(int access);
  // Throws unless what the function did can reach the array.
  void Settle(Tensor* assigned);
  // Writes it there, once every argument has been settled.
  void Finish();

 private:
  Lease(Family& family, Owned array, const View& view, bool writable, Owned write_back);

  // The array, or a dense copy of it that `write_back_` carries back.
  Family& family_;
  const Owned array_;
  const bool writable_;
  const Owned write_back_;
  TensorRef home_;
  Loan* loan_;
  TensorRef copy_;
  int access_ = 0;
  bool on_side_stream_ = false;
};

}  // namespace customop::runtime
