"""The ASGI application: its routes, the checks before them, and the responses to errors."""

from collections.abc import Awaitable, Callable
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from rasidnet.client import Client
from rasidnet.errors import InputError, NotFoundError, RasidnetError, Unavailable
from rasidnet.version import RELEASE
from rasidnet.web import api, metrics, pages
from rasidnet.web.access_control import AccessControl
from rasidnet.web.page_data import PageData
from rasidnet.web.rendering import render_page

DEFAULT_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
JSON_PATH_PREFIXES = ("/api/", "/metrics", "/openapi.json")
# The first match applies. Any other RasidnetError is about the job's state, such as a run with no result yet.
STATUS_BY_ERROR_TYPE = {Unavailable: 503, NotFoundError: 404, InputError: 400, RasidnetError: 409}


def _build_error_response(request: Request, status: int, message: str) -> Response:
    response: Response
    if request.scope["path"].startswith(JSON_PATH_PREFIXES):
        response = JSONResponse({"detail": message}, status)
    else:
        template = "sign_in.html" if status == HTTPStatus.UNAUTHORIZED else "error.html"
        response = render_page(request, template, title=HTTPStatus(status).phrase, message=message)
        response.status_code = status
    if status == HTTPStatus.UNAUTHORIZED:
        response.headers["WWW-Authenticate"] = "Bearer"
    elif status == HTTPStatus.SERVICE_UNAVAILABLE:
        response.headers["Retry-After"] = "3"
    return response


def _handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _build_error_response(request, error.status_code, f"{error.detail}: {request.scope['path']}")
    if isinstance(error, RequestValidationError):
        causes = (f"{item['loc'][1]}: {item['msg']}, got {item['input']!r}." for item in error.errors())
        return _build_error_response(request, 422, " ".join(causes))
    status = next(status for kind, status in STATUS_BY_ERROR_TYPE.items() if isinstance(error, kind))
    return _build_error_response(request, status, str(error))


def _check_access(request: Request, access: AccessControl) -> Response | None:
    """Return the response that replaces the route's, or None if the request may proceed."""
    if not access.is_host_allowed(request):
        return PlainTextResponse("Unknown Host header. Pass this name to `serve --allow-host`.\n", 400)
    if redirect := access.sign_in(request):
        return redirect
    if request.scope["path"].startswith("/static/") or access.is_authenticated(request):
        return None
    has_token = "token" in request.query_params or "authorization" in request.headers
    cause = "That token is wrong or has expired." if has_token else "This server requires its token."
    return _build_error_response(request, 401, cause)


def create_app(client: Client, access: AccessControl) -> FastAPI:
    """Return the dashboard of `client`'s database."""
    app = FastAPI(
        title="rasidnet",
        version=RELEASE,
        description="Read-only access to jobs, statistics and models. JSON equals the CLI's `--json`.",
        docs_url=None,  # these two pages load scripts from the network
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # they would record sign-in URLs
    )
    for error_type in RasidnetError, HTTPException, RequestValidationError:
        app.add_exception_handler(error_type, _handle_error)
    app.state.client, app.state.page_data = client, PageData(client)
    for router in api.router, metrics.router, pages.router:
        app.include_router(router)
    app.mount("/static", StaticFiles(packages=[(__package__, "static")]))

    @app.middleware("http")
    async def guard_request(
        request: Request, call_next: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        response = _check_access(request, access) or await call_next(request)
        for name, value in DEFAULT_HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    return app
