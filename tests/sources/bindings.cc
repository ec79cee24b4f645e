// pybind11 functions beside an op. As in Paddle, its header brings pybind11 and the alias `py`.
#include "paddle/extension.h"

using paddle::Tensor;
using Tensors = std::vector<Tensor>;

static void AddTo(Tensor& x, double step) {
  for (int64_t i = 0; i < x.numel(); ++i) x.data<double>()[i] += step;
}

static Tensor Plus(const Tensor& x, double step) {
  Tensor out = x.copy_to(x.place(), true);
  AddTo(out, step);
  return out;
}

static Tensors Increment(const Tensor& x) { return {Plus(x, 1)}; }

PD_BUILD_OP(increment).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Increment));

struct Keeper {
  Tensor kept;
};

PYBIND11_MODULE(PADDLE_EXTENSION_NAME, m) {
  m.def("plus", &Plus, py::arg("x"), py::arg("step") = 1.0);
  m.def("add_to", &AddTo, py::call_guard<py::gil_scoped_release>());
  m.def("add_to_copy_of_handle", [](Tensor x) { AddTo(x, 1); });
  m.def("assign", [](Tensor& x, const Tensor& y) { x = y; });
  m.def("address", [](const Tensor& x) { return reinterpret_cast<uintptr_t>(x.data()); });
  m.def("same", [](const Tensor& x) { return x; });
  m.def("same", [](const std::map<std::string, int>& counts) { return counts; });
  m.def("maybe", [](const paddle::optional<Tensor>& x) { return x; });
  m.def("several", [](const std::optional<Tensors>& xs) {
    Tensors all = xs.value_or(Tensors());
    all.emplace_back();
    return all;
  });
  m.def("uninitialised", [] { return Tensor(paddle::CPUPlace()); });
  m.def("through", [](py::function f) {
    return Plus(f(paddle::ones({1}, paddle::DataType::FLOAT64)).cast<Tensor>(), 1);
  });
  m.def("doubled_in_parallel", [](const Tensor& x) {
    Tensors rows = paddle::unbind(x + 0);
    customop::parallel_for(0, rows.size(), 1, [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) rows[i] = rows[i] * 2;
    });
    return paddle::stack(rows);
  });
  m.def("fail", [] { PD_THROW("as asked"); });

  m.def("is_tensor", [](py::handle x) { return paddle::pybind::PyCheckTensor(x.ptr()); });
  m.def("rewrap", [](py::handle x, int position, bool none) {
    const Tensor& inner = paddle::pybind::CastPyArg2Tensor(x.ptr(), position);
    return py::reinterpret_steal<py::object>(paddle::pybind::ToPyObject(inner, none));
  });
  m.def("share", [](py::handle a, py::handle b) { paddle::pybind::ShareTensor(a.ptr(), b.ptr()); });

  py::class_<Keeper>(m, "Keeper")
      .def(py::init<Tensor>())
      .def_readwrite("kept", &Keeper::kept)
      .def(py::pickle([](const Keeper& keeper) { return keeper.kept; },
                      [](const Tensor& kept) { return Keeper{kept}; }));
}
