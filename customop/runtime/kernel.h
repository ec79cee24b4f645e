// What the runtime needs of an op's schema. Python works it out, and has checked it.
#pragma once

#include <string>
#include <vector>

#include "customop/abi.h"

namespace customop::runtime {

struct Function : CustomopFunction {
  const CustomopLibrary* library;
};

struct Kernel {
  struct Input {
    std::string name;
    bool list;
    bool optional;
    bool written;
  };

  struct Output {
    std::string name;
    bool list;
    bool optional;
    bool inplace;
    // The input whose length and absence this output shares, or -1.
    int follows;
  };

  // Where one of the function's parameters comes from.
  struct Param {
    enum Source { kInput, kAttr, kOutput } source;
    int index;
  };

  std::string name;
  Function function;
  bool built_with_cuda;
  std::vector<Input> inputs;
  std::vector<uint32_t> attr_types;
  std::vector<Output> outputs;
  std::vector<Param> params;
  // Whether any input is written, and whether any parameter is an output.
  bool writes;
  bool takes_outputs;
  // Whether the kernel returns exactly one new tensor for each output, and writes no input.
  bool simple;
};

}  // namespace customop::runtime
