#include "exchange_family.h"

#include "failure.h"
#include "string_arrays.h"

namespace customop::runtime {
namespace {

const dlpack::ExchangeApi* FindApi(PyTypeObject* type) {
  const Owned capsule =
      Own(PyObject_GetAttrString(reinterpret_cast<PyObject*>(type), "__dlpack_c_exchange_api__"));
  const auto* api = static_cast<const dlpack::ExchangeApi*>(
      PyCapsule_GetPointer(capsule.get(), "dlpack_exchange_api"));
  if (!api) throw PythonError();
  while (api && api->version.major != dlpack::kMajorVersion) api = api->older;
  if (api && api->borrow) return api;
  PyErr_Format(PyExc_TypeError, "%s has no DLPack 1 exchange table that lends views",
               type->tp_name);
  throw PythonError();
}

// Tests run on every call, so those written in C are entered without the interpreter's wrappers.
PyObject* Ask(PyObject* test, PyObject* const* argument) {
  PyTypeObject* kind = Py_TYPE(test);
  if (!argument) {
    if (kind == &PyCFunction_Type && PyCFunction_GET_FLAGS(test) == METH_NOARGS) {
      return PyCFunction_GET_FUNCTION(test)(PyCFunction_GET_SELF(test), nullptr);
    }
    if (kind != &PyTuple_Type) return PyObject_CallNoArgs(test);
    PyObject* const* parts = PySequence_Fast_ITEMS(test);
    return Py_NewRef(PyDict_GetItemWithError(parts[0], parts[1]) == parts[2] ? Py_False : Py_True);
  }
  if (kind == &PyGetSetDescr_Type) return kind->tp_descr_get(test, *argument, nullptr);
  return PyObject_Vectorcall(test, argument, 1, nullptr);
}

bool Holds(PyObject* test, PyObject* const* argument) {
  const Owned result(Ask(test, argument));
  if (result.get() == Py_False) return false;
  const int truth = result ? PyObject_IsTrue(result.get()) : -1;
  if (truth < 0) PyErr_Clear();
  return truth != 0;
}

uintptr_t Operand(const ExchangeFamily::Exported& exported, PyObject* const* argument) {
  if (exported.takes == exported.kNumber) return exported.number;
  const auto* field =
      reinterpret_cast<uintptr_t*>(reinterpret_cast<char*>(*argument) + exported.number);
  return exported.takes == exported.kFieldValue ? *field : reinterpret_cast<uintptr_t>(field);
}

bool Holds(const ExchangeFamily::Exported& test, PyObject* const* argument) {
  return reinterpret_cast<bool (*)(uintptr_t)>(test.function)(Operand(test, argument));
}

bool Any(const std::vector<ExchangeFamily::Test>& tests, PyObject* const* argument) {
  for (const ExchangeFamily::Test& test : tests) {
    const bool first =
        test.first ? Holds(test.first.get(), argument) : Holds(test.exported, argument);
    if (first && (!test.second || Holds(test.second.get(), nullptr))) return true;
  }
  return false;
}

}  // namespace

ExchangeFamily::ExchangeFamily(PyTypeObject* type, Hooks hooks)
    : type_(type), api_(FindApi(type)), hooks_(std::move(hooks)) {
  Py_INCREF(type);
}

bool ExchangeFamily::Borrow(PyObject* array, bool written, View& view) {
  if (!PyObject_TypeCheck(array, type_) || Any(hooks_.not_plain, &array)) return false;
  dlpack::Array borrowed;
  if (api_->borrow(array, &borrowed) != 0) {
    PyErr_Clear();
    return false;
  }
  view = dlpack::ViewOf(borrowed);
  const bool complex = view.dtype == CUSTOMOP_COMPLEX64 || view.dtype == CUSTOMOP_COMPLEX128;
  return dlpack::IsPlain(borrowed) && !(complex && Any(hooks_.not_plain_if_complex, &array));
}

Owned ExchangeFamily::Densify(PyObject* array) {
  if (hooks_.densify.get() == Py_None || !PyObject_TypeCheck(array, type_)) return nullptr;
  Owned copy(PyObject_CallOneArg(hooks_.densify.get(), array));
  if (!copy) PyErr_Clear();
  return copy;
}

Owned ExchangeFamily::Wrap(TensorRef tensor) {
  if (tensor->dtype == CUSTOMOP_PSTRING) return ArrayOfStrings(*tensor);
  void* object = nullptr;
  if (api_->object_from_managed(dlpack::Export(std::move(tensor)), &object) != 0) {
    throw PythonError();
  }
  return Own(static_cast<PyObject*>(object));
}

bool ExchangeFamily::AdmitsCall() { return !Any(hooks_.declines_call, nullptr); }

bool ExchangeFamily::Admits(PyObject* array) { return !Any(hooks_.declines_tensor, &array); }

void ExchangeFamily::MarkWritten(PyObject* array) {
  if (Any(hooks_.unversioned, &array)) return;
  const Test& mark = hooks_.mark_written;
  if (mark.first) {
    Own(PyObject_CallOneArg(mark.first.get(), array));
  } else {
    reinterpret_cast<void (*)(uintptr_t)>(mark.exported.function)(Operand(mark.exported, &array));
  }
}

void* ExchangeFamily::Stream(CustomopDevice device) {
  void* stream = nullptr;
  if (device.type == CUSTOMOP_GPU && api_->current_stream(device.type, device.id, &stream) != 0) {
    throw Failure(CUSTOMOP_ERROR_KERNEL, "cannot get the current stream of " + Spell(device));
  }
  return stream;
}

}  // namespace customop::runtime
