#include "interpreter.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>

namespace customop::runtime {
namespace {

std::atomic<int> scopes{0};
std::atomic<bool> exiting{false};
thread_local int own_scopes = 0;
// The thread that runs the exit handlers may go on calling ops from them.
thread_local bool runs_exit_handlers = false;

PyObject* CloseToOtherThreads(PyObject*, PyObject*) {
  runs_exit_handlers = true;
  exiting = true;
  WithoutGil([] {
    while (scopes > own_scopes) usleep(100);
  });
  Py_RETURN_NONE;
}

int RaiseAgain(void* error) {
  const Owned exception(static_cast<PyObject*>(error));
  PyErr_SetObject(PyExceptionInstance_Class(exception.get()), exception.get());
  return -1;
}

}  // namespace

void PythonScope::Initialize() {
  static PyMethodDef method = {"close_to_other_threads", CloseToOtherThreads, METH_NOARGS, nullptr};
  const Owned handler = Own(PyCFunction_New(&method, nullptr));
  Own(PyObject_CallMethod(Own(PyImport_ImportModule("atexit")).get(), "register", "O",
                          handler.get()));
  pthread_atfork(nullptr, nullptr, [] { scopes = own_scopes; });
}

PythonScope::PythonScope() {
  ++scopes;
  if (exiting && !(runs_exit_handlers && Py_IsInitialized())) {
    --scopes;
    throw Failure(CUSTOMOP_ERROR_KERNEL, "Python is exiting");
  }
  ++own_scopes;
  state_ = PyGILState_Ensure();
}

PythonScope::~PythonScope() {
  PyGILState_Release(state_);
  --own_scopes;
  --scopes;
}

Untraced::Untraced() {
  const auto evaluator = _PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get());
  if (evaluator == _PyEval_EvalFrameDefault) return;
  for (const char* name : {"torch._dynamo.eval_frame", "paddle.base.libpaddle"}) {
    PyObject* module = PyDict_GetItemString(PyImport_GetModuleDict(), name);
    Owned set(module ? PyObject_GetAttrString(module, "set_eval_frame") : nullptr);
    Owned callback(set ? PyObject_CallOneArg(set.get(), Py_None) : nullptr);
    if (callback) paused_.emplace_back(std::move(set), std::move(callback));
    PyErr_Clear();
  }
}

Untraced::~Untraced() {
  for (; !paused_.empty(); paused_.pop_back()) {
    const auto& [set, callback] = paused_.back();
    if (!Owned(PyObject_CallOneArg(set.get(), callback.get()))) PyErr_WriteUnraisable(set.get());
  }
}

Failure TakePythonError() {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  const Owned held[] = {Owned(type), Owned(value), Owned(traceback)};

  const Owned text(PyObject_Str(value));
  const char* message = text ? PyUnicode_AsUTF8(text.get()) : nullptr;
  PyErr_Clear();
  // Ctrl-C or an exit, from a signal handler: it is raised again once the kernel has unwound.
  if (!PyErr_GivenExceptionMatches(value, PyExc_Exception)) {
    if (Py_AddPendingCall(RaiseAgain, Py_NewRef(value)) != 0) Py_DECREF(value);
  }
  return {KindOf(value), message && *message ? message : Py_TYPE(value)->tp_name};
}

}  // namespace customop::runtime
