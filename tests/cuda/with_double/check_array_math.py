from pathlib import Path

import cupy
import cupy_math
import math_cases
import numpy as np
import pytest
from math_cases import NUMBERS

import customop
from customop.array_math import gpu

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
CUDART = Path(__file__).parents[1] / "doubles/cudart.cc"


@pytest.fixture(autouse=True)
def computing_double(monkeypatch):
    monkeypatch.setattr(gpu, "cupy", cupy_math)
    cupy_math.launches.clear()


@pytest.fixture(scope="module")
def evaluate(tmp_path_factory):
    """Built without Paddle's header, which needs CUDA's."""
    text = math_cases.SOURCE.replace("paddle::experimental", "customop::math")
    text = '#include "customop/math.h"\n' + text.replace("paddle", "customop")
    source = tmp_path_factory.mktemp("cases") / "cases.cc"
    source.write_text(text)
    return customop.load("cases", [source, CUDART], ["-O0", "-DPADDLE_WITH_CUDA"]).evaluate


def test_every_function_gives_the_cpus_answer_on_the_callers_device_and_stream(evaluate):
    problems = []
    for text, number in NUMBERS.items():
        for inputs in math_cases.trials(text, "int32 float16 float32"):
            expected = math_cases.outcome(evaluate, inputs, number)
            got = math_cases.outcome(evaluate, [cupy.ndarray(x, 1) for x in inputs], number)
            if isinstance(expected, Exception) or isinstance(got, Exception):
                problem = type(got) is not type(expected) and f"{got!r} is not {expected!r}"
            else:
                problem = math_cases.difference(getattr(got, "values", got), expected)
            problems += [f"{text}: {problem}"] if problem else []
    assert not problems, "\n".join(problems[:30])
    assert set(cupy_math.launches) == {(1, 101)}
    assert {(device, stream) for _, device, stream in cupy.events()} == {(1, 101)}
    assert cupy.driver.double_device() == 0


@pytest.mark.parametrize("stream", [0, 7])
def test_nothing_waits_and_the_result_is_from_the_callers_pool(evaluate, stream):
    cupy.streams[0] = stream
    y = evaluate([cupy.ndarray(np.full(3, 2.0))], NUMBERS["cumsum(a,-1)"])
    assert y in cupy.pool
    assert y.get().tolist() == [2, 4, 6]
    assert set(cupy_math.launches) == {(0, stream)}
    assert set(cupy.events()) == {("copy", 0, stream)}


def test_a_cpu_operand_follows_a_gpu_one_but_is_not_written_from_it(evaluate):
    on_cpu, on_gpu = np.ones(3), cupy.ndarray(np.arange(3.0))
    assert evaluate([on_cpu, on_gpu], NUMBERS["add(a, b)"]).get().tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="cannot write a GPU result to a CPU tensor"):
        evaluate([on_cpu, on_gpu], NUMBERS[math_cases.IN_PLACE.format("add_(a, b)")])
