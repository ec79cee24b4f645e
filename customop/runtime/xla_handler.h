// The one custom call target that runs every op in XLA's programs. It never touches Python.
#pragma once

#include <string>
#include <vector>

#include "xla_execution.h"

namespace customop::runtime::xla {

// Lets programs that name `key` run, from now on.
void Register(const std::string& key, const Kernel& kernel, bool is_gradient,
              std::vector<std::string> contradictions);

Error* HandleOnCpu(CallFrame* frame);
Error* HandleOnCuda(CallFrame* frame);

}  // namespace customop::runtime::xla
