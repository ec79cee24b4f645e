// Sources include this for the names that it brings along. The registry itself is refused.
#pragma once

#include "paddle/extension.h"

#define PD_REGISTER_KERNEL(...)                                \
  static_assert(false, "PD_REGISTER_KERNEL is not supported"); \
  void customop_refused_kernel()
