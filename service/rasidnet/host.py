"""Properties of the local machine."""

import getpass
import math
import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

# A slot is single-threaded, so the thread pools of numerical libraries only slow its start-up.
SINGLE_THREAD_ENV = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
MAX_CONCURRENCY = 1024
DEFAULT_HANG_TIMEOUT_SECONDS = 900.0  # without a checkpoint, before a training process is killed
HANG_TIMEOUT_ENV_VAR = "RASIDNET_HANG_TIMEOUT"


def _read_quota(*paths: Path) -> float:
    """Return quota / period from files that contain those two numbers, or infinity if there is no quota."""
    try:
        quota, period = (int(field) for path in paths for field in path.read_text().split())
    except OSError, ValueError:  # "max" is no number
        return math.inf
    return quota / period if quota > 0 else math.inf


def read_cgroup_cpu_quota(root: str | Path = "/") -> float:
    """Return the lowest CPU quota of this process's cgroups and their ancestors, in cores, or infinity."""
    from pathlib import Path, PurePosixPath  # slow to import, and `--help` imports this module

    root = Path(root)
    try:
        entries = [line.split(":", 2) for line in (root / "proc/self/cgroup").read_text().splitlines()]
    except OSError:
        return math.inf
    quotas = [math.inf]
    for _, controllers, path in entries:
        group = PurePosixPath(path.lstrip("/"))
        for ancestor in (group, *group.parents):
            if not controllers:  # cgroup version 2
                quotas.append(_read_quota(root / "sys/fs/cgroup" / ancestor / "cpu.max"))
            elif "cpu" in controllers.split(","):
                directory = root / "sys/fs/cgroup/cpu" / ancestor
                quotas.append(_read_quota(directory / "cpu.cfs_quota_us", directory / "cpu.cfs_period_us"))
    return min(quotas)


def get_cpu_count() -> int:
    """Return `PYTHON_CPU_COUNT` if set, else the CPUs that the affinity mask and the cgroup quota allow."""
    count = os.process_cpu_count() or 1
    override = sys._xoptions.get("cpu_count", os.environ.get("PYTHON_CPU_COUNT", ""))
    if not str(override).isdigit():
        count = math.ceil(min(count, read_cgroup_cpu_quota()))
    return min(count, MAX_CONCURRENCY)


def get_hostname() -> str:
    import socket  # slow to import, and `--help` imports this module

    return socket.gethostname()


def generate_worker_id() -> str:
    return f"{'-'.join(get_hostname().split())}-{os.urandom(3).hex()}"


def get_username() -> str:
    try:
        return getpass.getuser()
    except OSError:  # containers often use a UID that has no passwd entry
        return str(os.getuid()) if hasattr(os, "getuid") else "unknown"
