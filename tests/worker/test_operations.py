"""Job operations on a running cluster."""

import signal
from pathlib import Path

from tests.processes import wait_until


def test_cancel_stops_a_long_run_and_resume_finishes_the_job(cluster, cli):
    job = cluster.submit_job(seeds=4, faulty_seed=1, disable_fault_path="resumed")
    cluster.start_worker()
    cluster.wait_until_running(job)
    assert cli("cancel", job, *cluster.urls).out == "Cancelled 3 runs.\n"
    assert cli("wait", job, "--json", *cluster.urls, status=1).json()["state"] == "cancelled"
    cluster.assert_job_completes(cluster.submit_job(seeds=2))  # so the only slot is free again

    Path("resumed").touch()
    assert cli("resume", job, "--seeds", 6, "--json", *cluster.urls).json()["mode"] == "queued"
    cluster.assert_job_completes(job)


def test_long_run_releases_rest_of_batch(cluster):
    job = cluster.submit_job(seeds=200, seconds=0, faulty_seed=100)
    cluster.start_worker(slots=2)
    wait_until(lambda: cluster.client.status(job).done == 199)
    cluster.client.delete(job)
    assert cluster.list_lease_pids() == []


def test_small_job_is_not_starved_by_large_job(cluster):
    large_job = cluster.submit_job(seeds=100_000)
    cluster.start_worker(slots=2)
    wait_until(lambda: cluster.client.status(large_job).runs_per_second)
    assert cluster.client.status(large_job).seconds_left > 1000
    cluster.assert_job_completes(cluster.submit_job(seeds=5))


def test_sigint_during_wait_leaves_job_queued(cluster):
    job = cluster.submit_job()
    waiter = cluster.spawn("wait", job, *cluster.urls)
    waiter.wait_for_log("No worker is running")
    waiter.signal_group(signal.SIGINT)
    assert waiter.wait() == 130
    assert "continues" in waiter.log
    assert cluster.client.status(job).state == "queued"


def test_worker_on_another_database_is_diagnosed(cluster, make_cluster, redis, tmp_path, cli):
    other_cluster = make_cluster(str(tmp_path / "other.db"), redis.url)
    job, worker = cluster.submit_job(), other_cluster.start_worker()
    worker.wait_for_log("submitted to another database")
    assert "other.db" in cli("status", job, *cluster.urls).out
    assert "use another database" in cli("doctor", *cluster.urls, status=1).out
    assert cluster.client.status(job).done == 0
    other_cluster.assert_job_completes(other_cluster.submit_job(seeds=3))  # on SQLite


def test_celery_environment_variables_are_ignored(cluster, monkeypatch, cli, tmp_path):
    for name in "BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL":
        monkeypatch.setenv(f"CELERY_{name}", "memory://")
    monkeypatch.setenv("CELERY_RESULT_BACKEND", f"file://{tmp_path}/missing")
    job = cluster.submit_job(seeds=3)
    assert cli("workers", "--json", *cluster.urls).json() == []
    cluster.start_worker()
    cluster.assert_job_completes(job)
    assert cli("workers", "--json", *cluster.urls).json()[0]["slots"] == 1
    assert all(check["ok"] for check in cli("doctor", "--json", *cluster.urls).json())


def test_workers_ignore_local_job_until_queued(cluster):
    job = cluster.client.run("parity-4", method="paced", seeds=2, processes=1).job
    cluster.client.resume(job, seeds=5, local=False)
    assert cluster.client.status(job).done == 2
    cluster.client.resume(job, local=True, processes=1)
    cluster.assert_job_completes(job)
    cluster.client.resume(job, seeds=8, local=False)
    cluster.start_worker()
    cluster.assert_job_completes(job)
