"""Training in the calling process, with no database."""

from collections.abc import Iterator
from typing import Any, Unpack

import numpy as np

from rasidnet.engine.history import POINT
from rasidnet.engine.network import from_bytes
from rasidnet.errors import InputError
from rasidnet.execution.trainer import Trainer
from rasidnet.planning.data_summary import log_plan
from rasidnet.planning.job_options import RunOptions
from rasidnet.planning.planner import JobPlan, plan_job
from rasidnet.results.run_result import RunResult
from rasidnet.store.records import Run, RunState


def train_seeds(plan: JobPlan, *, is_selected_by_error: bool) -> Iterator[RunResult]:
    """Train each seed of a one-variant `plan`. Set `is_selected_by_error` if the best will be picked."""
    if len(plan.job.variants) > 1:
        raise InputError("Give one method, and one value per setting. For a grid, use `Client().run`.")
    variant, trainer = plan.job.variants[0], Trainer(plan.job, plan.data)
    for seed in plan.job.seed_range:
        output, encoding = trainer.train(variant, seed)
        metrics = {name: value for name, value in output._asdict().items() if name in Run._fields}
        yield RunResult(
            job=plan.job,
            variant=variant,
            run=Run(variant=variant.name, state=RunState.DONE.value, error=None, **metrics),
            network=from_bytes(output.network),
            encoding=encoding.apply_overrides(output.encoding_overrides),
            held_out_predictions=output.held_out_predictions,
            history=np.frombuffer(output.history, POINT),
            is_selected_by_error=is_selected_by_error,
            get_split=plan.data.get_split,
        )


def train(problem: Any = None, y: Any = None, *, seed: int = 0, **options: Unpack[RunOptions]) -> RunResult:
    """Train one run. It has the same bits as that seed of a job with the same options.

    Args:
        problem: As for `Client.run`, or the input matrix if `y` is given.
        y: The targets: `train(X, y)` is short for `train((X, y))`.
        seed: The run's seed.
        **options: The options of `Client.run`, with one method and one value per setting.

    Returns:
        The run, with its network and its history.

    Raises:
        InputError: The options or the data are invalid, or describe more than one run.
    """
    if "seeds" in options or "first_seed" in options:
        raise InputError("`train` makes one run: give `seed`. For several, use `Client().run`.")
    plan = plan_job(problem if y is None else (problem, y), {**options, "seeds": 1, "first_seed": seed})
    log_plan(plan)
    return next(train_seeds(plan, is_selected_by_error=False))
