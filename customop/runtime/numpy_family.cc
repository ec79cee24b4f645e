#include "numpy_family.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "string_arrays.h"
#include "tensor_object.h"

namespace customop::runtime {
namespace {

static_assert(sizeof(npy_intp) == sizeof(int64_t), "only 64-bit platforms are supported");

constexpr int32_t kExtensionDtypes[] = {CUSTOMOP_BFLOAT16, CUSTOMOP_FLOAT8_E4M3FN,
                                        CUSTOMOP_FLOAT8_E5M2};

// The `base` of an output array.
struct Memory {
  PyObject_HEAD Storage* storage;
};

// Guarded by the GIL. The type is never freed, so its instances need not give their reference back.
Memory* spare_memory = nullptr;

void DestroyMemory(PyObject* self) {
  auto* memory = reinterpret_cast<Memory*>(self);
  memory->storage->Release();
  if (spare_memory) {
    PyObject_Free(memory);
  } else {
    spare_memory = memory;
  }
}

// NumPy asks for this before it lets `flags.writeable` be set again.
int GetBuffer(PyObject* self, Py_buffer* buffer, int flags) {
  const Storage& storage = *reinterpret_cast<Memory*>(self)->storage;
  return PyBuffer_FillInfo(buffer, self, storage.data, storage.bytes, /*readonly=*/0, flags);
}

Owned MakeMemoryType() {
  PyType_Slot slots[] = {{Py_tp_dealloc, reinterpret_cast<void*>(DestroyMemory)},
                         {Py_bf_getbuffer, reinterpret_cast<void*>(GetBuffer)},
                         {0, nullptr}};
  PyType_Spec spec = {"customop.runtime.native.Memory", sizeof(Memory), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  return Own(PyType_FromSpec(&spec));
}

}  // namespace

void NumpyFamily::Initialize() {
  instance_ = new NumpyFamily;
  instance_->memory_type_ = reinterpret_cast<PyTypeObject*>(MakeMemoryType().release());
  for (int32_t dtype = 0; dtype < CUSTOMOP_NUM_DTYPES; ++dtype) {
    const bool extension = std::count(kExtensionDtypes, std::end(kExtensionDtypes), dtype);
    if (extension || !VisitNumeric(dtype, [](auto) {})) continue;
    // Several type numbers may mean one dtype, as long and long long do.
    const int own = instance_->Descr(dtype)->type_num;
    for (int number = 0; number < NPY_NTYPES_LEGACY; ++number) {
      if (PyTypeNum_ISNUMBER(number) && PyArray_EquivTypenums(number, own)) {
        instance_->builtin_dtypes_[number] = static_cast<int8_t>(dtype);
      }
    }
  }
  AdmitType(&PyArray_Type, instance_);
}

bool NumpyFamily::Borrow(PyObject* object, bool written, View& view) {
  // What came from a GPU through DLPack stands where a NumPy view would.
  if (!PyArray_CheckExact(object)) return TensorFamily().Borrow(object, written, view);
  auto* array = reinterpret_cast<PyArrayObject*>(object);
  const int needed = NPY_ARRAY_CARRAY_RO | (written ? NPY_ARRAY_WRITEABLE : 0);
  if (!PyArray_CHKFLAGS(array, needed) || !PyArray_ISNOTSWAPPED(array)) return false;
  view = {PyArray_DATA(array), reinterpret_cast<const int64_t*>(PyArray_DIMS(array)),
          PyArray_NDIM(array), DtypeOf(PyArray_DESCR(array)), kCpu};
  return view.dtype != CUSTOMOP_UNDEFINED;
}

CUSTOMOP_OFF_PATH Owned NumpyFamily::DenseCopy(PyObject* object) {
  auto* array = reinterpret_cast<PyArrayObject*>(object);
  const int32_t dtype = DtypeOf(PyArray_DESCR(array));
  if (dtype == CUSTOMOP_UNDEFINED) return nullptr;
  PyArray_Descr* native = Descr(dtype);
  Py_INCREF(native);
  return Own(PyArray_FromArray(array, native, NPY_ARRAY_CARRAY | NPY_ARRAY_ENSURECOPY));
}

CUSTOMOP_HOT_PATH Owned NumpyFamily::Wrap(TensorRef tensor) {
  if (tensor->device.type == CUSTOMOP_GPU) return WrapTensor(std::move(tensor));
  if (tensor->dtype == CUSTOMOP_PSTRING) return ArrayOfStrings(*tensor);
  return MakeArray(ViewOf(*tensor), nullptr, /*writable=*/true, Keep(tensor->TakeStorage()));
}

Owned NumpyFamily::Keep(StorageRef storage) {
  Memory* memory = std::exchange(spare_memory, nullptr);
  if (memory) {
    Py_SET_REFCNT(reinterpret_cast<PyObject*>(memory), 1);
  } else if (!(memory = PyObject_New(Memory, memory_type_))) {
    throw PythonError();
  }
  memory->storage = storage.release();
  return Owned(reinterpret_cast<PyObject*>(memory));
}

Owned NumpyFamily::MakeArray(const View& view, const int64_t* strides, bool writable, Owned owner) {
  PyArray_Descr* descr = Descr(view.dtype);
  Py_INCREF(descr);
  Owned array = Own(PyArray_NewFromDescr(&PyArray_Type, descr, static_cast<int>(view.rank),
                                         reinterpret_cast<const npy_intp*>(view.sizes),
                                         reinterpret_cast<const npy_intp*>(strides), view.data,
                                         writable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  // PyArray_SetBaseObject would only add its checks for a base that is itself an array.
  reinterpret_cast<PyArrayObject_fields*>(array.get())->base = owner.release();
  return array;
}

PyArray_Descr* NumpyFamily::Descr(int32_t dtype) {
  return descrs_[dtype] ? descrs_[dtype] : FindDescr(dtype);
}

CUSTOMOP_OFF_PATH PyArray_Descr* NumpyFamily::FindDescr(int32_t dtype) {
  PyArray_Descr*& descr = descrs_[dtype];
  if (std::count(kExtensionDtypes, std::end(kExtensionDtypes), dtype)) {
    Own(PyImport_ImportModule("ml_dtypes"));
  }
  const Owned name = Own(PyUnicode_FromString(DataTypeName(DataType(dtype))));
  if (!PyArray_DescrConverter(name.get(), &descr)) throw PythonError();
  return descr;
}

int32_t NumpyFamily::DtypeOf(const PyArray_Descr* descr) {
  if (descr->type_num >= 0 && descr->type_num < NPY_NTYPES_LEGACY) {
    return builtin_dtypes_[descr->type_num];
  }
  constexpr std::string_view kPrefix = "ml_dtypes.";
  const std::string_view name = descr->typeobj->tp_name;
  for (int32_t dtype : kExtensionDtypes) {
    if (name.substr(0, kPrefix.size()) == kPrefix &&
        name.substr(kPrefix.size()) == DataTypeName(DataType(dtype))) {
      return dtype;
    }
  }
  return CUSTOMOP_UNDEFINED;
}

}  // namespace customop::runtime
