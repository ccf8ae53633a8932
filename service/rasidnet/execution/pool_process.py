"""One process of the local pool. Its slot index is its only argument.

Each line on standard input is a JSON list of the job IDs to train. The process exits when standard input
closes, which happens however the parent ends. Log records go to standard output as lines of JSON.
"""

import contextlib
import functools
import json
import logging
import os
import signal
import sys
import threading
import time

from rasidnet.errors import RasidnetError
from rasidnet.execution.batch_executor import BatchExecutor, RunsDeferredError
from rasidnet.execution.fault_detector import MachineFaultError
from rasidnet.execution.process_config import ProcessConfig
from rasidnet.execution.process_setup import freeze_imported_objects
from rasidnet.store.retry import retry_while_unavailable

_IDLE_POLL_INTERVAL_SECONDS = 0.5  # another process may still release runs
_SHUTDOWN_GRACE_SECONDS = 3.0  # for committing finished runs

log = logging.getLogger("rasidnet")


class _PipeLogHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._pipe = os.dup(1)
        os.dup2(2, 1)  # a plugin's `print` must not be parsed as a record

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(OSError):
            os.write(self._pipe, json.dumps([record.levelno, record.getMessage()]).encode() + b"\n")


class _JobLoop:
    def __init__(self, config: ProcessConfig, executor: BatchExecutor) -> None:
        self._config, self._executor = config, executor
        self._job_ids: list[str] = []
        self._input_event = threading.Event()

    def read_job_ids(self) -> None:
        for line in sys.stdin:
            self._job_ids = json.loads(line)
            self._input_event.set()
        self._config.slot_table.unlink()  # the parent cannot if it was killed
        self._executor.stop.set()
        self._input_event.set()
        time.sleep(_SHUTDOWN_GRACE_SECONDS)
        os._exit(0)

    def train_jobs(self) -> None:
        stop = self._executor.stop
        while not stop.is_set():
            self._input_event.clear()
            for job_id in self._job_ids:
                execute_batch = functools.partial(self._executor.execute_next_batch, job_id)
                with contextlib.suppress(RunsDeferredError):
                    while retry_while_unavailable(execute_batch, stop) is not None and not stop.is_set():
                        pass
            if self._job_ids:
                log.debug("idle")  # wakes the parent, in case the jobs are finished
            if not stop.is_set():
                self._input_event.wait(_IDLE_POLL_INTERVAL_SECONDS)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Windows, Ctrl-C reaches the whole console
    log.addHandler(_PipeLogHandler())
    log.setLevel(logging.DEBUG)
    freeze_imported_objects()
    config = ProcessConfig.read_from_environment()
    try:
        job_loop = _JobLoop(config, config.create_executor(int(sys.argv[1])))
    except FileNotFoundError:  # the slot table: the pool has already closed
        os._exit(0)
    threading.Thread(target=job_loop.read_job_ids, daemon=True).start()
    try:
        job_loop.train_jobs()
    except MachineFaultError as error:
        log.error("%s The runs are still queued; continue with `rasidnet resume`.", error)
    except RasidnetError as error:
        log.error("%s", error)
    os._exit(0)  # unloading Numba would delay the parent by 0.1 s
