// Tensors as the arguments and results of pybind11 functions.
#pragma once

#ifndef CUSTOMOP_PYTHON
#error \
    "customop did not see that this source uses Python; include paddle/utils/pybind.h in the source itself"
#endif

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "customop/optional.h"
#include "customop/python_abi.h"
#include "customop/tensor.h"

namespace py = pybind11;

namespace customop::internals {

__attribute__((visibility("hidden"))) inline const CustomopPython* python = nullptr;

// The arrays behind one argument.
class Leases {
 public:
  Leases() = default;
  Leases(Leases&&) = default;

  bool Load(py::handle source, Tensor& tensor) {
    CustomopTensor* handle = nullptr;
    auto lease = py::reinterpret_steal<py::object>(python->lend(source.ptr(), &handle));
    if (!lease) throw py::error_already_set();
    if (lease.is_none()) return false;
    tensor = handle ? Tensor::Adopt(handle) : Tensor();
    const bool lent = !lease.is(source);
    try {
      if (lent) py::detail::loader_life_support::add_patient(lease);
    } catch (const py::cast_error&) {
      // No bound function is running, so the loan ends with the cast and the tensor gets a copy.
    }
    (count_++ ? rest_.emplace_back() : first_) = {std::move(lease), lent, Tensor()};
    return true;
  }

  bool Load(py::handle source, std::vector<Tensor>& tensors) {
    if (!PyList_Check(source.ptr()) && !PyTuple_Check(source.ptr())) return false;
    for (py::handle item : py::tuple(py::reinterpret_borrow<py::object>(source))) {
      if (!Load(item, tensors.emplace_back())) return false;
    }
    return true;
  }

  template <template <class> class Optional, class T>
  auto Load(py::handle source, Optional<T>& value) -> decltype(value.has_value()) {
    return source.is_none() || Load(source, *(value = T()));
  }

  // This may run without the GIL.
  void Claim(int access, Tensor* tensors) {
    access_ = access;
    for (size_t i = 0; i < count_; ++i) {
      Entry& entry = At(i);
      auto* slot = reinterpret_cast<CustomopTensor**>(tensors + i);
      if (entry.lent) Require(python->claim(entry.lease.ptr(), access, slot));
      if (access == CUSTOMOP_BY_REFERENCE) entry.given = tensors[i];
    }
  }

  void Settle(Tensor* tensors, size_t count) {
    for (size_t i = 0; access_ && i < count_; ++i) {
      Entry& entry = At(i);
      const bool assigned = count == count_ && access_ == CUSTOMOP_BY_REFERENCE &&
                            tensors[i].has_allocation() &&
                            (!entry.given.defined() || tensors[i].Handle() != entry.given.Handle());
      if (python->settle(entry.lease.ptr(), assigned ? tensors[i].Handle() : nullptr) != 0) {
        throw py::error_already_set();
      }
    }
  }

 private:
  struct Entry {
    py::object lease;
    bool lent;
    Tensor given;
  };

  Entry& At(size_t index) { return index ? rest_[index - 1] : first_; }

  Entry first_{};
  std::vector<Entry> rest_;
  size_t count_ = 0;
  int access_ = 0;
};

using Span = std::pair<Tensor*, size_t>;

inline Span SpanOf(Tensor& tensor) { return {&tensor, 1}; }
inline Span SpanOf(std::vector<Tensor>& tensors) { return {tensors.data(), tensors.size()}; }
template <class Optional>
Span SpanOf(Optional& value) {
  return value.has_value() ? SpanOf(*value) : Span();
}

inline py::object Wrap(Tensor tensor) {
  PyObject* object = python->wrap(tensor.release_handle());
  if (!object) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(object);
}

inline py::object ToObject(const Tensor& tensor) {
  return tensor.has_allocation() ? Wrap(tensor) : py::none();
}
inline py::object ToObject(const std::vector<Tensor>& tensors) {
  py::list list(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) list[i] = ToObject(tensors[i]);
  return std::move(list);
}
template <class Optional>
py::object ToObject(const Optional& value) {
  return value.has_value() ? ToObject(*value) : py::none();
}

// pybind11 asks for the value in the form of the parameter, which says whether it may be written.
template <class T>
class Caster {
 public:
  Caster() = default;
  Caster(Caster&&) = default;
  // The only hook that runs after the function and can still fail the call.
  ~Caster() noexcept(false) {
    const auto [tensors, count] = SpanOf(value_);
    if (std::uncaught_exceptions() == exceptions_) leases_.Settle(tensors, count);
  }

  bool load(py::handle source, bool) { return source && leases_.Load(source, value_); }

  static py::handle cast(const T& value, py::return_value_policy, py::handle) {
    return ToObject(value).release();
  }
  static py::handle cast(const T* value, py::return_value_policy policy, py::handle parent) {
    const std::unique_ptr<const T> owned(
        policy == py::return_value_policy::take_ownership ? value : nullptr);
    return value ? cast(*value, policy, parent) : py::none().release();
  }

  template <class Param, class Bare = std::remove_reference_t<Param>>
  using cast_op_type = std::conditional_t<
      std::is_pointer_v<Bare>, std::remove_cv_t<Bare>,
      std::conditional_t<std::is_rvalue_reference_v<Param>, T&&,
                         std::conditional_t<std::is_const_v<Bare>, const T&, T&>>>;

  operator const T&() { return value_; }
  operator const T*() { return &value_; }
  operator T&() { return Claimed(CUSTOMOP_BY_REFERENCE); }
  operator T*() { return &Claimed(CUSTOMOP_BY_REFERENCE); }
  operator T&&() && { return std::move(Claimed(CUSTOMOP_BY_VALUE)); }

 private:
  T& Claimed(int access) {
    leases_.Claim(access, SpanOf(value_).first);
    return value_;
  }

  Leases leases_;
  T value_;
  const int exceptions_ = std::uncaught_exceptions();
};

}  // namespace customop::internals

namespace pybind11::detail {

#define CUSTOMOP_CASTER_(spelling, ...)                                          \
  template <>                                                                    \
  struct type_caster<__VA_ARGS__> : ::customop::internals::Caster<__VA_ARGS__> { \
    static constexpr auto name = const_name(spelling);                           \
  };
CUSTOMOP_CASTER_("customop.Tensor", customop::Tensor)
CUSTOMOP_CASTER_("customop.Tensor | None", customop::optional<customop::Tensor>)
CUSTOMOP_CASTER_("customop.Tensor | None", std::optional<customop::Tensor>)
CUSTOMOP_CASTER_("list[customop.Tensor]", std::vector<customop::Tensor>)
CUSTOMOP_CASTER_("list[customop.Tensor] | None", customop::optional<std::vector<customop::Tensor>>)
CUSTOMOP_CASTER_("list[customop.Tensor] | None", std::optional<std::vector<customop::Tensor>>)
#undef CUSTOMOP_CASTER_

template <class T>
struct type_caster<customop::optional<T>> {
  PYBIND11_TYPE_CASTER(customop::optional<T>, make_caster<T>::name + const_name(" | None"));

  bool load(handle source, bool convert) {
    if (source.is_none()) return true;
    make_caster<T> inner;
    if (!inner.load(source, convert)) return false;
    value = cast_op<T&&>(std::move(inner));
    return true;
  }
  static handle cast(const customop::optional<T>& source, return_value_policy, handle parent) {
    return source ? make_caster<T>::cast(*source, return_value_policy::copy, parent)
                  : none().release();
  }
};

}  // namespace pybind11::detail

namespace customop::pybind {

// Whether it is a customop.Tensor. A StringTensor is not.
inline bool PyCheckTensor(PyObject* object) { return internals::python->kind(object) == 1; }

// The tensor inside a Tensor or a StringTensor, for as long as the object lives.
inline Tensor& CastPyArg2Tensor(PyObject* object, Py_ssize_t position) {
  if (!internals::python->kind(object)) {
    internals::Raise(CUSTOMOP_ERROR_VALUE, "argument (position %d) must be Tensor, but got %s",
                     {position + 1, Py_TYPE(object)->tp_name});
  }
  CustomopTensor** slot = internals::python->slot(object);
  if (!slot) throw py::error_already_set();
  return *reinterpret_cast<Tensor*>(slot);
}

// A new reference.
inline PyObject* ToPyObject(const Tensor& tensor, bool none_if_uninitialized = false) {
  return (none_if_uninitialized ? internals::ToObject(tensor) : internals::Wrap(tensor))
      .release()
      .ptr();
}

// `target` comes to share the tensor of `source`.
inline void ShareTensor(PyObject* target, PyObject* source) {
  if (!PyCheckTensor(target) || !PyCheckTensor(source)) {
    internals::Raise(CUSTOMOP_ERROR_VALUE, "ShareTensor takes two Tensors, but got %s and %s",
                     {Py_TYPE(target)->tp_name, Py_TYPE(source)->tp_name});
  }
  if (internals::python->share(target, source) != 0) throw py::error_already_set();
}

}  // namespace customop::pybind

// The host calls this, with the GIL, before it imports the library's modules.
extern "C" __attribute__((weak, visibility("default"))) void customop_python(
    const CustomopPython* python) {
  customop::internals::python = python;
  py::register_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(thrown);
    } catch (const customop::Error& error) {
      customop::internals::python->raise(error.kind(), error.what());
    }
  });
}
