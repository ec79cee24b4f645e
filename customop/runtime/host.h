// The table of services that libraries get, and the way to call their functions.
#pragma once

#include "tensor.h"

namespace customop::runtime {

extern const CustomopHost kHost;

// One run of a library's function. Subclasses take the results that they expect.
class Call : private CustomopCall {
 public:
  // Throws the function's error as a Failure.
  void Run(const CustomopFunction& function, const CustomopValue* arguments, size_t count);

  virtual void TakeTensor(TensorRef tensor);
  virtual void TakeShape(const int64_t* sizes, int64_t rank);
  virtual void TakeDtype(int32_t dtype);

  static Call& From(CustomopCall* call) { return *static_cast<Call*>(call); }

 protected:
  Call() {}
  ~Call() = default;
};

}  // namespace customop::runtime
