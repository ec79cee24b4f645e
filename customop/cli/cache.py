"""`customop cache`: lists, sizes and prunes."""

import argparse
import time

from customop.builder import pruning
from customop.builder.cache import Cache
from customop.cli.arguments import add_cache_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action", nargs="?", default="list", choices=("list", "size", "prune", "clear")
    )
    parser.add_argument("--to", metavar="SIZE", help="prune to this size, such as 500M")
    add_cache_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    cache = Cache.at(arguments.build_directory)
    if arguments.to and arguments.action != "prune":
        raise ValueError("--to goes with `customop cache prune`")
    if arguments.action in ("prune", "clear"):
        limit = pruning.parse_size(arguments.to) if arguments.to else pruning.size_limit()
        removed = pruning.prune(cache, limit if arguments.action == "prune" else 0)
        print(f"removed {total_size(removed)}")
    slots = sorted(pruning.slots(cache), key=lambda slot: (not slot.name, -slot.used))
    if arguments.action == "list" and slots:
        groups: dict[str, list[pruning.Slot]] = {}
        for slot in slots:
            groups.setdefault(slot.name or f"({slot.kind})", []).append(slot)
        width = max(len("name"), *map(len, groups))
        print(f"{'name':{width}}  versions       size  last used")
        for name, group in groups.items():
            used = time.strftime("%Y-%m-%d %H:%M", time.localtime(group[0].used))
            print(f"{name:{width}}  {len(group):8}  {total_size(group):>9}  {used}")
    print(f"{total_size(slots)} in {cache.root}")
    return 0


def total_size(slots: list[pruning.Slot]) -> str:
    return f"{sum(slot.size for slot in slots) / 1e6:.2f} MB"
