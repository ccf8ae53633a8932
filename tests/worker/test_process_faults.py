"""Crashed, suspended and terminated workers. Each job must finish with the results of a fault-free job."""

import os
import re
import signal

import pytest

from rasidnet.engine import ENGINE_VERSION
from tests.processes import compute_expected_fingerprints, has_exited, list_fingerprints, wait_until

LONG_LEASE_SECONDS = 3600  # longer than the test timeout


def test_runs_of_killed_slot_are_requeued(cluster):
    job, worker = cluster.submit_job(), cluster.start_worker(lease=LONG_LEASE_SECONDS)
    cluster.wait_until_running(job)
    os.kill(wait_until(cluster.list_lease_pids)[0], signal.SIGKILL)
    cluster.assert_job_completes(job)
    assert "Traceback" not in worker.log


def test_runs_of_killed_worker_are_requeued(cluster):
    job, worker = cluster.submit_job(), cluster.start_worker()
    cluster.wait_until_running(job)
    children = worker.children()
    worker.process.kill()
    wait_until(lambda: all(map(has_exited, children)))
    cluster.start_worker()
    cluster.assert_job_completes(job)


def test_suspended_worker_results_are_discarded_after_lease_expiry(cluster):
    job, suspended_worker = cluster.submit_job(seeds=6, seconds=0.7), cluster.start_worker()
    cluster.wait_until_running(job)
    suspended_worker.signal_group(signal.SIGSTOP)
    other = cluster.start_worker()
    cluster.assert_job_completes(job)
    recorded = cluster.client.runs(job)
    other.process.terminate()
    other.wait()

    suspended_worker.signal_group(signal.SIGCONT)
    cluster.assert_job_completes(cluster.submit_job(seeds=3))
    assert cluster.client.runs(job) == recorded


@pytest.mark.parametrize("recipient", ["main", "group", "terminal"])
def test_terminated_worker_releases_runs(cluster, recipient):
    job, worker = (
        cluster.submit_job(seeds=3, faulty_seed=1, disable_fault_path="stopped"),
        cluster.start_worker(lease=LONG_LEASE_SECONDS),
    )
    cluster.wait_until_running(job)
    children = worker.children()
    if recipient == "main":
        worker.process.terminate()
    else:
        worker.signal_group(signal.SIGTERM if recipient == "group" else signal.SIGINT)
    assert worker.wait() == 0
    wait_until(lambda: all(map(has_exited, children)))
    assert cluster.client.status(job).running == 0
    assert cluster.client.workers() == []
    assert all(re.match(r"\d{4}-\d\d-\d\d ", line) for line in worker.log.splitlines()), worker.log

    open("stopped", "w").close()  # noqa: PTH123
    assert cluster.start_worker("--exit-when-idle").wait() == 0
    assert list_fingerprints(cluster.client, job) == compute_expected_fingerprints(3)


def test_run_longer_than_lease_is_trained_once(cluster):
    job, worker = cluster.submit_job(seeds=1, seconds=7), cluster.start_worker(slots=2, lease=2)
    owner_pids = set(wait_until(cluster.list_lease_pids))
    wait_until(lambda: owner_pids.update(cluster.list_lease_pids()) or cluster.client.status(job).finished)
    cluster.assert_job_completes(job)
    assert len(owner_pids) == 1
    assert "expired" not in worker.log


def test_crashing_run_is_only_error(cluster):
    job = cluster.submit_job(seeds=30, seconds=0, faulty_seed=17, fault_type="crash")
    cluster.start_worker(slots=2, lease=LONG_LEASE_SECONDS)
    status = wait_until(lambda: (status := cluster.client.status(job)).finished and status)
    expected = compute_expected_fingerprints(30)
    expected[17] = (17, "error", None)
    assert list_fingerprints(cluster.client, job) == expected
    assert status.state == "error"
    assert "died 3 times" in next(iter(status.errors))


def test_workers_start_concurrently_on_empty_database(cluster):
    workers = [cluster.start_worker(lease=30) for _ in range(8)]
    wait_until(lambda: len(cluster.client.workers()) == 8, lambda: "".join(worker.log for worker in workers))
    cluster.assert_job_completes(cluster.submit_job())
    assert all(worker.process.poll() is None for worker in workers)


def test_worker_ignores_job_of_other_engine_version(cluster, cli):
    job = cluster.submit_job(seeds=10)
    other = cluster.start_worker(before="import rasidnet.engine\nrasidnet.engine.ENGINE_VERSION += 1")
    wait_until(cluster.client.workers)
    assert f"(engine {ENGINE_VERSION})" in cli("status", job, *cluster.urls).out
    assert f"Job {job} is waiting" in cli("doctor", *cluster.urls, status=1).out
    cluster.start_worker()
    cluster.assert_job_completes(job)
    assert job not in other.log


def test_hung_process_is_killed_and_only_its_run_is_an_error(cluster):
    job = cluster.submit_job(seeds=6, seconds=0, faulty_seed=2, fault_type="hang")
    expected = compute_expected_fingerprints(6)
    cluster.start_worker("--hang-timeout", 3, lease=2)
    status = wait_until(lambda: (status := cluster.client.status(job)).finished and status)
    expected[2] = (2, "error", None)
    assert list_fingerprints(cluster.client, job) == expected
    assert "made no progress for 3 s" in next(iter(status.errors))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env": {"PACED_MACHINE_FAULT": "OSError"}}, "injected machine fault"),
        (
            {"before": "import rasidnet.execution.self_test as s\ns.EXPECTED_FINGERPRINT = '0'"},
            "self-test failed",
        ),
    ],
)
def test_faulty_worker_reports_cause_and_stores_no_error(cluster, cli, options, message):
    job = cluster.submit_job(seeds=30, seconds=0.02)
    cluster.start_worker(**options).wait_for_log("Not claiming runs")
    wait_until(lambda: message in (cluster.client.status(job).advice or ""))
    cluster.start_worker()
    cluster.assert_job_completes(job)


def test_suspended_idle_slot_is_replaced(cluster):
    worker = cluster.start_worker("--hang-timeout", 3)
    cluster.assert_job_completes(cluster.submit_job(seeds=1))
    for child in worker.children():
        child.suspend()
    cluster.assert_job_completes(cluster.submit_job(seeds=3))
