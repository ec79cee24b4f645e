// The native base class of every op. It binds arguments to parameters and runs plain calls.
// Other calls go to the subclass: `_dispatch(arguments)` if they bind, `_reject(args, kwargs)` if
// not.
#pragma once

#include "kernel.h"
#include "python.h"
#include "selector.h"

namespace customop::runtime {

Owned MakeGateType();

// `names` is a tuple with an interned string per parameter, and `defaults` a dict by name.
// `owner` keeps `kernel` alive. A gate that was never opened rejects every call.
void OpenGate(PyObject* gate, const Kernel* kernel, PyObject* owner, PyObject* names,
              PyObject* defaults);

// From now on the gate runs the kernel that `selector` finds, which `owner` keeps alive. Where it
// finds none, the call goes to `_dispatch`.
void SelectAtGate(PyObject* gate, Selector* selector, PyObject* owner);

// A Python subclass that defines __call__, for tracers to read, loses the fast call. Restores it.
void KeepVectorcall(PyTypeObject* subclass);

}  // namespace customop::runtime
