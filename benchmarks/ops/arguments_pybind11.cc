// The ops of arguments.cc as one would write them by hand with pybind11.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

namespace py = pybind11;
using Array = py::array_t<float, py::array::c_style>;

Array Plus(const Array& x, float addend) {
  Array out(std::vector<py::ssize_t>(x.shape(), x.shape() + x.ndim()));
  const float* in = x.data();
  float* result = out.mutable_data();
  for (py::ssize_t i = 0, n = x.size(); i < n; ++i) result[i] = in[i] + addend;
  return out;
}

template <size_t>
using Input = const Array&;

template <size_t... kIndex>
auto Wide(std::index_sequence<kIndex...>) {
  return [](Input<kIndex>... inputs) {
    const Array* all[] = {&inputs...};
    py::list outputs(18);
    for (int i = 0; i < 18; ++i) outputs[i] = Plus(*all[i], i);
    return outputs;
  };
}

PYBIND11_MODULE(arguments_pybind11, module) {
  module.def("plain", [](const Array& x) { return Plus(x, 1); });
  module.def("list", [](const std::vector<Array>& xs) { return Plus(xs.front(), xs.size()); });
  module.def(
      "optional", [](const Array& x, const std::optional<Array>& y) { return Plus(x, y ? 1 : 0); },
      py::arg("x"), py::arg("y") = py::none());
  module.def("in_place", [](Array& x) {
    x.mutable_data()[0] = 1;
    return x;
  });
  module.def("in_place_list", [](std::vector<Array> xs) {
    for (Array& x : xs) x.mutable_data()[0] = 1;
    return xs;
  });
  module.def("string", [](const Array& x, const std::string& s) { return Plus(x, s.size()); });
  module.def("vector",
             [](const Array& x, const std::vector<int64_t>& v) { return Plus(x, v.size()); });
  module.def("wide", Wide(std::make_index_sequence<37>()));
}
