"""Draws docs/performance.svg from the first table of docs/performance.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"


def headlines() -> dict[str, float]:
    table = re.search(r"(?m)(^\|.*\n)+", (DOCS / "performance.md").read_text())[0]
    rows = (line.strip("| ").split(" | ") for line in table.splitlines()[2:])
    return {
        f"{what.replace('`', '')}\nagainst {peer.replace('`', '').rsplit(' ', 2)[0]}": float(
            ratio[:-1]
        )
        for what, _, peer, ratio, *_ in rows
    }


def main() -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "chart", "font.size": 9})
    ratios = headlines()
    figure, axes = plt.subplots(figsize=(7.5, 0.42 * len(ratios) + 0.7), layout="constrained")
    axes.bar_label(axes.barh(list(ratios), list(ratios.values()), 0.6), fmt="%.2fx", padding=3)
    axes.axvline(1, color="grey", linestyle="--", zorder=0)
    axes.invert_yaxis()
    axes.margins(x=0.1, y=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("customop's time, with the peer's as 1 (shorter is faster)")
    figure.savefig(DOCS / "performance.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
