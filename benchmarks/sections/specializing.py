"""Specialised ops against generic ones and NumPy, and guards against PyTorch's."""

import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import customop
from benchmarks.measuring import Row, in_turn, seconds_per_call
from customop.guards import RootGuardManager

ROOT = Path(__file__).parents[2]
STENCIL = ROOT / "examples" / "stencil" / "smooth.cc"
ATTR_HIT_SECONDS = 100e-9


def convolve(x: np.ndarray, radius: int) -> np.ndarray:
    weights = radius + 1 - np.abs(np.arange(-radius, radius + 1))
    return np.convolve(x, (weights / weights.sum()).astype(x.dtype), "same")


def stencil_rows() -> Iterator[Row]:
    generic = customop.load("stencil", STENCIL).smooth
    names = {"ours": generic.specialize("radius"), "generic": generic, "convolve": convolve}
    for size, radius in ((100_000, 2), (100_000, 7), (1_000, 3), (16_000_000, 3)):
        x = np.random.default_rng(0).random(size, np.float32)
        np.testing.assert_array_equal(names["ours"](x, radius), generic(x, radius))
        np.testing.assert_allclose(generic(x, radius), convolve(x, radius), rtol=1e-5)
        calls = (f"{name}(x, {radius})" for name in names)
        ours, plain, numpy = seconds_per_call(*calls, names=names | {"x": x})
        what = f"Stencil of radius {radius} on {size:,} elements"
        yield Row(what, ours, plain, "the generic op", 0.25)
        yield Row(what, ours, numpy, "np.convolve", 0.5)


def hit_rows() -> Iterator[Row]:
    scale = customop.load("scale", ROOT / "benchmarks" / "ops" / "scale.cc").scale
    names = {"generic": scale, "x": np.ones(8, np.float32)}
    names |= {"attr": scale.specialize("a"), "macro": scale.specialize(SIZE="x.shape[0]")}
    # A hit that alternates with others must look further.
    several = "; ".join(f"{{0}}(x, {a})" for a in (2.0, 5.0, 3.0, 5.0, 4.0, 3.0))
    for what, op, calls in (
        ("a specialised attr", "attr", "{0}(x, 2.0)"),
        ("an attr that moves between four variants", "attr", several),
        ("a macro", "macro", "{0}(x, 2.0)"),
    ):
        times = seconds_per_call(calls.format(op), calls.format("generic"), names=names)
        ours, generic = (seconds / calls.count("{0}") for seconds in times)
        target = round(1 + ATTR_HIT_SECONDS / generic, 2) if op == "attr" else None
        yield Row(f"Call with {what}", ours, generic, "the generic op", target)


def grow(root: Any, box: Any, for_guards: tuple[Any, ...], child: Callable[..., Any]) -> Any:
    """The same tree for either library. PyTorch's methods take more arguments."""
    root.add_type_match_guard(id(type(box)), ["type"], *for_guards)
    for name, value in vars(box).items():
        manager = child(root.getattr_manager, name, value)
        if isinstance(value, tuple):
            for index, size in enumerate(value):
                item = child(manager.getitem_manager, index, size)
                item.add_equals_match_guard(size, [name], *for_guards)
        elif value is None:
            manager.add_id_match_guard(id(value), [name], *for_guards)
        else:
            manager.add_equals_match_guard(value, [name], *for_guards)
    return root


def guard_rows() -> Iterator[Row]:
    from torch._C._dynamo import guards
    from torch._dynamo.guards import GuardManagerType

    def torch_child(method: Any, key: Any, example: Any) -> Any:
        return method(key, str(key), example, GuardManagerType.GUARD_MANAGER)

    def mixed(count: int) -> SimpleNamespace:
        """Equal values each time, in objects of their own."""
        kinds = (lambda i: 1000 + i, lambda i: i / 3, "s{}".format, lambda i: (i, 300 + i), {}.get)
        fields = {f"field{i}": kinds[i % len(kinds)](i) for i in range(count)}
        box = SimpleNamespace()
        for name, value in fields.items():
            setattr(box, name, value)
        return box

    for count in (2, 10, 100):
        names = {
            "ours": grow(RootGuardManager(), mixed(count), (), lambda method, *key: method(*key)),
            "peer": grow(guards.RootGuardManager(), mixed(count), (None,), torch_child),
            "box": mixed(count),
        }
        assert names["ours"].check(names["box"])
        assert names["peer"].check(names["box"])
        times = seconds_per_call("ours.check(box)", "peer.check(box)", names=names)
        yield Row(f"Check of guards on {count} attributes", *times, "PyTorch's guards", 1.0)


def building_rows(scratch: Path) -> Iterator[Row]:
    source, cache, serial = scratch / "edited.cc", scratch / "variants", itertools.count(1)
    smooth = customop.load("stencil", STENCIL, build_directory=cache).smooth.specialize("radius")

    def variant() -> float:
        start = time.perf_counter()
        smooth(np.ones(8), next(serial))
        return time.perf_counter() - start

    def rebuild() -> float:
        source.write_text(f"{STENCIL.read_text()}// {next(serial)}\n")
        start = time.perf_counter()
        customop.load("edited", source, build_directory=cache)
        return time.perf_counter() - start

    yield Row("Build of a variant", *in_turn(variant, rebuild, rounds=5), "a rebuild after an edit")


def rows(scratch: Path) -> Iterator[Row]:
    yield from stencil_rows()
    yield from hit_rows()
    yield from guard_rows()
    yield from building_rows(scratch)
