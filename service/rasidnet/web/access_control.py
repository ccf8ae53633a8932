"""Which requests the server accepts: the Host header check, the token and the session cookie."""

import hmac
import ipaddress
import secrets
import time
from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

SIGN_IN_CODE_LIFETIME_SECONDS = 900
COOKIE_LIFETIME_SECONDS = 30 * 86_400


def _is_equal(received: str, expected: str) -> bool:
    return hmac.compare_digest(received.encode(), expected.encode())


class AccessControl:
    """Checks requests against one token and a set of host names.

    Attributes:
        sign_in_code: The value of `token` in the URL that the server prints. A generated token is its own
            code. A configured token outlives the process and its log, so it gets a temporary code instead.
    """

    def __init__(self, token: str | None, allowed_hosts: Iterable[str]) -> None:
        self.sign_in_code = secrets.token_urlsafe(24)
        self._token = token or self.sign_in_code
        self._code_deadline = time.monotonic() + SIGN_IN_CODE_LIFETIME_SECONDS
        self._allowed_hosts = {"localhost", *map(str.lower, allowed_hosts)}
        # Browsers send a cookie to every port of a host, so it must not reveal the token.
        self._session = hmac.new(self._token.encode(), b"session", "sha256").hexdigest()

    def is_host_allowed(self, request: Request) -> bool:
        """Accept listed names and IP addresses. DNS rebinding needs a name that its author controls."""
        try:
            name = urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
            return name in self._allowed_hosts or ipaddress.ip_address(name) is not None
        except ValueError:
            return False

    def is_authenticated(self, request: Request) -> bool:
        scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return _is_equal(credentials.strip(), self._token)
        return _is_equal(request.cookies.get(self._get_cookie_name(request), ""), self._session)

    def sign_in(self, request: Request) -> Response | None:
        """If the URL has a valid `token`, return a redirect to the URL without it that sets the cookie."""
        received = request.query_params.get("token", "").strip()
        is_code_valid = _is_equal(received, self.sign_in_code) and time.monotonic() < self._code_deadline
        if not (is_code_valid or _is_equal(received, self._token)):
            return None
        url = request.url.remove_query_params("token")
        # One leading slash: a browser reads "//name" as another host.
        location = "/" + url.path.lstrip("/\\") + (f"?{url.query}" if url.query else "")
        response = RedirectResponse(location, status_code=303)
        response.set_cookie(
            self._get_cookie_name(request),
            self._session,
            max_age=COOKIE_LIFETIME_SECONDS,
            httponly=True,
            samesite="lax",
            secure=url.scheme == "https",
        )
        return response

    @staticmethod
    def _get_cookie_name(request: Request) -> str:
        """Include the server's port, so that two dashboards on one host do not sign each other out."""
        return f"rasidnet-{request.scope['server'][1]}"
