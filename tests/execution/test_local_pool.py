"""`rasidnet run`: real processes on SQLite."""

import os
import selectors
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from rasidnet import Client
from tests.processes import (
    compute_expected_fingerprints,
    has_exited,
    list_fingerprints,
    wait_for_first_job,
    wait_until,
)

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("paced")]
RUN_PACED_JOB = ("run", "parity-4", "--method", "paced")


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_interrupt_stops_children_and_job_resumes(spawn, cli, signal_number):
    client = Client()
    running = spawn(
        *RUN_PACED_JOB,
        "--set",
        "seconds=0.1",
        "--set",
        "faulty_seed=15",
        "--set",
        "disable_fault_path=go",
        "--processes",
        2,
    )
    job = wait_for_first_job(client)
    wait_until(lambda: client.status(job).done >= 2)
    children = running.children()
    running.signal_group(signal_number)
    running.wait()
    wait_until(lambda: all(map(has_exited, children)))
    assert "Traceback" not in running.log
    assert (f"rasidnet resume {job}" in running.log) == (signal_number == signal.SIGINT)
    assert f"rasidnet resume {job}" in cli("status", job).out

    before = [run for run in client.runs(job) if run.state == "done"]
    Path("go").touch()
    cli("resume", job)
    assert list_fingerprints(client, job) == compute_expected_fingerprints(20)
    assert set(before) < set(client.runs(job))


def test_resume_revokes_lease_of_crashed_process(spawn, cli):
    client = Client()
    running = spawn(
        *RUN_PACED_JOB, "--set", "faulty_seed=0", "--set", "disable_fault_path=go", "--processes", 1
    )
    job = wait_for_first_job(client)
    wait_until(lambda: client.status(job).running)
    running.process.suspend()
    for process in [*running.children(), running.process]:
        process.kill()
    with closing(sqlite3.connect("rasidnet.db")) as db, db:
        assert db.execute("UPDATE leases SET expires_at = expires_at + 3600").rowcount == 1
    Path("go").touch()
    cli("resume", job)
    assert list_fingerprints(client, job) == compute_expected_fingerprints(20)


@pytest.mark.parametrize(
    ("fault_type", "message"), [("crash", "died 3 times"), ("raise", "ZeroDivisionError: injected fault")]
)
def test_failing_run_is_only_error_and_resume_retries_it(cli, fault_type, message):
    failed = cli(
        *RUN_PACED_JOB,
        "--set",
        "faulty_seed=11",
        "--set",
        f"fault_type={fault_type}",
        "--set",
        "disable_fault_path=go",
        "--json",
        status=1,
    )
    job, expected = failed.json()["job"], compute_expected_fingerprints(20)
    assert message in failed.err
    assert failed.json()["variants"][0]["success_rate"] is None
    assert list_fingerprints(Client(), job) == [*expected[:11], (11, "error", None), *expected[12:]]
    Path("go").touch()
    cli("resume", job)
    assert list_fingerprints(Client(), job) == expected


def test_cancel_stops_a_local_job(spawn, cli):
    running = spawn(*RUN_PACED_JOB, "--set", "seconds=600", "--processes", 1)
    job = wait_for_first_job(Client())
    wait_until(lambda: Client().status(job).running)
    children = running.children()
    cli("cancel", job)
    assert running.wait() == 1
    assert all(map(has_exited, children))


def test_job_survives_sqlite_lock_timeout(spawn):
    client = Client()
    short_timeout = "import rasidnet.store.database as d\nd.SQLITE_BUSY_TIMEOUT_SECONDS = 0.05"
    running = spawn(
        *RUN_PACED_JOB, "--set", "seconds=0.02", "--seeds", 300, "--processes", 2, before=short_timeout
    )
    job = wait_for_first_job(client)
    wait_until(lambda: client.status(job).done)
    with closing(sqlite3.connect("rasidnet.db", timeout=60)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM runs")
        running.wait_for_log("locked by another program")
    wait_until(lambda: client.runs(job) and client.stats(job).state == "done")
    assert running.wait() == 0
    assert list_fingerprints(client, job) == compute_expected_fingerprints(300)


def test_full_disk_reports_error_and_keeps_database_intact(spawn, cli):
    Client().run("parity-4", method="paced", seeds=1, processes=1)  # caches the kernels first
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))"
    running = spawn(*RUN_PACED_JOB, "--seeds", 1000, "--name", "large", before=limit)
    assert running.wait() == 1
    assert "free space" in running.log
    assert "Traceback" not in running.log
    with closing(sqlite3.connect("rasidnet.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    cli("resume", "large")
    assert list_fingerprints(Client(), "large") == compute_expected_fingerprints(1000)


def test_script_needs_no_main_guard():
    Path("script.py").write_text(
        "import rasidnet\nprint('started')\n"
        "print(rasidnet.Client().run('parity-3', seeds=4, processes=2).state)\n"
    )
    ran = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=True)
    assert ran.stdout == "started\ndone\n"


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no CPU affinity")
def test_pool_size_follows_cpu_affinity(spawn):
    one_core = "import os\nos.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    running = spawn(*RUN_PACED_JOB, "--set", "seconds=600", before=one_core)
    job = wait_for_first_job(Client())
    wait_until(lambda: Client().status(job).running)
    assert len(running.children()) == 1


def test_machine_fault_stops_run_and_leaves_runs_queued(cli, monkeypatch):
    monkeypatch.setenv("PACED_MACHINE_FAULT", "OSError")
    assert "injected machine fault" in cli(*RUN_PACED_JOB, "--name", "job", "--processes", 1, status=1).err
    assert Client().status("job").queued == 20


def test_run_needs_no_posix_only_call(cli, monkeypatch):
    for owner, name in (
        (os, "uname"),
        (os, "getuid"),
        (os, "fork"),
        (os, "killpg"),
        (selectors, "DefaultSelector"),
    ):
        monkeypatch.delattr(owner, name)
    monkeypatch.setenv("USERNAME", "tester")  # as on Windows
    cli(*RUN_PACED_JOB, "--processes", 1)
