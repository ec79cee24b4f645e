"""Signal processing on the arrays of any library, with gradients."""

from typing import Any

from signals.filters import decay
from signals.shaping import soft_clip

__all__ = ["decay", "echo", "soft_clip"]


def echo(x: Any, rate: float = 0.5) -> Any:
    """Lets each sample ring on along the last axis, and keeps the sum between -1 and 1."""
    return soft_clip(decay(x, rate))
