#include "array_math.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <vector>

#include "gpu.h"
#include "interpreter.h"
#include "numpy_context.h"
#include "numpy_family.h"

namespace customop::runtime {
namespace {

Owned Imported(const char* module, const char* name) {
  return Own(PyObject_GetAttrString(Own(PyImport_ImportModule(module)).get(), name));
}

PyObject* CpuFunction(const char* name) {
  // Guarded by the GIL, and never destroyed.
  static auto& known = *new std::map<std::string, PyObject*, std::less<>>;
  if (const auto found = known.find(std::string_view(name)); found != known.end()) {
    return found->second;
  }
  const Owned find = Imported("customop.array_math", "find");
  PyObject* function = Own(PyObject_CallFunction(find.get(), "s", name)).release();
  return known[name] = function;
}

const Tensor& TensorAt(const CustomopValue& value, int64_t index = 0) {
  const Tensor* tensor = static_cast<Tensor* const*>(value.data)[index];
  if (tensor && tensor->data) return *tensor;
  throw Failure(CUSTOMOP_ERROR_VALUE, tensor ? "a tensor was read before mutable_data()"
                                             : "a tensor was used while undefined");
}

bool HoldsTensors(const CustomopValue& value) {
  return (value.type & CUSTOMOP_ELEMENT_MASK) == CUSTOMOP_TENSOR;
}

// A second handle, which later changes to the first one's shape do not reach.
TensorRef Alias(const Tensor& tensor) {
  TensorRef alias = tensor.Slice(0, tensor.shape.sizes, tensor.shape.rank);
  alias->origin = tensor.origin;
  return alias;
}

// Whether strides could describe `view` in the origin's base: it joins no axes that lie apart.
bool FitsStrides(const Origin& origin, const Tensor& view) {
  const int64_t* sizes = origin.copy->shape.sizes;
  const int64_t* view_size = view.shape.sizes + view.shape.rank;
  int64_t inner = 1, view_inner = 1, next_stride = 0;
  for (int64_t axis = origin.strides.rank; axis-- > 0 && inner < view.numel;) {
    if (sizes[axis] == 1) continue;
    if (origin.strides.sizes[axis] != next_stride) {
      while (view_inner < inner) view_inner *= *--view_size;
      if (view_inner != inner) return false;
    }
    inner *= sizes[axis];
    next_stride = origin.strides.sizes[axis] * sizes[axis];
  }
  return true;
}

// As in Paddle, a reshape of a strided view is a view only if it can be.
TensorRef Inheriting(const Tensor& base, TensorRef view) {
  if (base.origin && !FitsStrides(*base.origin, *view)) return view->Clone();
  view->origin = base.origin;
  return view;
}

CustomopShape ReadIntegers(PyObject* tuple) {
  CustomopShape integers;
  integers.rank = std::min<int64_t>(PyTuple_Size(tuple), CUSTOMOP_MAX_RANK);
  for (int64_t i = 0; i < integers.rank; ++i) {
    integers.sizes[i] = PyLong_AsLongLong(PyTuple_GET_ITEM(tuple, i));
  }
  if (PyErr_Occurred()) throw PythonError();
  return integers;
}

Owned Number(const CustomopValue& value) {
  PyObject* number = nullptr;
  const bool numeric = VisitNumeric(value.type, [&](auto tag) {
    using T = decltype(tag);
    const T given = *static_cast<const T*>(value.data);
    if constexpr (std::is_same_v<T, bool>) {
      number = PyBool_FromLong(given);
    } else if constexpr (std::is_integral_v<T>) {
      number =
          std::is_signed_v<T> ? PyLong_FromLongLong(given) : PyLong_FromUnsignedLongLong(given);
    } else if constexpr (std::is_same_v<T, complex64> || std::is_same_v<T, complex128>) {
      number = PyComplex_FromDoubles(given.real, given.imag);
    } else {
      number = PyFloat_FromDouble(given);
    }
  });
  if (numeric) return Own(number);
  throw Failure(CUSTOMOP_ERROR_TYPE, "an argument has type code " + std::to_string(value.type));
}

// One run of a function. Python's objects live no longer than it does.
class Computation {
 public:
  Computation(const CustomopValue* args, int64_t count) : args_(args), end_(args + count) {
    for (const CustomopValue* arg = args; arg != end_; ++arg) {
      if (arg->type == CUSTOMOP_DEVICE) UseDevice(*static_cast<const CustomopDevice*>(arg->data));
      for (int64_t i = 0; HoldsTensors(*arg) && i < arg->size; ++i) {
        UseDevice(UpToDate(TensorAt(*arg, i)).device);
      }
    }
  }

  void Run(const char* function, TensorRef* results, int64_t count) {
    if (device_.type != CUSTOMOP_GPU) return InPython([&] { OnCpu(function, results, count); });
    const gpu::Scope scope(device_.id);
    void* stream = Caller::Current().Stream(device_);
    InPython([&] { OnGpu(function, stream, results, count); });
  }

 private:
  void UseDevice(CustomopDevice device) {
    if (device.type != CUSTOMOP_GPU) return;
    if (device_.type == CUSTOMOP_GPU && !(device_ == device)) {
      throw Failure(CUSTOMOP_ERROR_VALUE, "the arguments are on " + Spell(device_) + " and " +
                                              Spell(device) + "; move one with copy_to()");
    }
    device_ = device;
  }

  template <class Body>
  static void InPython(Body&& body) {
    const PythonScope python;
    const Untraced untraced;
    try {
      body();
    } catch (const PythonError&) {
      throw TakePythonError();
    }
  }

  void OnCpu(const char* name, TensorRef* results, int64_t count) {
    PyObject* function = CpuFunction(name);
    const NumpyContext context;
    const Owned answer = Own(PyObject_Call(function, Arguments().get(), nullptr));
    if (count == 1 && !PyList_CheckExact(answer.get())) {
      results[0] = FromNumpy(answer.get());
      return;
    }
    for (int64_t i = 0; i < count; ++i) {
      results[i] = FromNumpy(Own(PySequence_GetItem(answer.get(), i)).get());
    }
  }

  void OnGpu(const char* name, void* stream, TensorRef* results, int64_t count) {
    const Owned run = Imported("customop.array_math.gpu", "run");
    const Owned answer =
        Own(PyObject_CallFunction(run.get(), "siKO", name, device_.id,
                                  reinterpret_cast<unsigned long long>(stream), Arguments().get()));
    for (int64_t i = 0; i < count; ++i) {
      results[i] = FromCupy(Own(PySequence_GetItem(answer.get(), i)).get());
    }
  }

  // A device says where to compute, and is no argument of the function.
  Owned Arguments() const {
    const auto is_passed = [](const CustomopValue& arg) { return arg.type != CUSTOMOP_DEVICE; };
    Owned tuple = Own(PyTuple_New(std::count_if(args_, end_, is_passed)));
    Py_ssize_t next = 0;
    for (const CustomopValue* arg = args_; arg != end_; ++arg) {
      if (is_passed(*arg)) PyTuple_SET_ITEM(tuple.get(), next++, Argument(*arg).release());
    }
    return tuple;
  }

  static Owned Argument(const CustomopValue& value) {
    switch (value.type) {
      case CUSTOMOP_TENSOR:
        return Array(TensorAt(value));
      case CUSTOMOP_TENSOR | CUSTOMOP_LIST: {
        Owned list = Own(PyList_New(value.size));
        for (int64_t i = 0; i < value.size; ++i) {
          PyList_SET_ITEM(list.get(), i, Array(TensorAt(value, i)).release());
        }
        return list;
      }
      case CUSTOMOP_SHAPE:
        return TupleOf(static_cast<const int64_t*>(value.data), value.size);
      case CUSTOMOP_STRING:
        return Own(
            PyUnicode_DecodeUTF8(static_cast<const char*>(value.data), value.size, "replace"));
      case CUSTOMOP_DTYPE:
        return Dtype(*static_cast<const int32_t*>(value.data));
      default:
        return Number(value);
    }
  }

  static Owned Dtype(int32_t dtype) {
    if (dtype == CUSTOMOP_UNDEFINED) return Hold(Py_None);
    if (!VisitNumeric(dtype, [](auto) {})) {
      throw Failure(CUSTOMOP_ERROR_TYPE,
                    std::string("needs a numeric dtype, got ") + DataTypeName(DataType(dtype)));
    }
    return Hold(reinterpret_cast<PyObject*>(NumpyFamily::Get().Descr(dtype)));
  }

  static Owned Array(const Tensor& tensor) {
    const Owned dtype = Dtype(tensor.dtype);
    if (tensor.device.type != CUSTOMOP_GPU) {
      const View view{tensor.data, tensor.shape.sizes, tensor.shape.rank, tensor.dtype, kCpu};
      return NumpyFamily::Get().MakeArray(view, nullptr, /*writable=*/true, nullptr);
    }
    return Own(PyObject_CallFunction(Imported("customop.array_math.gpu", "borrow").get(), "KOOi",
                                     reinterpret_cast<unsigned long long>(tensor.data),
                                     TupleOf(tensor.shape.sizes, tensor.shape.rank).get(),
                                     dtype.get(), tensor.device.id));
  }

  TensorRef FromNumpy(PyObject* answer) const {
    const Owned object =
        PyArray_CheckExact(answer) ? Hold(answer) : Own(PyArray_FromScalar(answer, nullptr));
    auto* array = reinterpret_cast<PyArrayObject*>(object.get());
    Owned copy;
    View view;
    if (!NumpyFamily::Get().Borrow(object.get(), /*written=*/false, view)) {
      copy = NumpyFamily::Get().DenseCopy(object.get());
      if (!copy) throw Failure(CUSTOMOP_ERROR_TYPE, "the result has a dtype that no tensor has");
      NumpyFamily::Get().Borrow(copy.get(), /*written=*/false, view);
    }
    StorageRef storage =
        NumpyContext::StorageOf(copy ? reinterpret_cast<PyArrayObject*>(copy.get()) : array);
    return Result(view, std::move(storage), PyArray_DATA(array),
                  reinterpret_cast<const int64_t*>(PyArray_STRIDES(array)));
  }

  TensorRef FromCupy(PyObject* answer) const {
    unsigned long long first, dense;
    int dtype;
    PyObject *sizes, *strides, *owner;
    if (!PyArg_ParseTuple(answer, "KOKOiO", &first, &strides, &dense, &sizes, &dtype, &owner)) {
      throw PythonError();
    }
    const CustomopShape shape = ReadIntegers(sizes);
    const View view{reinterpret_cast<void*>(dense), shape.sizes, shape.rank, dtype, device_};
    return Result(view, nullptr, reinterpret_cast<void*>(first), ReadIntegers(strides).sizes);
  }

  // `dense` has the values of an array that starts at `first`. It is in `storage`, if there is one.
  TensorRef Result(const View& dense, StorageRef storage, void* first,
                   const int64_t* strides) const {
    const Tensor* base =
        args_ != end_ && args_->type == CUSTOMOP_TENSOR ? &TensorAt(*args_) : nullptr;
    const uintptr_t distance =
        base ? reinterpret_cast<uintptr_t>(first) - reinterpret_cast<uintptr_t>(base->data) : 0;
    const bool is_view = base && distance < base->bytes() && base->dtype == dense.dtype;
    const int64_t offset = distance / ItemSize(dense.dtype);
    if (is_view && first == dense.data) {
      return Inheriting(*base, base->Slice(offset, dense.sizes, dense.rank));
    }

    TensorRef tensor = storage ? Tensor::On(std::move(storage), dense) : CopyOf(dense);
    if (is_view) {
      CustomopShape steps{dense.rank, {}};
      std::copy_n(strides, dense.rank, steps.sizes);
      tensor->origin.reset(
          new Origin{Alias(*base), Alias(*tensor), offset, steps, base->storage()->writes.load()});
    }
    return tensor;
  }

  static TensorRef CopyOf(const View& view) {
    TensorRef tensor = Tensor::Create(view.sizes, view.rank, view.dtype, view.device);
    if (tensor->numel) {
      CopyBytes(tensor->data, view.device, view.data, view.device, tensor->bytes(), false);
    }
    return tensor;
  }

  const CustomopValue* const args_;
  const CustomopValue* const end_;
  CustomopDevice device_ = kCpu;
};

void RunOn(const Origin& origin, const char* function) {
  const Tensor* const tensors[] = {origin.base.get(), origin.copy.get()};
  const CustomopValue args[] = {{CUSTOMOP_TENSOR, 1, &tensors[0]},
                                {CUSTOMOP_TENSOR, 1, &tensors[1]},
                                {CUSTOMOP_INT64, 1, &origin.offset},
                                {CUSTOMOP_SHAPE, origin.strides.rank, origin.strides.sizes}};
  Computation(args, std::size(args)).Run(function, nullptr, 0);
}

}  // namespace

void Compute(const char* function, const CustomopValue* args, int64_t num_args,
             CustomopTensor** results, int64_t num_results) {
  try {
    Computation computation(args, num_args);
    if (num_results == 1) {
      TensorRef result;
      computation.Run(function, &result, 1);
      *results = result.release();
    } else if (std::string_view name = function; !name.empty() && name.back() == '_') {
      WriteThrough(TensorAt(*args), [&] { computation.Run(function, nullptr, 0); });
    } else {
      std::vector<TensorRef> made(num_results);
      computation.Run(function, made.data(), num_results);
      for (TensorRef& result : made) *results++ = result.release();
    }
  } catch (const Failure& failure) {
    throw Failure(failure.kind, function + (": " + failure.message));
  }
}

TensorRef ViewOf(const Tensor& base, int64_t offset, const int64_t* sizes, int64_t rank) {
  TensorRef view = UpToDate(base).Slice(offset, sizes, rank);
  if (base.origin && view->SameTypeAndShape(base)) return view->Clone();
  return Inheriting(base, std::move(view));
}

void CatchUpWithOrigin(Origin& origin) {
  if (!origin.base->data) return;
  const uint32_t writes = UpToDate(*origin.base).storage()->writes;
  if (writes == origin.writes) return;
  WriteThrough(*origin.copy, [&] { RunOn(origin, "read_again"); });
  origin.writes = writes;
}

void WriteThroughOrigin(Origin& origin, const std::function<void()>& write) {
  CatchUpWithOrigin(origin);
  RunOn(origin, "require_unchanged");
  WriteThrough(*origin.base, [&] {
    write();
    RunOn(origin, "write_back");
  });
  origin.writes = origin.base->storage()->writes.load();
}

}  // namespace customop::runtime
