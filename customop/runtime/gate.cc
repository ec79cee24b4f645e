#include "gate.h"

#include <structmember.h>

#include "eager_call.h"
#include "inline_vector.h"

namespace customop::runtime {
namespace {

// Nothing that a gate holds can refer back to it, so it needs no garbage collection.
struct Gate {
  PyObject_HEAD vectorcallfunc vectorcall;
  const Kernel* kernel;
  PyObject* kernel_owner;
  PyObject* names;
  PyObject* defaults;
  Selector* selector;
  PyObject* selector_owner;
};

PyTypeObject* gate_type;
PyObject* dispatch_name;
PyObject* reject_name;

Py_ssize_t Position(const Gate& gate, PyObject* name) {
  const Py_ssize_t count = PyTuple_GET_SIZE(gate.names);
  for (Py_ssize_t i = 0; i < count; ++i) {
    if (PyTuple_GET_ITEM(gate.names, i) == name) return i;
  }
  // A name that was built at run time is not interned.
  for (Py_ssize_t i = 0; i < count; ++i) {
    if (PyUnicode_Compare(PyTuple_GET_ITEM(gate.names, i), name) == 0) return i;
  }
  return -1;
}

bool Bind(const Gate& gate, PyObject* const* args, size_t count, PyObject* keywords,
          InlineVector<PyObject*>& bound) {
  if (count > bound.size()) return false;
  for (size_t i = 0; i < bound.size(); ++i) bound[i] = i < count ? args[i] : nullptr;
  for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); ++i) {
    const Py_ssize_t position = Position(gate, PyTuple_GET_ITEM(keywords, i));
    if (position < 0 || bound[position]) return false;
    bound[position] = args[count + i];
  }
  for (size_t i = count; i < bound.size(); ++i) {
    if (!bound[i]) bound[i] = PyDict_GetItem(gate.defaults, PyTuple_GET_ITEM(gate.names, i));
    if (!bound[i]) return false;
  }
  return true;
}

CUSTOMOP_OFF_PATH Owned Tuple(PyObject* const* items, size_t count) {
  Owned tuple = Own(PyTuple_New(count));
  for (size_t i = 0; i < count; ++i) PyTuple_SET_ITEM(tuple.get(), i, Py_NewRef(items[i]));
  return tuple;
}

CUSTOMOP_OFF_PATH Owned Reject(PyObject* self, PyObject* const* args, size_t count,
                               PyObject* keywords) {
  const Owned kwargs = Own(PyDict_New());
  for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); ++i) {
    if (PyDict_SetItem(kwargs.get(), PyTuple_GET_ITEM(keywords, i), args[count + i]) < 0) {
      throw PythonError();
    }
  }
  const Owned positional = Tuple(args, count);
  return Own(
      PyObject_CallMethodObjArgs(self, reject_name, positional.get(), kwargs.get(), nullptr));
}

template <bool kSelects>
Owned Run(PyObject* self, const Gate& gate, PyObject* const* arguments, size_t count) {
  const Kernel* kernel = gate.kernel;
  if constexpr (kSelects) {
    const Selector::Variant* variant = gate.selector->Find(arguments, count);
    kernel = variant ? variant->kernel : nullptr;
  }
  if (!kSelects || kernel) {
    if (Owned result = CallIfAdmitted(*kernel, arguments, arguments + kernel->inputs.size())) {
      return result;
    }
  }
  return Own(PyObject_CallMethodOneArg(self, dispatch_name, Tuple(arguments, count).get()));
}

template <bool kSelects>
CUSTOMOP_HOT_PATH PyObject* Vectorcall(PyObject* self, PyObject* const* args, size_t flagged,
                                       PyObject* keywords) {
  const Gate& gate = *reinterpret_cast<Gate*>(self);
  const size_t count = PyVectorcall_NARGS(flagged);
  if (!gate.kernel) return ToPython("op", [&] { return Reject(self, args, count, keywords); });
  return ToPython(gate.kernel->name, [&] {
    const size_t wanted = PyTuple_GET_SIZE(gate.names);
    const bool in_order = count == wanted && !keywords;
    InlineVector<PyObject*> bound(in_order ? 0 : wanted);
    if (!in_order && !Bind(gate, args, count, keywords, bound))
      return Reject(self, args, count, keywords);
    return Run<kSelects>(self, gate, in_order ? args : bound.data(), wanted);
  });
}

PyObject* New(PyTypeObject* type, PyObject*, PyObject*) {
  PyObject* self = type->tp_alloc(type, 0);
  if (self) reinterpret_cast<Gate*>(self)->vectorcall = Vectorcall<false>;
  return self;
}

void Destroy(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  Py_XDECREF(reinterpret_cast<Gate*>(self)->kernel_owner);
  Py_XDECREF(reinterpret_cast<Gate*>(self)->names);
  Py_XDECREF(reinterpret_cast<Gate*>(self)->defaults);
  Py_XDECREF(reinterpret_cast<Gate*>(self)->selector_owner);
  type->tp_free(self);
  Py_DECREF(type);
}

void Require(bool condition, const char* message) {
  if (condition) return;
  PyErr_SetString(PyExc_TypeError, message);
  throw PythonError();
}

}  // namespace

Owned MakeGateType() {
  dispatch_name = Own(PyUnicode_InternFromString("_dispatch")).release();
  reject_name = Own(PyUnicode_InternFromString("_reject")).release();
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(Gate, vectorcall), READONLY, nullptr}, {}};
  PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void*>(New)},
                         {Py_tp_dealloc, reinterpret_cast<void*>(Destroy)},
                         {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                         {Py_tp_members, members},
                         {0, nullptr}};
  PyType_Spec spec = {"customop.runtime.native.Gate", sizeof(Gate), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL, slots};
  gate_type = reinterpret_cast<PyTypeObject*>(Own(PyType_FromSpec(&spec)).release());
  return Hold(reinterpret_cast<PyObject*>(gate_type));
}

void OpenGate(PyObject* object, const Kernel* kernel, PyObject* owner, PyObject* names,
              PyObject* defaults) {
  Require(PyObject_TypeCheck(object, gate_type), "expected a Gate");
  Gate& gate = *reinterpret_cast<Gate*>(object);
  Require(!gate.kernel, "the gate is already open");
  Require(static_cast<size_t>(PyTuple_GET_SIZE(names)) ==
              kernel->inputs.size() + kernel->attr_types.size(),
          "expected a name for each input and attr");
  gate.kernel = kernel;
  gate.kernel_owner = Py_NewRef(owner);
  gate.names = Py_NewRef(names);
  gate.defaults = Py_NewRef(defaults);
}

void SelectAtGate(PyObject* object, Selector* selector, PyObject* owner) {
  Require(PyObject_TypeCheck(object, gate_type), "expected a Gate");
  Gate& gate = *reinterpret_cast<Gate*>(object);
  Require(!gate.selector, "the gate already has a selector");
  gate.selector = selector;
  gate.selector_owner = Py_NewRef(owner);
  gate.vectorcall = Vectorcall<true>;
}

void KeepVectorcall(PyTypeObject* subclass) {
  Require(PyType_IsSubtype(subclass, gate_type), "expected a subclass of Gate");
  subclass->tp_vectorcall_offset = offsetof(Gate, vectorcall);
  subclass->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
}

}  // namespace customop::runtime
