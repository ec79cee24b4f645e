#include "string_arrays.h"

#include <algorithm>

#include "customop/pstring.h"
#include "failure.h"
#include "tensor_object.h"

namespace customop::runtime {
namespace {

PyArrayObject* AsArray(PyObject* object) { return reinterpret_cast<PyArrayObject*>(object); }

template <class Character>
bool IsAscii(const Character* text, size_t size) {
  uint32_t all = 0;
  for (size_t i = 0; i < size; ++i) all |= static_cast<uint32_t>(text[i]);
  return all < 0x80;
}

bool IsUtf8(const char* text, size_t size) {
  if (IsAscii(text, size) || Owned(PyUnicode_DecodeUTF8(text, size, nullptr))) return true;
  PyErr_Clear();
  return false;
}

[[noreturn]] void RefuseText(int64_t index) {
  PyErr_Format(PyExc_ValueError, "must hold valid UTF-8 text, but element %lld is not",
               static_cast<long long>(index));
  throw PythonError();
}

void ReadObject(PyObject* item, int64_t index, pstring& target) {
  if (!PyUnicode_Check(item)) {
    PyErr_Format(PyExc_TypeError, "must hold only str, but element %lld is %s",
                 static_cast<long long>(index), Py_TYPE(item)->tp_name);
    throw PythonError();
  }
  Py_ssize_t size;
  const char* text = PyUnicode_AsUTF8AndSize(item, &size);
  if (!text) RefuseText(index);
  target.assign(text, size);
}

// NumPy pads these with NULs.
template <class Character>
void ReadFixed(const Character* text, size_t size, int64_t index, pstring& target) {
  while (size && !text[size - 1]) --size;
  if constexpr (sizeof(Character) == 1) {
    if (!IsUtf8(text, size)) RefuseText(index);
    target.assign(text, size);
  } else if (IsAscii(text, size)) {
    target.resize_uninitialized(size);
    std::copy_n(text, size, target.mdata());
  } else {
    if (*std::max_element(text, text + size) > 0x10FFFF) RefuseText(index);
    ReadObject(Own(PyUnicode_FromKindAndData(PyUnicode_4BYTE_KIND, text, size)).get(), index,
               target);
  }
}

// The lock on the strings of a StringDType array. No Python code may run while it is held.
class Arena {
 public:
  explicit Arena(PyArrayObject* array)
      : allocator_(NpyString_acquire_allocator(
            reinterpret_cast<PyArray_StringDTypeObject*>(PyArray_DESCR(array)))),
        first_(PyArray_BYTES(array)),
        step_(PyArray_ITEMSIZE(array)) {}
  ~Arena() { NpyString_release_allocator(allocator_); }
  Arena(const Arena&) = delete;

  // False if the string is missing.
  bool Read(int64_t index, pstring& target) {
    npy_static_string text;
    if (NpyString_load(allocator_, At(index), &text) != 0) return false;
    target.assign(text.buf, text.size);
    return true;
  }

  void Write(int64_t index, const pstring& text) {
    if (NpyString_pack(allocator_, At(index), text.data(), text.size()) < 0) throw std::bad_alloc();
  }

 private:
  npy_packed_static_string* At(int64_t index) {
    return reinterpret_cast<npy_packed_static_string*>(first_ + index * step_);
  }

  npy_string_allocator* allocator_;
  char* first_;
  npy_intp step_;
};

// Reads a StringDType array from `index` up to its next missing string, and gives where that is.
int64_t ReadPresent(PyArrayObject* array, int64_t index, const Tensor& tensor) {
  Arena arena(array);
  while (index < tensor.numel && arena.Read(index, static_cast<pstring*>(tensor.data)[index])) {
    ++index;
  }
  return index;
}

}  // namespace

bool HoldsStrings(PyObject* array) {
  const int type = PyArray_TYPE(AsArray(array));
  return type == NPY_UNICODE || type == NPY_STRING || type == NPY_VSTRING || type == NPY_OBJECT;
}

TensorRef StringsOfArray(PyObject* given) {
  const Owned dense =
      PyArray_ISCARRAY_RO(AsArray(given))
          ? Hold(given)
          : Own(PyArray_CheckFromAny(given, nullptr, 0, 0,
                                     NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED, nullptr));
  PyArrayObject* array = AsArray(dense.get());
  TensorRef tensor = Tensor::Create(reinterpret_cast<const int64_t*>(PyArray_DIMS(array)),
                                    PyArray_NDIM(array), CUSTOMOP_PSTRING, kCpu);
  const int type = PyArray_TYPE(array);
  const size_t width = PyArray_ITEMSIZE(array);
  for (int64_t index = 0; index < tensor->numel; ++index) {
    if (type == NPY_VSTRING && (index = ReadPresent(array, index, *tensor)) == tensor->numel) break;
    const char* item = PyArray_BYTES(array) + index * width;
    pstring& target = static_cast<pstring*>(tensor->data)[index];
    if (type == NPY_UNICODE) {
      ReadFixed(reinterpret_cast<const Py_UCS4*>(item), width / sizeof(Py_UCS4), index, target);
    } else if (type == NPY_STRING) {
      ReadFixed(item, width, index, target);
    } else {
      ReadObject(Own(PyArray_GETITEM(array, item)).get(), index, target);
    }
  }
  return tensor;
}

CUSTOMOP_OFF_PATH Owned TryStringsOfArray(PyObject* array) {
  try {
    return HoldsStrings(array) ? WrapTensor(StringsOfArray(array)) : nullptr;
  } catch (const PythonError&) {
    if (!PyErr_ExceptionMatches(PyExc_TypeError) && !PyErr_ExceptionMatches(PyExc_ValueError))
      throw;
    PyErr_Clear();
    return nullptr;
  }
}

CUSTOMOP_OFF_PATH void RequireUtf8(const Tensor& strings) {
  for (int64_t index = 0; index < strings.numel; ++index) {
    const pstring& text = static_cast<const pstring*>(strings.data)[index];
    if (IsUtf8(text.data(), text.size())) continue;
    Fail(CUSTOMOP_ERROR_KERNEL, [&] {
      return "element " + std::to_string(index) + " of the " + Spell(strings) +
             " that the kernel wrote is not valid UTF-8: '" +
             std::string(text.view().substr(0, 60)) + "'; return raw bytes as uint8";
    });
  }
}

CUSTOMOP_OFF_PATH Owned ArrayOfStrings(const Tensor& strings) {
  if (strings.dtype != CUSTOMOP_PSTRING) {
    Fail(CUSTOMOP_ERROR_TYPE, [&] { return "expected strings, got " + Spell(strings); });
  }
  RequireUtf8(strings);
  Owned descr = Own(PyObject_CallNoArgs(reinterpret_cast<PyObject*>(&PyArray_StringDType)));
  Owned array = Own(PyArray_NewFromDescr(
      &PyArray_Type, reinterpret_cast<PyArray_Descr*>(descr.release()),
      static_cast<int>(strings.shape.rank), reinterpret_cast<const npy_intp*>(strings.shape.sizes),
      nullptr, nullptr, 0, nullptr));
  Arena arena(AsArray(array.get()));
  for (int64_t index = 0; index < strings.numel; ++index) {
    arena.Write(index, static_cast<const pstring*>(strings.data)[index]);
  }
  return array;
}

}  // namespace customop::runtime
