// Takes in the capsule that __dlpack__ returns.
#pragma once

#include "python.h"

namespace customop::runtime {

// A NumPy view of a CPU capsule, versioned or legacy, in any of our dtypes. It is writable only if
// the capsule says that a write reaches the producer.
Owned ArrayFromCapsule(PyObject* capsule);

}  // namespace customop::runtime
