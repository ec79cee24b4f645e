// Reads a custom call's attributes. frameworks/jax/lowering.py writes them, and says what they
// mean.
#pragma once

#include <string_view>
#include <vector>

#include "customop/abi.h"
#include "inline_vector.h"
#include "xla_ffi.h"

namespace customop::runtime::xla {

// Throws a Failure unless the custom call is as customop writes them.
void RequireWellFormed(bool condition);

std::string_view ReadText(const Attrs& attrs, std::string_view name);

// An attribute that is an array of int64_t, read from its start.
class Words {
 public:
  Words(const Attrs& attrs, std::string_view name);

  int64_t Next() { return *Take(1); }
  // The address of `count` elements that are padded to whole words.
  const void* Elements(int64_t count, size_t item_size);
  int64_t remaining() const { return end_ - next_; }

 private:
  const int64_t* Take(int64_t count);

  const int64_t* next_;
  const int64_t* end_;
};

// An op's attrs. They point into the attribute, which XLA keeps for the call.
class AttrValues {
 public:
  AttrValues(Words words, const std::vector<uint32_t>& types);

  const CustomopValue* data() const { return values_.data(); }

 private:
  InlineVector<CustomopValue> values_;
  std::vector<std::vector<CustomopValue>> string_lists_;
};

}  // namespace customop::runtime::xla
