"""Compiled programs that outlive an edit or a process, and the interface that they call through."""

import os
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from jax import export

import customop

X = np.arange(3, dtype=np.float32)
ALLOW = [export.DisabledSafetyCheck.custom_call("customop_v1")]

SOURCE = """
std::vector<customop::Tensor> Constant(const customop::Tensor& x) {
  return {customop::full(x.shape(), %d, x.dtype())};
}
PD_BUILD_OP(constant).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Constant));
"""

# Runs a stored program before and after its op is registered, and then compiles with the cache.
OTHER_PROCESS = """
import pickle, sys
import jax, numpy as np
import customop
from customop.frameworks.jax import register

folder, awkward, *libraries = sys.argv[1:]
x = np.arange(3, dtype=np.float32)
program = pickle.load(open(f"{folder}/program", "rb"))
try:
    program.call(x).block_until_ready()
except jax.errors.JaxRuntimeError as error:
    print("register()" in str(error))
register(customop.load_library(awkward))
print(program.call(x).tolist())

hits = []
jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("cache_hits")))
jax.config.update("jax_compilation_cache_dir", f"{folder}/cache")
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
for library in libraries:
    print(jax.jit(customop.load_library(library).constant)(x).tolist()[0], any(hits))
    hits.clear()
"""


@pytest.fixture(scope="module")
def builds():
    return [customop.load_inline("edited", SOURCE % n, extra_cxx_cflags=["-O0"]) for n in (1, 2)]


def test_each_build_of_an_edited_op_keeps_its_own_programs(builds):
    both = jax.jit(lambda x: [build.constant(x)[0] for build in builds])
    assert both(X) == [1, 2]
    assert [jax.vmap(build.constant)(X)[0] for build in builds] == [1, 2]


def test_exported_and_cached_programs_are_right_in_another_process(ops, builds, tmp_path):
    gradient = jax.jit(jax.grad(lambda x: ops.scale(ops.cube(x), 0.5).sum()))
    program = export.export(gradient, disabled_checks=ALLOW)(X)
    # Its own `serialize` writes the same bytes of MLIR, but needs one more package.
    (tmp_path / "program").write_bytes(pickle.dumps(replace(program, _get_vjp=None)))

    def run(*libraries):
        command = [sys.executable, "-c", OTHER_PROCESS, tmp_path, ops.__file__]
        command += [library.__file__ for library in libraries]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout

    exported = "True\n[0.0, 1.5, 6.0]\n"
    assert run(builds[0]) == exported + "1.0 False\n"
    assert run(builds[1], builds[0]) == exported + "2.0 False\n1.0 True\n"


def test_a_python_rule_takes_symbolic_sizes(ops):
    pad = ops.pad.with_shapes(lambda x, rows: ((x.shape[0] + rows,), x.dtype))
    function = jax.jit(jax.value_and_grad(lambda x: ops.cube(pad(x, 2) + 1).sum()))
    any_length = jax.ShapeDtypeStruct(export.symbolic_shape("n"), np.float32)
    program = export.export(function, disabled_checks=ALLOW)(any_length)
    for length in (1, 3):
        value, gradient = program.call(X[:length])
        assert value == ((X[:length] + 1) ** 3).sum() + 2
        np.testing.assert_array_equal(gradient, 3 * (X[:length] + 1) ** 2)


def test_a_shape_function_does_not(ops):
    any_length = jax.ShapeDtypeStruct(export.symbolic_shape("n"), np.float32)
    with pytest.raises(TypeError, match=r"pad\(\): cannot trace.*symbolic.*with_shapes"):
        jax.eval_shape(ops.pad, any_length)


def test_the_attributes_of_a_stored_program_keep_their_format(ops):
    def function(x):
        echoed = ops.echo(x, True, s="ab", ns=[1, 2, 3], ss=["c"])
        return echoed, jax.vmap(ops.affine, (None, 0))(x[0], x)

    with jax.enable_x64(True):
        text = jax.jit(function).lower(X).as_text()
    attrs = [12, 1, 0, 0, 0, 0, 3, 0x6261, 0, 3, 2 << 32 | 1, 3, 0, 0, 0, 1, 2, 0x63]
    assert f"attrs = dense<{attrs}>" in text
    assert "layout = dense<[1, 1, 0, 1, 1, 0, 1, 1]>" in text


def test_our_declarations_have_the_layout_of_those_that_jaxlib_ships():
    source = Path(__file__).parents[1] / "sources" / "xla_layout.cc"
    runtime = Path(customop.__file__).parent / "runtime"
    command = [os.environ.get("CXX", "c++"), "-std=c++17", "-fsyntax-only", "-w", source]
    result = subprocess.run(
        [*command, f"-I{runtime}", f"-I{jax.ffi.include_dir()}"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
