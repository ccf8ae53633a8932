"""A history as a curve of characters: the logarithm of the training ARV against evaluations."""

import math
import shutil
import sys

import numpy as np

from rasidnet.engine.arrays import FloatArray, RecordArray
from rasidnet.engine.history import ARV_THRESHOLDS, Event
from rasidnet.results.run_result import RunResult
from rasidnet.text_formatting import format_number
from rasidnet_cli import terminal

HEIGHT = 16
MARGIN = 9
EVENT_MARKERS = {
    Event.UNIT: ("+", "unit kept"),
    Event.LAYER: ("L", "layer opened"),
    Event.PRUNED: ("x", "pruned"),
    Event.ESCAPE: ("^", "escape"),
    Event.END: ("o", "final network"),
}
# A Braille character is 4 dots high and 2 wide; these are the dots' bits.
BRAILLE = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])


def _can_print_braille() -> bool:
    return (sys.stdout.encoding or "").lower().replace("-", "").startswith("utf")


def _scale_to_pixels(values: FloatArray, low: float, high: float, dots: int) -> FloatArray:
    return np.asarray((values - low) / ((high - low) or 1) * (dots - 1))


def _rasterise_curve(x: FloatArray, y: FloatArray, width: int) -> list[list[str]]:
    """The line through the dots (x, y), with y downwards."""
    positions = np.linspace(0, len(x) - 1, 4 * HEIGHT * width)
    dots = np.zeros((4 * HEIGHT, 2 * width), int)
    dots[tuple(np.interp(positions, np.arange(len(x)), axis).round().astype(int) for axis in (y, x))] = 1
    codes = np.einsum("rycx,yx->rc", dots.reshape(HEIGHT, 4, width, 2), BRAILLE).tolist()
    use_braille = _can_print_braille()
    return [[(chr(0x2800 + code) if use_braille else ".") if code else " " for code in row] for row in codes]


def _select_ticks(low: float, high: float) -> list[float]:
    """Whole powers of ten within the range, or else its ends."""
    exponents = range(math.ceil(low), math.floor(high) + 1)
    return list(exponents[:: math.ceil(2 * len(exponents) / HEIGHT)]) if len(exponents) > 1 else [low, high]


def render_curve(history: RecordArray, goal: float | None) -> list[str]:
    points = history[np.isfinite(history["arv"])]
    if not len(points):
        return ["The training ARV was never a finite number."]
    width = min(max(shutil.get_terminal_size((100, 24)).columns, 40), 100) - MARGIN - 2
    x, y = points["evaluations"].astype(float), np.log10(np.maximum(points["arv"], ARV_THRESHOLDS[-1]))
    top, bottom = y.max(), min(y.min(), math.log10(goal) if goal else math.inf)
    x_pixels, y_pixels = (
        _scale_to_pixels(x, 0, x[-1], 2 * width),
        _scale_to_pixels(y, top, bottom, 4 * HEIGHT),
    )
    cells = _rasterise_curve(x_pixels, y_pixels, width)

    def get_row_index(level: float) -> int:
        return round(float(_scale_to_pixels(np.array(level), top, bottom, 4 * HEIGHT))) // 4

    labels = {get_row_index(level): format_number(10.0**level) for level in _select_ticks(bottom, top)}
    if goal:
        row = max(0, get_row_index(math.log10(goal)))
        cells[row], labels[row] = [cell.replace(" ", "-") for cell in cells[row]], "goal"
    for event, at_x, at_y in zip(points["event"].tolist(), x_pixels, y_pixels, strict=True):
        if event in EVENT_MARKERS:
            cells[round(at_y) // 4][round(at_x) // 2] = EVENT_MARKERS[event][0]

    ticks = ""
    for fraction in np.linspace(0, 1, 5):
        text = format_number(round(fraction * x[-1]))
        ticks = ticks.ljust(MARGIN + 2 + round(fraction * (width - len(text)))) + text
    legend = [
        f"{marker} {meaning}"
        for event, (marker, meaning) in EVENT_MARKERS.items()
        if event in points["event"]
    ]
    return [
        "training ARV",
        *(f"{labels.get(r, ''):>{MARGIN}} |{''.join(row)}".rstrip() for r, row in enumerate(cells)),
        " " * MARGIN + " +" + "-" * width,
        ticks,
        " " * (MARGIN + 2) + "   ".join(["evaluations", *legend]),
    ]


def show_curve(result: RunResult) -> None:
    run, last = result.run, result.history[-1]
    terminal.print_line(
        f"Seed {run.seed} of {run.variant} ended ({run.outcome}) as {run.architecture}, "
        f"at ARV {format_number(last['arv'])}."
    )
    for line in "", *render_curve(result.history, result.job.goal):
        terminal.print_line(line)
