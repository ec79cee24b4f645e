// The parts of the `native` module, which pybind11 binds. None is on the gate's path.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "python.h"

namespace customop::runtime {

namespace py = pybind11;

// Runs `body`, which gives an Owned, naming `op` in any error.
template <class Body>
py::object Named(const std::string& op, Body&& body) {
  PyObject* result = ToPython(op, body);
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

void BindLibraries(py::module_& module);
void BindKernels(py::module_& module);
void BindExchange(py::module_& module);
void BindGuards(py::module_& module);
void BindXla(py::module_& module);

}  // namespace customop::runtime
