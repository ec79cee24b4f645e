#include "xla_attributes.h"

#include "elements.h"
#include "failure.h"

namespace customop::runtime::xla {
namespace {

constexpr int32_t kInt64 = 5;

const void* Find(const Attrs& attrs, std::string_view name, int32_t kind) {
  int64_t i = 0;
  while (i < attrs.count && name != std::string_view(attrs.names[i]->data, attrs.names[i]->size)) {
    ++i;
  }
  RequireWellFormed(i < attrs.count && attrs.kinds[i] == kind);
  return attrs.values[i];
}

CustomopValue ReadString(Words& words) {
  const int64_t size_with_nul = words.Next();
  RequireWellFormed(size_with_nul > 0);
  return {CUSTOMOP_STRING, size_with_nul - 1, words.Elements(size_with_nul, 1)};
}

}  // namespace

void RequireWellFormed(bool condition) {
  if (!condition) throw Failure(CUSTOMOP_ERROR_VALUE, "the custom call is malformed");
}

std::string_view ReadText(const Attrs& attrs, std::string_view name) {
  const auto& text = *static_cast<const Text*>(Find(attrs, name, kStringAttr));
  return {text.data, text.size};
}

Words::Words(const Attrs& attrs, std::string_view name) {
  const auto& array = *static_cast<const Array*>(Find(attrs, name, kArrayAttr));
  RequireWellFormed(array.dtype == kInt64);
  next_ = static_cast<const int64_t*>(array.data);
  end_ = next_ + array.size;
}

const void* Words::Elements(int64_t count, size_t item_size) {
  RequireWellFormed(count >= 0 && count <= 8 * remaining());
  return Take((count * item_size + 7) / 8);
}

const int64_t* Words::Take(int64_t count) {
  RequireWellFormed(count <= remaining());
  next_ += count;
  return next_ - count;
}

AttrValues::AttrValues(Words words, const std::vector<uint32_t>& types) {
  RequireWellFormed(words.Next() == static_cast<int64_t>(types.size()));
  for (uint32_t type : types) {
    if (type == CUSTOMOP_STRING) {
      values_.push_back(ReadString(words));
      continue;
    }
    const uint32_t element = type & CUSTOMOP_ELEMENT_MASK;
    const int64_t count = type & CUSTOMOP_LIST ? words.Next() : 1;
    if (element != CUSTOMOP_STRING) {
      values_.push_back({type, count, words.Elements(count, ItemSize(element))});
      continue;
    }
    RequireWellFormed(count >= 0 && count <= words.remaining());
    std::vector<CustomopValue>& strings = string_lists_.emplace_back(count);
    for (CustomopValue& string : strings) string = ReadString(words);
    values_.push_back({type, count, strings.data()});
  }
}

}  // namespace customop::runtime::xla
