"""`check_op`, which finds the bugs that op authors make."""

import copy
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from customop.frameworks.numpy import gpu_of
from customop.ops.dispatcher import convert_attrs, route
from customop.ops.nesting import flatten, map_tensors
from customop.ops.op import BrokenOp, Op
from customop.testing import isolation
from customop.testing.agreement import check_frameworks, check_reference, check_rule
from customop.testing.findings import CHECKS, Finding
from customop.testing.samples import Call, to_numpy

__all__ = ["CHECKS", "check_op"]


def check_op(
    op: Op,
    /,
    *args: Any,
    reference: Callable[..., Any] | None = None,
    skip: str | Iterable[str] = (),
    timeout: float = 60,
    **kwargs: Any,
) -> None:
    """Checks an op on sample arguments, which it does not change. Raises AssertionError at a bug.

        check_op(ops.leaky_relu, np.random.randn(3, 4), slope=0.1)

    `reference` is a function of the same arguments, whose results the op's must match. `skip` names
    some of `CHECKS` to leave out. The op runs in a new process, which is given `timeout` seconds.
    """
    __tracebackhide__ = True
    if isinstance(op, BrokenOp):
        raise AssertionError(f"the 'declaration' check failed: {op.__doc__}")
    if not isinstance(op, Op):
        raise TypeError(f"check_op() takes an op, such as ops.my_op, got {type(op).__name__}")
    skipped = frozenset([skip] if isinstance(skip, str) else skip)
    if unknown := skipped.difference(CHECKS):
        raise ValueError(f"check_op() cannot skip {sorted(unknown)}; the checks are {CHECKS}")

    operator = op._operator
    schema, count = operator.schema, len(operator.schema.inputs)
    if reference is not None and not schema.outputs:
        raise TypeError(
            f"check_op(): {schema.name} has no outputs to compare with the reference; declare its"
            " writes with SetInplaceMap"
        )
    try:
        bound = schema.signature.bind(*args, **kwargs)
    except TypeError:
        op._reject(args, kwargs)
    bound.apply_defaults()
    arguments = list(bound.arguments.values())
    given = arguments[:count]
    adapter = route(schema, given)
    call = Call(
        inputs=map_tensors(to_numpy, given),
        attrs=convert_attrs(schema, adapter, arguments[count:]),
        gpus=tuple(map(gpu_of, flatten(given)[0])),
    )

    examined = op
    if specialized := op._specialized:
        examined = Op(specialized.select((*call.inputs, *call.attrs)), op.__module__)

    try:
        outputs, repeatable, doubts = isolation.examine(examined, call, skipped, timeout)
        for doubt in doubts:
            warnings.warn(f"{schema.name}(): {doubt}", RuntimeWarning, stacklevel=2)
        if operator.rule is not None and "shapes" not in skipped:
            check_rule(operator, call, outputs)
        if reference is not None and "reference" not in skipped:
            if schema.writes:
                args, kwargs = copy.deepcopy((args, kwargs))
            check_reference(schema, outputs, reference(*args, **kwargs))
        if repeatable and "frameworks" not in skipped:
            check_frameworks(op, call, outputs)
    except Finding as finding:
        raise AssertionError(finding.report(schema.name)) from None
