// Lets an adapter describe its tensors to the gate.
#include "bindings.h"
#include "exchange_family.h"

namespace customop::runtime {
namespace {

using Test = ExchangeFamily::Test;

// An exported function comes as a list of the fields of `Exported`.
Test HoldTest(py::handle first, Owned second) {
  if (!py::isinstance<py::list>(first)) return {Hold(first.ptr()), {}, std::move(second)};
  const auto [address, takes, number] = first.cast<std::tuple<uintptr_t, int, uintptr_t>>();
  const auto function = reinterpret_cast<void*>(address);
  return {nullptr, {function, ExchangeFamily::Exported::Takes(takes), number}, std::move(second)};
}

// Each is a test, or a tuple of two.
std::vector<Test> HoldAll(const py::iterable& tests) {
  std::vector<Test> held;
  for (py::handle test : tests) {
    if (py::isinstance<py::tuple>(test) && py::len(test) == 2) {
      const auto [first, second] = test.cast<std::pair<py::object, py::object>>();
      held.push_back(HoldTest(first, Hold(second.ptr())));
    } else {
      held.push_back(HoldTest(test, nullptr));
    }
  }
  return held;
}

Family* MakeFamily(const py::type& type, const py::iterable& not_plain,
                   const py::iterable& not_plain_if_complex, const py::iterable& declines_tensor,
                   const py::iterable& declines_call, const py::iterable& unversioned,
                   py::handle mark_written, py::handle densify) {
  return new ExchangeFamily(reinterpret_cast<PyTypeObject*>(type.ptr()),
                            {HoldAll(not_plain), HoldAll(not_plain_if_complex),
                             HoldAll(declines_tensor), HoldAll(declines_call), HoldAll(unversioned),
                             HoldTest(mark_written, nullptr), Hold(densify.ptr())});
}

}  // namespace

void BindExchange(py::module_& module) {
  module.def("exchange_family", &MakeFamily, py::return_value_policy::reference, py::arg("type"),
             py::kw_only(), py::arg("not_plain"), py::arg("not_plain_if_complex") = py::tuple(),
             py::arg("declines_tensor"), py::arg("declines_call"),
             py::arg("unversioned") = py::tuple(), py::arg("mark_written"),
             py::arg("densify") = py::none());
}

}  // namespace customop::runtime
