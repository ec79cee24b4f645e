#include "numpy_context.h"

#include <algorithm>
#include <cstring>

namespace customop::runtime {
namespace {

// Each block opens with the address of its Storage, padded to keep the elements aligned.
constexpr size_t kHeader = 64;

Storage*& StorageAt(void* elements) {
  return *reinterpret_cast<Storage**>(static_cast<char*>(elements) - kHeader);
}

void* Allocate(void*, size_t bytes) noexcept {
  try {
    Storage* storage = AllocateOwn(kHeader + bytes, kCpu).release();
    StorageAt(storage->data + kHeader) = storage;
    return storage->data + kHeader;
  } catch (const std::exception&) {
    return nullptr;
  }
}

void* AllocateZeros(void*, size_t count, size_t size) noexcept {
  void* elements = Allocate(nullptr, count * size);
  return elements ? std::memset(elements, 0, count * size) : nullptr;
}

void Free(void*, void* elements, size_t) noexcept {
  if (elements) StorageAt(elements)->Release();
}

void* Reallocate(void*, void* old, size_t bytes) noexcept {
  void* elements = Allocate(nullptr, bytes);
  if (!elements || !old) return elements;
  std::memcpy(elements, old, std::min(bytes, StorageAt(old)->bytes - kHeader));
  Free(nullptr, old, 0);
  return elements;
}

PyDataMem_Handler handler = {"customop", 1, {nullptr, Allocate, AllocateZeros, Reallocate, Free}};

// These are guarded by the GIL. A static's own guard could deadlock with it.
PyObject* handler_capsule = nullptr;
PyObject* model = nullptr;

}  // namespace

// NumPy keeps both settings in context variables, so one copy of a context applies them.
PyObject* NumpyContext::Model() {
  if (model) return model;
  if (!handler_capsule) {
    handler_capsule = Own(PyCapsule_New(&handler, "mem_handler", nullptr)).release();
  }
  const NumpyContext blank(Own(PyContext_New()));
  Own(PyDataMem_SetHandler(handler_capsule));
  Own(PyObject_CallMethod(Own(PyImport_ImportModule("numpy")).get(), "seterr", "s", "ignore"));
  return model = Py_NewRef(blank.context_.get());
}

NumpyContext::NumpyContext() : NumpyContext(Own(PyContext_Copy(Model()))) {}

NumpyContext::NumpyContext(Owned context) : context_(std::move(context)) {
  if (PyContext_Enter(context_.get()) != 0) throw PythonError();
}

StorageRef NumpyContext::StorageOf(PyArrayObject* array) {
  while (PyArray_BASE(array) && PyArray_Check(PyArray_BASE(array))) {
    array = reinterpret_cast<PyArrayObject*>(PyArray_BASE(array));
  }
  if (!PyArray_CHKFLAGS(array, NPY_ARRAY_OWNDATA) || PyArray_HANDLER(array) != handler_capsule) {
    return nullptr;
  }
  return Share(StorageAt(PyArray_DATA(array)));
}

}  // namespace customop::runtime
