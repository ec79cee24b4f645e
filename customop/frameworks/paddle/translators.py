"""Keeps the two translators of `paddle.jit.to_static` out of this package's own Python."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import paddle
from paddle.jit.dy2static.utils import TransformOptions


@cache
def keep_out(*entries: Callable[..., Any]) -> Any:
    """An op's transform options. `entries` are the functions through which a call comes in.

    The default translator ends its graph at them, so that the op runs eagerly, with all that eager
    calls can do. The full-graph one calls the op as it is, with graph values.
    """
    paddle.base.core.eval_frame_skip_file_prefix((f"{Path(__file__).parents[2]}{os.sep}",))
    for entry in entries:
        paddle.jit.marker.force_dynamic(entry)
    return TransformOptions(TransformOptions.ToStaticMode.AST)
