#include "extensions.h"

#include <utility>

#include "failure.h"
#include "host.h"
#include "lease.h"
#include "tensor_object.h"

namespace customop::runtime {
namespace {

// As ToPython, but the function that is running is not ours to name.
template <class Body>
PyObject* Guarded(Body&& body) {
  static const std::string nameless;
  return ToPython(nameless, body);
}

template <class Body>
int Status(Body&& body) {
  return Owned(Guarded([&] { return body(), Hold(Py_None); })) ? 0 : -1;
}

// An extension may write to a tensor that it has, at any time, and records no gradient.
TensorObject& HandOver(PyObject* object) {
  TensorObject& fields = *AsTensorObject(object);
  if (fields.NeedsGradient()) {
    Fail(CUSTOMOP_ERROR_TYPE, [] {
      return "a tensor needs a gradient, which a pybind11 function cannot give; pass its detach(), "
             "or declare an op with PD_BUILD_OP and PD_BUILD_GRAD_OP";
    });
  }
  fields.NoteSharing();
  return fields;
}

void Assign(TensorObject& target, Tensor* tensor) {
  if (tensor == target.tensor) return;
  target.NoteWrite();
  target.Rebind(tensor ? Share(tensor) : nullptr);
  if (tensor && tensor->data) target.Held();
  Py_CLEAR(target.leaf);
}

Lease& LeaseIn(PyObject* capsule) {
  return *static_cast<Lease*>(PyCapsule_GetPointer(capsule, nullptr));
}

Owned Lend(PyObject* array, CustomopTensor** tensor) {
  if (AsTensorObject(array)) {
    if (Tensor* own = HandOver(array).tensor) *tensor = Share(own).release();
    return Hold(array);
  }
  std::unique_ptr<Lease> lease = Lease::On(array);
  if (!lease) return Hold(Py_None);
  Owned capsule = Own(PyCapsule_New(lease.get(), nullptr, [](PyObject* capsule) {
    BesideAnyError([&] {
      const std::unique_ptr<Lease> ended(&LeaseIn(capsule));
      if (Status([&] { ended->Finish(); }) != 0) PyErr_WriteUnraisable(nullptr);
    });
  }));
  *tensor = lease.release()->Given().release();
  return capsule;
}

constexpr CustomopPython MakePython() {
  CustomopPython python{};
  python.size = sizeof python;
  python.kind = [](PyObject* object) {
    const TensorObject* fields = AsTensorObject(object);
    return !fields ? 0 : fields->tensor && fields->tensor->dtype == CUSTOMOP_PSTRING ? 2 : 1;
  };
  python.slot = [](PyObject* object) {
    if (Status([&] { HandOver(object); }) != 0) return static_cast<CustomopTensor**>(nullptr);
    return reinterpret_cast<CustomopTensor**>(&AsTensorObject(object)->tensor);
  };
  python.share = [](PyObject* target, PyObject* source) {
    return Status([&] { Assign(HandOver(target), HandOver(source).tensor); });
  };
  python.wrap = [](CustomopTensor* tensor) {
    return Guarded([&] { return WrapTensor(TensorRef(static_cast<Tensor*>(tensor))); });
  };
  python.lend = [](PyObject* array, CustomopTensor** tensor) {
    return Guarded([&] { return Lend(array, tensor); });
  };
  python.claim = [](PyObject* lease, int access, CustomopTensor** tensor) {
    try {
      if (TensorRef copy = LeaseIn(lease).Claim(access)) {
        kHost.release(std::exchange(*tensor, copy.release()));
      }
      return 0;
    } catch (const std::exception&) {
      const Failure failure = CurrentFailure();
      kHost.set_error(failure.kind, failure.what());
      return 1;
    }
  };
  python.settle = [](PyObject* lease, CustomopTensor* assigned) {
    return Status([&] {
      if (TensorObject* own = AsTensorObject(lease)) {
        if (assigned) Assign(*own, static_cast<Tensor*>(assigned));
      } else {
        LeaseIn(lease).Settle(static_cast<Tensor*>(assigned));
      }
    });
  };
  python.raise = [](int32_t kind, const char* message) {
    Status([&] { throw Failure(kind, message); });
  };
  return python;
}

}  // namespace

const CustomopPython kPython = MakePython();

}  // namespace customop::runtime
