"""The op sources in the paddle3d 1.0.0 wheel, unchanged."""

import ast
import re
import subprocess
import sys
import zipfile

import jax
import numpy as np
import paddle
import paddle_oracle
import pytest
import torch

import customop

pytestmark = pytest.mark.slow

FOLDERS = """voxelize iou3d_nms_cuda centerpoint_postprocess grid_sample_3d assign_score_withk
    pointnet2_ops roiaware_pool3d ms_deform_attn""".split()  # noqa: SIM905


def unpacked(request, requirement, prefix):
    """The folder `prefix` of a wheel, which is kept from one run to the next."""
    folder = request.config.cache.mkdir(requirement.partition("==")[0])
    if not any(folder.glob("*.whl")):
        download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", requirement]
        subprocess.run([sys.executable, "-m", "pip", *download, "--dest", folder], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder, [name for name in wheel.namelist() if name.startswith(prefix)])
    return folder / prefix


@pytest.fixture(scope="module")
def curand_headers(request):
    """One source includes them, and a toolkit that is only a compiler has none."""
    return unpacked(request, "nvidia-curand==10.4.0.35", "nvidia/cu13/include")


@pytest.fixture(scope="module")
def sources(request):
    """Each library's sources, as the package lists them. None of its Python is run."""
    ops = unpacked(request, "paddle3d==1.0.0", "paddle3d/ops")
    statements = ast.parse((ops / "__init__.py").read_text()).body
    listed = ast.literal_eval(next(s.value for s in statements if isinstance(s, ast.Assign)))
    assert list(listed) == FOLDERS
    return {name: [ops / file for file in entry["sources"]] for name, entry in listed.items()}


@pytest.fixture
def both(sources, oracle_cache):
    def build(name):
        source = sources[name][0]
        theirs = paddle_oracle.load(source.read_text(), oracle_cache, ["-O2"])
        return customop.load(name, source), theirs

    return build


def assert_same_bits(got, expected):
    for ours, theirs in zip(got, expected, strict=True):
        ours, theirs = np.asarray(ours), theirs.numpy()
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert ours.tobytes() == theirs.tobytes()


@pytest.mark.parametrize("name", FOLDERS)
def test_every_folder_builds_with_its_cuda_files_and_has_its_ops(
    sources, curand_headers, name, monkeypatch
):
    monkeypatch.setenv("CUSTOMOP_CUDA_ARCH_LIST", "8.0")
    library = customop.load(name, sources[name], extra_include_paths=[curand_headers])
    text = "".join(source.read_text() for source in sources[name])
    declared = re.findall(r"^PD_BUILD_OP\((\w+)\)", text, re.MULTILINE)
    assert declared
    for op in declared:
        with pytest.raises(TypeError, match=rf"{op}\(\).* missing"):
            getattr(library, op)()


def test_voxelize_matches_paddle_bit_for_bit(both):
    ours, theirs = both("voxelize")
    points = np.random.default_rng(0).uniform(-5, 5, (5000, 4)).astype("float32")
    attrs = [0.5, 0.5, 2.0], [-4.0, -4.0, -2.0, 4.0, 4.0, 2.0], 5, 400
    expected = theirs("hard_voxelize", paddle.to_tensor(points), *attrs)
    assert expected[3].item() == 400
    for array in (np.asarray, torch.from_numpy, paddle.to_tensor):
        assert_same_bits(ours.hard_voxelize(array(points), *attrs), expected)
    assert_same_bits(jax.jit(lambda x: ours.hard_voxelize(x, *attrs))(points), expected)


def test_assign_score_withk_and_its_gradients_match_paddle_bit_for_bit(both):
    ours, theirs = both("assign_score_withk")
    random = np.random.default_rng(0)
    shapes = (2, 9, 4, 3), (2, 9, 3, 5), (2, 9, 3, 5), (2, 5, 9)
    *values, cotangent = (random.normal(size=shape).astype("float32") for shape in shapes)
    neighbours = random.integers(0, 9, (2, 9, 4))

    def in_paddle(op):
        inputs = [paddle.to_tensor(value, stop_gradient=False) for value in values]
        output = op(*inputs, paddle.to_tensor(neighbours))
        output.backward(paddle.to_tensor(cotangent))
        return [output.detach(), *(x.grad for x in inputs)]

    expected = in_paddle(lambda *inputs: theirs("assign_score_withk", *inputs)[0])
    assert all(result.abs().sum() > 0 for result in expected)
    op = ours.assign_score_withk
    assert_same_bits(in_paddle(op), expected)
    assert_same_bits([op(*values, neighbours)], expected[:1])

    inputs = [torch.tensor(value, requires_grad=True) for value in values]
    output = op(*inputs, torch.from_numpy(neighbours))
    gradients = torch.autograd.grad(output, inputs, torch.from_numpy(cotangent))
    assert_same_bits([output.detach(), *gradients], expected)

    with jax.enable_x64():
        output, pullback = jax.vjp(jax.jit(lambda *inputs: op(*inputs, neighbours)), *values)
        assert_same_bits([output, *pullback(cotangent)], expected)
