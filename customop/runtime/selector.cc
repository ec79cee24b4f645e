#include "selector.h"

#include "values.h"

namespace customop::runtime {
namespace {

// Null if the argument is not in plain form, or has no such part.
Owned Read(const Selector::Path& path, PyObject* argument) {
  Owned value;
  if (path.attr_type) {
    Values attr(1);
    if (!attr.Read(0, path.attr_type, argument)) return nullptr;
    value = ToObject(attr.data()[0]);
  } else {
    value = Hold(argument);
  }
  for (const Access& access : path.accesses) {
    if (!(value = access.From(value.get()))) break;
  }
  return value;
}

struct Reading : InlineVector<PyObject*> {
  ~Reading() {
    for (PyObject* value : *this) Py_DECREF(value);
  }

  bool Fits(const Selector::Variant& variant) const {
    for (size_t i = 0; i < size(); ++i) {
      if (variant.values[i].Matches((*this)[i])) continue;
      if (variant.values[i].MayRaise()) TakeFailure();
      return false;
    }
    return true;
  }
};

}  // namespace

const Selector::Variant* Selector::Find(PyObject* const* arguments, size_t count) {
  Reading reading;
  for (const Path& path : paths_) {
    Owned value = path.position < count ? Read(path, arguments[path.position]) : nullptr;
    if (!value) {
      TakeFailure();
      return nullptr;
    }
    reading.push_back(value.release());
  }
  // Calls tend to repeat the latest values, or to cycle in the order in which they first came.
  for (size_t tried = 0, size = variants_.size(), i = latest_; tried < size; ++tried, ++i) {
    if (i >= size) i = 0;
    if (reading.Fits(*variants_[i])) return variants_[latest_ = i].get();
  }
  return rest_.get();
}

}  // namespace customop::runtime
