#include "python.h"

#include "failure.h"

namespace customop::runtime {
namespace {

Owned ExceptionType(int32_t kind) {
  switch (kind) {
    case CUSTOMOP_ERROR_VALUE:
      return Hold(PyExc_ValueError);
    case CUSTOMOP_ERROR_TYPE:
      return Hold(PyExc_TypeError);
    case CUSTOMOP_ERROR_INDEX:
      return Hold(PyExc_IndexError);
    case CUSTOMOP_ERROR_UNIMPLEMENTED:
      return Hold(PyExc_NotImplementedError);
    case CUSTOMOP_ERROR_MEMORY:
      return Hold(PyExc_MemoryError);
    default:
      const Owned errors(PyImport_ImportModule("customop.errors"));
      return Owned(errors ? PyObject_GetAttrString(errors.get(), "KernelError") : nullptr);
  }
}

}  // namespace

PyObject* RaiseInPython(const std::string& op) {
  const Failure failure = CurrentFailure();
  const std::string text = op + "(): " + failure.message;
  const Owned message(PyUnicode_DecodeUTF8(text.data(), text.size(), "backslashreplace"));
  if (!message) return nullptr;
  if (const Owned type = ExceptionType(failure.kind)) PyErr_SetObject(type.get(), message.get());
  return nullptr;
}

}  // namespace customop::runtime
