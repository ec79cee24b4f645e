#include "values.h"

#include <cmath>
#include <cstring>

#include "storage.h"

namespace customop::runtime {
namespace {

bool Cleared() {
  PyErr_Clear();
  return false;
}

// Python's bool is an int, and NumPy's timedelta an integer; neither is a count.
bool IsInteger(PyObject* object) {
  return PyLong_CheckExact(object) ||
         (PyArray_IsScalar(object, Integer) && !PyArray_IsScalar(object, Timedelta));
}

bool ReadNumber(PyObject* object, bool& value) {
  value = object == Py_True || object == PyArrayScalar_True;
  return value || object == Py_False || object == PyArrayScalar_False;
}

bool ReadNumber(PyObject* object, int64_t& value) {
  if (!IsInteger(object)) return false;
  value = PyLong_AsLongLong(object);
  return value != -1 || !PyErr_Occurred() || Cleared();
}

bool ReadNumber(PyObject* object, int32_t& value) {
  int64_t wide;
  return ReadNumber(object, wide) && (value = static_cast<int32_t>(wide)) == wide;
}

bool ReadNumber(PyObject* object, double& value) {
  if (PyFloat_CheckExact(object) || Py_IS_TYPE(object, &PyDoubleArrType_Type)) {
    value = PyFloat_AS_DOUBLE(object);
  } else if (Py_IS_TYPE(object, &PyFloatArrType_Type)) {
    value = PyArrayScalar_VAL(object, Float);
  } else if (IsInteger(object)) {
    value = PyLong_CheckExact(object) ? PyLong_AsDouble(object) : PyFloat_AsDouble(object);
    return value != -1 || !PyErr_Occurred() || Cleared();
  } else {
    return false;
  }
  return true;
}

// Rounding is what `float` means, but not to infinity or to zero.
bool ReadNumber(PyObject* object, float& value) {
  double wide;
  if (!ReadNumber(object, wide)) return false;
  value = static_cast<float>(wide);
  return std::isinf(value) == std::isinf(wide) && (value == 0) == (wide == 0);
}

template <class T, class Visitor>
bool VisitIfNumber(Visitor& visit) {
  if constexpr (std::is_arithmetic_v<T>) return visit(T{});
  return false;
}

// Calls `visit` with a zero of the element's C++ type. False for strings and shapes.
template <class Visitor>
bool VisitNumber(uint32_t element, Visitor&& visit) {
  switch (element) {
#define CUSTOMOP_ROW_(code, Type) \
  case code:                      \
    return VisitIfNumber<Type>(visit);
    CUSTOMOP_ATTR_TYPES(CUSTOMOP_ROW_)
    CUSTOMOP_ROW_(CUSTOMOP_DTYPE, int32_t)
#undef CUSTOMOP_ROW_
    default:
      return false;
  }
}

Owned ElementToObject(uint32_t element, const void* data, int64_t index) {
  if (element == CUSTOMOP_STRING) return ToObject(static_cast<const CustomopValue*>(data)[index]);
  PyObject* object = nullptr;
  VisitNumber(element, [&](auto zero) {
    using T = decltype(zero);
    const T number = static_cast<const T*>(data)[index];
    if constexpr (std::is_same_v<T, bool>) {
      return object = PyBool_FromLong(number);
    } else if constexpr (std::is_integral_v<T>) {
      return object = PyLong_FromLongLong(number);
    } else {
      return object = PyFloat_FromDouble(number);
    }
  });
  return Own(object);
}

}  // namespace

bool Values::Read(CustomopValue& value, uint32_t type, PyObject* object, bool copy_text) {
  value.type = type;
  const uint32_t element = type & CUSTOMOP_ELEMENT_MASK;
  if (object == Py_None && (type & CUSTOMOP_OPTIONAL)) {
    static constexpr CustomopValue kZeroed{};
    value.size = -1;
    value.data = &kZeroed;
    return true;
  }
  if (type & CUSTOMOP_LIST) return ReadList(value, element, object);
  if (element == CUSTOMOP_SHAPE) return ReadList(value, CUSTOMOP_INT64, object);
  if (element == CUSTOMOP_STRING) {
    if (!PyUnicode_CheckExact(object)) return false;
    Py_ssize_t size;
    const char* text = PyUnicode_AsUTF8AndSize(object, &size);
    if (!text) return Cleared();
    value.size = size;
    value.data = copy_text ? std::memcpy(Allocate(size + 1), text, size + 1) : text;
    return true;
  }
  return VisitNumber(element, [&](auto zero) {
    auto* number = static_cast<decltype(zero)*>(Allocate(sizeof zero));
    value.size = 1;
    value.data = number;
    return ReadNumber(object, *number);
  });
}

// Everything is copied: another thread may change the list during the call.
CUSTOMOP_OFF_PATH bool Values::ReadList(CustomopValue& value, uint32_t element, PyObject* object) {
  if (!PyList_CheckExact(object) && !PyTuple_CheckExact(object)) return false;
  value.size = PySequence_Fast_GET_SIZE(object);
  PyObject** items = PySequence_Fast_ITEMS(object);
  const auto read_each = [&](auto zero, auto read) {
    auto* elements = static_cast<decltype(zero)*>(Allocate(value.size * sizeof zero));
    value.data = elements;
    for (int64_t i = 0; i < value.size; ++i) {
      if (!read(items[i], elements[i])) return false;
    }
    return true;
  };
  if (element == CUSTOMOP_STRING || element == CUSTOMOP_SHAPE) {
    return read_each(CustomopValue{}, [&](PyObject* item, CustomopValue& nested) {
      return Read(nested, element, item, /*copy_text=*/true);
    });
  }
  return VisitNumber(element, [&](auto zero) {
    return read_each(zero, [](PyObject* item, auto& number) { return ReadNumber(item, number); });
  });
}

void* Values::Allocate(size_t bytes) {
  bytes = (bytes + 7) & ~size_t{7};
  if (bytes > sizeof arena_ - used_) return overflow_.emplace_front(new char[bytes]).get();
  used_ += bytes;
  return arena_ + used_ - bytes;
}

Owned ToObject(const CustomopValue& value) {
  const uint32_t element = value.type & CUSTOMOP_ELEMENT_MASK;
  if (value.type == CUSTOMOP_STRING) {
    return Own(PyUnicode_FromStringAndSize(static_cast<const char*>(value.data), value.size));
  }
  if (!(value.type & CUSTOMOP_LIST)) return ElementToObject(element, value.data, 0);
  Owned tuple = Own(PyTuple_New(value.size));
  for (int64_t i = 0; i < value.size; ++i) {
    PyTuple_SET_ITEM(tuple.get(), i, ElementToObject(element, value.data, i).release());
  }
  return tuple;
}

}  // namespace customop::runtime
