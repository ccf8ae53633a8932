"""Repeating the view of one run for each job of an experiment."""

from collections.abc import Callable, Sequence
from typing import Any

from rasidnet_cli import terminal


def show_job_sections[T](
    results: Sequence[T],
    as_json: bool,
    *,
    describe_result: Callable[[T], Any],
    show_result: Callable[[T], None],
    format_title: Callable[[T], str],
) -> None:
    """Print one result as it is, and several as a JSON list or as titled sections."""
    if as_json:
        descriptions = list(map(describe_result, results))
        terminal.print_json(descriptions if len(results) > 1 else descriptions[0])
        return
    for index, result in enumerate(results):
        if index:
            terminal.print_line()
        if len(results) > 1:
            terminal.print_line(f"== {format_title(result)} ==")
        show_result(result)
