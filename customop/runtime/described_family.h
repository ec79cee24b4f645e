// Arrays that have no C interface, as CuPy's: functions in Python describe them.
#pragma once

#include "family.h"

namespace customop::runtime {

// `describe(array)` gives (address, shape, dtype code, GPU or -1), or None if it is not plain.
// `stream(device id)` gives the current stream's address. Outputs on the CPU are NumPy arrays.
Family* MakeDescribedFamily(Owned describe, Owned stream);

}  // namespace customop::runtime
