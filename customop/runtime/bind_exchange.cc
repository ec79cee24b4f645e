// Lets an adapter describe its tensors to the gate.
#include "bindings.h"
#include "exchange_family.h"

namespace customop::runtime {
namespace {

std::vector<Owned> HoldAll(const py::iterable& callables) {
  std::vector<Owned> held;
  for (py::handle callable : callables) held.push_back(Hold(callable.ptr()));
  return held;
}

Family* MakeFamily(const py::type& type, const py::iterable& not_plain,
                   const py::iterable& declines_tensor, const py::iterable& declines_call,
                   py::handle mark_written) {
  return new ExchangeFamily(reinterpret_cast<PyTypeObject*>(type.ptr()),
                            {HoldAll(not_plain), HoldAll(declines_tensor), HoldAll(declines_call),
                             Hold(mark_written.ptr())});
}

}  // namespace

void BindExchange(py::module_& module) {
  module.def("exchange_family", &MakeFamily, py::return_value_policy::reference, py::arg("type"),
             py::kw_only(), py::arg("not_plain"), py::arg("declines_tensor"),
             py::arg("declines_call"), py::arg("mark_written"));
}

}  // namespace customop::runtime
