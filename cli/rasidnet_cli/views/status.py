"""A job's status."""

from typing import TYPE_CHECKING

from rasidnet.text_formatting import format_count, format_duration
from rasidnet_cli import terminal

if TYPE_CHECKING:
    from rasidnet.cluster.status import JobStatus

STATES = ("done", "running", "queued", "error", "cancelled")


def show_status(status: JobStatus, as_json: bool) -> None:
    if as_json:
        terminal.print_json(status)
        return
    counts = ", ".join(f"{getattr(status, state):,} {state}" for state in STATES if getattr(status, state))
    rate = status.runs_per_second
    terminal.print_fields(
        {
            "job": status.job,
            "name": status.name,
            "problem": f"{status.problem} with {', '.join(status.methods)}",
            "state": status.state,
            "trained": "by workers" if status.mode == "queued" else "locally",
            "runs": f"{status.runs:,}: {counts}",
            "rate": rate and f"{terminal.format_cell(rate)} runs a second",
            "time left": status.seconds_left and format_duration(status.seconds_left),
        }
    )
    if members := getattr(status, "jobs", None):
        terminal.print_line()
        terminal.print_table(
            ["no.", "job", "problem", "state", "done", "runs"],
            ([n, job.job, job.problem, job.state, job.done, job.runs] for n, job in enumerate(members, 1)),
        )
    for line in format_diagnostics(status):
        terminal.print_line(line)


def format_diagnostics(status: JobStatus) -> list[str]:
    errors = [f"Error in {format_count(count, 'run')}: {message}" for message, count in status.errors.items()]
    return errors + ([status.advice] if status.advice else [])
