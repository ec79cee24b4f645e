"""Builds one op and calls it. Run it twice, or edit the source, to see the cache at work."""

import time
from pathlib import Path

import numpy as np

import customop

start = time.perf_counter()
ops = customop.load("first_op", [Path(__file__).with_name("leaky_relu.cc")])
print(f"loaded {ops.leaky_relu} in {time.perf_counter() - start:.3f} s")

x = np.array([-2.0, -1.0, 0.0, 3.0])
print(f"leaky_relu({x}, slope=0.5) = {ops.leaky_relu(x, slope=0.5)}")
