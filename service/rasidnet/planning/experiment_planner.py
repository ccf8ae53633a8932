"""Planning a request, which is one job or, with several problems or a suite, an experiment."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rasidnet.errors import InputError
from rasidnet.host import get_username
from rasidnet.option_names import format_option
from rasidnet.planning.data_source import is_builtin_name
from rasidnet.planning.job_spec import MAX_RUNS, parse_job_spec
from rasidnet.planning.planner import (
    DEFAULT_TABLE_METHOD,
    JobPlan,
    StoredSourceLoader,
    generate_id,
    plan_job,
)
from rasidnet.planning.spec_file import merge_spec_file
from rasidnet.problems.catalogue import BUILTINS
from rasidnet.problems.suites import list_suite_problems
from rasidnet.store.experiment_record import Experiment

MAX_PROBLEMS = 1000


@dataclass(frozen=True)
class RequestPlan:
    experiment: Experiment | None  # None for a single job
    plans: list[JobPlan]


def _is_problem_list(problem: Any) -> bool:
    """Distinguish a list of names and paths from a table in memory: a list of rows, or a pair (X, y)."""
    return isinstance(problem, list | tuple) and all(isinstance(item, str | os.PathLike) for item in problem)


def _list_problems(problem: Any, suite: str | None) -> list[str]:
    problems = problem if _is_problem_list(problem) else [] if problem is None else [problem]
    if not _is_problem_list(problems):
        raise InputError("The problems of an experiment are names or paths, not tables in memory.")
    names = [*([] if suite is None else list_suite_problems(suite)), *map(os.fspath, problems)]
    names = list(dict.fromkeys(name.casefold() if is_builtin_name(name) else name for name in names))
    if not 1 <= len(names) <= MAX_PROBLEMS:
        raise InputError(f"An experiment has from 1 to {MAX_PROBLEMS:,} problems, got {len(names):,}.")
    return names


def plan_request(
    problem: Any, options: Mapping[str, Any], load_stored_source: StoredSourceLoader
) -> RequestPlan:
    """Validate every job of a request before any is stored. Raises InputError for the first invalid one."""
    job_options = merge_spec_file(problem, options)
    problem, suite = job_options.pop("problem", None), job_options.pop("suite", None)
    if suite is None and not _is_problem_list(problem):
        return RequestPlan(None, [plan_job(problem, job_options, load_stored_source)])

    problems = _list_problems(problem, suite)
    if "formula" in job_options:
        raise InputError(f"{format_option('formula')} is a problem of its own. Leave out the other problems.")
    name = parse_job_spec({"name": job_options.pop("name", None)}).name or None
    default_methods = {
        BUILTINS[p].default_method if p in BUILTINS else DEFAULT_TABLE_METHOD for p in problems
    }
    if not job_options.keys() & {"method", "variant"} and len(default_methods) > 1:
        job_options["method"] = DEFAULT_TABLE_METHOD  # every problem gets the same variants
    plans: list[JobPlan] = []
    for problem in problems:
        try:
            plans.append(plan_job(problem, job_options, load_stored_source))
        except InputError as error:
            raise InputError(f"Problem {problem}: {error}") from None
        job = plans[0].job
        if (run_count := len(problems) * len(job.variants) * job.seeds) > MAX_RUNS:
            raise InputError(f"An experiment may have {MAX_RUNS:,} runs, not {run_count:,}. Split it.")
    jobs = tuple(plan.job for plan in plans)
    experiment = Experiment(
        id=generate_id(), name=name, owner=get_username(), kind="problems", spec={}, jobs=jobs
    )
    return RequestPlan(experiment, plans)
