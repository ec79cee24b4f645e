// Picks the variant of a specialised op for a call's arguments.
#pragma once

#include "guards.h"
#include "kernel.h"

namespace customop::runtime {

// Every variant guards the same paths, so each path is read once, whatever their number.
// The garbage collector cannot see into it, so it holds nothing that could refer back to its op.
class Selector {
 public:
  struct Path {
    size_t position;
    // An attr is guarded as the kernel would see it, however it was spelled. 0 for an input.
    uint32_t attr_type;
    std::vector<Access> accesses;
  };

  struct Variant {
    // One for each path.
    std::vector<ExactValue> values;
    const Kernel* kernel;
    Owned kernel_owner;
  };

  explicit Selector(std::vector<Path> paths) : paths_(std::move(paths)) {}
  Selector(const Selector&) = delete;

  void Add(Variant variant) { variants_.push_back(std::make_unique<Variant>(std::move(variant))); }
  // Gives this for all that no variant takes.
  void Close(Variant rest) {
    if (!rest_) rest_ = std::make_unique<Variant>(std::move(rest));
  }

  // Null if no variant is known to fit. A variant lasts as long as the selector.
  const Variant* Find(PyObject* const* arguments, size_t count);

  size_t path_count() const { return paths_.size(); }

 private:
  const std::vector<Path> paths_;
  std::vector<std::unique_ptr<Variant>> variants_;
  std::unique_ptr<Variant> rest_;
  size_t latest_ = 0;
};

}  // namespace customop::runtime
