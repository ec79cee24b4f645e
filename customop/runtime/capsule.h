// The capsules that __dlpack__ returns, in both directions.
#pragma once

#include "python.h"
#include "tensor.h"

namespace customop::runtime {

// A NumPy view of a CPU capsule, versioned or legacy, in any of our dtypes. It is writable only if
// the capsule says that a write reaches the producer.
Owned ArrayFromCapsule(PyObject* capsule);

// The tuple (tensor, shape, strides, writable) for a capsule on the CPU or a GPU. If its layout is
// plain, `strides` is None. If not, they count elements, and the Tensor is the flat stretch of
// memory from the lowest element to the highest.
Owned TensorFromCapsule(PyObject* capsule);

// Whether the memory came in a capsule, so that its producer can still write to it.
bool IsImported(const Storage& storage);

Owned CapsuleOf(TensorRef tensor, bool versioned, bool copied);

}  // namespace customop::runtime
