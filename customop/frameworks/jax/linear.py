"""A linear map that is given as two functions, itself and its transpose.

jax.custom_vjp rules out forward mode, and jax.custom_jvp needs a map that JAX can transpose. This
is that map. Only the direction that is used runs, so reverse mode needs nothing of the other.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from customop.frameworks.jax.meshes import align, result_type

Direction = Callable[[list[Any], list[Any]], list[Any]]


@dataclass(frozen=True, eq=False)
class Linear:
    """Both directions take the arrays that fix the map, and then those that it is applied to."""

    op: str
    fixed_count: int
    #: The abstract values of its results.
    types: Sequence[Any]
    forward: Direction
    #: It takes and gives None for zeros.
    transpose: Direction

    def __call__(self, fixed: Sequence[Any], vectors: Sequence[Any]) -> list[Any]:
        return list(_LINEAR.bind(*fixed, *vectors, linear=self))

    def split(self, operands: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        return list(operands[: self.fixed_count]), list(operands[self.fixed_count :])

    def __repr__(self) -> str:
        return self.op


def zeros_for_none(vectors: Sequence[Any], types: Sequence[Any]) -> list[Any]:
    return [
        ad.zeros_like_aval(aval) if vector is None else vector
        for vector, aval in zip(vectors, types, strict=True)
    ]


def none_for_zeros(vectors: Sequence[Any]) -> list[Any]:
    return [None if type(vector) is ad.Zero else vector for vector in vectors]


def substituted(
    arrays: Sequence[Any], positions: Sequence[int], others: Sequence[Any]
) -> list[Any]:
    replacements = dict(zip(positions, others, strict=True))
    return [replacements.get(position, array) for position, array in enumerate(arrays)]


def _forward(*operands: Any, linear: Linear) -> list[Any]:
    return linear.forward(*linear.split(operands))


def _transpose(cotangents: Sequence[Any], *operands: Any, linear: Linear) -> list[Any]:
    cotangents = none_for_zeros(cotangents)
    if all(cotangent is None for cotangent in cotangents):
        return [None] * len(operands)
    fixed, _ = linear.split(operands)
    return [None] * len(fixed) + linear.transpose(fixed, cotangents)


def _batch(operands: Sequence[Any], axes: Sequence[int | None], *, linear: Linear) -> Any:
    pairs = list(zip(operands, axes, strict=True))
    size = next(operand.shape[axis] for operand, axis in pairs if axis is not None)
    fixed, vectors = linear.split(pairs)
    in_axes = ([axis for _, axis in fixed], 0)
    aligned = align(
        [array for array, _ in fixed] + [batching.bdim_at_front(*pair, size) for pair in vectors]
    )
    avals = [*map(jax.typeof, aligned)]
    batched = Linear(
        linear.op,
        linear.fixed_count,
        [result_type(avals, (size, *aval.shape), aval.dtype) for aval in linear.types],
        jax.vmap(linear.forward, in_axes, axis_size=size),
        jax.vmap(linear.transpose, in_axes, axis_size=size),
    )
    return batched(*linear.split(aligned)), [0] * len(linear.types)


def _variation(linear: Linear, operand_count: int, moving: Sequence[int]) -> Linear:
    """How L(s) t changes with the fixed arrays at these positions. All of s and t fix this map."""

    def forward(operands: list[Any], changes: list[Any]) -> list[Any]:
        raise NotImplementedError(
            f"{linear.op}(): forward mode over forward mode cannot be made from grad ops; take one"
            " of the derivatives in reverse mode, as jax.hessian does"
        )

    def transpose(operands: list[Any], cotangents: list[Any]) -> list[Any]:
        # <c, L(s) t> is <L(s)' c, t>.
        fixed, vectors = linear.split(operands)
        types = [*map(jax.typeof, vectors)]

        def transposed(*arrays: Any) -> list[Any]:
            results = linear.transpose(substituted(fixed, moving, arrays), cotangents)
            return zeros_for_none(results, types)

        return list(jax.vjp(transposed, *(fixed[i] for i in moving))[1](vectors))

    return Linear(linear.op, operand_count, linear.types, forward, transpose)


def _differentiate(operands: Sequence[Any], tangents: Sequence[Any], *, linear: Linear) -> Any:
    fixed, vectors = linear.split(operands)
    fixed_changes, vector_changes = linear.split(none_for_zeros(tangents))
    terms = []
    if any(change is not None for change in vector_changes):
        terms.append(linear(fixed, zeros_for_none(vector_changes, [*map(jax.typeof, vectors)])))
    if moving := [i for i, change in enumerate(fixed_changes) if change is not None]:
        variation = _variation(linear, len(operands), moving)
        terms.append(variation(operands, [fixed_changes[i] for i in moving]))
    return linear(fixed, vectors), [sum(parts[1:], parts[0]) for parts in zip(*terms, strict=True)]


_LINEAR = Primitive("customop_derivative")
_LINEAR.multiple_results = True
_LINEAR.def_abstract_eval(lambda *operands, linear: list(linear.types))
_LINEAR.def_impl(_forward)
ad.primitive_jvps[_LINEAR] = _differentiate
ad.primitive_transposes[_LINEAR] = _transpose
batching.primitive_batchers[_LINEAR] = _batch
mlir.register_lowering(_LINEAR, mlir.lower_fun(_forward, multiple_results=True))
