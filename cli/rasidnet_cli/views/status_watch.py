"""A job's status, repeated until the job has finished."""

import io
import sys
import time
from collections.abc import Iterator
from contextlib import redirect_stdout

from rich.live import Live
from rich.text import Text

from rasidnet import Client, Unavailable
from rasidnet_cli import terminal
from rasidnet_cli.views.status import show_status

POLL_INTERVAL_SECONDS = 1.0


def _iter_status_texts(client: Client, job: str, as_json: bool) -> Iterator[str]:
    """Yield the output of `status` at each poll. After the first, an outage is reported and waited out."""
    status = client.status(job)
    while True:
        with redirect_stdout(io.StringIO()) as output:
            show_status(status, as_json)
        yield output.getvalue()
        if status.finished:
            return
        time.sleep(POLL_INTERVAL_SECONDS)
        try:
            status = client.status(job)
        except Unavailable as error:
            terminal.print_stderr(f"{error} Still watching.")


def watch_status(client: Client, job: str, as_json: bool) -> None:
    """Redraw the status in a terminal; elsewhere, print it again whenever it changes."""
    texts = _iter_status_texts(client, job, as_json)
    if sys.stdout.isatty():
        with Live(auto_refresh=False, redirect_stdout=False) as live:
            for text in texts:
                live.update(Text(text.rstrip()), refresh=True)
        return
    previous_text = None
    for text in texts:
        if text != previous_text:
            print(text, flush=True)
        previous_text = text
