"""Private Redis, PostgreSQL and PgBouncer servers, for `make cluster`, the tests and the benchmarks.

Each requires a password, listens on loopback by default, and is stopped by its process ID.
"""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

import psycopg
import redis

LOOPBACK = "127.0.0.1"
STARTUP_TIMEOUT_SECONDS = 60


class ExecutableNotFoundError(Exception):
    pass


def find_executable(name: str) -> str:
    """Search PATH, then the directories in which Debian installs PostgreSQL's programs."""
    debian_paths = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin") or (debian_paths and debian_paths[-1])
    if not path:
        raise ExecutableNotFoundError(
            f"{name} is not installed. On Debian: apt-get install redis-server postgresql pgbouncer"
        )
    return str(path)


def find_free_port() -> int:
    """Return a port below the ephemeral range, so that it is still free when the server restarts."""
    while True:
        port = 10_000 + secrets.randbelow(20_000)
        with socket.socket() as probe:
            if probe.connect_ex((LOOPBACK, port)):
                return port


class Server:
    """A server process that stores its files in `directory` and reuses any that are there."""

    user: str | None = None
    stop_signal = signal.SIGTERM

    def __init__(self, directory: Path, options: Sequence[str] = (), host: str = LOOPBACK) -> None:
        self.directory, self.options, self.host, self.port = directory, options, host, find_free_port()
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._password_file = directory / "password"
        if not self._password_file.exists():
            self._password_file.write_text(secrets.token_hex(16))
        self.password = self._password_file.read_text()

    def _build_command(self) -> list[str]:
        raise NotImplementedError

    def _check_connection(self) -> None:
        raise NotImplementedError

    def start(self) -> None:
        log = self.directory / "log"
        with log.open("ab") as log_file:
            self.process = subprocess.Popen(
                self._build_command(),
                stdout=log_file,
                stderr=log_file,
                user=self.user,
                cwd=self.directory,
                start_new_session=True,
            )
        deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                return self._check_connection()
            except psycopg.OperationalError, redis.ConnectionError:
                time.sleep(0.05)
        self.stop()
        raise RuntimeError(f"{type(self).__name__} did not start:\n{log.read_text()[-1000:]}")

    def stop(self, signal_number: int | None = None) -> None:
        self.process.send_signal(signal_number or self.stop_signal)
        self.process.send_signal(signal.SIGCONT)
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


class Redis(Server):
    @property
    def url(self) -> str:
        return f"redis://:{self.password}@{self.host}:{self.port}/0"

    def client(self) -> redis.Redis:
        return redis.Redis.from_url(self.url)

    def _build_command(self) -> list[str]:
        # The password goes in a file, because other users can read a command line. Persistence is off.
        settings = self.directory / "redis.conf"
        settings.write_text(f'bind {self.host}\nport {self.port}\nrequirepass {self.password}\nsave ""\n')
        return [find_executable("redis-server"), str(settings), *self.options]

    def _check_connection(self) -> None:
        with self.client() as client:
            client.ping()


class Postgres(Server):
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL cannot run as root
    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to disconnect

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://rasidnet:{self.password}@{self.host}:{self.port}/{database}"

    def new_database(self) -> str:
        name = f"db_{secrets.token_hex(4)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _build_command(self) -> list[str]:
        data = self.directory / "data"
        if not data.exists():
            if self.user:
                shutil.chown(self.directory, self.user)
                shutil.chown(self._password_file, self.user)
            login = ["--username=rasidnet", "--auth=scram-sha-256", f"--pwfile={self._password_file}"]
            initdb = [
                find_executable("initdb"),
                str(data),
                "--encoding=UTF8",
                "--no-locale",
                "--no-sync",
                *login,
            ]
            subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, user=self.user, cwd=self.directory)
            with (data / "pg_hba.conf").open("a") as rules:
                rules.write("host all all samenet scram-sha-256\n")
        return [
            find_executable("postgres"),
            "-D",
            str(data),
            "-h",
            self.host,
            "-p",
            str(self.port),
            "-k",
            "",
            *self.options,
        ]

    def _check_connection(self) -> None:
        psycopg.connect(self.url()).close()


class PgBouncer(Server):
    """A connection pooler in transaction mode, in front of `postgres`."""

    user = Postgres.user

    def __init__(
        self, directory: Path, postgres: Postgres, host: str = LOOPBACK, pool_size: int = 10
    ) -> None:
        super().__init__(directory, host=host)
        self.postgres, self.pool_size = postgres, pool_size

    def convert_url(self, postgres_url: str) -> str:
        """Return the URL of the same database through the pooler."""
        return postgres_url.replace(
            f"@{self.postgres.host}:{self.postgres.port}/", f"@{self.host}:{self.port}/"
        )

    def _build_command(self) -> list[str]:
        if self.user:
            shutil.chown(self.directory, self.user)
        (self.directory / "users").write_text(f'"rasidnet" "{self.postgres.password}"\n')
        (self.directory / "pgbouncer.ini").write_text(
            f"[databases]\n* = host={self.postgres.host} port={self.postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = {self.host}\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\nserver_login_retry = 1\n"
            f"default_pool_size = {self.pool_size}\nmax_client_conn = 500\n"
        )
        return [find_executable("pgbouncer"), "pgbouncer.ini"]

    def _check_connection(self) -> None:
        psycopg.connect(self.convert_url(self.postgres.url())).close()
