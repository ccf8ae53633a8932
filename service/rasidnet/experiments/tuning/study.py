"""Running a tuning study: an experiment with one job per round, and a last job that confirms the winner.

The stored jobs are the study's only state. A study resumes by reading its finished rounds.
"""

import logging
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from rasidnet import method_registry
from rasidnet.analysis.criterion import SuccessCriterion
from rasidnet.analysis.variant_results import VariantResults
from rasidnet.errors import InputError, RasidnetError, make_unknown_name_error
from rasidnet.execution.local_pool import ProgressCallback
from rasidnet.experiments.tuning.objectives import ERROR_METRICS, Objective, RoundResults
from rasidnet.experiments.tuning.result import (
    NO_SUCCESS_VERDICT,
    TuningResult,
    determine_direction,
    format_verdict,
)
from rasidnet.experiments.tuning.search import ROUND_COUNT, Search, split_budget
from rasidnet.experiments.tuning.search_space import (
    Candidate,
    ChoiceDimension,
    Dimension,
    format_search,
    parse_dimension,
)
from rasidnet.option_names import format_option
from rasidnet.orchestration.connection import Connection
from rasidnet.orchestration.job_control import should_queue
from rasidnet.orchestration.job_runner import JobRunner
from rasidnet.orchestration.references import get_member_jobs, reload_record
from rasidnet.planning.job_spec import MAX_RUNS, check_seeds, parse_job_spec
from rasidnet.planning.planner import JobPlan, generate_id, plan_job, replan_job
from rasidnet.planning.spec_file import merge_spec_file
from rasidnet.planning.stored_spec import detach_spec_from_files
from rasidnet.planning.variant_grid import format_variant_name, parse_setting
from rasidnet.reporting.summaries import build_job_comparison
from rasidnet.results.variant_results import load_variant_results
from rasidnet.store.experiment_record import Experiment
from rasidnet.store.records import Job

MIN_BUDGET = 100
_UNUSED_OPTIONS = ("seeds", "until_width", "variant", "suite", "label")

log = logging.getLogger(__name__)


def _parse_dimensions(plan: JobPlan, assignments: list[str]) -> list[Dimension]:
    """Validate each KEY=RANGE against the method, and convert choices to the setting's type."""
    method = plan.job.variants[0].method
    fields = method_registry.load_method(method).settings.model_fields
    fixed_keys = {name.partition("=")[0] for name in plan.job.variants[0].name.split(",")[1:]}
    dimensions: dict[str, Dimension] = {}
    for assignment in assignments:
        key, _, text = assignment.partition("=")
        key = key.strip().lower().replace("-", "_").removeprefix(f"{method}.")
        if key not in fields:
            raise make_unknown_name_error(f"setting of {method}:", key, fields)
        if key in dimensions or key in fixed_keys:
            raise InputError(f"The setting {key} is given twice. Either search it once, or set it.")
        dimensions[key] = parse_dimension(key, text, fields[key].annotation)
    if not dimensions:
        raise InputError(f"Give a setting to search, such as {format_option('search', 'KEY=LOW:HIGH')}.")

    for key, dimension in dimensions.items():
        if isinstance(dimension, ChoiceDimension):
            choices = dict.fromkeys(parse_setting(method, key, choice) for choice in dimension.choices)
            dimensions[key] = replace(dimension, choices=tuple(choices))
        else:
            # A bound itself may be excluded, as 1 is for a setting that must be below 1.
            for position in 0.01, 0.99:
                parse_setting(method, key, dimension.decode_position(position))
    return list(dimensions.values())


def _select_error_metric(variants: Sequence[VariantResults]) -> str:
    return next(name for name in ERROR_METRICS if all(name in results.metrics for results in variants))


class _Study:
    def __init__(self, connection: Connection, experiment: Experiment, base_plan: JobPlan) -> None:
        self._connection, self._experiment, self._base_plan = connection, experiment, base_plan
        self._method = base_plan.job.variants[0].method
        self._objective: Objective = experiment.spec["objective"]
        self._dimensions = _parse_dimensions(base_plan, experiment.spec["search"])
        search_budget, self._confirmation_seed_count = split_budget(experiment.spec["budget"])
        self._search = Search(
            self._dimensions, self._objective, search_budget, base_plan.job.first_seed, self._is_valid
        )
        self._next_seed, self._job_count, self._run_count = base_plan.job.first_seed, 0, 0

    def _format_candidate(self, candidate: Candidate) -> str:
        """The empty candidate stands for the defaults."""
        keys = (dimension.key for dimension in self._dimensions)
        return format_variant_name(self._method, dict(zip(keys, candidate, strict=False)))

    def _is_valid(self, candidate: Candidate) -> bool:
        try:
            replan_job(self._base_plan, [self._format_candidate(candidate)], range(1), self._experiment.id)
        except InputError:
            return False
        return True

    def _get_candidates(self, job: Job) -> list[Candidate]:
        return [tuple(variant.settings[d.key] for d in self._dimensions) for variant in job.variants]

    def _get_stored_job(self) -> Job | None:
        jobs = self._experiment.jobs
        return jobs[self._job_count] if self._job_count < len(jobs) else None

    def _create_job(self, runner: JobRunner, candidates: list[Candidate], seed_count: int) -> Job:
        seeds = range(self._next_seed, self._next_seed + seed_count)
        # Copies of a study that are continued apart get the same jobs, so that `copy` can merge them.
        job_id = generate_id(seed=f"{self._experiment.id}/{self._job_count}")
        plan = replan_job(self._base_plan, list(map(self._format_candidate, candidates)), seeds, job_id)
        try:
            return runner.store_jobs([plan], self._experiment, self._job_count)[0]
        except RasidnetError:
            # Another process that runs the same study may have stored this round.
            jobs = get_member_jobs(reload_record(self._connection.db, self._experiment))
            if len(jobs) <= self._job_count:
                raise
            return jobs[self._job_count]

    def _finish_job(self, runner: JobRunner, job: Job, progress: ProgressCallback | None) -> RoundResults:
        def report_progress(_: str, finished_count: int, __: int) -> None:
            if progress:
                budget = self._experiment.spec["budget"]
                progress(self._experiment.id, min(budget, self._run_count + finished_count), budget)

        runner.finish_job(job, report_progress)
        variants = load_variant_results(self._connection.db, [job], SuccessCriterion(goal=job.goal))
        if not all(results.is_complete for results in variants):
            raise RasidnetError(
                f"Job {job.id} of study {self._experiment.id} has runs that were cancelled or ended in an "
                f"error. See its status, then resume the study."
            )
        error_metric = _select_error_metric(variants)
        self._next_seed, self._job_count = job.seed_range.stop, self._job_count + 1
        self._run_count += job.seeds * len(job.variants)
        return RoundResults(
            candidates=self._get_candidates(job),
            success=np.array([results.success for results in variants]),
            evaluations=np.array([results.costs["evaluations"] for results in variants]),
            error=np.array([results.metrics[error_metric] for results in variants]),
        )

    def run_rounds(self, runner: JobRunner, progress: ProgressCallback | None) -> TuningResult:
        rounds: list[RoundResults] = []
        while len(rounds) < ROUND_COUNT:
            if (job := self._get_stored_job()) is None:
                round_plan = self._search.plan_round(rounds)
                job = self._create_job(runner, round_plan.candidates, round_plan.seed_count)
            rounds.append(self._finish_job(runner, job, progress))
        winner, importance = self._search.conclude_search(rounds)
        job = self._get_stored_job() or self._create_job(runner, [(), winner], self._confirmation_seed_count)
        winner = self._finish_job(runner, job, progress).candidates[1]

        default, best = job.variants
        variants = load_variant_results(self._connection.db, [job])
        by: str = self._objective
        if by == "error" and _select_error_metric(variants) == "validation_log_loss":
            by = "log_loss"
        confirmation = build_job_comparison(variants, by=by, baseline=default.name)
        direction = determine_direction(self._objective, confirmation)
        verdict = format_verdict(self._objective, best.name, direction, job.seeds)
        has_success = any(r.success.any() for r in rounds) or any(v.success.any() for v in variants)
        if self._objective != "error" and not has_success:
            verdict = NO_SUCCESS_VERDICT
        return TuningResult(
            experiment=self._experiment.id,
            objective=self._objective,
            best={dimension.key: value for dimension, value in zip(self._dimensions, winner, strict=True)},
            variant=best.name,
            gain=direction > 0,
            verdict=verdict,
            importance=importance,
            candidates=len({candidate for results in rounds for candidate in results.candidates}),
            runs=self._run_count,
            confirmation=confirmation,
        )


def _resolve_objective(objective: str | None, job: Job) -> str:
    objective = objective or ("error" if job.goal is None else "rate")
    if objective not in (objectives := get_args(Objective.__value__)):
        raise make_unknown_name_error("objective", objective, objectives)
    if objective != "error" and job.goal is None:
        raise InputError(
            f"{format_option('objective', objective)} needs a goal. Add {format_option('goal')}."
        )
    return objective


def _get_study_key(experiment: Experiment, job: Job) -> tuple[Any, ...]:
    """Return a key that is equal for studies that have the same rounds. `job` is any first round."""
    data = job.problem, job.dataset, job.test_dataset, job.goal, job.protocol, job.first_seed
    return experiment.name, experiment.owner, experiment.spec, data, job.engine_version, job.plugins


def start_study(
    connection: Connection,
    problem: Any,
    options: Mapping[str, Any],
    *,
    search: Any,
    budget: int,
    objective: str | None,
    runner: JobRunner,
    progress: ProgressCallback | None,
) -> TuningResult:
    """Run a tuning study, or continue the stored one that has the same arguments."""
    job_options = merge_spec_file(problem, options)
    if unused := [name for name in _UNUSED_OPTIONS if name in job_options]:
        raise InputError(f"{format_option(unused[0])} does not apply to tuning. Leave it out.")
    if not isinstance(budget, numbers.Integral) or not MIN_BUDGET <= int(budget) <= MAX_RUNS:
        raise InputError(
            f"{format_option('budget')} must be from {MIN_BUDGET} to {MAX_RUNS:,}, got {budget!r}."
        )
    name = parse_job_spec({"name": job_options.pop("name", None)}).name or None
    plan = plan_job(job_options.pop("problem", None), job_options, connection.load_stored_source)
    if len(plan.job.variants) > 1:
        raise InputError(
            "Tuning takes one method and one value per setting. "
            f"Move lists of values to {format_option('search')}."
        )
    check_seeds(plan.job.first_seed, budget, 1)
    spec = {
        "method": plan.job.variants[0].name,
        "search": format_search(search),
        "budget": int(budget),
        "job_count": ROUND_COUNT + 1,
        "objective": _resolve_objective(objective, plan.job),
    }
    experiment = Experiment(
        id=generate_id(), name=name, owner=plan.job.owner, kind="tuning", spec=spec, jobs=()
    )
    key = _get_study_key(experiment, plan.job)
    for stored in connection.list_experiments():
        if _get_study_key(stored, stored.jobs[0]) == key:
            log.info("Resuming study %s in %s", stored.id, connection.db.address)
            experiment = stored
    return _Study(connection, experiment, plan).run_rounds(runner, progress)


def resume_study(
    connection: Connection,
    experiment: Experiment,
    *,
    seeds: int | None,
    shard: object,
    local: bool | None,
    processes: int | None,
    progress: ProgressCallback | None,
) -> None:
    """Continue a stored tuning study with the data that its first round stored, and log its verdict."""
    if seeds is not None or shard is not None:
        option = format_option("shard" if seeds is None else "seeds")
        raise InputError(f"{option} does not apply: the rounds of a tuning study are fixed by its budget.")
    first_job = experiment.jobs[0]
    if len(experiment.jobs) <= ROUND_COUNT:
        method_registry.check_code_version(first_job)
    options = detach_spec_from_files(first_job) | {"variant": None}
    plan = plan_job(options.pop("problem", None), options, connection.load_stored_source)
    queue = should_queue(experiment, local)
    with JobRunner(connection, queue=queue, processes=None if queue else processes) as runner:
        log.info("%s", _Study(connection, experiment, plan).run_rounds(runner, progress).verdict)
