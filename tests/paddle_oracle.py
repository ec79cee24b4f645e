"""Builds a source against Paddle's own headers and libraries, to have its answers."""

import functools
import hashlib
import subprocess
from pathlib import Path

import paddle
from paddle.utils import cpp_extension

ROOT = Path(paddle.__file__).parent
# Without its Python bindings, Paddle's header compiles in a fifth of the time.
COMPILE = ["c++", "-std=c++17", "-w", "-fPIC", "-shared", "-fwrapv", "-DPADDLE_NO_PYTHON"]
LINK = [f"-L{ROOT / 'base'}", f"-L{ROOT / 'libs'}", "-l:libpaddle.so", "-lphi_core", "-lcommon"]
# As it loads a library, Paddle 3.3.1 aborts on the Python ops that any earlier static graph left in
# its table of custom ops. They are the ones with no kernel.
FORGET_PYTHON_OPS = """
#include "paddle/extension.h"
static const bool forgot_python_ops = [] {
  const auto& known = paddle::OpMetaInfoMap::Instance().GetMap();
  auto& ops = const_cast<std::decay_t<decltype(known)>&>(known);
  for (auto op = ops.begin(); op != ops.end();) {
    op = paddle::OpMetaInfoHelper::GetKernelFn(op->second.at(0)) ? std::next(op) : ops.erase(op);
  }
  return true;
}();
"""


def load(text, cache, flags=()):
    """A function that calls one of the source's ops by name. Builds are kept in `cache`."""
    text += FORGET_PYTHON_OPS
    command = [*COMPILE, *flags, "-xc++", "-", f"-I{ROOT / 'include'}", *LINK]
    digest = hashlib.sha256(repr([text, command, paddle.__version__]).encode()).hexdigest()
    library = cache / f"{digest[:32]}.so"
    if not library.exists():
        draft = library.with_suffix(".draft")
        subprocess.run([*command, "-o", draft], input=text.encode(), check=True)
        draft.replace(library)
    return _registered(library)


@functools.cache
def _registered(library):
    cpp_extension.load_op_meta_info_and_register_op(str(library))
    return paddle._C_ops._run_custom_op
