#include "capsule.h"

#include "dlpack.h"
#include "inline_vector.h"
#include "numpy_family.h"

namespace customop::runtime {
namespace {

[[noreturn]] void Refuse(const std::string& why) {
  PyErr_SetString(PyExc_BufferError, why.c_str());
  throw PythonError();
}

template <class Managed>
void Delete(PyObject* owner) {
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(owner, nullptr));
  // A deleter may run Python code, which an exception on its way out would disturb.
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  if (managed->deleter) managed->deleter(managed);
  PyErr_Restore(type, value, traceback);
}

// Until the capsule is renamed, its own destructor frees what we refuse.
template <class Managed>
Owned Consume(PyObject* capsule, Managed* managed, const char* used_name, bool writable) {
  const dlpack::Array& array = managed->array;
  const View view = dlpack::ViewOf(array);
  if (view.device.type != CUSTOMOP_CPU && view.device.type != CUSTOMOP_GPU_PINNED) {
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

  InlineVector<int64_t> strides(array.strides ? view.rank : 0);
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    strides[axis] = array.strides[axis] * static_cast<int64_t>(ItemSize(view.dtype));
  }
  Owned owner = Own(PyCapsule_New(managed, nullptr, Delete<Managed>));
  PyCapsule_SetName(capsule, used_name);
  return NumpyFamily::Get().MakeArray(view, array.strides ? strides.data() : nullptr, writable,
                                      std::move(owner));
}

void* Pointer(PyObject* capsule, const char* name) {
  return PyCapsule_IsValid(capsule, name) ? PyCapsule_GetPointer(capsule, name) : nullptr;
}

}  // namespace

Owned ArrayFromCapsule(PyObject* capsule) {
  if (auto* managed = static_cast<dlpack::Managed*>(Pointer(capsule, "dltensor_versioned"))) {
    if (managed->version.major != dlpack::kMajorVersion) {
      Refuse("it uses DLPack " + std::to_string(managed->version.major));
    }
    const bool writable = !(managed->flags & (dlpack::kReadOnly | dlpack::kCopied));
    return Consume(capsule, managed, "used_dltensor_versioned", writable);
  }
  if (auto* managed = static_cast<dlpack::LegacyManaged*>(Pointer(capsule, "dltensor"))) {
    return Consume(capsule, managed, "used_dltensor", /*writable=*/false);
  }
  Refuse("its __dlpack__ did not return an unused DLPack capsule");
}

}  // namespace customop::runtime
