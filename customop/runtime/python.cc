#include "python.h"

#include "failure.h"

namespace customop::runtime {
namespace {

// A kind is raised as its first type.
const std::pair<int32_t, PyObject* const*> kExceptionTypes[] = {
    {CUSTOMOP_ERROR_VALUE, &PyExc_ValueError},
    {CUSTOMOP_ERROR_VALUE, &PyExc_ArithmeticError},
    {CUSTOMOP_ERROR_TYPE, &PyExc_TypeError},
    {CUSTOMOP_ERROR_INDEX, &PyExc_IndexError},
    {CUSTOMOP_ERROR_UNIMPLEMENTED, &PyExc_NotImplementedError},
    {CUSTOMOP_ERROR_MEMORY, &PyExc_MemoryError},
};

Owned ExceptionType(int32_t kind) {
  for (const auto& [known, type] : kExceptionTypes) {
    if (known == kind) return Hold(*type);
  }
  const Owned errors(PyImport_ImportModule("customop.errors"));
  return Owned(errors ? PyObject_GetAttrString(errors.get(), "KernelError") : nullptr);
}

}  // namespace

PyObject* RaiseInPython(const std::string& op) {
  const Failure failure = CurrentFailure();
  const std::string text = op.empty() ? failure.message : op + "(): " + failure.message;
  const Owned message(PyUnicode_DecodeUTF8(text.data(), text.size(), "backslashreplace"));
  if (!message) return nullptr;
  if (const Owned type = ExceptionType(failure.kind)) PyErr_SetObject(type.get(), message.get());
  return nullptr;
}

int32_t KindOf(PyObject* exception) {
  for (const auto& [kind, type] : kExceptionTypes) {
    if (PyErr_GivenExceptionMatches(exception, *type)) return kind;
  }
  return CUSTOMOP_ERROR_KERNEL;
}

}  // namespace customop::runtime
