// Runs a kernel on the buffers of one custom call, and checks its results against the program's.
#pragma once

#include <string>
#include <vector>

#include "kernel.h"
#include "xla_caller.h"

namespace customop::runtime::xla {

// In a message about a result that the shape rule contradicts, these stand for the two sides.
constexpr char kExpectedMark[] = "\x01";
constexpr char kActualMark[] = "\x02";

struct Target {
  Kernel kernel;
  bool is_gradient;
  // One such message for each output.
  std::vector<std::string> contradictions;
  Habits habits;
};

// Runs the kernel once for each index of the axes that vmap added. Throws Failure.
void Execute(const CallFrame& frame, Target& target, CustomopDevice device);

}  // namespace customop::runtime::xla
