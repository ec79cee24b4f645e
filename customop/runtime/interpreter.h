// Entering Python from a kernel, which runs without the GIL and perhaps on a thread of its own.
#pragma once

#include <utility>
#include <vector>

#include "failure.h"
#include "python.h"

namespace customop::runtime {

// Holds the GIL while it lives. Throws once Python has begun to exit: from then on, Python ends
// other threads that ask for the GIL by unwinding them, which no library can survive.
class PythonScope {
 public:
  // Called once, with the GIL.
  static void Initialize();

  PythonScope();
  ~PythonScope();
  PythonScope(const PythonScope&) = delete;

 private:
  PyGILState_STATE state_;
};

// Not PyGILState_Check(), which always says yes once the process has had a subinterpreter.
inline bool HoldsGil() {
  if (!PythonIsRunning()) return false;
  const PyThreadState* running = _PyThreadState_UncheckedGet();
  return running && running == PyGILState_GetThisThreadState();
}

// Turns off this thread's tracers of Python frames while it lives. torch.compile and Paddle's
// to_static would put their own arithmetic in place of NumPy's. Needs the GIL, and no error set.
class Untraced {
 public:
  Untraced();
  ~Untraced();
  Untraced(const Untraced&) = delete;

 private:
  // Each tracer's set_eval_frame, and the callback to put back.
  std::vector<std::pair<Owned, Owned>> paused_;
};

// Clears Python's error and gives it as a Failure of the same kind.
Failure TakePythonError();

// Runs `body` with the GIL, for a kernel. A Python error becomes a Failure.
template <class Body>
auto WithGil(Body&& body) {
  const PythonScope python;
  try {
    return body();
  } catch (const PythonError&) {
    throw TakePythonError();
  }
}

}  // namespace customop::runtime
