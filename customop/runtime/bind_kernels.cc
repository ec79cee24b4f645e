// What the dispatcher uses to re-enter the runtime.
#include "bindings.h"
#include "capsule.h"
#include "described_family.h"
#include "eager_call.h"
#include "gate.h"
#include "numpy_family.h"
#include "string_arrays.h"
#include "tensor_object.h"
#include "values.h"

namespace customop::runtime {
namespace {

Kernel MakeKernel(std::string name, const Function& function, bool built_with_cuda,
                  const std::vector<std::tuple<std::string, bool, bool, bool>>& inputs,
                  std::vector<uint32_t> attr_types,
                  const std::vector<std::tuple<std::string, bool, bool, bool, int>>& outputs,
                  const std::vector<std::pair<int, int>>& params) {
  Kernel kernel{};
  kernel.name = std::move(name);
  kernel.function = function;
  kernel.built_with_cuda = built_with_cuda;
  kernel.attr_types = std::move(attr_types);
  for (const auto& [name, list, optional, written] : inputs) {
    kernel.inputs.push_back({name, list, optional, written});
    kernel.writes |= written;
  }
  for (const auto& [name, list, optional, inplace, follows] : outputs) {
    kernel.outputs.push_back({name, list, optional, inplace, follows});
  }
  for (const auto& [source, index] : params) {
    kernel.params.push_back({static_cast<Kernel::Param::Source>(source), index});
    kernel.takes_outputs |= source == Kernel::Param::kOutput;
  }
  kernel.simple =
      !kernel.writes && !kernel.takes_outputs &&
      std::none_of(kernel.outputs.begin(), kernel.outputs.end(), [&](const auto& output) {
        return output.list || output.optional ||
               (output.follows >= 0 && kernel.inputs[output.follows].optional);
      });
  return kernel;
}

// Holds the items even if `sequence` is a list that changes.
Owned Items(py::handle sequence, size_t count) {
  Owned items = Own(PySequence_Tuple(sequence.ptr()));
  if (static_cast<size_t>(PyTuple_GET_SIZE(items.get())) != count) {
    throw std::length_error("expected " + std::to_string(count) + " arguments");
  }
  return items;
}

template <bool kIfAdmitted>
py::object Run(const Kernel& kernel, Family& family, py::handle inputs, py::handle attrs) {
  return Named(kernel.name, [&] {
    const Owned tensors = Items(inputs, kernel.inputs.size());
    const Owned values = Items(attrs, kernel.attr_types.size());
    Owned outputs = CallWith(family, kernel, PySequence_Fast_ITEMS(tensors.get()),
                             PySequence_Fast_ITEMS(values.get()), kIfAdmitted);
    return outputs ? std::move(outputs) : Hold(Py_None);
  });
}

py::object Canonical(const py::tuple& types, const py::tuple& objects) {
  Values values(types.size());
  py::tuple result(types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    const auto type = static_cast<uint32_t>(PyLong_AsLong(types[i].ptr()));
    if (!values.Read(i, type, objects[i].ptr())) return py::none();
    PyTuple_SET_ITEM(result.ptr(), i, ToObject(values.data()[i]).release());
  }
  return std::move(result);
}

bool IsPlain(Family& family, py::handle array, bool written) {
  // The gate converts these itself.
  if (PyArray_CheckExact(array.ptr()) && !written && TryStringsOfArray(array.ptr())) return true;
  View view;
  return (PyArray_CheckExact(array.ptr()) ? NumpyFamily::Get() : family)
      .Borrow(array.ptr(), written, view);
}

// Whether only the family's tests of single arrays, as for a gradient, keep these from the gate.
bool DeclinesOnlyArrays(Family& family, const py::tuple& arrays) {
  bool declined = false;
  for (py::handle array : arrays) {
    if (FamilyOf(Py_TYPE(array.ptr())) != &family) return false;
    declined |= !family.Admits(array.ptr());
  }
  if (!declined || !family.AdmitsCall()) return false;
  View view;
  return std::all_of(arrays.begin(), arrays.end(), [&](py::handle array) {
    return family.Borrow(array.ptr(), /*written=*/false, view);
  });
}

py::object Stolen(Owned object) { return py::reinterpret_steal<py::object>(object.release()); }

PyTypeObject* AsType(const py::type& type) { return reinterpret_cast<PyTypeObject*>(type.ptr()); }

}  // namespace

void BindKernels(py::module_& module) {
  py::class_<Family, std::unique_ptr<Family, py::nodelete>>(module, "Family")
      .def("is_plain", &IsPlain)
      .def("declines_only_arrays", &DeclinesOnlyArrays)
      .def("admits",
           [](Family& family, py::handle array) {
             return FamilyOf(Py_TYPE(array.ptr())) == &family && family.AdmitsCall() &&
                    family.Admits(array.ptr());
           })
      .def(
          "allocate_all_arrays_with",
          [](Family& family, py::handle empty) { family.AllocateAllArraysWith(Hold(empty.ptr())); })
      .def(
          "allocate_gpu_arrays_with",
          [](Family& family, py::handle empty) { family.AllocateGpuArraysWith(Hold(empty.ptr())); })
      .def("admit", [](Family& family, const py::type& type) { AdmitType(AsType(type), &family); });
  module.attr("NUMPY") = py::cast<Family*>(&NumpyFamily::Get());
  module.attr("TENSORS") = py::cast(&TensorFamily());

  module.def(
      "described_family",
      [](py::handle describe, py::handle stream) {
        return MakeDescribedFamily(Hold(describe.ptr()), Hold(stream.ptr()));
      },
      py::return_value_policy::reference);

  py::class_<Kernel>(module, "Kernel")
      .def(py::init(&MakeKernel))
      .def("run", &Run<false>)
      .def("run_if_admitted", &Run<true>);

  module.attr("Gate") = Stolen(MakeGateType());
  module.def("open_gate", [](py::handle gate, py::handle kernel, const py::tuple& names,
                             const py::dict& defaults) {
    OpenGate(gate.ptr(), kernel.cast<const Kernel*>(), kernel.ptr(), names.ptr(), defaults.ptr());
  });
  module.def("keep_vectorcall", [](const py::type& subclass) { KeepVectorcall(AsType(subclass)); });

  module.def("dense_copy", [](py::handle array) -> py::object {
    Owned copy = PyArray_Check(array.ptr()) ? NumpyFamily::Get().DenseCopy(array.ptr()) : nullptr;
    return copy ? Stolen(std::move(copy)) : py::none();
  });
  module.def("canonical", &Canonical);
  module.def("array_from_capsule",
             [](py::handle capsule) { return Stolen(ArrayFromCapsule(capsule.ptr())); });
}

}  // namespace customop::runtime
