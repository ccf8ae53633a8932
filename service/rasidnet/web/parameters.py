"""The parameter types that routes share."""

from typing import Annotated

from fastapi import Depends, Path, Query, Request
from fastapi.security import HTTPBearer

from rasidnet.client import Client

MAX_SEED = 2**63 - 1
MAX_COMPARED_JOBS = 100


async def _get_client(request: Request) -> Client:
    client: Client = request.app.state.client
    return client


ClientDependency = Annotated[Client, Depends(_get_client)]
SeedPath = Annotated[int, Path(ge=0, le=MAX_SEED)]
SeedQuery = Annotated[int | None, Query(ge=0, le=MAX_SEED, description="Defaults to the best run.")]
JobsQuery = Annotated[
    tuple[str, ...], Query(max_length=MAX_COMPARED_JOBS, description="An ID or a name; repeatable.")
]
# Declares the scheme in the OpenAPI description. `AccessControl` enforces it before any route runs.
BEARER_SCHEME = Depends(HTTPBearer(auto_error=False))
