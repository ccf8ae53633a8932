"""Real `rasidnet` processes, and waiting for what they do."""

import contextlib
import os
import secrets
import signal
import subprocess
import sys
import time

import psutil

from rasidnet import Client, Unavailable

TIMEOUT_SECONDS = 120  # reached only by a failing test


def wait_until(condition, get_diagnostics=lambda: ""):
    """Poll `condition` and return its first true value."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(Unavailable):
            if value := condition():
                return value
        time.sleep(0.05)
    raise AssertionError(f"condition still false after {TIMEOUT_SECONDS} s\n{get_diagnostics()}")


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def list_fingerprints(client, job):
    return [(run.seed, run.state, run.fingerprint) for run in client.runs(job)]


def compute_expected_fingerprints(seeds):
    """Return what `list_fingerprints` must give for a `paced` job on parity-4, computed in this process."""
    from rasidnet.execution.trainer import Trainer
    from rasidnet.planning.planner import plan_job

    plan = plan_job("parity-4", {"settings": {"iterations": 200}})
    trainer = Trainer(plan.job, plan.data)
    return [(seed, "done", trainer.train(plan.job.variants[0], seed)[0].fingerprint) for seed in range(seeds)]


def wait_for_first_job(client: Client):
    return wait_until(client.jobs)[0].job


class CliProcess:
    """A command in its own process group. `before` is Python code that runs first, to inject a fault."""

    def __init__(self, log_directory, arguments, before="", env=None):
        self._log = log_directory / f"{arguments[0]}-{secrets.token_hex(3)}.log"
        code = f"{before}\nfrom rasidnet_cli.main import main\nmain()"
        with self._log.open("wb") as log:
            self.process = psutil.Popen(
                [sys.executable, "-c", code, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | (env or {}),
                start_new_session=True,
            )

    @property
    def log(self):
        return self._log.read_text()

    def children(self):
        return self.process.children(recursive=True)

    def signal_group(self, number):
        os.killpg(self.process.pid, number)

    def wait(self):
        return self.process.wait(TIMEOUT_SECONDS)

    def wait_for_log(self, text):
        return wait_until(lambda: text in self.log, lambda: self.log)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            self.signal_group(signal.SIGKILL)
        self.wait()
        print(self.log)  # shown if the test fails
