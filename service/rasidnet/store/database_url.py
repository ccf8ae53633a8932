"""Parses the database URL, and formats it without its password."""

import os
import re
import socket
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from rasidnet.errors import InputError

URL_FORMAT_HINT = "Give a file's path, sqlite:///PATH or postgresql://USER:PASSWORD@HOST/NAME."
# libpq's form for several hosts: postgresql://USER@HOST1:PORT1,HOST2:PORT2/NAME
_HOST_LIST_PATTERN = re.compile(
    r"(?P<prefix>[\w+]+://(?:[^@]*@)?)(?P<hosts>[^@/?]*,[^@/?]*)(?P<suffix>[/?].*)?"
)
_HOST_PATTERN = re.compile(r"\[?(?P<host>.*?)\]?(?::(?P<port>\d+))?")


@dataclass(frozen=True, repr=False)
class DatabaseUrl:
    url: URL

    @property
    def file(self) -> Path | None:
        return Path(self.url.database or "") if self.url.drivername == "sqlite" else None

    @property
    def url_with_password(self) -> str:
        """The URL for a child process. Never print it."""
        return str(self.file or self.url.render_as_string(hide_password=False))

    @property
    def host_qualified_name(self) -> str:
        """The name with this machine's host name, since a path or `localhost` depends on the machine."""
        return f"{self}, as seen from {socket.gethostname()}"

    def __str__(self) -> str:
        query = {name: self.url.query[name] for name in ("host", "port") if name in self.url.query}
        return str(
            self.file or unquote(self.url.set(drivername="postgresql", query=query).render_as_string())
        )


def _parse_server_url(text: str) -> URL:
    """Parse `text`, moving a list of hosts into the query, where SQLAlchemy accepts it."""
    if not (match := _HOST_LIST_PATTERN.fullmatch(text)):
        return make_url(text)
    addresses = [_HOST_PATTERN.fullmatch(address) for address in match["hosts"].split(",")]
    hosts = ",".join(address["host"] for address in addresses if address)
    ports = ",".join(address["port"] or "5432" for address in addresses if address)
    return make_url(match["prefix"] + (match["suffix"] or "")).update_query_dict(
        {"host": hosts, "port": ports}
    )


def parse_database_url(location: str | os.PathLike[str]) -> DatabaseUrl:
    """Parse a file path, a sqlite:// URL or a postgresql:// URL with one or more hosts.

    Raises:
        InputError: If `location` is invalid. The message omits it, as it may contain a password anywhere.
    """
    text = os.fspath(location)
    if "://" in text:
        try:
            url = _parse_server_url(text)
        except ArgumentError, ValueError:
            raise InputError(f"The database URL cannot be read. {URL_FORMAT_HINT}") from None
        backend = url.get_backend_name()
        if backend in ("postgresql", "postgres"):
            if "@" in f"{url.host}{url.database}":
                raise InputError("The database URL has a second @. Write an @ in a password as %40.")
            if "password=" in f"{url.username}{url.host}{url.database}".lower():
                raise InputError(
                    "The database URL's options must start with ?, as in NAME?password=PASSWORD."
                )
            if not all(re.fullmatch(r"[\d,]*", ports) for ports in url.normalized_query.get("port", ())):
                raise InputError("The database URL's option `port` must be a number, or one for each host.")
            return DatabaseUrl(url.set(drivername="postgresql+psycopg"))
        if backend != "sqlite":
            raise InputError(f"{backend!r} databases are not supported. {URL_FORMAT_HINT}")
        text = url.database or ""
    elif ("@" in text and ":" in text.partition("@")[0]) or "password=" in text:
        raise InputError(f"The database URL has no scheme. {URL_FORMAT_HINT}")
    if text in ("", ":memory:"):
        raise InputError(
            f"The database must be a file or a server, since processes share it. {URL_FORMAT_HINT}"
        )
    return DatabaseUrl(URL.create("sqlite", database=str(Path(text).expanduser().absolute())))
