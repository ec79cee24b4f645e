#include "family.h"

#include <vector>

#include "gpu_arrays.h"

namespace customop::runtime {
namespace {

std::vector<std::pair<PyTypeObject*, Family*>> admitted;

}  // namespace

Owned Family::Output(TensorRef tensor) {
  if (Allocates(tensor->device) && tensor->dtype != CUSTOMOP_PSTRING) {
    return AllocatedArray(*this, std::move(tensor));
  }
  return Wrap(std::move(tensor));
}

CUSTOMOP_HOT_PATH StorageRef Family::Allocate(const View& wanted, size_t bytes) {
  if (Allocates(wanted.device)) return AllocateArray(*this, empty_.get(), wanted);
  return AllocateOwn(bytes, wanted.device);
}

StorageRef Family::AllocateLasting(size_t bytes, CustomopDevice device) {
  const auto size = static_cast<int64_t>(bytes);
  return Allocate({nullptr, &size, 1, CUSTOMOP_UINT8, device}, bytes);
}

void AdmitType(PyTypeObject* type, Family* family) {
  Py_INCREF(type);
  admitted.emplace_back(type, family);
}

Family* FamilyOf(PyTypeObject* type) {
  for (const auto& [known, family] : admitted) {
    if (known == type) return family;
  }
  return nullptr;
}

}  // namespace customop::runtime
