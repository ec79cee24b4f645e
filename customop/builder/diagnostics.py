"""Turn a compiler's output into an error that opens at the user's own file and line."""

import re
from collections.abc import Callable

from customop.builder.refusals import refusal

SHOWN_LINES = 40
SHOWN_WIDTH = 400
# GCC and Clang write file:line:column, and nvcc writes file(line).
_PLACE = re.compile(
    r"(?:In file included from |\s+from |.* at line (?P<row>\d+) of (?P<of>.+?)\s*$)?"
    r"(?:(?P<file>\S.*?)(?::(?P<line>\d+)(?::\d+)?[:,]|\((?P<nvcc_line>\d+)\):)(?P<rest>.*))?"
)
_ERROR = re.compile(r"\s*(fatal |catastrophic )?error\b", re.IGNORECASE)
ADVICE = {
    r"unsupported (GNU|clang) version": (
        "This nvcc does not support the host compiler. Set CXX to an older one, such as g++-12, "
        "or install a newer CUDA toolkit."
    ),
    r"Unsupported gpu architecture": "Set CUSTOMOP_CUDA_ARCH_LIST to ones that this nvcc knows.",
    r"No space left on device|Disk quota exceeded": (
        "The cache's disk is full. Run `customop cache prune`, or set CUSTOMOP_CACHE_DIR."
    ),
    r"Killed signal|command: Killed": "The compiler ran out of memory. Try a lower MAX_JOBS.",
    r"__gxx_personality_v0 is used": "CXX is a C compiler. Set it to g++ or clang++.",
    r"execute 'cc1plus'": "This GCC has no C++ compiler. Install g++.",
    r"error.*\Wpaddle::experimental\W": (
        "customop has a part of Paddle's array functions; customop/math.h lists them."
    ),
    r"DefinedInCustomopMathH": 'Array math needs #include "customop/math.h".',
    r"cannot find -l": "Name the library's folder in extra_library_paths.",
    r"\bcu(blas|fft|rand|solver|sparse)\w*\.h'?:? (No such file|file not found)": (
        "Install that CUDA library, and name its headers' folder in extra_include_paths."
    ),
    r"cuda\w*\.h'?:? (No such file|file not found)": (
        "CUDA's headers are on the include path only in a library that has a .cu source."
    ),
}


def describe_failure(what: str, output: str, is_users: Callable[[str], bool]) -> str:
    """`what` says which step failed. It leads if the output has no error with a place."""
    lines = [line[:SHOWN_WIDTH] for line in output.splitlines()]
    places = [place for line in lines if (place := _PLACE.match(line))]
    errors = [index for index, place in enumerate(places) if _ERROR.match(place["rest"] or "")]
    if not errors:
        shown = [f"{what} failed:" if lines else f"{what} failed and printed nothing.", *lines]
    elif is_users(places[errors[0]]["file"]):
        shown = lines[errors[0] :]
    else:
        first, end = errors[0], [*errors, len(lines)][1]
        # The lines about an error lead back to the user's code: before it in GCC, after in Clang.
        nearby = [*range(first + 1, end), *range(first - 1, -1, -1)]
        nearby.sort(key=lambda index: not re.search("here|expansion|instantiation", lines[index]))
        where = (_file_and_line(places[index]) for index in nearby)
        own = next((f"{file}:{line}" for file, line in where if file and is_users(file)), None)
        shown = [f"{own}:{places[first]['rest']}", *lines] if own else lines[first:]
    if reason := refusal("\n".join(lines[errors[0] :][:2] if errors else lines)):
        file, line = _file_and_line(_PLACE.match(shown[0]) or places[0])
        return f"{file}:{line}: error: {reason}" if errors else f"{what} failed: {reason}"
    if len(shown) > SHOWN_LINES:
        shown[SHOWN_LINES:] = [f"... and {len(shown) - SHOWN_LINES} more lines"]
    advice = [text for pattern, text in ADVICE.items() if re.search(pattern, output)]
    return "\n".join([*shown, *advice])


def printable(text: str) -> str:
    """Bytes that were not UTF-8 become U+FFFD, so that printing the error cannot fail."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


def _file_and_line(place: re.Match[str]) -> tuple[str | None, str | None]:
    return place["of"] or place["file"], place["row"] or place["line"] or place["nvcc_line"]
