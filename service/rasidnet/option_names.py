"""Spells an option in a message as its caller writes it: a keyword argument in Python, a flag in the CLI."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_FLAGS_BY_KEYWORD = {"settings": "--set"}  # where the flag is not the keyword with hyphens
_is_command_line = ContextVar("is_command_line", default=False)


@contextmanager
def use_command_line_names() -> Iterator[None]:
    """Make `format_option` return flags within the block."""
    token = _is_command_line.set(True)
    try:
        yield
    finally:
        _is_command_line.reset(token)


def format_option(keyword: str, value: object = None) -> str:
    """Return `--first-seed 3` in the CLI and `first_seed=3` in Python; without `value`, the name alone.

    A `value` of True stands for a flag that takes no argument.
    """
    if not _is_command_line.get():
        return f"`{keyword}`" if value is None else f"{keyword}={value!r}"
    flag = _FLAGS_BY_KEYWORD.get(keyword, f"--{keyword.replace('_', '-')}")
    return flag if value is None or value is True else f"{flag} {value}"
