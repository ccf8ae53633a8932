"""Renders the dashboard's templates, which extend the report's."""

import functools
import re
import zlib
from typing import Any
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import ChoiceLoader, Environment, PackageLoader
from markupsafe import Markup, escape

from rasidnet import text_formatting
from rasidnet.reporting.html_templates import get_environment


def build_url(path: str, **parameters: Any) -> str:
    """Return `path` with a query of those `parameters` that are not None. A list repeats its parameter."""
    query = urlencode({name: value for name, value in parameters.items() if value is not None}, doseq=True)
    return f"{path}?{query}" if query else path


def _format_inline_code(message: str) -> Markup:
    """Escape `message`, and set its `quoted commands` in a code font."""
    escaped = str(escape(text_formatting.escape_control_characters(message)))
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escaped))


@functools.cache
def _get_dashboard_environment() -> Environment:
    loader = ChoiceLoader([PackageLoader("rasidnet.web"), PackageLoader("rasidnet.reporting")])
    environment = get_environment().overlay(loader=loader, auto_reload=False)
    environment.globals = environment.globals | {"build_url": build_url}
    environment.filters = environment.filters | {
        "crc32": zlib.crc32,
        "format_duration": text_formatting.format_duration,
        "format_inline_code": _format_inline_code,
        "format_number": text_formatting.format_number,
        "format_percent": text_formatting.format_percent,
        "format_percent_interval": text_formatting.format_percent_interval,
    }
    return environment


def render_template(name: str, **context: Any) -> str:
    return _get_dashboard_environment().get_template(name).render(context)


def render_page(request: Request, template: str, **context: Any) -> HTMLResponse:
    return HTMLResponse(render_template(template, path=request.scope["path"], **context))
