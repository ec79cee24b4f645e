// out = x * a with no checks at all. Like an op, it lets other threads run during its loop.
#include <Python.h>
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

static PyObject* Scale(PyObject*, PyObject* const* args, Py_ssize_t) {
  auto* x = reinterpret_cast<PyArrayObject*>(args[0]);
  const auto a = static_cast<float>(PyFloat_AS_DOUBLE(args[1]));
  PyObject* out = PyArray_SimpleNew(PyArray_NDIM(x), PyArray_DIMS(x), NPY_FLOAT);
  const auto* in = static_cast<const float*>(PyArray_DATA(x));
  auto* result = static_cast<float*>(PyArray_DATA(reinterpret_cast<PyArrayObject*>(out)));
  const npy_intp n = PyArray_SIZE(x);
  PyThreadState* state = PyEval_SaveThread();
  for (npy_intp i = 0; i < n; ++i) result[i] = in[i] * a;
  PyEval_RestoreThread(state);
  return out;
}

PyMODINIT_FUNC PyInit_scale_floor() {
  static PyMethodDef methods[] = {{"scale", reinterpret_cast<PyCFunction>(Scale), METH_FASTCALL},
                                  {}};
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, "scale_floor", nullptr, -1, methods};
  import_array();
  return PyModule_Create(&module);
}
