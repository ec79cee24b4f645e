// customop.guards, and the selector that specialised ops put before their gate.
#include "bindings.h"
#include "gate.h"
#include "selector.h"

namespace customop::runtime {
namespace {

using namespace py::literals;
using CodeParts = std::vector<py::str>;

// Null until __init__ has run.
template <class T>
T* ValueOf(PyObject* self) {
  const auto* instance = reinterpret_cast<py::detail::instance*>(self);
  const bool made = instance->simple_layout && instance->simple_holder_constructed;
  return made ? static_cast<T*>(instance->simple_value_holder[0]) : nullptr;
}

// Shows a class and its subclasses to the garbage collector.
template <class T>
py::custom_type_setup Collected(inquiry clear = nullptr) {
  return py::custom_type_setup([clear](PyHeapTypeObject* heap_type) {
    PyTypeObject& type = heap_type->ht_type;
    type.tp_flags |= Py_TPFLAGS_HAVE_GC;
    type.tp_clear = clear;
    type.tp_traverse = [](PyObject* self, visitproc visit, void* arg) {
      Py_VISIT(Py_TYPE(self));
      const T* value = ValueOf<T>(self);
      return value ? value->Visit(visit, arg) : 0;
    };
  });
}

int ClearManager(PyObject* self) {
  if (auto* manager = ValueOf<GuardManager>(self)) manager->Clear();
  return 0;
}

template <class T>
Part<T> ToPart(std::unique_ptr<T> made) {
  T* value = made.get();
  return {Hold(py::cast(std::move(made)).ptr()), value};
}

template <class T>
py::object ObjectOf(const Part<T>& part) {
  return py::reinterpret_borrow<py::object>(part.object.get());
}

template <class T>
py::list ObjectsOf(const std::vector<Part<T>>& parts) {
  py::list objects;
  for (const Part<T>& part : parts) objects.append(ObjectOf(part));
  return objects;
}

void Add(GuardManager& manager, std::unique_ptr<LeafGuard> guard, const CodeParts& parts) {
  guard->code_parts = Hold(py::tuple(py::cast(parts)).ptr());
  manager.Add(ToPart(std::move(guard)));
}

// The same manager for the same key.
template <class Accessor>
py::object Child(GuardManager& manager, py::handle key) {
  constexpr bool kIsAttribute = std::is_same_v<Accessor, GetAttrGuardAccessor>;
  const GuardAccessor* accessor = manager.Find(kIsAttribute, key.ptr());
  if (!accessor) {
    auto made = ToPart<GuardAccessor>(
        std::make_unique<Accessor>(Access(kIsAttribute, key.ptr()), ToPart(manager.NewChild())));
    accessor = made.value;
    manager.Add(std::move(made));
  }
  return ObjectOf(accessor->manager);
}

std::unique_ptr<LeafGuard> MatchType(py::handle type) {
  if (PyType_Check(type.ptr())) return TypeMatch(reinterpret_cast<PyTypeObject*>(type.ptr()));
  if (!PyLong_CheckExact(type.ptr())) {
    throw py::type_error(std::string("add_type_match_guard(): expected a type or its id(), got ") +
                         Py_TYPE(type.ptr())->tp_name);
  }
  const void* address = PyLong_AsVoidPtr(type.ptr());
  if (PyErr_Occurred()) throw PythonError();
  return TypeMatch(address);
}

py::list ListOf(const Owned& code_parts) {
  return code_parts ? py::list(py::reinterpret_borrow<py::object>(code_parts.get())) : py::list();
}

std::string Reason(const GuardDebugInfo& info) {
  return info.path.empty() ? info.why : "value" + info.path + ": " + info.why;
}

py::list FailedParts(const GuardDebugInfo& info) {
  py::list parts = ListOf(info.code_parts);
  if (!info.result && parts.empty()) parts.append(Reason(info));
  return parts;
}

py::str AccessorRepr(py::handle self) {
  return py::str("{}({})").format(py::type::of(self).attr("__name__"),
                                  self.cast<const GuardAccessor&>().access.Key());
}

// pybind11's dispatch would cost more than most checks.
PyObject* Check(PyObject* self, PyObject* value) {
  const auto* manager = ValueOf<GuardManager>(self);
  if (!manager) {
    return PyErr_Format(PyExc_TypeError, "%s.__init__() was not called", Py_TYPE(self)->tp_name);
  }
  static const std::string kName = "check";
  return ToPython(kName, [&] { return Hold(manager->Check(value) ? Py_True : Py_False); });
}

void BindManagers(py::module_& module) {
  py::class_<GuardManager> manager(module, "GuardManager", Collected<GuardManager>(ClearManager),
                                   "The guards on one value and its parts.");
  manager
      .def(
          "add_type_match_guard",
          [](GuardManager& self, py::handle type, const CodeParts& parts) {
            Add(self, MatchType(type), parts);
          },
          "type"_a, "verbose_code_parts"_a = py::tuple(),
          "Require exactly this type, given as itself or as its id().")
      .def(
          "add_id_match_guard",
          [](GuardManager& self, uintptr_t id, const CodeParts& parts) {
            Add(self, IdMatch(reinterpret_cast<const void*>(id)), parts);
          },
          "id"_a, "verbose_code_parts"_a = py::tuple(), "Require the object with this id().")
      .def(
          "add_equals_match_guard",
          [](GuardManager& self, py::handle value, const CodeParts& parts) {
            Add(self, EqualsMatch(value.ptr()), parts);
          },
          "value"_a, "verbose_code_parts"_a = py::tuple(),
          "Require what `value` is now: the same types, and floats with the same bits.")
      .def(
          "add_lambda_guard",
          [](GuardManager& self, const py::function& predicate, const CodeParts& parts) {
            Add(self, LambdaGuard(predicate.ptr()), parts);
          },
          "predicate"_a, "verbose_code_parts"_a = py::tuple(),
          "Require that `predicate(value)` is true.")
      .def(
          "getattr_manager",
          [](GuardManager& self, const py::str& name, py::handle) {
            return Child<GetAttrGuardAccessor>(self, name);
          },
          "name"_a, "example_value"_a = py::none(), "The manager of an attribute of the value.")
      .def(
          "getitem_manager",
          [](GuardManager& self, py::handle key, py::handle) {
            return Child<GetItemGuardAccessor>(self, key);
          },
          "key"_a, "example_value"_a = py::none(), "The manager of an item of the value.")
      .def("get_leaf_guards", [](const GuardManager& self) { return ObjectsOf(self.guards()); })
      .def("get_accessors", [](const GuardManager& self) { return ObjectsOf(self.accessors()); })
      .def(
          "check_verbose",
          [](const GuardManager& self, py::handle value) { return self.CheckVerbose(value.ptr()); },
          "Like `check`, and says which guard failed, and why.")
      .def("__str__", [](const GuardManager& self) { return "value" + self.Tree(); });

  static PyMethodDef check = {"check", Check, METH_O,
                              "check($self, value, /)\n--\n\nWhether every guard holds."};
  const Owned method =
      Own(PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(manager.ptr()), &check));
  manager.attr("check") = py::handle(method.get());

  py::class_<RootGuardManager, GuardManager>(module, "RootGuardManager", py::is_final(),
                                             "The top of a tree of guards.")
      .def(py::init());
}

void BindParts(py::module_& module) {
  py::class_<LeafGuard>(module, "LeafGuard", Collected<LeafGuard>())
      .def("verbose_code_parts", [](const LeafGuard& self) { return ListOf(self.code_parts); })
      .def("__call__",
           [](const LeafGuard& self, py::handle value) {
             const bool holds = self.Holds(value.ptr());
             TakeFailure();
             return holds;
           })
      .def("__repr__", [](const LeafGuard& self) { return "<guard " + self.Describe() + ">"; });

  py::class_<GuardAccessor>(module, "GuardAccessor", Collected<GuardAccessor>())
      .def("get_manager", [](const GuardAccessor& self) { return ObjectOf(self.manager); })
      .def("repr", &AccessorRepr)
      .def("__repr__", &AccessorRepr);
  py::class_<GetAttrGuardAccessor, GuardAccessor>(module, "GetAttrGuardAccessor");
  py::class_<GetItemGuardAccessor, GuardAccessor>(module, "GetItemGuardAccessor");

  py::class_<GuardDebugInfo>(module, "GuardDebugInfo")
      .def_readonly("result", &GuardDebugInfo::result)
      .def_readonly("num_guards_executed", &GuardDebugInfo::guards_executed)
      .def_property_readonly("verbose_code_parts", &FailedParts)
      .def_property_readonly("reason", &Reason)
      .def("__bool__", [](const GuardDebugInfo& self) { return self.result; })
      .def("__repr__", [](const GuardDebugInfo& self) {
        return self.result ? "<guards passed>" : "<guards failed at " + Reason(self) + ">";
      });
}

// An access is given as an attribute's name, or an item's index.
std::unique_ptr<Selector> MakeSelector(
    const std::vector<std::tuple<size_t, uint32_t, py::tuple>>& given) {
  std::vector<Selector::Path> paths;
  for (const auto& [position, attr_type, keys] : given) {
    paths.push_back({position, attr_type, {}});
    for (py::handle key : keys) {
      paths.back().accesses.emplace_back(py::isinstance<py::str>(key), key.ptr());
    }
  }
  return std::make_unique<Selector>(std::move(paths));
}

Selector::Variant MakeVariant(py::handle kernel, const py::tuple& values) {
  Selector::Variant variant{{}, kernel.cast<const Kernel*>(), Hold(kernel.ptr())};
  for (py::handle value : values) variant.values.emplace_back(value.ptr());
  return variant;
}

void BindSelector(py::module_& module) {
  py::class_<Selector>(module, "Selector")
      .def(py::init(&MakeSelector))
      .def("add",
           [](Selector& self, const py::tuple& values, py::handle kernel) {
             if (values.size() != self.path_count())
               throw py::type_error("expected a value for each path");
             self.Add(MakeVariant(kernel, values));
           })
      .def("close",
           [](Selector& self, py::handle kernel) { self.Close(MakeVariant(kernel, py::tuple())); })
      .def("find",
           [](Selector& self, const py::tuple& arguments) -> py::object {
             const auto* variant =
                 self.Find(PySequence_Fast_ITEMS(arguments.ptr()), arguments.size());
             return variant ? py::reinterpret_borrow<py::object>(variant->kernel_owner.get())
                            : py::none();
           })
      .def("attach", [](py::handle self, py::handle gate) {
        SelectAtGate(gate.ptr(), self.cast<Selector*>(), self.ptr());
      });
}

}  // namespace

void BindGuards(py::module_& module) {
  BindParts(module);
  BindManagers(module);
  BindSelector(module);
}

}  // namespace customop::runtime
