#define CUSTOMOP_IMPORTS_NUMPY
#include "bindings.h"
#include "interpreter.h"
#include "numpy_family.h"
#include "tensor_object.h"

// pybind11 costs seconds in each file that is compiled, so those that use it are compiled as one.
#include "bind_exchange.cc"
#include "bind_guards.cc"
#include "bind_kernels.cc"
#include "bind_libraries.cc"
#include "bind_xla.cc"

PYBIND11_MODULE(native, module) {
  using namespace customop::runtime;
  py::register_local_exception_translator([](std::exception_ptr error) {
    try {
      std::rethrow_exception(error);
    } catch (const PythonError&) {
      // Python's error is already set.
    }
  });
  if (PyArray_ImportNumPyAPI() < 0) throw py::error_already_set();
  NumpyFamily::Initialize();
  PythonScope::Initialize();
  BindLibraries(module);
  BindKernels(module);
  BindExchange(module);
  BindGuards(module);
  BindTensors(module.ptr());
  BindXla(module);
}
