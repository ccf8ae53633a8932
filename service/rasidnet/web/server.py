"""Starts the dashboard's HTTP server."""

import contextlib
import contextvars
import ctypes
import os
import platform
import socket
from collections.abc import Iterable

import uvicorn

from rasidnet.client import Client
from rasidnet.errors import InputError
from rasidnet.option_names import format_option
from rasidnet.web.access_control import AccessControl
from rasidnet.web.app import create_app

SHUTDOWN_TIMEOUT_SECONDS = 2
KEEP_ALIVE_SECONDS = 30  # well above the pages' refresh interval, so that a request never meets the close
_M_ARENA_MAX = -8  # from glibc's malloc.h


def limit_malloc_arenas() -> None:
    """Make new threads share the existing heap.

    By default glibc gives threads up to 8 arenas per core, and each arena retains its peak memory.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def _create_listener(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        raise InputError(
            f"Cannot listen on {host!r}, port {port}: {getattr(error, 'strerror', None) or error}. "
            f"Choose another {format_option('host')} or {format_option('port')}."
        ) from None


def run_server(client: Client, host: str, port: int, allowed_hosts: Iterable[str]) -> None:
    """Print the sign-in URL, and serve until SIGINT or SIGTERM."""
    limit_malloc_arenas()
    access = AccessControl(
        os.environ.get("RASIDNET_SERVE_TOKEN"), [host, socket.gethostname(), *allowed_hosts]
    )
    config = uvicorn.Config(
        create_app(client, access),
        access_log=False,  # a sign-in URL holds the token
        log_config=None,
        server_header=False,
        ws="none",
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )
    with _create_listener(host, port) as listener, contextlib.suppress(KeyboardInterrupt):
        # Connections inherit this. Without it, each response's body waits 40 ms for a delayed ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        name = socket.gethostname() if host in {"0.0.0.0", "::", ""} else f"[{host}]" if ":" in host else host
        print(f"http://{name}:{listener.getsockname()[1]}/?token={access.sign_in_code}", flush=True)
        # In an empty context, `format_option` spells options as query parameters, not as the CLI's flags.
        contextvars.Context().run(uvicorn.Server(config).run, [listener])
