// Everything that an op source needs, in namespace customop.
#pragma once

#include "customop/atomics.h"
#include "customop/binding.h"
#include "customop/dispatch.h"
#include "customop/factories.h"
#include "customop/op_builder.h"
#include "customop/parallel.h"

#ifdef CUSTOMOP_VARIANT_OP
#include "customop/variant.h"
#endif

#ifdef CUSTOMOP_PYTHON
#include "customop/pybind.h"
#endif
