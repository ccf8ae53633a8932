"""The style of every figure, and its serialisation. The width fits a phone or half a laptop screen."""

import io
import math
import textwrap
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator, PercentFormatter

from rasidnet.errors import InputError
from rasidnet.option_names import format_option
from rasidnet.text_formatting import escape_control_characters, format_number

DEFAULT_WIDTH, DEFAULT_HEIGHT = 4.8, 3.2  # inches
MIN_SIZE, MAX_SIZE = 1.5, 30.0  # inches, of a requested width or height
CHARACTER_WIDTH = 0.6  # on average, as a fraction of the font size
FONT_SIZE, SMALL_FONT_SIZE = 9.5, 8.0  # points
MAX_SMALL_FONT_WIDTH = 4.0  # inches; a column of a two-column paper is narrower
LINE_HEIGHT = 0.2  # inches
TEXT_COLOUR, MUTED_COLOUR = "#1f2933", "#7b8794"
# Okabe and Ito's colours, which stay distinct for the colour-blind.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#52606d")
# Further variants get these, from Paul Tol's palettes and Sasha Trubetskoy's.
VARIANT_COLOURS = (
    *COLOURS,
    *("#332288", "#999933", "#882255", "#44aa99", "#911eb4", "#9a6324", "#000000"),
    *("#e6194b", "#117733", "#f032e6", "#88cc22", "#ffaabb", "#9999ff", "#e6d200"),
)
INTERVAL_BAR: dict[str, Any] = {"linewidth": 7, "alpha": 0.35, "solid_capstyle": "butt"}
STYLE: dict[Any, Any] = {
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "text.parse_math": False,  # a $ in a name is literal
    "text.color": TEXT_COLOUR,
    "axes.labelcolor": TEXT_COLOUR,
    "axes.edgecolor": MUTED_COLOUR,
    "axes.titlesize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#e4e7eb",
    "xtick.color": MUTED_COLOUR,
    "ytick.color": MUTED_COLOUR,
    "xtick.labelcolor": TEXT_COLOUR,
    "ytick.labelcolor": TEXT_COLOUR,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "rasidnet",  # with the dates omitted, this makes files reproducible
    "pdf.fonttype": 42,
}
METADATA_BY_FORMAT: dict[str, Any] = {
    "png": {},
    "svg": {"Date": None, "Creator": None, "Format": None, "Type": None},
    "pdf": {"CreationDate": None},
}
_STYLE_LOCK = threading.RLock()  # matplotlib's settings are global to the process


@contextmanager
def use_report_style(width: float = DEFAULT_WIDTH) -> Iterator[None]:
    """Apply STYLE within the block. The caller's matplotlib settings are ignored, and restored afterwards."""
    font_size = SMALL_FONT_SIZE if width <= MAX_SMALL_FONT_WIDTH else FONT_SIZE
    size: dict[Any, Any] = {"figure.figsize": (width, DEFAULT_HEIGHT), "font.size": font_size}
    with _STYLE_LOCK, matplotlib.style.context(["default", STYLE, size]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # an SVG viewer supplies its own fonts
        yield


class ReportFigure(Figure):
    """A matplotlib figure that a notebook can display without pyplot."""

    def serialise(self, format: str) -> bytes:
        """Return the content of a reproducible "png", "svg" or "pdf" file."""
        buffer = io.BytesIO()
        with use_report_style(self.get_figwidth()):
            self.savefig(buffer, format=format, dpi=200, metadata=METADATA_BY_FORMAT[format])
        return buffer.getvalue()

    def _repr_svg_(self) -> str:
        return self.serialise("svg").decode()


class Chart(NamedTuple):
    title: str
    caption: str
    figure: ReportFigure


def validate_size(size: Any) -> tuple[float, float]:
    """Return `size`, given as (width, height) or "WIDTHxHEIGHT" in inches, as two floats.

    Raises:
        InputError: `size` is not two numbers between MIN_SIZE and MAX_SIZE.
    """
    try:
        width, height = map(float, size.lower().split("x") if isinstance(size, str) else size)
    except TypeError, ValueError:
        width = height = math.nan
    if not (MIN_SIZE <= width <= MAX_SIZE and MIN_SIZE <= height <= MAX_SIZE):
        raise InputError(
            f"{format_option('size')} must be a width and a height of {MIN_SIZE:g} to {MAX_SIZE:g} inches, "
            f"such as 3.5x2.6, got {size!r}."
        )
    return width, height


def get_width() -> float:
    """Return the width, in inches, that `use_report_style` set."""
    return float(matplotlib.rcParams["figure.figsize"][0])


def get_line_capacity() -> int:
    """Return the approximate number of characters that fit the figure's width."""
    return round(72 * get_width() / (CHARACTER_WIDTH * float(matplotlib.rcParams["font.size"])))


def truncate_label(text: str, width: int, line_count: int = 1) -> str:
    """Escape `text`, and shorten or wrap it to `line_count` lines of `width` characters."""
    text = escape_control_characters(text)
    if len(text) > width * line_count:
        text = text[: width * line_count // 2 - 1] + "…" + text[-(width * line_count // 2) :]
    return "\n".join(textwrap.wrap(text.replace(",", ", ") if len(text) > width else text, width))


def create_figure(height: float = DEFAULT_HEIGHT) -> ReportFigure:
    return ReportFigure((get_width(), height), layout="constrained")


def create_figure_with_legend(
    names: Sequence[str], colours: Sequence[str] = COLOURS
) -> tuple[ReportFigure, Axes]:
    """Return a figure with one pair of axes, above a legend of `names` in `colours`."""
    capacity = get_line_capacity()
    labels = [truncate_label(name, capacity - 6) for name in names]
    widths = [len(label) + 6 for label in labels]  # in characters, with the key and the spacing
    column_count = len(names) if sum(widths) <= capacity else max(1, capacity // max(widths))
    figure = create_figure(DEFAULT_HEIGHT + LINE_HEIGHT * math.ceil(len(names) / column_count))
    lines = [Line2D([], [], color=colour, linewidth=3) for colour in colours[: len(names)]]
    figure.legend(
        lines, labels, loc="outside lower center", ncols=column_count, handlelength=1.2, columnspacing=1.4
    )
    return figure, figure.add_subplot()


def set_log_ticks(axis: Axis) -> None:
    """Label a logarithmic axis with plain numbers. Call after its limits are set."""
    low, high = sorted(axis.get_view_interval())
    decades = math.log10(high / low)
    steps = (1.0,) if decades > 3 else (1.0, 3.0) if decades > 1.7 else (1.0, 2.0, 5.0)
    axis.set_major_locator(LogLocator(subs=steps, numticks=8) if decades > 0.9 else MaxNLocator(5))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: format_number(value).replace(",000", "k")))


def set_percent_ticks(axis: Axis) -> None:
    axis.set_major_formatter(PercentFormatter(1.0, decimals=0))
