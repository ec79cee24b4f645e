#include "family.h"

#include <vector>

namespace customop::runtime {
namespace {

std::vector<std::pair<PyTypeObject*, Family*>> admitted;

}  // namespace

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
