"""What every plot shares: its size, colours, and the escaping of users' names."""

import base64
import io
import unicodedata
import warnings
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

INK, GREY, FAINT = "#1f2933", "#8a949e", "#e4e8ec"
# Okabe and Ito's palette for colour-blind readers, with two darker colours in place of yellow.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5d3a9b", "#7a5230")
BLUE, ORANGE = COLOURS[:2]
CLASS_COLOURS = (*COLOURS, "#111111", "#8f9600", "#e7298a", "#00737a")
PALE = "#c3c9cf"  # for the classes that get no colour of their own
WIDTH = 4.8  # inches: two fit side by side on a monitor, and one is still legible on a phone


class Plot(Figure):
    """A matplotlib figure that a notebook shows without pyplot."""

    def __init__(self, width: float = WIDTH, height: float = 3.2) -> None:
        super().__init__(figsize=(width, height), layout="constrained", facecolor="white")

    def panel(self, title: str = "", x: str = "", y: str = "", at: Any = 111) -> Axes:
        axes = self.add_subplot(at)
        axes.set_title(title, loc="left", fontsize=11, fontweight="bold", color=INK)
        axes.set_xlabel(x, color=INK)
        axes.set_ylabel(y, color=INK)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(which="both", color=GREY, labelcolor=INK, labelsize=9.5)
        axes.ticklabel_format(useOffset=False)
        return axes

    def key(
        self, handles: Sequence[Artist], names: Sequence[str], title: str = "", most: int = 28
    ) -> None:
        """A legend below the plot, in as many columns as fit."""
        texts = [as_text(name, most) for name in names]
        columns = _columns_for(texts, 11.5 * self.get_figwidth())
        legend = self.legend(
            handles,
            ["-"] * len(texts),  # matplotlib drops a name that starts with an underscore
            title=as_text(title),
            loc="outside lower center",
            ncols=columns,
            frameon=False,
            fontsize=9.5,
            handletextpad=0.4,
            columnspacing=1.2,
            labelcolor=INK,
        )
        for entry, text in zip(legend.get_texts(), texts):
            entry.set_text(text)
        rows = -(-len(texts) // columns) + bool(title)
        self.set_figheight(self.get_figheight() + 0.21 * rows)

    def as_svg(self) -> bytes:
        """Text is not converted to paths, so the browser can draw glyphs that matplotlib lacks."""
        settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "nmfspark"}
        with io.BytesIO() as out, matplotlib.rc_context(settings), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            self.savefig(out, format="svg", dpi=160, metadata={"Date": None})
            return out.getvalue()

    def as_uri(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.as_svg()).decode()

    def _repr_html_(self) -> str:
        return f'<img src="{self.as_uri()}" style="max-width:100%">'


def nothing_to_plot(reason: str) -> Plot:
    plot = Plot(height=0.5)
    plot.text(0.5, 0.5, reason, ha="center", va="center", color=INK)
    return plot


def as_text(name: object, most: int = 28) -> str:
    """A name with mathtext escaped. A long one loses its middle, since names differ at the ends."""
    text = "".join(" " if unicodedata.category(c) in ("Cc", "Cn") else c for c in str(name))
    if _width(text) > most:
        head, tail = (
            sum(width < most / 2 for width in accumulate(map(_width, end)))
            for end in (text, text[::-1])
        )
        text = f"{text[:head]}…{text[-tail:]}"
    return text.replace("$", r"\$")


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _columns_for(texts: Sequence[str], room: float) -> int:
    """The most columns of a legend that fit in `room` characters, with six for each marker."""
    widths = np.array([_width(text) + 6 for text in texts])
    counts = range(len(texts), 1, -1)
    return next((n for n in counts if sum(map(max, np.array_split(widths, n))) <= room), 1)


def whole_numbers(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))


def log_if_wide(axes: Axes, which: str, low: float, high: float) -> bool:
    """A logarithmic axis, in plain numbers, for positive values of very different sizes."""
    if wide := bool(low > 0 and high > 20 * low):
        axes.set(**{f"{which}scale": "log"})
        axis = axes.xaxis if which == "x" else axes.yaxis
        axis.set_major_locator(LogLocator(subs=(1, 3) if high < 1000 * low else (1,), numticks=7))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())
    return wide
