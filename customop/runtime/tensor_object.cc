#include "tensor_object.h"

#include <structmember.h>

#include <utility>

#include "failure.h"
#include "numpy_family.h"
#include "string_arrays.h"

namespace customop::runtime {
namespace {

PyTypeObject* base_type;
// The subclasses that Python defines.
PyTypeObject* numbers_type;
PyTypeObject* strings_type;

TensorObject& Fields(PyObject* self) { return *reinterpret_cast<TensorObject*>(self); }

class OwnFamily final : public Family {
 public:
  CUSTOMOP_OFF_PATH bool Borrow(PyObject* array, bool written, View& view) override {
    TensorObject* object = AsTensorObject(array);
    if (!object || !object->tensor || !object->tensor->data) return false;
    view = ViewOf(object->Held());
    return true;
  }

  Owned Wrap(TensorRef tensor) override {
    if (tensor->dtype == CUSTOMOP_PSTRING) RequireUtf8(*tensor);
    return WrapTensor(std::move(tensor));
  }

  bool Admits(PyObject* array) override { return !Fields(array).NeedsGradient(); }
  void MarkWritten(PyObject* array) override { Fields(array).NoteWrite(); }

  Owned Keeper(PyObject* array) override {
    return NumpyFamily::Get().Keep(Share(Fields(array).tensor->storage()));
  }
};

int Traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(Fields(self).edge);
  Py_VISIT(Fields(self).leaf);
  Py_VISIT(Fields(self).watch);
  return 0;
}

int Clear(PyObject* self) {
  Py_CLEAR(Fields(self).edge);
  Py_CLEAR(Fields(self).leaf);
  Py_CLEAR(Fields(self).watch);
  return 0;
}

void Destroy(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  Clear(self);
  Fields(self).Rebind(nullptr);
  type->tp_free(self);
  Py_DECREF(type);
}

PyObject* SetTypes(PyObject*, PyObject* args) {
  PyTypeObject *numbers, *strings;
  if (!PyArg_ParseTuple(args, "O!O!", &PyType_Type, &numbers, &PyType_Type, &strings)) {
    return nullptr;
  }
  if (!PyType_IsSubtype(numbers, base_type) || !PyType_IsSubtype(strings, base_type)) {
    return PyErr_Format(PyExc_TypeError, "expected subclasses of TensorBase");
  }
  AdmitType(numbers_type = numbers, &TensorFamily());
  AdmitType(strings_type = strings, &TensorFamily());
  Py_RETURN_NONE;
}

void Tell(PyObject* watch, const char* method) {
  if (watch && watch != Py_None) Own(PyObject_CallMethod(watch, method, nullptr));
}

}  // namespace

Tensor& TensorObject::Held() {
  if (!tensor || !tensor->data) {
    Fail(CUSTOMOP_ERROR_VALUE, [] { return "the tensor is uninitialised"; });
  }
  // An extension passed on an array that it only has for the call.
  if (tensor->storage()->lent) Rebind(tensor->Clone());
  return *tensor;
}

void TensorObject::Rebind(TensorRef other) {
  const TensorRef old(std::exchange(tensor, other.release()));
}

void TensorObject::NoteWrite() { Tell(Owned(std::exchange(watch, nullptr)).get(), "written"); }

void TensorObject::NoteSharing() { Tell(watch, "shared"); }

TensorObject* AsTensorObject(PyObject* object) {
  const bool ours = Py_TYPE(object) == numbers_type || PyObject_TypeCheck(object, base_type);
  return ours ? &Fields(object) : nullptr;
}

CUSTOMOP_OFF_PATH Owned WrapTensor(TensorRef tensor) {
  if (!numbers_type) Own(PyImport_ImportModule("customop.tensor"));
  PyTypeObject* type = tensor && tensor->dtype == CUSTOMOP_PSTRING ? strings_type : numbers_type;
  Owned object = Own(type->tp_alloc(type, 0));
  Fields(object.get()).tensor = tensor.release();
  return object;
}

CUSTOMOP_OFF_PATH Family& TensorFamily() {
  static Family* const family = new OwnFamily;
  return *family;
}

void BindTensors(PyObject* module) {
  static PyMemberDef members[] = {{"_edge", T_OBJECT, offsetof(TensorObject, edge), 0, nullptr},
                                  {"_leaf", T_OBJECT, offsetof(TensorObject, leaf), 0, nullptr},
                                  {"_watch", T_OBJECT, offsetof(TensorObject, watch), 0, nullptr},
                                  {}};
  static PyMethodDef functions[] = {{"set_tensor_types", SetTypes, METH_VARARGS, nullptr}, {}};
  PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void*>(PyType_GenericNew)},
                         {Py_tp_dealloc, reinterpret_cast<void*>(Destroy)},
                         {Py_tp_traverse, reinterpret_cast<void*>(Traverse)},
                         {Py_tp_clear, reinterpret_cast<void*>(Clear)},
                         {Py_tp_members, members},
                         {Py_tp_methods, tensor_methods},
                         {Py_tp_getset, tensor_properties},
                         {0, nullptr}};
  PyType_Spec spec = {"customop.runtime.native.TensorBase", sizeof(TensorObject), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};
  base_type = reinterpret_cast<PyTypeObject*>(Own(PyType_FromSpec(&spec)).release());
  if (PyModule_AddType(module, base_type) < 0 || PyModule_AddFunctions(module, functions) < 0 ||
      PyModule_AddFunctions(module, tensor_functions) < 0) {
    throw PythonError();
  }
}

}  // namespace customop::runtime
