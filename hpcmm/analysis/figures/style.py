"""The look that all figures share. Colours are Okabe and Ito's, which stay apart under colour blindness."""

import math
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from hpcmm.outputs import FIGURE_MARK

BLUE, ORANGE, GREEN, PINK, SKY, RED, GREY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
    "#8C8C8C",
)
MOST_PANELS = 24
_COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, RED, "#000000")
_DASHES = ("-", "--", "-.", ":")
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A $ in a user's name is text.
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-3, 5),
    "axes.formatter.use_mathtext": False,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 3.5,
    "svg.hashsalt": "hpcmm",
}


@contextmanager
def styled() -> Iterator[None]:
    """Make and save figures inside this; it also serves as a decorator."""
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def line_style(index: int) -> dict[str, Any]:
    """Series differ in their dashes as well as their colours."""
    return {"color": _COLOURS[index % len(_COLOURS)], "linestyle": _DASHES[index % len(_DASHES)]}


def panels(
    count: int, columns: int = 3, size: tuple[float, float] = (3.3, 2.5), **options: Any
) -> tuple[Figure, list[Axes]]:
    """`size` is that of one panel, in inches. A lone panel is drawn larger."""
    columns, zoom = min(count, columns), 1.5 if count == 1 else 1
    rows = math.ceil(count / columns)
    figure = Figure((zoom * size[0] * columns, (zoom + 1) / 2 * size[1] * rows + 0.35), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for spare in axes[count:]:
        spare.remove()
    for axis in (axis for ax in axes[:count] for axis in (ax.xaxis, ax.yaxis)):
        axis.set_major_locator(MaxNLocator(4 if size[0] < 3 else 5, steps=[1, 2, 2.5, 5, 10]))
    return figure, axes[:count]


def label(ax: Axes, x: str, y: str, title: str = "") -> None:
    ax.set(xlabel=wrapped(x), ylabel=wrapped(y, 30), title=wrapped(title))


def wrapped(text: object, width: int = 38) -> str:
    return textwrap.fill(str(text), width, max_lines=3, placeholder="...")


def legend(figure: Figure) -> None:
    """One entry for each label in any panel, above them all."""
    entries: dict[str, Any] = {}
    for ax in figure.axes:
        entries |= dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))
    if entries:
        columns = max(1, int(figure.get_figwidth() * 13 // (7 + min(40, max(map(len, entries))))))
        place: dict[str, Any] = {"loc": "outside upper center", "ncols": columns}
        figure.legend(entries.values(), map(wrapped, entries), **place)


def draw_band(ax: Axes, x: Any, band: Any, name: str = "", alpha: float = 0.25, **style: Any) -> None:
    """`band` is (lower, median, upper)."""
    style = {"color": BLUE} | style
    ax.fill_between(x, band[0], band[2], color=style["color"], alpha=alpha, linewidth=0)
    ax.plot(x, band[1], label=entry(name), **style)


def entry(name: object) -> str:
    """Matplotlib keeps a label that starts with an underscore out of the legend."""
    return f" {name}" if str(name).startswith("_") else str(name)


def dose_axis(ax: Axes, doses: np.ndarray) -> None:
    """Logarithmic where the doses span decades, with room for a zero."""
    positive = doses[doses > 0]
    if len(positive) and doses.min() >= 0 and positive.max() > 30 * positive.min():
        if doses.min() == 0:
            ax.set_xscale("symlog", linthresh=(linear := 10 ** np.floor(np.log10(positive.min()))), linscale=0.5)
            ax.set_xlim(-0.2 * linear, 1.3 * positive.max())
        else:
            ax.set_xscale("log")
        ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        ax.xaxis.set_minor_locator(NullLocator())


def render(figure: Figure, form: str) -> bytes:
    with styled():
        figure.savefig(buffer := BytesIO(), format=form, dpi=130, metadata={"Creator": FIGURE_MARK})
    return buffer.getvalue()
