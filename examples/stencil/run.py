"""Specialises a stencil on its radius, and compares it with the generic op and with NumPy."""

import timeit
from functools import partial
from pathlib import Path

import numpy as np

import customop

ops = customop.load("stencil", Path(__file__).with_name("smooth.cc"))
smooth = ops.smooth.specialize("radius")


def with_numpy(x, radius):
    weights = radius + 1 - np.abs(np.arange(-radius, radius + 1))
    return np.convolve(x, (weights / weights.sum()).astype(x.dtype), "same")


x = np.random.default_rng(0).random(100_000, np.float32)
for radius in (2, 4):
    # The first call with each radius builds a variant, or finds it in the cache.
    np.testing.assert_array_equal(smooth(x, radius), ops.smooth(x, radius))
    np.testing.assert_allclose(smooth(x, radius), with_numpy(x, radius), rtol=1e-5)
    for name, function in (("specialised", smooth), ("generic", ops.smooth), ("NumPy", with_numpy)):
        seconds = min(timeit.repeat(partial(function, x, radius), number=1, repeat=20))
        print(f"radius {radius}, {name}: {seconds * 1e6:.0f} us")

for variant in smooth.variants:
    print(f"built for {variant.values}: {variant.cause}")
