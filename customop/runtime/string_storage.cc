#include "string_storage.h"

#include <algorithm>

#include "customop/pstring.h"
#include "failure.h"

namespace customop::runtime {
namespace {

static_assert(sizeof(pstring) == SizeOf(DataType::PSTRING));

class StringStorage final : public Storage {
 public:
  explicit StringStorage(size_t bytes)
      : Storage(new pstring[bytes / sizeof(pstring)], bytes, kCpu) {}
  ~StringStorage() override { delete[] reinterpret_cast<pstring*>(data); }
};

}  // namespace

CUSTOMOP_OFF_PATH StorageRef AllocateStrings(size_t bytes, CustomopDevice device) {
  if (device.type != CUSTOMOP_CPU) {
    Fail(CUSTOMOP_ERROR_VALUE,
         [&] { return "a string tensor must be on the CPU, not on " + Spell(device); });
  }
  return StorageRef(new StringStorage(bytes));
}

CUSTOMOP_OFF_PATH void CopyStrings(void* target, const void* source, size_t bytes) {
  const size_t count = bytes / sizeof(pstring);
  const auto* from = static_cast<const pstring*>(source);
  auto* to = static_cast<pstring*>(target);
  if (to < from) std::copy(from, from + count, to);
  if (to > from) std::copy_backward(from, from + count, to + count);
}

}  // namespace customop::runtime
