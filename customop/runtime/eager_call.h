// Runs a kernel on Python arguments that are in plain form.
#pragma once

#include "family.h"
#include "kernel.h"

namespace customop::runtime {

// Both take one object per input and per attr, and give null, with no error set, if one of them is
// not plain. NumPy arrays may accompany any family's.

// The gate's call: the arrays choose the family, which may decline. Gives a lone output bare.
Owned CallIfAdmitted(const Kernel& kernel, PyObject* const* inputs, PyObject* const* attrs);

// The dispatcher's call, once it has seen to gradients and tracing. Gives a list of the outputs.
// With `if_admitted` it has not, and the family may decline as it does at the gate.
Owned CallWith(Family& family, const Kernel& kernel, PyObject* const* inputs,
               PyObject* const* attrs, bool if_admitted);

}  // namespace customop::runtime
