/* What a library with a Python module needs of the host, beyond abi.h, whose rules it follows.
 *
 * The builder includes this before each source that uses Python, and defines CUSTOMOP_PYTHON as the
 * interpreter's tag. It leaves Python.h to the source, which may first want to define macros. */
#ifndef CUSTOMOP_PYTHON_ABI_H_
#define CUSTOMOP_PYTHON_ABI_H_

#include "customop/abi.h"

#ifdef __cplusplus
extern "C" {
#endif

struct _object; /* PyObject */
struct _is;     /* PyInterpreterState */

/* How a function takes an array, if not as const. */
enum { CUSTOMOP_BY_VALUE = 1, CUSTOMOP_BY_REFERENCE = 2 };

/* Unless it says otherwise, each needs the GIL, and fails with NULL or -1 and a Python error. */
typedef struct CustomopPython {
  uint32_t size;

  /* 1 for a Tensor, 2 for a StringTensor, and 0 for anything else. */
  int (*kind)(struct _object* object);
  /* For either of those: where it keeps its reference to a tensor. */
  CustomopTensor** (*slot)(struct _object* object);
  /* Makes the first of those share the second's tensor. */
  int (*share)(struct _object* target, struct _object* source);
  /* Takes over the reference, which may be NULL. */
  struct _object* (*wrap)(CustomopTensor* tensor);

  /* Sets `tensor` to a reference, and gives a lease, or None if `array` is not an array. If the
   * lease is not `array` itself, the memory is lent until the lease is freed. */
  struct _object* (*lend)(struct _object* array, CustomopTensor** tensor);
  /* Prepares a lent tensor for writes, and may replace it. It needs no GIL, and fails as one of
   * CustomopHost's services does. */
  int (*claim)(struct _object* lease, int access, CustomopTensor** tensor);
  /* After a function that claimed it. `assigned` is what it put in the tensor's place, or NULL. */
  int (*settle)(struct _object* lease, CustomopTensor* assigned);

  /* Sets the Python error for one of the ERROR kinds. */
  void (*raise)(int32_t kind, const char* message);
} CustomopPython;

/* The host finds this in the file, before any of the library's code runs. */
#define CUSTOMOP_PYTHON_PREFIX "customop needs python: "

#ifdef CUSTOMOP_PYTHON

__attribute__((used)) static const char customop_python_needs[] =
    CUSTOMOP_PYTHON_PREFIX CUSTOMOP_PYTHON;

/* pybind11 keeps its modules and classes, by name, in this dict. With one for each library, an
 * edited module can be loaded beside its older build, and libraries never see each other's types.
 */
struct _object* PyDict_New(void);
__attribute__((weak)) struct _object* PyInterpreterState_GetDict(struct _is* interpreter) {
  static struct _object* dict;
  (void)interpreter;
  return dict ? dict : (dict = PyDict_New());
}

#endif /* CUSTOMOP_PYTHON */

#ifdef __cplusplus
}
#endif

#endif /* CUSTOMOP_PYTHON_ABI_H_ */
