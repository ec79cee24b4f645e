"""How the benchmark times things: contenders take turns, and each keeps its median."""

import statistics
import timeit
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

ROUNDS = 31
ROUND_SECONDS = 0.02


@dataclass(frozen=True)
class Row:
    """One comparison. `target` is the largest acceptable `ours / peer`, where one is set."""

    what: str
    ours: float
    peer: float
    peer_name: str
    target: float | None = None
    unit: str = "s"


def in_turn(*samplers: Callable[[], float], rounds: int = ROUNDS) -> list[float]:
    """Each sampler's median. Taking turns spreads the machine's drift over all of them."""
    samples = [[sample() for sample in samplers] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def seconds_per_call(*statements: str, names: Mapping[str, Any]) -> list[float]:
    """The time of each statement, after a warm-up, with `names` as its globals."""

    def sampler(statement: str) -> Callable[[], float]:
        timer = timeit.Timer(statement, globals=dict(names))
        timer.timeit(2)
        count = 1
        while timer.timeit(count) < ROUND_SECONDS:
            count *= 2
        return lambda: timer.timeit(count) / count

    return in_turn(*map(sampler, statements))
