// The state under which NumPy computes for a kernel, whatever the calling program has set.
#pragma once

#include "python.h"
#include "storage.h"

namespace customop::runtime {

// While it lives, NumPy allocates from the host and ignores floating-point flags. So a result
// becomes a tensor without a copy, and is freed without the GIL. Needs the GIL.
class NumpyContext {
 public:
  NumpyContext();
  ~NumpyContext() { PyContext_Exit(context_.get()); }
  NumpyContext(const NumpyContext&) = delete;

  // The memory of an array that was made in such a context, or null.
  static StorageRef StorageOf(PyArrayObject* array);

 private:
  explicit NumpyContext(Owned context);
  static PyObject* Model();

  Owned context_;
};

}  // namespace customop::runtime
