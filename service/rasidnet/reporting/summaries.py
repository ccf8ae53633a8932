"""The printable results of `stats` and `compare`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rasidnet.analysis.comparison import VariantComparison, compare_variants
from rasidnet.analysis.cross_problem import CrossProblemComparison, compare_across_problems
from rasidnet.analysis.job_stats import JobStats, VariantStats, check_required_rate, compute_job_stats
from rasidnet.analysis.pairwise import PairwiseComparison
from rasidnet.analysis.variant_results import VariantResults
from rasidnet.errors import InputError
from rasidnet.reporting import comparison_tables, experiment_tables, stats_tables
from rasidnet.reporting.phrases import format_criterion
from rasidnet.reporting.subjects import Subject
from rasidnet.reporting.table_renderers import Block, Renderable
from rasidnet.reporting.verdict import format_cross_problem_verdict, format_verdict
from rasidnet.store.records import RunCounts, RunState
from rasidnet.text_formatting import format_count


@dataclass(frozen=True, kw_only=True)
class Stats(JobStats, Renderable):
    """The statistics of a job. Print it, or call `table`, to read it."""

    def build_blocks(self) -> list[Block]:
        return stats_tables.build_stats_blocks(self)

    def get_csv_records(self) -> Sequence[VariantStats]:
        return self.variants


@dataclass(frozen=True, kw_only=True)
class Comparison(VariantComparison, Renderable):
    """A comparison of variants. Print it, or call `table`, to read it."""

    verdict: str
    criteria: list[str]  # the distinct definitions of success

    def build_blocks(self) -> list[Block]:
        return [self.verdict, *comparison_tables.build_comparison_blocks(self, self.criteria)]

    def get_csv_records(self) -> Sequence[PairwiseComparison | VariantStats]:
        return self.pairs or self.variants


@dataclass(frozen=True, kw_only=True)
class ExperimentComparison(CrossProblemComparison, Renderable):
    """A comparison of variants across problems. Print it, or call `table`, to read it."""

    experiment: str  # the ID of the first of `experiments`
    name: str | None
    experiments: list[str]
    verdict: str

    @property
    def job(self) -> str:
        """The experiment's ID, which every method that takes a job accepts."""
        return self.experiment

    def build_blocks(self) -> list[Block]:
        tables = [*experiment_tables.build_summary_blocks(self), *experiment_tables.build_test_blocks(self)]
        return [self.verdict, *tables]

    def get_csv_records(self) -> Sequence[Any]:
        return self.pairs or self.summary


@dataclass(frozen=True, kw_only=True)
class ExperimentStats(ExperimentComparison):
    """The statistics of each job of an experiment, and the comparison across them."""

    state: RunState
    jobs: list[Stats]  # in the order of `problems`
    required: float | None
    met: bool | None  # whether every variant is shown to reach `required` on every problem

    def build_blocks(self) -> list[Block]:
        name = f" ({self.name})" if self.name else ""
        heading = f"Experiment {self.experiment}{name} on {format_count(len(self.problems), 'problem')}."
        jobs = dict(zip(self.problems, self.jobs, strict=True))
        return [heading, *super().build_blocks(), *experiment_tables.build_job_blocks(jobs)]

    def get_csv_records(self) -> Sequence[Any]:
        return [
            {"problem": problem, "job": job.job, **vars(variant)}
            for problem, job in zip(self.problems, self.jobs, strict=True)
            for variant in job.variants
        ]


def _build_job_stats(variants: Sequence[VariantResults], require: float | None) -> Stats:
    stats = compute_job_stats(variants)
    return Stats(**vars(stats if require is None else check_required_rate(stats, require)))


def build_experiment_comparison(
    subject: Subject, *, by: str | None = None, baseline: str | None = None, force: bool = False
) -> ExperimentComparison:
    """Call `compare_across_problems` on the experiments of `subject`, and add the verdict."""
    comparison = compare_across_problems(subject.group_by_problem(), by=by, baseline=baseline, force=force)
    return ExperimentComparison(
        **vars(comparison),
        experiment=subject.experiments[0].id,
        name=subject.experiments[0].name,
        experiments=[experiment.id for experiment in subject.experiments],
        verdict=format_cross_problem_verdict(comparison),
    )


def build_stats(subject: Subject, *, require: float | None = None) -> Stats | ExperimentStats:
    """Return the statistics of one job or one experiment, tested against the success rate `require`.

    Raises:
        InputError: `require` is invalid, or a job has no goal to which it could apply.
    """
    jobs = [_build_job_stats(variants, require) for variants in subject.group_by_job()]
    if not subject.experiments:
        return jobs[0]
    return ExperimentStats(
        **vars(build_experiment_comparison(subject)),
        state=sum((results.counts for results in subject.variants), RunCounts()).state,
        jobs=jobs,
        required=require,
        met=None if require is None else all(job.met for job in jobs),
    )


def build_job_comparison(
    variants: Sequence[VariantResults],
    *,
    by: str | None = None,
    baseline: str | None = None,
    force: bool = False,
) -> Comparison:
    """Call `compare_variants`, and add the verdict and the definitions of success."""
    comparison = compare_variants(variants, by=by, baseline=baseline, force=force)
    criteria = dict.fromkeys(results.criterion for results in variants if results.criterion.has_goal)
    return Comparison(
        **vars(comparison), verdict=format_verdict(comparison), criteria=list(map(format_criterion, criteria))
    )


def build_comparison(
    subject: Subject, *, by: str | None = None, baseline: str | None = None, force: bool = False
) -> Comparison | ExperimentComparison:
    """Compare every variant of `subject`. The keyword arguments are those of `compare_variants`.

    Raises:
        InputError: The variants cannot be compared as requested.
    """
    if not subject.experiments:
        return build_job_comparison(subject.variants, by=by, baseline=baseline, force=force)
    comparison = build_experiment_comparison(subject, by=by, baseline=baseline, force=force)
    if sum(len(variant.by_problem) == len(comparison.problems) for variant in comparison.summary) < 2:
        raise InputError(
            "Fewer than two variants ran on every problem, so there is nothing to compare. Use `stats`."
        )
    return comparison
