// customop.guards, and the selector that specialised ops put before their gate.
#include "bindings.h"
#include "gate.h"
#include "selector.h"

namespace customop::runtime {
namespace {

using namespace py::literals;
using CodeParts = std::vector<py::str>;

template <class T, class... Bases>
using Shared = py::class_<T, Bases..., std::shared_ptr<T>>;

void Add(GuardManager& manager, std::shared_ptr<LeafGuard> guard, const CodeParts& parts) {
  guard->code_parts = Hold(py::tuple(py::cast(parts)).ptr());
  manager.Add(std::move(guard));
}

std::shared_ptr<LeafGuard> MatchType(py::handle type) {
  if (PyType_Check(type.ptr())) return TypeMatch(reinterpret_cast<PyTypeObject*>(type.ptr()));
  if (!PyLong_CheckExact(type.ptr())) {
    throw py::type_error(std::string("add_type_match_guard(): expected a type or its id(), got ") +
                         Py_TYPE(type.ptr())->tp_name);
  }
  const void* address = PyLong_AsVoidPtr(type.ptr());
  if (PyErr_Occurred()) throw PythonError();
  return TypeMatch(address);
}

py::list PartsOf(const LeafGuard& guard) {
  return py::list(py::reinterpret_borrow<py::object>(guard.code_parts.get()));
}

std::string Reason(const GuardDebugInfo& info) {
  return info.path.empty() ? info.why : "value" + info.path + ": " + info.why;
}

py::list FailedParts(const GuardDebugInfo& info) {
  py::list parts = info.guard ? PartsOf(*info.guard) : py::list();
  if (!info.result && parts.empty()) parts.append(Reason(info));
  return parts;
}

py::str AccessorRepr(py::handle self) {
  return py::str("{}({})").format(py::type::of(self).attr("__name__"),
                                  self.cast<const GuardAccessor&>().access.Key());
}

// pybind11's dispatch would cost more than most checks.
PyObject* Check(PyObject* self, PyObject* value) {
  const auto manager = reinterpret_cast<py::detail::instance*>(self)->get_value_and_holder();
  if (!manager.holder_constructed()) {
    return PyErr_Format(PyExc_TypeError, "%s.__init__() was not called", Py_TYPE(self)->tp_name);
  }
  static const std::string kName = "check";
  return ToPython(kName, [&] {
    return Hold(manager.value_ptr<GuardManager>()->Check(value) ? Py_True : Py_False);
  });
}

void BindManagers(py::module_& module) {
  Shared<GuardManager> manager(module, "GuardManager", "The guards on one value and its parts.");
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
            return self.Child(true, name.ptr());
          },
          "name"_a, "example_value"_a = py::none(), "The manager of an attribute of the value.")
      .def(
          "getitem_manager",
          [](GuardManager& self, py::handle key, py::handle) {
            return self.Child(false, key.ptr());
          },
          "key"_a, "example_value"_a = py::none(), "The manager of an item of the value.")
      .def("get_leaf_guards", &GuardManager::guards)
      .def("get_accessors", &GuardManager::accessors)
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

  Shared<RootGuardManager, GuardManager>(module, "RootGuardManager", py::is_final(),
                                         "The top of a tree of guards.")
      .def(py::init());
}

void BindParts(py::module_& module) {
  Shared<LeafGuard>(module, "LeafGuard")
      .def("verbose_code_parts", &PartsOf)
      .def("__call__",
           [](const LeafGuard& self, py::handle value) {
             const bool holds = self.Holds(value.ptr());
             TakeFailure();
             return holds;
           })
      .def("__repr__", [](const LeafGuard& self) { return "<guard " + self.Describe() + ">"; });

  Shared<GuardAccessor>(module, "GuardAccessor")
      .def("get_manager", [](const GuardAccessor& self) { return self.manager; })
      .def("repr", &AccessorRepr)
      .def("__repr__", &AccessorRepr);
  Shared<GetAttrGuardAccessor, GuardAccessor>(module, "GetAttrGuardAccessor");
  Shared<GetItemGuardAccessor, GuardAccessor>(module, "GetItemGuardAccessor");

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

Selector::Variant MakeVariant(py::handle handle, const py::tuple& values) {
  const py::object kernel = handle.attr("kernel");
  Selector::Variant variant{
      {}, kernel.cast<const Kernel*>(), Hold(kernel.ptr()), Hold(handle.ptr())};
  for (py::handle value : values) variant.values.emplace_back(value.ptr());
  return variant;
}

void BindSelector(py::module_& module) {
  py::class_<Selector>(module, "Selector")
      .def(py::init(&MakeSelector))
      .def("add",
           [](Selector& self, const py::tuple& values, py::handle handle) {
             if (values.size() != self.path_count())
               throw py::type_error("expected a value for each path");
             self.Add(MakeVariant(handle, values));
           })
      .def("close",
           [](Selector& self, py::handle handle) { self.Close(MakeVariant(handle, py::tuple())); })
      .def("find",
           [](Selector& self, const py::tuple& arguments) -> py::object {
             const auto* variant =
                 self.Find(PySequence_Fast_ITEMS(arguments.ptr()), arguments.size());
             return variant ? py::reinterpret_borrow<py::object>(variant->handle.get())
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
