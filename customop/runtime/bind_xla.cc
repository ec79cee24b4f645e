// What the JAX adapter needs to put ops in XLA's programs.
#include "bindings.h"
#include "xla_handler.h"

namespace customop::runtime {

void BindXla(py::module_& module) {
  py::dict handlers;
  handlers["cpu"] = py::capsule(reinterpret_cast<void*>(&xla::HandleOnCpu));
  handlers["CUDA"] = py::capsule(reinterpret_cast<void*>(&xla::HandleOnCuda));
  module.attr("XLA_HANDLERS") = handlers;
  module.attr("XLA_MARKS") = py::make_tuple(xla::kExpectedMark, xla::kActualMark);
  module.def("register_for_xla", &xla::Register);
}

}  // namespace customop::runtime
