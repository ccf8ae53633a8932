"""What the service's benchmarks share: private servers, and timing whole `rasidnet` processes."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from deploy.servers import LOOPBACK, Postgres, Redis

RASIDNET = [str(Path(sys.executable).with_name("rasidnet"))]


class Timing(NamedTuple):
    seconds: float
    megabytes: float  # the largest process's peak
    out: str


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="rasidnet-") as directory:
        yield Path(directory)


@contextmanager
def start_servers(host: str = LOOPBACK) -> Iterator[tuple[Postgres, Redis]]:
    """With PostgreSQL's default durability."""
    with (
        create_temporary_directory() as a,
        create_temporary_directory() as b,
        Postgres(a, host=host) as postgres,
        Redis(b, host=host) as redis,
    ):
        yield postgres, redis


def build_environment(db: str | Path, redis: Redis | None = None) -> dict[str, str]:
    return os.environ | {"RASIDNET_DATABASE_URL": str(db), "RASIDNET_BROKER_URL": redis.url if redis else ""}


def time_command(command: list, env: dict[str, str] | None = None, keep: bool = True) -> Timing:
    # Through GNU time: a child's own peak would include the memory of the process that forked it.
    with tempfile.NamedTemporaryFile("r") as peak:
        measured = ["time", "--format=%M", f"--output={peak.name}", *map(str, command)]
        out = subprocess.PIPE if keep else subprocess.DEVNULL
        started = time.perf_counter()
        done = subprocess.run(measured, env=env, stdout=out, stderr=subprocess.PIPE, text=True)
        seconds = time.perf_counter() - started
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stderr}")
        return Timing(seconds, int(peak.read()) / 1024, done.stdout or "")


def time_cli(*arguments: object, env: dict[str, str] | None = None, keep: bool = True) -> Timing:
    return time_command([*RASIDNET, *arguments], env, keep)


@contextmanager
def start_worker(env: dict[str, str], slots: int) -> Iterator[subprocess.Popen]:
    command = [*RASIDNET, "worker", "--concurrency", str(slots)]
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()
