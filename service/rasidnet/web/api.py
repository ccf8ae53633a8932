"""The JSON API. Each route returns what the command of the same name prints with `--json`."""

import re
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import JSONResponse

from rasidnet.export.formats import FORMATS, resolve_format
from rasidnet.json_conversion import to_json_compatible
from rasidnet.planning.job_options import CriterionOptions
from rasidnet.results.run_description import describe_history, describe_run
from rasidnet.web.parameters import BEARER_SCHEME, ClientDependency, JobsQuery, SeedPath, SeedQuery

MAX_PAGE_SIZE = 10_000

router = APIRouter(
    prefix="/api",
    dependencies=[BEARER_SCHEME],
    responses={
        400: {"description": "A parameter does not apply to the job"},
        401: {"description": "The token is missing or wrong"},
        404: {"description": "No such job, variant or seed"},
        409: {"description": "The run has no result"},
        503: {"description": "The database is not answering"},
    },
    generate_unique_id_function=lambda route: route.name,
)
Count = Annotated[int | None, Query(ge=1, le=2**31 - 1)]


def _get_criterion(
    goal: float | None = None, test_goal: float | None = None, max_parameters: Count = None
) -> CriterionOptions:
    return {"goal": goal, "test_goal": test_goal, "max_parameters": max_parameters}


Criterion = Annotated[CriterionOptions, Depends(_get_criterion)]


def _to_response(value: Any) -> JSONResponse:
    return JSONResponse(to_json_compatible(value))


@router.get("/jobs")
def list_jobs(client: ClientDependency) -> JSONResponse:
    """Every job, oldest first, as `rasidnet jobs`."""
    return _to_response(client.jobs())


@router.get("/experiments")
def list_experiments(client: ClientDependency) -> JSONResponse:
    """Every experiment, oldest first. Its ID or name works wherever a job's does."""
    return _to_response(client.experiments())


@router.get("/jobs/{job}")
def get_status(client: ClientDependency, job: str) -> JSONResponse:
    """A job's progress, as `rasidnet status`."""
    return _to_response(client.status(job))


@router.get("/jobs/{job}/stats")
def get_stats(client: ClientDependency, job: str, criterion: Criterion) -> JSONResponse:
    """Success rates, costs and errors, as `rasidnet stats`."""
    return _to_response(client.stats(job, **criterion))


@router.get("/jobs/{job}/runs")
def list_runs(
    client: ClientDependency,
    job: str,
    variant: str | None = None,
    sort: str = "seed",
    descending: bool = False,
    offset: int = 0,
    limit: Annotated[int, Query(le=MAX_PAGE_SIZE)] = 1000,
) -> JSONResponse:
    """One page of the list that `rasidnet runs` prints."""
    return _to_response(
        client.get_run_page(
            job, variant=variant, sort=sort, descending=descending, offset=offset, limit=limit
        )
    )


@router.get("/jobs/{job}/runs/{seed}")
def get_run(client: ClientDependency, job: str, seed: SeedPath, variant: str | None = None) -> JSONResponse:
    """One run's errors, network and growth, as `rasidnet show`."""
    return _to_response(describe_run(client.show(job, seed, variant=variant)))


@router.get("/jobs/{job}/runs/{seed}/history")
def get_history(
    client: ClientDependency, job: str, seed: SeedPath, variant: str | None = None
) -> JSONResponse:
    """One run's history points, as `rasidnet history`."""
    return _to_response(describe_history(client.show(job, seed, variant=variant)))


@router.get("/jobs/{job}/model", response_class=Response)
def download_model(
    client: ClientDependency,
    job: str,
    format: Annotated[str, Query(json_schema_extra={"enum": [*FORMATS]})] = "json",
    seed: SeedQuery = None,
    variant: str | None = None,
    ensemble: Count = None,
    max_parameters: Count = None,
) -> Response:
    """The file that `rasidnet export` writes."""
    suffix = FORMATS[resolve_format(format)].suffix
    model = client.model(job, seed, variant=variant, ensemble=ensemble, max_parameters=max_parameters)
    # A name that Python can import and C can use as a prefix.
    name = re.sub(r"\W", "_", f"model_{job[:60]}" + ("" if seed is None else f"_seed_{seed}"), flags=re.ASCII)
    return Response(
        model.render(format),
        media_type="application/json" if format == "json" else "application/octet-stream",
        headers={"Content-Disposition": f'attachment; filename="{name}{suffix}"'},
    )


@router.get("/compare")
def compare_jobs(
    client: ClientDependency,
    job: JobsQuery,
    criterion: Criterion,
    by: str | None = None,
    baseline: str | None = None,
    force: bool = False,
) -> JSONResponse:
    """A ranking of the jobs' variants with pairwise tests, as `rasidnet compare`."""
    return _to_response(client.compare(*job, by=by, baseline=baseline, force=force, **criterion))


@router.get("/workers")
def list_workers(client: ClientDependency) -> JSONResponse:
    """The workers and their health, as `rasidnet workers`."""
    return _to_response(client.workers())
