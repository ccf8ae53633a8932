"""A failure is final only when it follows the run."""

import pytest

from rasidnet.store import leases, workers
from rasidnet.store.failures import FailureKind, RunFailure
from rasidnet.store.records import Worker
from tests.store.factories import add_job, commit_results, list_leased_runs, list_runs, make_lease_owner


@pytest.fixture
def job(db):
    return add_job(db, 1, queue="q")


def register_workers(db, worker_ids, queue="q", fault=None):
    for worker_id in worker_ids:
        fields = {"host": "h", "pid": 1, "release": "0", "engine_version": 1, "slots": 1}
        workers.update_heartbeat(db, Worker(id=worker_id, queues=[queue], trouble=fault, **fields))


def claim_run(db, job, worker_id):
    return leases.claim_batch(db, job.id, make_lease_owner(worker_id, queues=("q",)))


def fail_run(db, job, worker_id, kind=FailureKind.EXCEPTION, is_verified=False):
    """Return the run's state after it fails on `worker_id`."""
    lease = claim_run(db, job, worker_id)
    leases.record_crash(db, lease.token, list_leased_runs(lease)[0], RunFailure(kind, "failed", is_verified))
    return list_runs(db, job)[0].state


def test_failed_run_waits_for_every_other_worker(db, job):
    register_workers(db, "abcd")
    assert [fail_run(db, job, worker_id) for worker_id in "abc"] == 3 * ["queued"]
    assert claim_run(db, job, "a") is None
    assert commit_results(db, claim_run(db, job, "d"))


def test_failure_is_final_after_last_eligible_worker(db, job):
    register_workers(db, "ab")
    register_workers(db, "c", fault="disk full")
    register_workers(db, "d", queue="other")
    assert [fail_run(db, job, worker_id) for worker_id in "ab"] == ["queued", "error"]


def test_second_failure_in_verified_process_is_final(db, job):
    register_workers(db, "abc")
    assert [fail_run(db, job, worker_id, is_verified=True) for worker_id in "ab"] == ["queued", "error"]


def test_run_is_retried_when_other_worker_leaves(db, job):
    register_workers(db, "ab")
    fail_run(db, job, "a")
    workers.unregister_worker(db, "b")
    assert fail_run(db, job, "a") == "error"


def test_crash_is_final_at_third_occurrence(db, job):
    assert [fail_run(db, job, "a", FailureKind.CRASH) for _ in range(3)] == ["queued", "queued", "error"]


def test_invalid_input_is_final_at_once(db, job):
    register_workers(db, "ab")
    assert fail_run(db, job, "a", FailureKind.INVALID_INPUT) == "error"
