#include "gpu_arrays.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "failure.h"
#include "gpu.h"
#include "interpreter.h"

namespace customop::runtime {
namespace {

class ArrayStorage final : public Storage {
 public:
  ArrayStorage(const Family& family, Owned array, const View& view, size_t bytes)
      : Storage(view.data ? view.data : this, bytes, view.device),
        family_(family),
        array_(std::move(array)),
        dtype_(view.dtype),
        sizes_(view.sizes, view.sizes + view.rank) {}

  // Null unless `tensor` is the whole array.
  Owned Take(const Family& family, const Tensor& tensor) {
    const bool whole = &family == &family_ && tensor.dtype == dtype_ &&
                       std::equal(sizes_.begin(), sizes_.end(), tensor.shape.sizes,
                                  tensor.shape.sizes + tensor.shape.rank);
    return whole ? std::move(array_) : nullptr;
  }

 private:
  ~ArrayStorage() override {
    PyObject* array = array_.release();
    if (!array || !PythonIsRunning()) return;
    const HoldGil gil;
    Py_DECREF(array);
  }

  const Family& family_;
  Owned array_;
  const int32_t dtype_;
  const std::vector<int64_t> sizes_;
};

}  // namespace

CUSTOMOP_OFF_PATH StorageRef AllocateArray(Family& family, PyObject* empty, const View& wanted) {
  const int32_t device = wanted.device.type == CUSTOMOP_GPU ? wanted.device.id : -1;
  std::optional<gpu::Scope> scope;
  if (device >= 0) scope.emplace(device);
  return WithGil([&] {
    const Owned shape = Own(PyTuple_New(wanted.rank));
    size_t bytes = ItemSize(wanted.dtype);
    for (int64_t axis = 0; axis < wanted.rank; ++axis) {
      PyTuple_SET_ITEM(shape.get(), axis, Own(PyLong_FromLongLong(wanted.sizes[axis])).release());
      bytes *= wanted.sizes[axis];
    }
    const char* dtype = DataTypeName(DataType(wanted.dtype));
    Owned array = Own(PyObject_CallFunction(empty, "Osi", shape.get(), dtype, device));
    View view;
    if (!family.Borrow(array.get(), /*written=*/true, view) || view.dtype != wanted.dtype ||
        (bytes && !(view.device == wanted.device))) {
      throw Failure(CUSTOMOP_ERROR_KERNEL, std::string("the array library cannot allocate ") +
                                               dtype + " on " + Spell(wanted.device));
    }
    View allocated = wanted;
    allocated.data = view.data;
    return StorageRef(new ArrayStorage(family, std::move(array), allocated, bytes));
  });
}

CUSTOMOP_OFF_PATH Owned AllocatedArray(Family& family, TensorRef tensor) {
  if (auto* storage = dynamic_cast<ArrayStorage*>(tensor->storage())) {
    if (Owned array = storage->Take(family, *tensor)) return array;
  }
  const TensorRef copy = tensor->Clone();
  return dynamic_cast<ArrayStorage&>(*copy->storage()).Take(family, *copy);
}

}  // namespace customop::runtime
