#include "eager_call.h"

#include <pthread.h>

#include <optional>
#include <utility>

#include "invocation.h"
#include "numpy_family.h"
#include "string_arrays.h"
#include "tensor_object.h"
#include "values.h"

namespace customop::runtime {
namespace {

class EagerCall {
 public:
  // If `choosing`, each array must be admitted, and may choose another family in place of NumPy's.
  EagerCall(const Kernel& kernel, Family& family, bool choosing)
      : kernel_(kernel),
        family_(&family),
        choosing_(choosing),
        attrs_(kernel.attr_types.size()),
        invocation_(kernel) {}

  ~EagerCall() {
    if (!link_) return;
    *link_ = next_;
    if (next_) next_->link_ = link_;
    if (running_) CloseBesideOthers();
  }

  // The other threads' calls do not exist in a forked child.
  static void ForgetRunning() { running_ = nullptr; }

  bool Read(PyObject* const* inputs, PyObject* const* attrs) {
    inputs_ = inputs;
    size_t index = 0;
    for (uint32_t type : kernel_.attr_types) {
      if (!attrs_.Read(index, type, attrs[index])) return false;
      ++index;
    }
    for (const Kernel::Input& input : kernel_.inputs) {
      if (!ReadInput(input, *inputs++)) return false;
      invocation_.EndInput();
    }
    return true;
  }

  void Run() {
    if (kernel_.writes) {
      RunAndMarkWrites();
    } else {
      RunKernel();
    }
  }

  CUSTOMOP_OFF_PATH void RunAndMarkWrites() {
    std::exception_ptr error;
    try {
      RunKernel();
    } catch (const std::exception&) {
      error = std::current_exception();
    }
    for (PyObject* array : written_) family_->MarkWritten(array);
    if (error) std::rethrow_exception(error);
  }

  Owned Output(size_t index) {
    const Kernel::Output& output = kernel_.outputs[index];
    if (output.inplace) {
      PyObject* input = inputs_[output.follows];
      return output.list && input != Py_None ? Own(PySequence_List(input)) : Hold(input);
    }
    const Invocation::Range range = invocation_.OutputRange(index);
    if (range.size < 0) return Hold(Py_None);
    if (!output.list) return Result(range.begin);
    return List(range.size, [&](size_t i) { return Result(range.begin + i); });
  }

  CUSTOMOP_OFF_PATH Owned Outputs() {
    return List(kernel_.outputs.size(), [&](size_t i) { return Output(i); });
  }

 private:
  bool ReadInput(const Kernel::Input& input, PyObject* object) {
    if (object == Py_None) return input.optional;
    return input.list ? ReadList(input, object) : ReadArray(input, object);
  }

  CUSTOMOP_OFF_PATH bool ReadList(const Kernel::Input& input, PyObject* object) {
    if (!PyList_CheckExact(object) && !PyTuple_CheckExact(object)) return false;
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(object); ++i) {
      // Another thread may empty the list during the call.
      PyObject* array = PySequence_Fast_GET_ITEM(object, i);
      held_.push_back(array);
      Py_INCREF(array);
      if (!ReadArray(input, array)) return false;
    }
    return true;
  }

  bool ReadArray(const Kernel::Input& input, PyObject* array) {
    View view;
    if (PyArray_CheckExact(array)) {
      if (!NumpyFamily::Get().Borrow(array, input.written, view)) {
        return !input.written && ReadCopy(input, array);
      }
    } else {
      if (choosing_ && !Choose(array)) return false;
      if (!family_->Borrow(array, input.written, view)) {
        Owned copy = input.written ? nullptr : family_->Densify(array);
        if (!copy || !family_->Borrow(copy.get(), /*written=*/false, view)) return false;
        held_.push_back(copy.get());
        copy.release();
      }
      if (input.written) written_.push_back(array);
      if (Owned keeper = family_->Keeper(array)) held_.push_back(keeper.release());
    }
    invocation_.AddTensor(view);
    return true;
  }

  // An array that is only read needs nothing of the dispatcher but this.
  CUSTOMOP_OFF_PATH bool ReadCopy(const Kernel::Input& input, PyObject* array) {
    Owned copy = NumpyFamily::Get().DenseCopy(array);
    if (!copy) return ReadStrings(array);
    held_.push_back(copy.get());
    return ReadArray(input, copy.release());
  }

  bool ReadStrings(PyObject* array) {
    Owned strings = TryStringsOfArray(array);
    if (!strings) return false;
    held_.push_back(strings.get());
    invocation_.AddTensor(ViewOf(AsTensorObject(strings.release())->Held()));
    return true;
  }

  bool Choose(PyObject* array) {
    Family* family = FamilyOf(Py_TYPE(array));
    if (!family) return false;
    if (family != family_) {
      if (family_ != &NumpyFamily::Get() || !family->AdmitsCall()) return false;
      family_ = family;
    }
    return family->Admits(array);
  }

  void RunKernel() {
    scope_.emplace(family_);
    link_ = &running_;
    next_ = std::exchange(running_, this);
    if (next_) next_->link_ = &next_;
    WithoutGil([&] {
      invocation_.Run(attrs_.data());
      invocation_.MakeResultsExclusive();
    });
  }

  // If the kernel kept an input, the library's other calls may have pointers into the caller's
  // array, which they took before the tensor was moved off it. So they hold the array too.
  CUSTOMOP_OFF_PATH void CloseBesideOthers() {
    const auto kept = [](void* context, Loan& loan) {
      const EagerCall& self = *static_cast<EagerCall*>(context);
      for (EagerCall* other = running_; other; other = other->next_) {
        if (other->kernel_.function.library != self.kernel_.function.library) continue;
        other->held_.push_back(NumpyFamily::Get().Keep(Share<Storage>(&loan)).release());
        for (PyObject* array : self.held_) other->held_.push_back(Py_NewRef(array));
        for (size_t i = 0; i < self.kernel_.inputs.size(); ++i) {
          other->held_.push_back(Py_NewRef(self.inputs_[i]));
        }
      }
    };
    invocation_.Close(kept, this);
  }

  Owned Result(int position) {
    TensorRef tensor = invocation_.TakeResult(position);
    return tensor ? family_->Output(std::move(tensor)) : Hold(Py_None);
  }

  template <class Item>
  static Owned List(size_t size, Item&& item) {
    Owned list = Own(PyList_New(size));
    for (size_t i = 0; i < size; ++i) PyList_SET_ITEM(list.get(), i, item(i).release());
    return list;
  }

  // Declared first, to be released last: ending a loan may still read an array.
  struct Held : InlineVector<PyObject*> {
    ~Held() {
      for (PyObject* array : *this) Py_DECREF(array);
    }
  } held_;
  const Kernel& kernel_;
  Family* family_;
  const bool choosing_;
  PyObject* const* inputs_;
  InlineVector<PyObject*> written_;
  Values attrs_;
  // Outlives the invocation, whose last act may be a copy on the caller's stream.
  std::optional<Caller::Scope> scope_;
  Invocation invocation_;

  // The calls whose kernels have started, in a list that the GIL guards.
  static inline EagerCall* running_ = nullptr;
  EagerCall** link_ = nullptr;
  EagerCall* next_;
};

[[maybe_unused]] const int forgets = pthread_atfork(nullptr, nullptr, EagerCall::ForgetRunning);

}  // namespace

CUSTOMOP_HOT_PATH Owned CallIfAdmitted(const Kernel& kernel, PyObject* const* inputs,
                                       PyObject* const* attrs) {
  EagerCall call(kernel, NumpyFamily::Get(), /*choosing=*/true);
  if (!call.Read(inputs, attrs)) return nullptr;
  call.Run();
  if (kernel.outputs.size() == 1) return call.Output(0);
  return kernel.outputs.empty() ? Hold(Py_None) : call.Outputs();
}

Owned CallWith(Family& family, const Kernel& kernel, PyObject* const* inputs,
               PyObject* const* attrs, bool if_admitted) {
  EagerCall call(kernel, family, if_admitted);
  if ((if_admitted && !family.AdmitsCall()) || !call.Read(inputs, attrs)) return nullptr;
  call.Run();
  return call.Outputs();
}

}  // namespace customop::runtime
