"""Progress on stderr: a bar in a terminal, and otherwise a line every `LOG_INTERVAL_SECONDS`."""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from rasidnet.text_formatting import format_duration
from rasidnet_cli import terminal

LOG_INTERVAL_SECONDS = 10.0
RATE_WINDOW_SECONDS = 60.0


class _ProgressDisplay:
    def __init__(self, stack: ExitStack) -> None:
        self.job: str | None = None
        self._stack = stack
        self._bar: Any = None
        self._samples: deque[tuple[float, int]] = deque()
        self._last_logged_at = time.monotonic()

    def _format_rate(self, finished: int, total: int) -> str:
        now, samples = time.monotonic(), self._samples
        if not samples or samples[-1][1] != finished:
            samples.append((now, finished))
        while len(samples) > 10 and now - samples[0][0] > RATE_WINDOW_SECONDS:
            samples.popleft()
        start_time, start_count = samples[0]
        if finished <= start_count or now <= start_time:
            return ""
        rate = (finished - start_count) / (now - start_time)
        return f", {terminal.format_cell(rate)} a second, {format_duration((total - finished) / rate)} left"

    def __call__(self, job: str, finished: int, total: int) -> None:
        self.job = job
        text = f"{finished:,} of {total:,} runs{self._format_rate(finished, total)}"
        if sys.stderr.isatty():
            self._bar = self._bar or self._start_bar()
            self._bar.update(self._bar.task_ids[0], completed=finished, total=total, description=text)
        elif time.monotonic() - self._last_logged_at >= LOG_INTERVAL_SECONDS:
            self._last_logged_at = time.monotonic()
            terminal.print_stderr(text)

    def _start_bar(self) -> Any:
        from rich.console import Console
        from rich.progress import BarColumn, Progress

        bar = Progress(BarColumn(), "{task.description}", console=Console(stderr=True), transient=True)
        bar.add_task("")
        return self._stack.enter_context(bar)


@contextmanager
def show_progress(on_interrupt: str) -> Iterator[Callable[[str, int, int], None]]:
    """`on_interrupt` is what Ctrl-C prints once the job exists, with {job} for its ID."""
    stack = ExitStack()
    display = _ProgressDisplay(stack)
    try:
        with stack:
            yield display
    except KeyboardInterrupt:
        if display.job:
            terminal.print_stderr(on_interrupt.format(job=display.job))
        raise
