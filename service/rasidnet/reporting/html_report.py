"""The report: one self-contained HTML file with no script."""

from collections.abc import Sequence
from dataclasses import dataclass

from rasidnet.analysis.job_stats import compute_job_stats
from rasidnet.analysis.variant_results import VariantResults
from rasidnet.errors import InputError
from rasidnet.reporting import comparison_tables, experiment_tables, stats_tables
from rasidnet.reporting.command_line import build_rerun_command
from rasidnet.reporting.figures.experiment_view import ExperimentView
from rasidnet.reporting.figures.registry import RenderedChart, render_charts
from rasidnet.reporting.figures.report_group import ReportGroup, group_comparable_results
from rasidnet.reporting.html_templates import get_environment
from rasidnet.reporting.phrases import join_names
from rasidnet.reporting.subjects import Subject
from rasidnet.reporting.summaries import build_experiment_comparison, build_job_comparison
from rasidnet.reporting.table_renderers import Block
from rasidnet.reporting.verdict import format_single_variant_verdict
from rasidnet.store.records import Job
from rasidnet.text_formatting import format_count
from rasidnet.version import RELEASE

MAX_EXPANDED_TABLE_ROWS = 12  # a longer table is collapsed


@dataclass(frozen=True, kw_only=True)
class _Section:
    """What `report.html` shows for an experiment, or for one group of comparable variants."""

    title: str
    subtitle: str
    answer: str
    summary: list[Block]
    figures: list[RenderedChart]
    details: list[tuple[str, list[Block]]]  # (heading, content)
    collapsed_details: Sequence[tuple[str, list[Block]]] = ()
    rerun_commands: list[tuple[Job, str]]


def _format_title(jobs: Sequence[Job]) -> str:
    names, problem = [job.name for job in jobs if job.name], jobs[0].problem
    return f"{', '.join(names)} on {problem}" if len(names) == len(jobs) else problem


def _format_size(variant_count: int, variants: Sequence[VariantResults]) -> str:
    run_count = sum(results.run_count for results in variants)
    return f"{format_count(variant_count, 'variant')} · {format_count(run_count, 'run')}"


def _build_section(subject: Subject, cost: str | None) -> _Section:
    variants = subject.variants
    group = ReportGroup(subject.db, variants, cost)
    job_stats = list(map(compute_job_stats, subject.group_by_job()))
    details: list[tuple[str, list[Block]]] = []
    if len(variants) == 1:
        answer = format_single_variant_verdict(job_stats[0])
    else:
        comparison = build_job_comparison(variants)
        answer = comparison.verdict
        if comparison.pairs:
            blocks = comparison_tables.build_comparison_blocks(comparison, comparison.criteria)
            details.append(("Comparison", blocks))
    summary: list[Block] = []
    for stats in job_stats:
        summary += [stats_tables.format_heading(stats), *stats_tables.build_summary_blocks(stats)]
        suffix = f": job {stats.name or stats.job}" if len(job_stats) > 1 else ""
        if blocks := stats_tables.build_main_effect_blocks(stats.main_effects):
            details.append((f"Main effects{suffix}", blocks))
        if blocks := stats_tables.build_detail_blocks(stats):
            details.append((f"Cost, error and size{suffix}", blocks))
    return _Section(
        title=_format_title(group.jobs),
        subtitle=_format_size(len(variants), variants),
        answer=answer,
        summary=summary,
        figures=render_charts(group),
        details=details,
        rerun_commands=[(job, build_rerun_command(job)) for job in group.jobs],
    )


def _build_experiment_section(subject: Subject, cost: str | None) -> _Section:
    comparison, jobs = build_experiment_comparison(subject), subject.group_by_job()
    names = join_names(
        [experiment.name or f"experiment {experiment.id}" for experiment in subject.experiments]
    )

    def format_heading(job: Job) -> str:
        return f"{job.name}/" * (len(subject.experiments) > 1) + subject.problems_by_job_id[job.id]

    return _Section(
        title=f"{names} on {format_count(len(comparison.problems), 'problem')}",
        subtitle=_format_size(len(comparison.summary), subject.variants),
        answer=comparison.verdict,
        summary=experiment_tables.build_summary_blocks(comparison),
        figures=render_charts(ExperimentView(subject.group_by_problem(), cost)),
        details=[("Across problems", experiment_tables.build_test_blocks(comparison))],
        collapsed_details=[
            (format_heading(variants[0].job), stats_tables.build_stats_blocks(compute_job_stats(variants)))
            for variants in jobs
        ],
        rerun_commands=[
            (job, build_rerun_command(job)) for experiment in subject.experiments for job in experiment.jobs
        ],
    )


def render_report(subject: Subject, cost: str | None = None) -> str:
    """Return the HTML report of experiments, or of jobs with one section per comparable group.

    Raises:
        InputError: `cost`, the metric on the figures' cost axis, is unknown, or experiments differ in their
            data, splits or goals.
    """
    mismatches = subject.format_mismatches()
    if not subject.experiments:
        groups = group_comparable_results(subject.variants)
        sections = [_build_section(Subject(subject.db, group), cost) for group in groups]
    elif mismatches:
        raise InputError(f"These experiments have different {mismatches}. Write a report of each.")
    else:
        sections = [_build_experiment_section(subject, cost)]
    notice = mismatches and f"These jobs have different {mismatches}, so they are shown apart and not ranked."
    template = get_environment().get_template("report.html")
    return template.render(
        sections=sections, notice=notice, release=RELEASE, max_expanded_rows=MAX_EXPANDED_TABLE_ROWS
    )
