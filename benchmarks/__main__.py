"""Print customop's speed as ratios to its peers: `python -m benchmarks [section ...]`."""

import argparse
import importlib
import os
import pkgutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import sections
from benchmarks.measuring import Row


def quantity(value: float, unit: str) -> str:
    prefixes = [(1e9, "G"), (1e6, "M"), (1e3, "k"), (1, ""), (1e-3, "m"), (1e-6, "u")]
    scale, prefix = next((p for p in prefixes if value >= 0.9995 * p[0]), (1e-9, "n"))
    return f"{value / scale:.3g} {prefix}{unit}"


def line(row: Row) -> str:
    ratio = row.ours / row.peer
    verdict = "" if row.target is None else f"{row.target}x" + " MISSED" * (ratio > row.target)
    ours, peer = quantity(row.ours, row.unit), quantity(row.peer, row.unit)
    digits = 2 if ratio >= 0.1 else 3
    return f"| {row.what} | {ours} | {row.peer_name} {peer} | {ratio:.{digits}f}x | {verdict} |"


def run(name: str) -> None:
    print(f"\n{name}\n\n| What | customop | Peer | Ratio | Target |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CUSTOMOP_CACHE_DIR"] = str(Path(scratch, "cache"))
        for row in importlib.import_module(f"{sections.__name__}.{name}").rows(Path(scratch)):
            print(line(row), flush=True)


def main() -> None:
    known = [module.name for module in pkgutil.iter_modules(sections.__path__)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("section", nargs="*", help=f"any of {', '.join(known)}; default: all")
    names = parser.parse_args().section or known
    if len(names) == 1:
        return run(names[0])
    # Frameworks change the process that imports them: Paddle limits it to one thread.
    for name in names:
        subprocess.run([sys.executable, "-m", __package__, name], check=True)


if __name__ == "__main__":
    main()
