// The few operations on which customop/tensor/ builds the rest. None knows of gradients.
#include <vector>

#include "capsule.h"
#include "failure.h"
#include "gpu.h"
#include "numpy_family.h"
#include "string_arrays.h"
#include "tensor_object.h"

namespace customop::runtime {
namespace {

// Smaller copies take less time than handing over the GIL does.
constexpr size_t kBytesWorthTheGil = 1 << 16;

const std::string kName = "Tensor";

TensorObject& Object(PyObject* object) {
  if (TensorObject* found = AsTensorObject(object)) return *found;
  Fail(CUSTOMOP_ERROR_TYPE,
       [&] { return std::string("expected a Tensor, got ") + Py_TYPE(object)->tp_name; });
}

// Another handle on the same memory, which neither a reshape nor a rebinding of the first affects.
TensorRef Alias(const Tensor& tensor) {
  return tensor.Slice(0, tensor.shape.sizes, tensor.shape.rank);
}

template <class... Fields>
void Parse(PyObject* args, const char* format, Fields*... fields) {
  if (!PyArg_ParseTuple(args, format, fields...)) throw PythonError();
}

Owned Shape(PyObject* self) {
  const CustomopShape& shape = Object(self).Held().shape;
  return TupleOf(shape.sizes, shape.rank);
}

Owned Code(PyObject* self) { return Own(PyLong_FromLong(Object(self).Held().dtype)); }

Owned Device(PyObject* self) {
  static PyObject* const cpu = Own(Py_BuildValue("ii", kCpu.type, kCpu.id)).release();
  const CustomopDevice device = Object(self).Held().device;
  return device == kCpu ? Hold(cpu) : Own(Py_BuildValue("ii", device.type, device.id));
}

Owned Layout(PyObject* self) {
  return Own(PyTuple_Pack(3, Shape(self).get(), Code(self).get(), Device(self).get()));
}

Owned Exclusive(PyObject* self) {
  const Tensor& tensor = Object(self).Held();
  return Own(PyBool_FromLong(tensor.Exclusive() && !IsImported(*tensor.storage())));
}

Owned Initialized(PyObject* self) {
  const Tensor* tensor = Object(self).tensor;
  return Own(PyBool_FromLong(tensor && tensor->data));
}

Owned Address(PyObject* self, PyObject*) {
  return Own(PyLong_FromVoidPtr(Object(self).Held().data));
}

Owned ArrayView(PyObject* self, PyObject*) {
  const Tensor& tensor = Object(self).Held();
  if (tensor.device.type == CUSTOMOP_GPU || tensor.dtype == CUSTOMOP_PSTRING) {
    Fail(CUSTOMOP_ERROR_TYPE,
         [&] { return "NumPy cannot view " + Spell(tensor) + " on " + Spell(tensor.device); });
  }
  NumpyFamily& numpy = NumpyFamily::Get();
  return numpy.MakeArray(ViewOf(tensor), nullptr, true, numpy.Keep(Share(tensor.storage())));
}

Owned Strings(PyObject* self, PyObject*) { return ArrayOfStrings(*Alias(Object(self).Held())); }

Owned Aliased(PyObject* self, PyObject*) { return WrapTensor(Alias(Object(self).Held())); }

Owned Rebind(PyObject* self, PyObject* other) {
  Object(self).Rebind(Alias(Object(other).Held()));
  return Hold(Py_None);
}

Owned NoteWrite(PyObject* self, PyObject*) {
  Object(self).NoteWrite();
  return Hold(Py_None);
}

Owned NoteSharing(PyObject* self, PyObject*) {
  Object(self).NoteSharing();
  return Hold(Py_None);
}

Owned CopyFrom(PyObject* self, PyObject* other) {
  const TensorRef target = Alias(Object(self).Held());
  const TensorRef source = Alias(Object(other).Held());
  const auto copy = [&] {
    target->CopyFrom(*source, /*blocking=*/!(target->device == source->device));
  };
  if (target->bytes() < kBytesWorthTheGil && target->device == source->device) {
    copy();
  } else {
    WithoutGil(copy);
  }
  return Hold(Py_None);
}

Owned Fill(PyObject* self, PyObject* args) {
  double number;
  Parse(args, "d", &number);
  Object(self).Held().Fill({CUSTOMOP_FLOAT64, 1, &number});
  return Hold(Py_None);
}

Owned Synchronize(PyObject* self, PyObject*) {
  const CustomopDevice device = Object(self).Held().device;
  WithoutGil([&] { gpu::Synchronize(device); });
  return Hold(Py_None);
}

Owned Capsule(PyObject* self, PyObject* args) {
  int versioned, copied;
  Parse(args, "pp", &versioned, &copied);
  return CapsuleOf(Alias(Object(self).Held()), versioned, copied);
}

Owned Empty(PyObject*, PyObject* args) {
  PyObject* shape;
  int dtype;
  CustomopDevice device;
  Parse(args, "O!i(ii)", &PyTuple_Type, &shape, &dtype, &device.type, &device.id);
  std::vector<int64_t> sizes(PyTuple_GET_SIZE(shape));
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    sizes[axis] = PyLong_AsLongLong(PyTuple_GET_ITEM(shape, axis));
    if (PyErr_Occurred()) throw PythonError();
  }
  return WrapTensor(Tensor::Create(sizes.data(), sizes.size(), dtype, device));
}

// `ufunc(x, y)` as a tensor, or None if any rule of promotion, broadcasting or placement may apply.
Owned UfuncOnAlike(PyObject*, PyObject* args) {
  PyObject *ufunc, *operands[2];
  if (!PyArg_UnpackTuple(args, "ufunc_on_alike", 3, 3, &ufunc, &operands[0], &operands[1])) {
    throw PythonError();
  }
  TensorRef first;
  Owned arrays[2];
  for (int i = 0; i < 2; ++i) {
    if (PyFloat_CheckExact(operands[i]) || PyLong_CheckExact(operands[i])) {
      arrays[i] = Hold(operands[i]);
      continue;
    }
    TensorObject* object = AsTensorObject(operands[i]);
    if (!object) return Hold(Py_None);
    Tensor& tensor = object->Held();
    const bool fits = first ? tensor.SameTypeAndShape(*first)
                            : tensor.dtype == CUSTOMOP_FLOAT32 || tensor.dtype == CUSTOMOP_FLOAT64;
    if (!fits || tensor.device.type != CUSTOMOP_CPU) return Hold(Py_None);
    if (!first) first = Share(&tensor);
    arrays[i] = ArrayView(operands[i], nullptr);
  }
  if (!first) return Hold(Py_None);
  Owned result =
      WrapTensor(Tensor::Create(first->shape.sizes, first->shape.rank, first->dtype, kCpu));
  const Owned out = ArrayView(result.get(), nullptr);
  PyObject* const arguments[] = {arrays[0].get(), arrays[1].get(), out.get()};
  Own(PyObject_Vectorcall(ufunc, arguments, 3, nullptr));
  return result;
}

Owned FromStrings(PyObject*, PyObject* array) {
  if (!PyArray_Check(array) || !HoldsStrings(array)) {
    Fail(CUSTOMOP_ERROR_TYPE, [] { return "expected an array of strings"; });
  }
  return WrapTensor(StringsOfArray(array));
}

Owned FromCapsule(PyObject*, PyObject* capsule) { return TensorFromCapsule(capsule); }

template <Owned (*kBody)(PyObject*, PyObject*)>
PyObject* Method(PyObject* self, PyObject* argument) {
  return ToPython(kName, [&] { return kBody(self, argument); });
}

template <Owned (*kBody)(PyObject*)>
PyObject* Getter(PyObject* self, void*) {
  return ToPython(kName, [&] { return kBody(self); });
}

}  // namespace

PyGetSetDef tensor_properties[] = {{"_shape", Getter<Shape>},
                                   {"_code", Getter<Code>},
                                   {"_device", Getter<Device>},
                                   {"_layout", Getter<Layout>},
                                   {"_exclusive", Getter<Exclusive>},
                                   {"_initialized", Getter<Initialized>},
                                   {}};

PyMethodDef tensor_methods[] = {
    {"data_ptr", Method<Address>, METH_NOARGS, "The address of the first element."},
    {"_view", Method<ArrayView>, METH_NOARGS},
    {"_strings", Method<Strings>, METH_NOARGS},
    {"_alias", Method<Aliased>, METH_NOARGS},
    {"_rebind", Method<Rebind>, METH_O},
    {"_note_write", Method<NoteWrite>, METH_NOARGS},
    {"_note_sharing", Method<NoteSharing>, METH_NOARGS},
    {"_copy_from", Method<CopyFrom>, METH_O},
    {"_fill", Method<Fill>, METH_VARARGS},
    {"_synchronize", Method<Synchronize>, METH_NOARGS},
    {"_capsule", Method<Capsule>, METH_VARARGS},
    {}};

PyMethodDef tensor_functions[] = {{"empty_tensor", Method<Empty>, METH_VARARGS},
                                  {"tensor_from_capsule", Method<FromCapsule>, METH_O},
                                  {"tensor_from_strings", Method<FromStrings>, METH_O},
                                  {"ufunc_on_alike", Method<UfuncOnAlike>, METH_VARARGS},
                                  {}};

}  // namespace customop::runtime
