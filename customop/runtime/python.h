// The C APIs of Python and NumPy, and the way errors cross into Python.
#pragma once

#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL customop_numpy_api
#ifndef CUSTOMOP_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>

#include <memory>
#include <stdexcept>
#include <string>

namespace customop::runtime {

struct Decref {
  void operator()(PyObject* object) const { Py_DECREF(object); }
};
using Owned = std::unique_ptr<PyObject, Decref>;

// Thrown when Python's error indicator is already set.
struct PythonError {};

// Takes over a new reference, or throws if there is none.
inline Owned Own(PyObject* object) {
  if (!object) throw PythonError();
  return Owned(object);
}

inline Owned Hold(PyObject* object) { return Owned(Py_NewRef(object)); }

inline Owned TupleOf(const int64_t* sizes, int64_t count) {
  return Own(PyArray_IntTupleFromIntp(count, reinterpret_cast<const npy_intp*>(sizes)));
}

// Runs cleanup that may call Python, which an exception on its way out would disturb.
template <class Body>
void BesideAnyError(Body&& body) {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  body();
  PyErr_Restore(type, value, traceback);
}

// Sets Python's error from the exception being handled, naming `op` if given. Returns null.
PyObject* RaiseInPython(const std::string& op);

// The kind of failure that is nearest to a Python exception.
int32_t KindOf(PyObject* exception);

// Runs `body` while other threads run Python. It is no destructor that retakes the GIL, because at
// shutdown that ends a daemon thread by unwinding it.
template <class Body>
void WithoutGil(Body&& body) {
  PyThreadState* state = PyEval_SaveThread();
  std::exception_ptr error;
  try {
    body();
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  PyEval_RestoreThread(state);
  if (error) std::rethrow_exception(error);
}

// False once the interpreter has begun to shut down, when taking the GIL would end the thread.
inline bool PythonIsRunning() { return Py_IsInitialized(); }

// Holds the GIL while it lives, on any thread.
class HoldGil {
 public:
  HoldGil() : state_(PyGILState_Ensure()) {}
  ~HoldGil() { PyGILState_Release(state_); }
  HoldGil(const HoldGil&) = delete;

 private:
  PyGILState_STATE state_;
};

// Runs `body`, which gives an Owned, at the edge of a function that Python calls.
template <class Body>
PyObject* ToPython(const std::string& op, Body&& body) {
  try {
    return body().release();
  } catch (const PythonError&) {
    return nullptr;
  } catch (const std::exception&) {
    return RaiseInPython(op);
  }
}

}  // namespace customop::runtime
