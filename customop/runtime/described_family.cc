#include "described_family.h"

#include "failure.h"
#include "interpreter.h"
#include "numpy_family.h"

namespace customop::runtime {
namespace {

class DescribedFamily final : public Family {
 public:
  DescribedFamily(Owned describe, Owned stream)
      : describe_(std::move(describe)), stream_(std::move(stream)) {}

  bool Borrow(PyObject* array, bool written, View& view) override {
    const Owned description = Own(PyObject_CallOneArg(describe_.get(), array));
    if (description.get() == Py_None) return false;
    unsigned long long address;
    PyObject* shape;
    int gpu;
    if (!PyArg_ParseTuple(description.get(), "KO!ii", &address, &PyTuple_Type, &shape, &view.dtype,
                          &gpu)) {
      throw PythonError();
    }
    view.device = gpu < 0 ? kCpu : CustomopDevice{CUSTOMOP_GPU, gpu};
    view.data = reinterpret_cast<void*>(address);
    view.rank = PyTuple_GET_SIZE(shape);
    if (view.rank > CUSTOMOP_MAX_RANK) return false;
    for (int64_t axis = 0; axis < view.rank; ++axis) {
      sizes_[axis] = PyLong_AsLongLong(PyTuple_GET_ITEM(shape, axis));
    }
    view.sizes = sizes_;
    return true;
  }

  Owned Wrap(TensorRef tensor) override { return NumpyFamily::Get().Wrap(std::move(tensor)); }

  void* Stream(CustomopDevice device) override {
    if (device.type != CUSTOMOP_GPU) return nullptr;
    return WithGil([&] {
      return PyLong_AsVoidPtr(Own(PyObject_CallFunction(stream_.get(), "i", device.id)).get());
    });
  }

 private:
  Owned describe_;
  Owned stream_;
  // The last view's, which is used before the GIL is next released.
  int64_t sizes_[CUSTOMOP_MAX_RANK];
};

}  // namespace

Family* MakeDescribedFamily(Owned describe, Owned stream) {
  return new DescribedFamily(std::move(describe), std::move(stream));
}

}  // namespace customop::runtime
