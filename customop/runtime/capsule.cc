#include "capsule.h"

#include "dlpack.h"
#include "failure.h"
#include "gpu.h"
#include "inline_vector.h"
#include "numpy_family.h"
#include "tensor_object.h"

namespace customop::runtime {
namespace {

using dlpack::LegacyManaged;
using dlpack::Managed;

template <class Form>
constexpr const char* kName = std::is_same_v<Form, Managed> ? "dltensor_versioned" : "dltensor";
template <class Form>
constexpr const char* kUsedName =
    std::is_same_v<Form, Managed> ? "used_dltensor_versioned" : "used_dltensor";

[[noreturn]] void Refuse(const std::string& why) {
  PyErr_SetString(PyExc_BufferError, why.c_str());
  throw PythonError();
}

// Null once the capsule has been used.
template <class Form>
Form* Contents(PyObject* capsule) {
  if (!PyCapsule_IsValid(capsule, kName<Form>)) return nullptr;
  return static_cast<Form*>(PyCapsule_GetPointer(capsule, kName<Form>));
}

template <class Form>
void Delete(void* contents) {
  auto* managed = static_cast<Form*>(contents);
  if (managed->deleter) managed->deleter(managed);
}

class Imported final : public Storage {
 public:
  Imported(void* first, size_t bytes, CustomopDevice device, void* managed, void (*destroy)(void*))
      : Storage(first, bytes, device), managed_(managed), destroy_(destroy) {}

  ~Imported() override {
    if (!PythonIsRunning()) return;
    try {
      // The producer will use this memory again on streams that know nothing of ours.
      const Caller::Scope on_default_stream(nullptr);
      if (device.type == CUSTOMOP_GPU) gpu::Synchronize(device);
    } catch (const Failure&) {
      // CUDA reports a failed device again at its next use.
    }
    const HoldGil gil;
    BesideAnyError([&] { destroy_(managed_); });
  }

 private:
  void* managed_;
  void (*destroy_)(void*);
};

View CheckedView(const dlpack::Array& array, bool may_be_on_gpu) {
  const View view = dlpack::ViewOf(array);
  if (view.device.type != CUSTOMOP_CPU && view.device.type != CUSTOMOP_GPU_PINNED &&
      !(may_be_on_gpu && view.device.type == CUSTOMOP_GPU)) {
    Refuse("it is on DLPack device type " + std::to_string(view.device.type));
  }
  if (view.dtype == CUSTOMOP_UNDEFINED) {
    Refuse("its DLPack dtype (code " + std::to_string(array.dtype.code) + ", " +
           std::to_string(array.dtype.bits) + " bits) is not supported");
  }
  if (view.rank < 0 || view.rank > CUSTOMOP_MAX_RANK) {
    Refuse("it has " + std::to_string(view.rank) + " axes");
  }
  if (!view.data && !std::count(view.sizes, view.sizes + view.rank, 0)) Refuse("it has no data");
  return view;
}

// Until the capsule is renamed, its own destructor frees what we refuse.
template <class Form>
Owned AsArray(PyObject* capsule, Form* managed, bool writable) {
  const dlpack::Array& array = managed->array;
  const View view = CheckedView(array, /*may_be_on_gpu=*/false);
  InlineVector<int64_t> strides(array.strides ? view.rank : 0);
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    strides[axis] = array.strides[axis] * static_cast<int64_t>(ItemSize(view.dtype));
  }
  Owned owner = Own(PyCapsule_New(managed, nullptr, [](PyObject* owner) {
    BesideAnyError([&] { Delete<Form>(PyCapsule_GetPointer(owner, nullptr)); });
  }));
  PyCapsule_SetName(capsule, kUsedName<Form>);
  return NumpyFamily::Get().MakeArray(view, array.strides ? strides.data() : nullptr, writable,
                                      std::move(owner));
}

template <class Form>
Owned AsTensor(PyObject* capsule, Form* managed, bool writable) {
  const dlpack::Array& array = managed->array;
  View view = CheckedView(array, /*may_be_on_gpu=*/true);
  const bool plain = dlpack::IsPlain(array);
  const int64_t item = ItemSize(view.dtype);
  int64_t strides[CUSTOMOP_MAX_RANK], before = 0, span = 1;
  for (int64_t axis = view.rank, step = 1; axis-- > 0; step *= view.sizes[axis]) {
    strides[axis] = array.strides && !plain ? array.strides[axis] : step;
    const int64_t reach = strides[axis] * (view.sizes[axis] - 1);
    before -= std::min<int64_t>(reach, 0);
    span += plain ? reach : std::abs(reach);
  }
  const Owned shape = TupleOf(view.sizes, view.rank);
  const Owned steps = plain ? Hold(Py_None) : TupleOf(strides, view.rank);
  if (!plain)
    view = {static_cast<char*>(view.data) - before * item, &span, 1, view.dtype, view.device};

  StorageRef storage(new Imported(view.data, span * item, view.device, managed, Delete<Form>));
  PyCapsule_SetName(capsule, kUsedName<Form>);
  const Owned tensor = WrapTensor(Tensor::On(std::move(storage), view));
  return Own(
      PyTuple_Pack(4, tensor.get(), shape.get(), steps.get(), writable ? Py_True : Py_False));
}

template <class Consume>
Owned Open(PyObject* capsule, Consume&& consume) {
  if (auto* managed = Contents<Managed>(capsule)) {
    if (managed->version.major != dlpack::kMajorVersion) {
      Refuse("it uses DLPack " + std::to_string(managed->version.major));
    }
    return consume(capsule, managed, !(managed->flags & (dlpack::kReadOnly | dlpack::kCopied)));
  }
  if (auto* managed = Contents<LegacyManaged>(capsule)) return consume(capsule, managed, false);
  Refuse("its __dlpack__ did not return an unused DLPack capsule");
}

template <class Form>
Owned Enclose(Form* managed) {
  PyObject* capsule = PyCapsule_New(managed, kName<Form>, [](PyObject* capsule) {
    if (Form* unused = Contents<Form>(capsule)) Delete<Form>(unused);
  });
  if (!capsule) Delete<Form>(managed);
  return Own(capsule);
}

}  // namespace

Owned ArrayFromCapsule(PyObject* capsule) {
  return Open(capsule, [](auto... arguments) { return AsArray(arguments...); });
}

Owned TensorFromCapsule(PyObject* capsule) {
  return Open(capsule, [](auto... arguments) { return AsTensor(arguments...); });
}

bool IsImported(const Storage& storage) { return dynamic_cast<const Imported*>(&storage); }

Owned CapsuleOf(TensorRef tensor, bool versioned, bool copied) {
  Managed* managed = dlpack::Export(std::move(tensor));
  if (copied) managed->flags |= dlpack::kCopied;
  if (versioned) return Enclose(managed);
  return Enclose(new LegacyManaged{managed->array, managed, [](LegacyManaged* legacy) {
                                     Delete<Managed>(legacy->context);
                                     delete legacy;
                                   }});
}

}  // namespace customop::runtime
