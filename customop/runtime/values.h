// Python values as CustomopValues. This is the one definition of what fits each type.
#pragma once

#include <forward_list>

#include "customop/abi.h"
#include "inline_vector.h"
#include "python.h"

namespace customop::runtime {

// The values stay valid without the GIL, as long as the caller holds the objects that it gave.
class Values {
 public:
  explicit Values(size_t count) : values_(count) {}

  // False if `object` is not in plain form or is out of range. Sets no Python error.
  bool Read(size_t index, uint32_t type, PyObject* object) {
    return Read(values_[index], type, object, /*copy_text=*/false);
  }

  const CustomopValue* data() const { return values_.data(); }

 private:
  bool Read(CustomopValue& value, uint32_t type, PyObject* object, bool copy_text);
  bool ReadList(CustomopValue& value, uint32_t element, PyObject* object);
  void* Allocate(size_t bytes);

  InlineVector<CustomopValue> values_;
  size_t used_ = 0;
  std::forward_list<std::unique_ptr<char[]>> overflow_;
  alignas(8) char arena_[512];
};

// An attr as a bool, int, float or str, or a tuple of them.
Owned ToObject(const CustomopValue& value);

}  // namespace customop::runtime
