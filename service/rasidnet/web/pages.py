"""The routes of the HTML pages and their figures."""

import contextlib
import functools
from typing import Annotated, Any, Literal, get_args

from fastapi import APIRouter, Depends, Query, Request, Response
from markupsafe import Markup

from rasidnet.errors import InputError, NotFoundError
from rasidnet.export.formats import FORMATS
from rasidnet.results.run_description import describe_run
from rasidnet.web.page_data import PageData, Section
from rasidnet.web.parameters import JobsQuery, SeedPath, SeedQuery
from rasidnet.web.rendering import render_page, render_template

PAGE_SIZE = 25
MAX_FORMULA_LENGTH = 20_000  # characters; the download has the whole formula
# Matplotlib's SVG has inline styles and embedded images. It runs no script, even when opened by itself.
FIGURE_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox"

router = APIRouter(include_in_schema=False)


async def _get_page_data(request: Request) -> PageData:
    data: PageData = request.app.state.page_data
    return data


Data = Annotated[PageData, Depends(_get_page_data)]
Metric = Literal["rate", "error", "cost", "cpu-seconds", "evaluations", "parameters"]
PageNumber = Annotated[int, Query(ge=1, le=10_000_000)]


def _render_fragment(template: str, **context: Any) -> Markup:
    """Sections are cached as HTML, so that a refresh does not render their tables again."""
    return Markup(render_template(template, **context))


def _matches_search(record: Any, search: str) -> bool:
    fields = [record.job, record.name or "", record.owner, record.problem, record.state, *record.methods]
    text = " ".join(fields).casefold()
    return all(word in text for word in search.casefold().split())


@router.get("/")
def show_jobs(request: Request, data: Data, q: str = "", page: PageNumber = 1) -> Response:
    jobs = data.get_live_value("jobs", lambda: data.client.jobs(rounds=True))
    experiments = data.get_live_value("experiments", data.client.experiments)
    # An experiment stands for its jobs, unless a search asks for them.
    records = [*experiments, *(job for job in jobs if q or not job.experiment)]
    matches = sorted(
        (r for r in reversed(records) if _matches_search(r, q)), key=lambda r: r.created, reverse=True
    )
    rows = []
    for record in matches[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]:
        with contextlib.suppress(NotFoundError):  # deleted since the list was read
            rows.append(data.get_status(record.job) if record.queued or record.running else record)
    return render_page(
        request,
        "jobs.html",
        jobs=jobs,
        workers=data.get_live_value("workers", data.client.workers),
        rows=rows,
        search=q,
        page=page,
        has_next_page=len(matches) > page * PAGE_SIZE,
    )


@router.get("/jobs/{job}")
def show_job(
    request: Request,
    data: Data,
    job: str,
    variant: str | None = None,
    sort: str = "seed",
    descending: bool = False,
    page: PageNumber = 1,
) -> Response:
    status, client = data.get_status(job), data.client

    def render_stats() -> Markup:
        return _render_fragment("stats.html", stats=client.stats(status.job), status=status)

    def render_runs() -> Markup:
        offset = (page - 1) * PAGE_SIZE
        options: dict[str, Any] = {"variant": variant, "sort": sort, "descending": descending}
        runs = client.get_run_page(status.job, offset=offset, limit=PAGE_SIZE + 1, **options)
        has_next_page = len(runs) > PAGE_SIZE
        return _render_fragment(
            "runs.html",
            job=status.job,
            runs=runs[:PAGE_SIZE],
            page=page,
            has_next_page=has_next_page,
            **options,
        )

    is_experiment = hasattr(status, "jobs")
    if not is_experiment:  # rejects an unknown `variant` or `sort` with a 4xx status
        data.get_constant_value(
            (status.job, variant, sort),
            lambda: client.get_run_page(status.job, variant=variant, sort=sort, limit=0),
        )
    runs_key = ("runs", variant, sort, descending, page)
    return render_page(
        request,
        "job.html",
        status=status,
        is_experiment=is_experiment,
        formats=FORMATS,
        runs=Section(Markup()) if is_experiment else data.get_section([status], runs_key, render_runs),
        stats=(stats := data.get_section([status], "stats", render_stats)),
        charts=Section() if stats.is_pending else data.get_charts([status]),
    )


@router.get("/jobs/{job}/runs/{seed}")
def show_run(request: Request, data: Data, job: str, seed: SeedPath, variant: str | None = None) -> Response:
    status = data.get_status(job)
    load_result = functools.partial(data.client.show, status.job, seed, variant=variant)
    # Only the metrics are cached, because a result keeps its job's data in memory once its model is used.
    run = data.get_live_value((status.job, seed, variant), lambda: load_result().run)

    def render_details() -> Markup:
        result = load_result()
        formula = result.model.formula()
        return _render_fragment(
            "run_details.html",
            run=describe_run(result),
            formula=formula[:MAX_FORMULA_LENGTH],
            is_truncated=len(formula) > MAX_FORMULA_LENGTH,
        )

    return render_page(
        request,
        "run.html",
        status=status,
        run=run,
        formats=FORMATS,
        details=data.get_section([status], ("run", seed, run.variant), render_details),
        charts=data.get_charts([status], seed, run.variant),
    )


@router.get("/compare")
def show_comparison(
    request: Request, data: Data, job: JobsQuery = (), by: Metric | None = None, force: bool = False
) -> Response:
    statuses_by_id = {status.job: status for status in map(data.get_status, job)}
    statuses = list(statuses_by_id.values())
    if not statuses:
        raise InputError("No job is selected. Select jobs in the list, then choose Compare.")

    def render_comparison() -> Markup:
        result = data.client.compare(*statuses_by_id, by=by, force=force)
        return _render_fragment("comparison.html", comparison=result)

    comparison = data.get_section(statuses, ("compare", by, force), render_comparison)
    charts = data.get_charts(statuses) if comparison.value else Section([])
    return render_page(
        request,
        "compare.html",
        statuses=statuses,
        by=by,
        force=force,
        metrics=get_args(Metric),
        comparison=comparison,
        charts=charts,
    )


@router.get("/workers")
def show_workers(request: Request, data: Data) -> Response:
    return render_page(request, "workers.html", workers=data.get_live_value("workers", data.client.workers))


@router.get("/figures/{name}.svg")
def get_figure(
    data: Data, name: str, job: JobsQuery, seed: SeedQuery = None, variant: str | None = None
) -> Response:
    charts = data.get_charts(list(map(data.get_status, job)), seed, variant, timeout=None)
    for chart in charts.value or []:
        if chart.name == name:
            return Response(
                chart.svg, media_type="image/svg+xml", headers={"Content-Security-Policy": FIGURE_POLICY}
            )
    raise NotFoundError(charts.error or f"These runs have no figure named {name!r}.")


@router.get("/static/report.css")
def get_report_stylesheet() -> Response:
    return Response(render_template("page.css"), media_type="text/css")
