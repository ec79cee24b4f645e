// Lets an adapter describe its tensors to the gate.
#include "bindings.h"
#include "exchange_family.h"

namespace customop::runtime {
namespace {

// Each is a callable, or a pair of them.
std::vector<ExchangeFamily::Test> HoldAll(const py::iterable& tests) {
  std::vector<ExchangeFamily::Test> held;
  for (py::handle test : tests) {
    if (py::isinstance<py::tuple>(test)) {
      const auto [first, second] = test.cast<std::pair<py::object, py::object>>();
      held.push_back({Hold(first.ptr()), Hold(second.ptr())});
    } else {
      held.push_back({Hold(test.ptr()), nullptr});
    }
  }
  return held;
}

Family* MakeFamily(const py::type& type, const py::iterable& not_plain,
                   const py::iterable& not_plain_if_complex, const py::iterable& declines_tensor,
                   const py::iterable& declines_call, py::handle mark_written, py::handle densify) {
  return new ExchangeFamily(
      reinterpret_cast<PyTypeObject*>(type.ptr()),
      {HoldAll(not_plain), HoldAll(not_plain_if_complex), HoldAll(declines_tensor),
       HoldAll(declines_call), Hold(mark_written.ptr()), Hold(densify.ptr())});
}

}  // namespace

void BindExchange(py::module_& module) {
  module.def("exchange_family", &MakeFamily, py::return_value_policy::reference, py::arg("type"),
             py::kw_only(), py::arg("not_plain"), py::arg("not_plain_if_complex") = py::tuple(),
             py::arg("declines_tensor"), py::arg("declines_call"), py::arg("mark_written"),
             py::arg("densify") = py::none());
}

}  // namespace customop::runtime
