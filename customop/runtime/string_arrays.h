// Between string tensors and NumPy's arrays of strings. Both ways copy.
#pragma once

#include "python.h"
#include "tensor.h"

namespace customop::runtime {

// Whether an ndarray's dtype is one of those for text: U, S, StringDType and object.
bool HoldsStrings(PyObject* array);

// For such an array, of any layout. Raises TypeError or ValueError, with a predicate as its text,
// if an element is not text that UTF-8 can encode.
TensorRef StringsOfArray(PyObject* array);

// The same as a StringTensor, or null with no error set.
Owned TryStringsOfArray(PyObject* array);

// Throws a Failure that gives the position of the first string which is not valid UTF-8.
void RequireUtf8(const Tensor& strings);

// An array of StringDType, the only one of the four that is compact and keeps trailing NULs.
Owned ArrayOfStrings(const Tensor& strings);

}  // namespace customop::runtime
