"""One run: its metrics, its network and its growth."""

from rasidnet.results.run_description import describe_history, describe_run
from rasidnet.results.run_result import RunResult
from rasidnet_cli import terminal


def format_job_title(result: RunResult) -> str:
    return f"{result.job.problem} (job {result.job.id})"


def show_run_result(result: RunResult) -> None:
    metrics = describe_run(result)
    held_out, _, units, growth = map(metrics.pop, ("held_out", "settings", "units", "growth"))
    terminal.print_fields(metrics | {"held out": held_out and "; ".join(held_out.format_lines())})
    terminal.print_line()
    terminal.print_table(
        ["unit", "kind", "reads", "weights"],
        (
            [
                unit["unit"],
                unit["kind"],
                ", ".join(unit["reads"]),
                " ".join(map(terminal.format_cell, unit["weights"])),
            ]
            for unit in units
        ),
    )
    terminal.print_line()
    accepted_events = [point for point in growth if not point["event"].endswith("rejected")]
    terminal.print_table(list(accepted_events[0]), (list(point.values()) for point in accepted_events))


def show_history(result: RunResult) -> None:
    rows = describe_history(result)
    terminal.print_table(list(rows[0]), (list(row.values()) for row in rows))
