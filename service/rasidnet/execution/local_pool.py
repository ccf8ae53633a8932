"""Trains jobs on this machine's cores, without a broker. Uses no call that only POSIX systems have."""

import contextlib
import json
import logging
import os
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, Self

from rasidnet import host
from rasidnet.errors import InputError, RasidnetError
from rasidnet.execution.process_config import ProcessConfig
from rasidnet.execution.slot_monitor import SlotMonitor
from rasidnet.execution.slot_table import SlotTable
from rasidnet.option_names import format_option
from rasidnet.store import leases, run_counts
from rasidnet.store.database import Database
from rasidnet.store.retry import retry_while_unavailable

# Called periodically with the (first) job's ID, the number of finished runs and the number of all runs.
type ProgressCallback = Callable[[str, int, int], None]

LEASE_SECONDS = 20.0
_POLL_INTERVAL_SECONDS = 0.25
_SHUTDOWN_TIMEOUT_SECONDS = 5.0
_MAX_STARTUP_FAILURES = 10  # exits of processes that held no lease, in one call of `train`
_CHILD_SCRIPT = """
from rasidnet.execution import process_setup
process_setup.defer_garbage_collection()
from rasidnet.execution import pool_process
pool_process.main()
"""

log = logging.getLogger(__name__)


def _read_hang_timeout() -> float:
    text = os.environ.get(host.HANG_TIMEOUT_ENV_VAR) or host.DEFAULT_HANG_TIMEOUT_SECONDS
    with contextlib.suppress(ValueError):
        if (seconds := float(text)) >= 1:
            return seconds
    raise InputError(f"{host.HANG_TIMEOUT_ENV_VAR} must be a number of seconds >= 1, got {text!r}.")


class LocalPool:
    """A context manager. Entering it starts one process, which initialises while the caller reads the data.

    Raises:
        InputError: If `processes` or RASIDNET_HANG_TIMEOUT is out of range.
    """

    def __init__(self, db: Database, processes: int | None) -> None:
        if processes is not None and not 1 <= processes <= host.MAX_CONCURRENCY:
            raise InputError(
                f"{format_option('processes')} must be from 1 to {host.MAX_CONCURRENCY}, got {processes}."
            )
        self._db, self._size = db, processes or host.get_cpu_count()
        self._processes: dict[int, Any] = {}  # by slot index
        self._records: queue.SimpleQueue[tuple[int, str]] = queue.SimpleQueue()
        self._logged_warnings: set[str] = set()
        self._job_ids: Sequence[str] = ()
        self._exit_count = 0
        self._hang_timeout = _read_hang_timeout()

    def __enter__(self) -> Self:
        self._table = SlotTable(self._size)
        self._config = ProcessConfig(
            db_url=self._db.address.url_with_password,
            worker_id=host.generate_worker_id(),
            lease_seconds=LEASE_SECONDS,
            slot_count=self._size,
            slot_table_name=self._table.name,
        )
        self._monitor = SlotMonitor(
            self._db,
            self._table,
            self,
            lease_seconds=LEASE_SECONDS,
            hang_timeout=self._hang_timeout,
        )
        self._start_process(0)
        self._monitor.start()
        return self

    def __exit__(self, *_: object) -> None:
        """If a job is in progress, let the processes commit their finished runs, and release the others."""
        self._monitor.request_stop()
        deadline = time.monotonic() + (_SHUTDOWN_TIMEOUT_SECONDS if self._job_ids else 0.0)
        for process in self._processes.values():
            process.stdin.close()
        for process in self._processes.values():
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(0.0, deadline - time.monotonic()))
            process.kill()
        for process in self._processes.values():
            process.wait()
        self._table.unlink()
        if self._job_ids:
            with contextlib.suppress(RasidnetError):
                leases.release_worker_leases(self._db, self._config.worker_id)

    def is_process_alive(self, index: int, pid: int) -> bool:
        process = self._processes.get(index)
        return process is not None and process.poll() is None

    def kill_process(self, index: int, pid: int) -> None:
        self._processes[index].kill()

    def train(self, job_ids: Sequence[str], progress: ProgressCallback | None) -> None:
        """Train the jobs until each has no pending run or is queued for workers. May be called repeatedly.

        Raises:
            RasidnetError: If this machine cannot train the runs or store their results.
        """
        self._exit_count = self._monitor.crash_count = 0
        self._assign_jobs(job_ids)
        while retry_while_unavailable(lambda: self._poll_jobs(progress), warn=self._warn_once):
            self._read_log_records()
        self._assign_jobs(())

    def _assign_jobs(self, job_ids: Sequence[str]) -> None:
        self._job_ids = job_ids
        for process in self._processes.values():
            self._send_job_ids(process)

    def _send_job_ids(self, process: Any) -> None:
        with contextlib.suppress(OSError):  # the process has exited
            os.write(process.stdin.fileno(), json.dumps(list(self._job_ids)).encode() + b"\n")

    def _poll_jobs(self, progress: ProgressCallback | None) -> bool:
        """Report progress and start the processes that are needed. Return whether runs are pending."""
        counts = run_counts.count_runs_by_job(self._db, self._job_ids, local_only=True).values()
        pending_count, total = sum(pending for pending, _ in counts), sum(total for _, total in counts)
        if progress and total:
            progress(self._job_ids[0], total - pending_count, total)
        for index in range(min(self._size, pending_count)):
            process = self._processes.get(index)
            # A slot is vacant once the monitor has recorded the exit of its process.
            if process is None or (process.poll() is not None and not self._table.copy_state(index).pid):
                if process is not None:
                    self._count_exit(process)
                self._send_job_ids(self._start_process(index))
        return pending_count > 0

    def _count_exit(self, process: Any) -> None:
        process.stdin.close()
        self._exit_count += 1
        if self._exit_count - self._monitor.crash_count >= _MAX_STARTUP_FAILURES:
            raise RasidnetError(
                f"Training processes exit at start-up with status {process.returncode}. Reinstall rasidnet."
            )

    def _start_process(self, index: int) -> Any:
        """Start a new interpreter, which does not import the caller's script."""
        process = self._processes[index] = subprocess.Popen(
            [sys.executable, "-P", "-c", _CHILD_SCRIPT, str(index)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | self._config.build_environment() | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C reaches only the parent; ignored on Windows
        )
        threading.Thread(target=self._forward_log_records, args=[process.stdout], daemon=True).start()
        return process

    def _forward_log_records(self, pipe: Any) -> None:
        with pipe:
            for line in pipe:
                with contextlib.suppress(ValueError):  # output of an interpreter's start-up hooks
                    self._records.put(json.loads(line))

    def _read_log_records(self) -> None:
        """Wait up to the poll interval for a record, and handle all that have arrived."""
        timeout = _POLL_INTERVAL_SECONDS
        with contextlib.suppress(queue.Empty):
            while True:
                level, message = self._records.get(timeout=timeout)
                if level >= logging.ERROR:
                    raise RasidnetError(message)
                if level >= logging.WARNING:
                    self._warn_once(message)
                timeout = 0.0

    def _warn_once(self, message: str) -> None:
        if message not in self._logged_warnings:
            self._logged_warnings.add(message)
            log.warning("%s", message)
