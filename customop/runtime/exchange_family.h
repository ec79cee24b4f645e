// Tensors whose type carries DLPack's C exchange table, as PyTorch's and Paddle's do.
#pragma once

#include <vector>

#include "dlpack.h"
#include "family.h"

namespace customop::runtime {

// The table knows nothing of gradients, lazy negation or tracing, so the adapter supplies tests.
// A test that is true, or that raises, keeps the call from the gate.
class ExchangeFamily final : public Family {
 public:
  // A function of the library's own C++ API, which spares a test the cost of its Python binding.
  struct Exported {
    // It takes `number` itself, or the address or the value of the tensor's field at that offset.
    enum Takes { kNumber, kFieldAddress, kFieldValue };

    void* function;
    Takes takes;
    uintptr_t number;
  };

  // Besides a callable, a test may be an attribute of the type that is written in C, or a tuple
  // (dict, key, object), which holds unless the dict has that very object for the key.
  struct Test {
    Owned first;
    // Stands in for `first`, if that is null.
    Exported exported;
    // If there is one, it is given nothing, and must hold too. It is only asked if `first` holds.
    Owned second;
  };

  struct Hooks {
    // Given a tensor: its memory does not hold its values.
    std::vector<Test> not_plain;
    std::vector<Test> not_plain_if_complex;
    // Given a tensor: it needs the adapter, as for a gradient.
    std::vector<Test> declines_tensor;
    // Given nothing: every call needs the adapter, as under a tracer.
    std::vector<Test> declines_call;
    // Given a tensor: it keeps no count of its writes.
    std::vector<Test> unversioned;
    // Given any other tensor that was written in place. What it returns is ignored.
    Test mark_written;
    // Given a tensor that is only read and is not plain: a dense copy, or None. It may be None.
    Owned densify;
  };

  ExchangeFamily(PyTypeObject* type, Hooks hooks);

  bool Borrow(PyObject* array, bool written, View& view) override;
  Owned Densify(PyObject* array) override;
  Owned Wrap(TensorRef tensor) override;
  bool AdmitsCall() override;
  bool Admits(PyObject* array) override;
  void MarkWritten(PyObject* array) override;
  void* Stream(CustomopDevice device) override;

 private:
  PyTypeObject* type_;
  const dlpack::ExchangeApi* api_;
  Hooks hooks_;
};

}  // namespace customop::runtime
