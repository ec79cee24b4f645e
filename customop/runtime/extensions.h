// The services behind the pybind11 casters.
#pragma once

#include "customop/python_abi.h"

namespace customop::runtime {

extern const CustomopPython kPython;

}  // namespace customop::runtime
