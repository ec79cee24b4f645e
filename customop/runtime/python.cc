#include "python.h"

#include "failure.h"

namespace customop::runtime {
namespace {

const std::pair<int32_t, PyObject* const*> kExceptionTypes[] = {
    {CUSTOMOP_ERROR_VALUE, &PyExc_ValueError},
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

void ThrowPythonErrorAsFailure() {
  int32_t kind = CUSTOMOP_ERROR_KERNEL;
  for (const auto& [known, type] : kExceptionTypes) {
    if (PyErr_ExceptionMatches(*type)) kind = known;
  }
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  const Owned held[] = {Owned(type), Owned(value), Owned(traceback)};
  const Owned text(kind == CUSTOMOP_ERROR_KERNEL
                       ? PyUnicode_FromFormat("%s: %S", Py_TYPE(value)->tp_name, value)
                       : PyObject_Str(value));
  const char* message = text ? PyUnicode_AsUTF8(text.get()) : nullptr;
  PyErr_Clear();
  throw Failure(kind, message ? message : "an unprintable Python exception");
}

}  // namespace customop::runtime
