// The native base of customop.Tensor and customop.StringTensor, and their family.
#pragma once

#include "family.h"

namespace customop::runtime {

struct TensorObject {
  // An extension sees this field as a customop::Tensor, and may put any tensor or none in it.
  PyObject_HEAD Tensor* tensor;
  // These belong to customop/tensor/graph.py. Each is null or None until that needs it.
  PyObject* edge;
  PyObject* leaf;
  PyObject* watch;

  bool NeedsGradient() const { return edge && edge != Py_None; }
  // The tensor, on memory that is not lent. Throws if it has no memory.
  Tensor& Held();
  void Rebind(TensorRef other);
  // Keep what a graph saved of this tensor honest: after a write, and before anything else gets
  // the means to make one.
  void NoteWrite();
  void NoteSharing();
};

// Null if it is neither a Tensor nor a StringTensor.
TensorObject* AsTensorObject(PyObject* object);

// A Tensor or a StringTensor, by the dtype. `tensor` may be null or unallocated.
Owned WrapTensor(TensorRef tensor);

inline View ViewOf(const Tensor& tensor) {
  return {tensor.data, tensor.shape.sizes, tensor.shape.rank, tensor.dtype, tensor.device};
}

Family& TensorFamily();

// Adds TensorBase and its functions to the `native` module.
void BindTensors(PyObject* module);

// Part of the above: the methods of TensorBase.
extern PyMethodDef tensor_methods[];
extern PyGetSetDef tensor_properties[];
extern PyMethodDef tensor_functions[];

}  // namespace customop::runtime
