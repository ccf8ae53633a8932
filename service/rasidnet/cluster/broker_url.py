"""Parses the broker URL, and formats it without its password."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from rasidnet.errors import InputError

URL_FORMAT_HINT = "Give redis://:PASSWORD@HOST:PORT/0, or rediss://… for TLS."
TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")


@dataclass(frozen=True, kw_only=True, repr=False)
class BrokerUrl:
    host: str
    port: int
    database_index: int
    username: str | None
    password: str | None
    tls: dict[str, Any] | None  # keyword arguments for redis-py

    def _format_url(self, login: str) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'rediss' if self.tls else 'redis'}://{login}{host}:{self.port}/{self.database_index}"

    @property
    def url_with_password(self) -> str:
        """The URL for Celery. Never print it."""
        login = ":".join(quote(part or "", safe="") for part in (self.username, self.password))
        return self._format_url(f"{login}@" if self.password else "")

    def __str__(self) -> str:
        return self._format_url("")


def _build_tls_options(options: dict[str, str]) -> dict[str, Any]:
    """Verify certificates unless `ssl_cert_reqs=none`; Celery's default accepts any certificate."""
    verify = options.get("ssl_cert_reqs", "").lower().removeprefix("cert_") != "none"
    files = {name: options[name] for name in TLS_FILES if name in options}
    return files | {"ssl_cert_reqs": "required" if verify else "none", "ssl_check_hostname": verify}


def parse_broker_url(text: str) -> BrokerUrl:
    """Parse a redis:// or rediss:// URL.

    Raises:
        InputError: If `text` is invalid. The message omits `text`, which may contain a password anywhere.
    """
    parse_error = InputError(
        f"The broker URL cannot be read. {URL_FORMAT_HINT} Write / ? # @ in a password as %2F %3F %23 %40."
    )
    try:
        url = urlsplit(text.strip())
        port, database_index = url.port or 6379, int(url.path.strip("/") or 0)
    except ValueError:
        raise parse_error from None
    if url.scheme not in ("redis", "rediss"):
        raise InputError(f"The broker must be Redis. {URL_FORMAT_HINT}")
    if not url.hostname or url.fragment or "@" in url.query:
        raise parse_error
    options = dict(parse_qsl(url.query))
    allowed_options = (*TLS_FILES, "ssl_cert_reqs") if url.scheme == "rediss" else ()
    if not set(options) <= set(allowed_options):
        raise InputError(
            f"The broker URL takes options only with rediss://: {', '.join(TLS_FILES)}, ssl_cert_reqs."
        )
    if url.username and not url.password:
        raise InputError(
            f"The broker URL has a user but no password; a password follows a colon. {URL_FORMAT_HINT}"
        )
    return BrokerUrl(
        host=url.hostname,
        port=port,
        database_index=database_index,
        username=unquote(url.username or "") or None,
        password=unquote(url.password or "") or None,
        tls=_build_tls_options(options) if url.scheme == "rediss" else None,
    )
