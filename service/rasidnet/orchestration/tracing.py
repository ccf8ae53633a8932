"""Replays one run for `Client.trace`, and writes its figure."""

from rasidnet.atomic_files import PathLike
from rasidnet.optional_dependencies import import_optional_dependency
from rasidnet.reporting.trace_summary import Trace
from rasidnet.results.run_result import select_runs
from rasidnet.results.tracing import replay_run
from rasidnet.store.database import Database
from rasidnet.store.records import Job


def trace_run(
    db: Database, job: Job, seed: int | None, variant: str | None, output: PathLike | None, force: bool
) -> Trace:
    """See `Client.trace`. An invalid `output` is rejected before the replay."""
    (run,) = select_runs(db, job, variant, seed)
    if output is not None:
        import_optional_dependency("matplotlib", "plots")
        from rasidnet.reporting import plotting

        plotting.check_figure_path(output, force)
    trace = Trace(**vars(replay_run(db, job, run)))
    if output is not None:
        plotting.write_trace_figure(trace, output, force)
    return trace
