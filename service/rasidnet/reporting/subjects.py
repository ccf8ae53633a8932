"""What a summary, report or figure is about: some jobs or some experiments, with their loaded results."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from rasidnet.analysis.comparison import find_job_mismatches
from rasidnet.analysis.criterion import SuccessCriterion
from rasidnet.analysis.variant_results import VariantResults
from rasidnet.errors import InputError
from rasidnet.planning.variant_labels import apply_labels
from rasidnet.reporting.phrases import join_names
from rasidnet.results.experiment_runs import index_by_problem
from rasidnet.results.variant_results import load_variant_results
from rasidnet.store.database import Database
from rasidnet.store.experiment_record import Experiment
from rasidnet.store.records import Job

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Subject:
    """The results of every variant of some jobs."""

    db: Database
    variants: list[VariantResults]
    experiments: Sequence[Experiment] = ()  # empty for jobs that were named one by one
    problems_by_job_id: Mapping[str, str] = field(default_factory=dict)  # of the experiments' jobs

    def group_by_job(self) -> list[list[VariantResults]]:
        by_job: dict[str, list[VariantResults]] = {}
        for results in self.variants:
            by_job.setdefault(results.job.id, []).append(results)
        return list(by_job.values())

    def group_by_problem(self) -> dict[str, list[VariantResults]]:
        by_problem: dict[str, list[VariantResults]] = {}
        for results in self.variants:
            by_problem.setdefault(self.problems_by_job_id[results.job.id], []).append(results)
        return by_problem

    def format_mismatches(self) -> str:
        """Name what differs among jobs that would be ranked together, such as "data and goals"."""
        groups = self.group_by_problem().values() if self.experiments else [self.variants]
        return " and ".join(dict.fromkeys(name for group in groups for name in find_job_mismatches(group)))


def _select_shared_problems(experiments: Sequence[Experiment]) -> list[tuple[str, Job]]:
    """Return the problem and job of each experiment, for the problems that all `experiments` have.

    Among several experiments, a job takes its experiment's name, which then prefixes its variants' names.
    """
    indices = [index_by_problem(experiment.jobs) for experiment in experiments]
    if len(experiments) == 1:
        return list(indices[0].items())
    counts = Counter(problem for index in indices for problem in index)
    omitted = [problem for problem, count in counts.items() if count < len(experiments)]
    if len(omitted) == len(counts):
        raise InputError(
            "These experiments share no problem. Name one of them, or name jobs as EXPERIMENT/PROBLEM."
        )
    if omitted:
        log.warning("Omitted, because not every experiment has them: %s.", join_names(omitted))
    name_counts = Counter(experiment.name for experiment in experiments)
    return [
        (problem, replace(job, name=(name_counts[experiment.name] == 1 and experiment.name) or experiment.id))
        for experiment, index in zip(experiments, indices, strict=True)
        for problem, job in index.items()
        if problem not in omitted
    ]


def load_subject(
    db: Database,
    records: Sequence[Job | Experiment],
    criterion: SuccessCriterion | None = None,
    labels: Mapping[str, str] | None = None,
) -> Subject:
    """Load the results of `records` under `criterion`, with variants renamed by `labels`.

    Raises:
        InputError: `records` is empty or mixes jobs with experiments, `criterion` does not apply, or a label
            matches no variant.
    """
    records = list({record.id: record for record in records}.values())
    if not records:
        raise InputError("At least one job is required. `jobs` lists them.")
    experiments = [record for record in records if isinstance(record, Experiment)]
    jobs = [record for record in records if isinstance(record, Job)]
    if experiments and jobs:
        raise InputError(
            f"{experiments[0].name or experiments[0].id} is an experiment, and {jobs[0].name or jobs[0].id} "
            "is a job. Name one of the experiment's jobs as EXPERIMENT/PROBLEM."
        )
    members = _select_shared_problems(experiments) if experiments else []
    jobs += [job for _, job in members]
    labelled = apply_labels([job.variants for job in jobs], labels or {})
    jobs = [replace(job, variants=variants) for job, variants in zip(jobs, labelled, strict=True)]
    problems_by_job_id = {job.id: problem for problem, job in members}
    return Subject(db, load_variant_results(db, jobs, criterion), experiments, problems_by_job_id)
