#include "guard_values.h"

#include <cstring>

namespace customop::runtime {
namespace {

bool IsFloating(PyObject* value) {
  return PyFloat_Check(value) || PyComplex_Check(value) || PyArray_IsScalar(value, Half) ||
         PyArray_IsScalar(value, Float) || PyArray_IsScalar(value, CFloat);
}

Py_complex FloatingValue(PyObject* value) {
  return PyFloat_Check(value) ? Py_complex{PyFloat_AS_DOUBLE(value), 0}
                              : PyComplex_AsCComplex(value);
}

}  // namespace

ExactValue::ExactValue(PyObject* value, int depth) : object_(Hold(value)), type_(Py_TYPE(value)) {
  if (depth > kDeepestGuard) {
    PyErr_Format(PyExc_ValueError, "a guard's value can nest at most %d deep", kDeepestGuard);
    throw PythonError();
  }
  if (PyLong_CheckExact(value)) {
    int overflow;
    integer_ = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (!overflow) kind_ = Kind::kInteger;
  } else if (IsFloating(value)) {
    kind_ = Kind::kFloating;
    floating_ = FloatingValue(value);
  } else if (PyTuple_Check(value) || PyList_Check(value)) {
    kind_ = Kind::kSequence;
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(value); ++i) {
      items_.emplace_back(PySequence_Fast_GET_ITEM(value, i), depth + 1);
    }
  } else if (PyDict_CheckExact(value)) {
    kind_ = Kind::kDict;
    PyObject *key, *item;
    for (Py_ssize_t position = 0; PyDict_Next(value, &position, &key, &item);) {
      keys_.push_back(Hold(key));
      items_.emplace_back(item, depth + 1);
    }
  } else if (PySet_CheckExact(value)) {
    object_ = Own(PySet_New(value));
  } else if (type_->tp_hash == PyObject_HashNotImplemented) {
    PyErr_Format(PyExc_TypeError,
                 "a guard's value must be immutable, or a list, dict or set, got %s; use"
                 " add_lambda_guard",
                 type_->tp_name);
    throw PythonError();
  }
}

int ExactValue::Visit(visitproc visit, void* arg) const {
  Py_VISIT(object_.get());
  for (const Owned& key : keys_) Py_VISIT(key.get());
  for (const ExactValue& item : items_) {
    if (const int stop = item.Visit(visit, arg)) return stop;
  }
  return 0;
}

bool ExactValue::MatchesOther(PyObject* value) const {
  const auto size = static_cast<Py_ssize_t>(items_.size());
  switch (kind_) {
    case Kind::kFloating: {
      const Py_complex number = FloatingValue(value);
      return std::memcmp(&number, &floating_, sizeof number) == 0;
    }
    case Kind::kSequence:
      // An item's __eq__ may change the list.
      for (Py_ssize_t i = 0; i < size && PySequence_Fast_GET_SIZE(value) == size; ++i) {
        if (!items_[i].Matches(Hold(PySequence_Fast_GET_ITEM(value, i)).get())) return false;
      }
      return PySequence_Fast_GET_SIZE(value) == size;
    case Kind::kDict:
      for (Py_ssize_t i = 0; i < size; ++i) {
        PyObject* item = PyDict_GetItemWithError(value, keys_[i].get());
        if (!item || !items_[i].Matches(Hold(item).get())) return false;
      }
      return PyDict_GET_SIZE(value) == size;
    default:
      return PyObject_RichCompareBool(value, object_.get(), Py_EQ) > 0;
  }
}

}  // namespace customop::runtime
