"""The formats that a model can be written in.

A format is a module of this package with a function `render(model, name)`, and an entry in FORMATS.
"""

import importlib
import os
from typing import TYPE_CHECKING, Literal, NamedTuple

from rasidnet.errors import InputError, make_unknown_name_error
from rasidnet.option_names import format_option

if TYPE_CHECKING:
    from rasidnet.inference.predictive_model import PredictiveModel


type Precision = Literal["double", "single"]

PRECISIONS = ("double", "single")


class Format(NamedTuple):
    module: str
    suffix: str
    binary: bool = False


FORMATS = {
    "json": Format("model_file", ".json"),
    "onnx": Format("onnx", ".onnx", binary=True),
    "python": Format("python", ".py"),
    "c": Format("c", ".c"),
    "formula": Format("formula", ".txt"),
    "latex": Format("latex", ".tex"),
}


def resolve_format(format: str | None, path: str | os.PathLike[str] | None = None) -> str:
    """Return `format`, or else the format of the suffix of `path`, or else JSON."""
    suffix = os.path.splitext(path or "")[1].lower()  # noqa: PTH122
    implied = next((name for name, entry in FORMATS.items() if suffix == entry.suffix), None)
    if format is None and implied is None and suffix:
        raise InputError(
            f"No format has the suffix {suffix}. Set {format_option('format')} to: {', '.join(FORMATS)}."
        )
    if format is not None and format not in FORMATS:
        raise make_unknown_name_error("format", format, FORMATS)
    return "latex" if (format, implied) == ("formula", "latex") else format or implied or "json"


def check_precision(format: str, precision: str) -> None:
    """Raise `InputError` unless `format` can be written in `precision`."""
    if precision not in PRECISIONS:
        raise make_unknown_name_error("precision", precision, PRECISIONS)
    if precision != "double" and format != "c":
        raise InputError(f"{format_option('precision', precision)} needs {format_option('format', 'c')}.")


def render(model: PredictiveModel, format: str, name: str, precision: Precision = "double") -> bytes:
    """Return the content of the file. `name` and `precision` apply to C only."""
    check_precision(resolve_format(format), precision)
    module = importlib.import_module(f"{__name__}.{FORMATS[format].module}")
    content: str | bytes = (
        module.render(model, name, precision) if format == "c" else module.render(model, name)
    )
    return content.encode() if isinstance(content, str) else content
