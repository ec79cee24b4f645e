// Compares Python objects with one that was seen earlier, more strictly than == does.
#pragma once

#include <vector>

#include "python.h"

namespace customop::runtime {

// Guards nest, and so do their values. Both are walked by recursion.
constexpr int kDeepestGuard = 200;

// A snapshot of a value. It matches only the same type, so 1, 1.0 and True differ, and floats by
// their bits, so 0.0 and -0.0 differ and a NaN matches itself. The same holds inside containers.
class ExactValue {
 public:
  // Raises TypeError for a mutable value that it cannot copy.
  explicit ExactValue(PyObject* value, int depth = 0);

  // False, with Python's error set, if the comparison raised.
  bool Matches(PyObject* value) const {
    if (Py_TYPE(value) != type_) return false;
    return kind_ == Kind::kInteger ? value == object_.get() || MatchesInteger(value)
                                   : MatchesOther(value);
  }
  bool MayRaise() const { return kind_ != Kind::kInteger; }
  // For the garbage collector, as tp_traverse.
  int Visit(visitproc visit, void* arg) const;

 private:
  enum class Kind { kInteger, kFloating, kSequence, kDict, kOpaque };

  bool MatchesInteger(PyObject* value) const {
    int overflow;
    return PyLong_AsLongLongAndOverflow(value, &overflow) == integer_ && !overflow;
  }
  bool MatchesOther(PyObject* value) const;

  // The value or a copy of it, which keeps its type alive.
  Owned object_;
  PyTypeObject* type_;
  Kind kind_ = Kind::kOpaque;
  long long integer_ = 0;
  Py_complex floating_{};
  std::vector<Owned> keys_;
  std::vector<ExactValue> items_;
};

}  // namespace customop::runtime
