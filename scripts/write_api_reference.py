"""Writes docs/api.md from the docstrings of the public names: `python -m scripts.write_api_reference`."""

import importlib
import inspect
import re
from annotationlib import Format, get_annotations
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import rasidnet
from rasidnet.export.model import Model
from rasidnet.planning import job_options
from rasidnet.results.run_result import RunResult

PATH = Path(__file__).parents[1] / "docs/api.md"
HEADER = """# API reference

<!-- Generated from docstrings by `python -m scripts.write_api_reference`. -->

The names on this page, and the [plugin interface](plugins.md), are public: a release that changes one
gives the upgrade step in the changelog. Every other name is private, with or without a leading underscore.
Returned records have the fields of the command's `--json`. [Python](python.md) has examples."""
# The other members of these classes serve the rest of the package.
PUBLIC_MEMBERS = {
    Model: ["predict", "predict_proba", "predict_interval", "held_out", "formula", "render", "save"],
    RunResult: ["model", "predict", "predict_proba", "held_out", "save"],
}


def list_public_objects() -> dict[str, Any]:
    """Return the public classes and functions by their headings."""
    objects = {
        f"rasidnet.{name}": getattr(rasidnet, name) for name in rasidnet.__all__ if name != "__version__"
    }
    objects |= {owner.__name__: owner for owner in PUBLIC_MEMBERS}
    for path in "sklearn.RasidRegressor", "sklearn.RasidClassifier", "testing.check_method":
        module, _, name = f"rasidnet.{path}".rpartition(".")
        objects[f"rasidnet.{path}"] = getattr(importlib.import_module(module), name)
    return objects


def list_public_members(owner: type) -> list[str]:
    names = (name for base in owner.__mro__ if base.__module__.startswith("rasidnet") for name in vars(base))
    return PUBLIC_MEMBERS.get(owner) or [
        name
        for name in dict.fromkeys(names)
        if not name.startswith("_") and inspect.isfunction(inspect.getattr_static(owner, name))
    ]


def format_signature(name: str, function: Any) -> str:
    signature = inspect.signature(function, annotation_format=Format.STRING)
    signature = signature.replace(parameters=[p for p in signature.parameters.values() if p.name != "self"])
    return (
        f"```text\n{name}{signature.format(max_width=110 - len(name), quote_annotation_strings=False)}\n```"
    )


def format_docstring(item: Any) -> str:
    """Turn each indented section, such as Args, into a list."""
    text = re.sub(r"\n {8,}", " ", inspect.getdoc(item) or "")
    text = re.sub(r"(?m)^ {4}(\*{0,2}[\w, ]+): ", r"- `\1`: ", text)
    text = re.sub(r"(?m)^Returns:\n {4}", "**Returns:** ", text)
    return re.sub(r"(?m)^ {4}", "", re.sub(r"(?m)^(Args|Attributes|Raises):$", r"**\1:**\n", text))


def iter_blocks() -> Iterator[str]:
    yield HEADER
    for heading, item in list_public_objects().items():
        yield f"## `{heading}`"
        if item not in PUBLIC_MEMBERS and not (isinstance(item, type) and issubclass(item, Exception)):
            yield format_signature(item.__name__, item.__init__ if isinstance(item, type) else item)
        yield format_docstring(item)
        for name in list_public_members(item) if isinstance(item, type) else []:
            member = getattr(item, name)
            yield f"### `{item.__name__}.{name}`"
            if inspect.isfunction(member):
                yield format_signature(name, member)
            yield format_docstring(member)
    yield "## Keyword arguments"
    for name, options in vars(job_options).items():
        if name.endswith("Options"):
            keywords = ", ".join(f"`{key}`" for key in get_annotations(options, format=Format.STRING))
            yield from (f"### `{name}`", format_docstring(options), keywords)


def render_reference() -> str:
    return "\n\n".join(iter_blocks()) + "\n"


if __name__ == "__main__":
    PATH.write_text(render_reference(), "utf-8")
