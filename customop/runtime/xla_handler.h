// The one custom call target that runs every op in XLA's programs. It never touches Python.
#pragma once

#include <string>
#include <vector>

#include "kernel.h"
#include "xla_ffi.h"

namespace customop::runtime::xla {

// In a message about a result that the shape rule contradicts, these stand for the two sides.
constexpr char kExpectedMark[] = "\x01";
constexpr char kActualMark[] = "\x02";

// Lets programs that name `key` run, from now on. There is one such message for each output.
void Register(const std::string& key, const Kernel& kernel, bool is_gradient,
              std::vector<std::string> contradictions);

Error* HandleOnCpu(CallFrame* frame);
Error* HandleOnCuda(CallFrame* frame);

}  // namespace customop::runtime::xla
