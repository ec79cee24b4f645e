"""Trains one small model with one custom op in PyTorch, JAX and Paddle, and prints the losses."""

from pathlib import Path

import jax
import numpy as np
import paddle
import torch

import customop

ops = customop.load("snake", [Path(__file__).with_name("snake.cc")])

STEPS, RATE, WIDTH = 200, 0.02, 8
random = np.random.default_rng(0)
X = np.linspace(-2, 2, 64, dtype=np.float32)[:, None]
DATA = [X, np.sin(3 * X)]
START = [
    random.normal(0, 1, (1, WIDTH)).astype(np.float32),
    random.normal(0, 1, WIDTH).astype(np.float32),
    random.uniform(1, 2, WIDTH).astype(np.float32),
    random.normal(0, 0.1, (WIDTH, 1)).astype(np.float32),
]


def loss(parameters, x, y):
    """The same code, and the same compiled op, for the arrays of all three."""
    first, bias, frequency, second = parameters
    return ((ops.snake(x @ first + bias, frequency) @ second - y) ** 2).mean()


def train_torch():
    parameters = [torch.tensor(values, requires_grad=True) for values in START]
    data = [torch.tensor(values) for values in DATA]
    optimizer = torch.optim.SGD(parameters, RATE)
    for _ in range(STEPS):
        optimizer.zero_grad()
        value = loss(parameters, *data)
        value.backward()
        optimizer.step()
        yield value.item()


def train_jax():
    @jax.jit
    def step(parameters):
        value, gradients = jax.value_and_grad(loss)(parameters, *DATA)
        return value, jax.tree.map(lambda p, g: p - RATE * g, parameters, gradients)

    parameters = START
    for _ in range(STEPS):
        value, parameters = step(parameters)
        yield value.item()


def train_paddle():
    parameters = [paddle.nn.Parameter(paddle.to_tensor(values)) for values in START]
    data = [paddle.to_tensor(values) for values in DATA]
    optimizer = paddle.optimizer.SGD(RATE, parameters)
    for _ in range(STEPS):
        optimizer.clear_grad()
        value = loss(parameters, *data)
        value.backward()
        optimizer.step()
        yield value.item()


print(f"{'step':>4}{'PyTorch':>12}{'JAX':>12}{'Paddle':>12}")
for step, losses in enumerate(zip(train_torch(), train_jax(), train_paddle(), strict=True), 1):
    if step == 1 or step % 25 == 0:
        print(f"{step:4}" + "".join(f"{value:12.7f}" for value in losses))
