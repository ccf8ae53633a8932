"""The Jinja2 environment of every HTML page. Autoescaping is always on."""

import base64
import functools
import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from rasidnet.text_formatting import escape_control_characters, format_count

_WORD_BREAK_PATTERN = re.compile(r",(?=[a-z])| (?=\([\d+-])")


def _escape_value(value: Any) -> Any:
    """Escape the control characters of every interpolated string; Jinja2 then escapes the markup."""
    return escape_control_characters(value) if type(value) is str else value


def _insert_word_breaks(text: str) -> Markup:
    """Allow a line break between the settings of a variant name, and before an interval."""
    return Markup(_WORD_BREAK_PATTERN.sub(r"\g<0><wbr>", str(escape(escape_control_characters(text)))))


def _encode_svg_url(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


@functools.cache
def get_environment() -> Environment:
    """Return the environment that loads `reporting/templates`.

    A package with templates of its own can call `.overlay(loader=ChoiceLoader([...]))` on it, and import the
    macros of `macros.html`.
    """
    environment = Environment(
        loader=PackageLoader("rasidnet.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_escape_value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        insert_word_breaks=_insert_word_breaks, encode_svg_url=_encode_svg_url, format_count=format_count
    )
    return environment
