"""The gradient plan and the shape service, driven by hand on NumPy arrays."""

import awkward
import numpy as np

from customop.frameworks import NUMPY
from customop.ops import shapes
from customop.ops.nesting import flatten, map_tensors, nest


def spec(array):
    return shapes.Spec(array.shape, array.dtype.name)


class ByHand:
    spec = staticmethod(spec)
    copy = staticmethod(np.copy)

    def __init__(self, outputs):
        self.outputs = outputs

    def zeros(self, output):
        return np.zeros_like(self.outputs[output])

    def call(self, operator, inputs, attrs, expected):
        return operator.run(NUMPY, inputs, attrs)


@awkward.over_cases(orders=1)
def test_the_plan_gives_true_gradients_and_changes_no_cotangent(ops, case):
    operator = getattr(ops, case.op)._operator
    values, nesting = flatten(case.inputs)
    inputs = [value.copy() for value in values]
    outputs, output_nesting = flatten(operator.run(NUMPY, nest(inputs, nesting), case.attrs))
    plan = operator.plan(nesting, output_nesting)
    saved = [(values if i in plan.overwritten else inputs)[i] for i in plan.saved_inputs]
    saved += [outputs[i] for i in plan.saved_outputs]
    used = case.used or [i for i, output in enumerate(outputs) if spec(output).differentiable]
    cotangents = [np.ones_like(o) if i in used else None for i, o in enumerate(outputs)]

    gradients = plan.backward(ByHand(outputs), saved, cotangents, case.attrs, [*map(spec, values)])

    def total(*point):
        return sum(awkward.flat_reference(case)(*point)[i].sum() for i in used)

    wrt = sorted(plan.differentiable)
    for position, expected in zip(wrt, awkward.differences(total, values, wrt), strict=True):
        np.testing.assert_allclose(gradients[position], expected, rtol=1e-6, atol=1e-9)
    assert all((cotangents[i] == 1).all() for i in used)


@awkward.over_cases()
def test_inferred_specs_are_those_of_the_results(ops, case):
    op = getattr(ops, case.op)
    expected = map_tensors(spec, case.reference(*case.inputs, *case.attrs))
    if not case.traceable:
        op = op.with_shapes(lambda *_: expected[0])
    assert shapes.infer(op._operator, map_tensors(spec, case.inputs), case.attrs) == expected
