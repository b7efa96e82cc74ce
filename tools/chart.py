"""Draws each workload's copy ratio beside that of its best peer."""

import io
import re
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# They stay apart for the colour-blind.
OUR_COLOUR = "#0b63b6"
PEER_COLOUR = "#d9730d"
FAINT = "#c9ced4"


class Match(NamedTuple):
    workload: str
    ours: float
    peer: str
    theirs: float


def _draw_panel(axes: Axes, title: str, matches: Sequence[Match], most: float) -> None:
    names, ours, peers, theirs = zip(*matches, strict=True)
    rows = range(len(matches))
    axes.axvline(1, color="black", linewidth=0.8)
    axes.hlines(rows, ours, theirs, color=FAINT, linewidth=2)
    axes.plot(theirs, rows, "D", color=PEER_COLOUR, markersize=6, label="the best peer")
    axes.plot(ours, rows, "o", color=OUR_COLOUR, markersize=5.5, label="kernels")
    for row, peer, right in zip(rows, peers, map(max, ours, theirs), strict=True):
        axes.annotate(
            peer, (right, row), (7, 0), textcoords="offset points", va="center", size=7, c="0.35"
        )
    axes.set_title(title, loc="left", weight="bold", size=10)
    axes.set_xscale("log")
    ticks = [tick for tick in (1, 1.5, 2, 3, 5, 10, 20, 50, 100) if tick < most]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_yticks(rows, names)
    axes.minorticks_off()
    axes.set(xlim=(0.85, most), ylim=(len(matches) - 0.4, -0.6))
    axes.grid(axis="x", color=FAINT, linewidth=0.4)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def chart(title: str, columns: Sequence[dict[str, list[Match]]]) -> str:
    """As SVG. Each column has a panel for each of its sections."""
    ratios = [max(m.ours, m.theirs) for column in columns for ms in column.values() for m in ms]
    # The rest is room for the peer's name.
    most = 1.6 * max(ratios)
    # With a salt, the same figures give the same file.
    settings = {"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "kernels"}
    with style.context(["default", settings]):
        rows = max(sum(map(len, column.values())) for column in columns)
        figure = Figure((10, 2 + 0.17 * rows), layout="constrained")
        grid = figure.add_gridspec(1, len(columns))
        for place, column in enumerate(columns):
            heights = [len(matches) for matches in column.values()]
            panels = grid[place].subgridspec(len(column), 1, height_ratios=heights)
            for row, (section, matches) in enumerate(column.items()):
                _draw_panel(figure.add_subplot(panels[row]), section, matches, most)
        handles, labels = figure.axes[0].get_legend_handles_labels()
        figure.legend(
            handles[::-1], labels[::-1], loc="outside lower center", ncols=2, frameon=False
        )
        figure.suptitle(title, size=11)
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    svg = text.getvalue()
    # A clip path's id is a hash of unrounded coordinates, whose last bits differ between machines.
    for number, name in enumerate(re.findall(r'<clipPath id="(\w+)"', svg)):
        svg = svg.replace(name, f"clip{number}")
    return svg
