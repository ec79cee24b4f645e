// out = x * a as one would write it by hand with pybind11.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

namespace py = pybind11;

template <class T>
py::array_t<T> Scale(const py::array_t<T, py::array::c_style>& x, double a) {
  py::array_t<T> out(std::vector<py::ssize_t>(x.shape(), x.shape() + x.ndim()));
  const T* in = x.data();
  T* result = out.mutable_data();
  const T factor = static_cast<T>(a);
  for (py::ssize_t i = 0, n = x.size(); i < n; ++i) result[i] = in[i] * factor;
  return out;
}

// The floor: the bare loop, into an array that the caller made.
void ScaleInto(const py::array_t<float, py::array::c_style>& x, float a, py::array_t<float>& out) {
  const float* in = x.data();
  float* result = out.mutable_data();
  for (py::ssize_t i = 0, n = x.size(); i < n; ++i) result[i] = in[i] * a;
}

PYBIND11_MODULE(scale_pybind11, module) {
  module.def("scale", &Scale<float>, py::arg("x"), py::arg("a"));
  module.def("scale", &Scale<double>, py::arg("x"), py::arg("a"));
  module.def("scale_into", &ScaleInto);
}
