// The casters, and paddle::pybind.
#pragma once

#include "customop/pybind.h"
#include "paddle/extension.h"
