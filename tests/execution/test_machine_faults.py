"""How one executor classifies exceptions, in this process."""

import contextlib
from collections import Counter

import pytest

from rasidnet import RasidnetError
from rasidnet.execution import batch_executor, fault_detector, self_test
from rasidnet.execution.batch_executor import BatchExecutor
from rasidnet.execution.fault_detector import MachineFaultError
from rasidnet.execution.slot_table import SlotState
from rasidnet.planning.planner import plan_job
from rasidnet.store.database import Database
from tests.store.factories import list_runs, make_lease_owner, store_job


@pytest.fixture
def executor(paced, monkeypatch):
    monkeypatch.setattr(fault_detector, "_MIN_PAUSE_SECONDS", 60.0)
    with contextlib.closing(Database("jobs.db")) as db:
        executor = BatchExecutor(db, make_lease_owner(), SlotState())
        yield executor
        executor.stop.set()


def create_job(executor, **settings):
    plan = plan_job("parity-4", {"method": "paced", "seeds": 6, "settings": settings})
    return store_job(executor.db, plan.job)


def train_job(executor, job):
    while executor.execute_next_batch(job.id):
        pass


def count_states(executor, job):
    return Counter(run.state for run in list_runs(executor.db, job))


@pytest.mark.parametrize("error_name", ["OSError", "ImportError", "MemoryError"])
def test_environment_error_on_every_run_pauses_job(executor, monkeypatch, error_name):
    job = create_job(executor)
    monkeypatch.setenv("PACED_MACHINE_FAULT", error_name)
    with pytest.raises(MachineFaultError, match=f"{error_name}: injected"):
        train_job(executor, job)
    assert count_states(executor, job) == {"queued": 6}
    monkeypatch.delenv("PACED_MACHINE_FAULT")
    train_job(executor, other_job := create_job(executor))
    assert count_states(executor, other_job) == {"done": 6}


@pytest.mark.parametrize("seed", [0, 5])
def test_environment_error_that_follows_one_run_is_final(executor, seed):
    job = create_job(executor, faulty_seed=seed, fault_type="oserror")
    train_job(executor, job)
    assert count_states(executor, job) == {"done": 5, "error": 1}


def test_exception_in_deferred_scoring_fails_only_its_run(executor, monkeypatch):
    def score_run(run, original=batch_executor.score_run):
        return 1 / 0 if run.seed == 3 else original(run)

    monkeypatch.setattr(batch_executor, "score_run", score_run)
    monkeypatch.setattr(batch_executor, "_SCORING_INTERVAL_SECONDS", 60.0)
    train_job(executor, job := create_job(executor))
    assert [run.state for run in list_runs(executor.db, job)] == [*["done"] * 3, "error", "done", "done"]


def test_exception_is_not_final_if_self_test_fails(executor, monkeypatch):
    job = create_job(executor, faulty_seed=0, fault_type="raise")
    monkeypatch.setattr(self_test, "EXPECTED_FINGERPRINT", "0")
    with pytest.raises(MachineFaultError, match="self-test failed"):
        train_job(executor, job)
    assert count_states(executor, job) == {"queued": 6}


def test_rejected_commit_releases_runs(executor):
    job = create_job(executor)
    with executor.db.begin_write() as connection:
        connection.exec_driver_sql(
            "CREATE TRIGGER reject BEFORE INSERT ON results BEGIN SELECT RAISE(ABORT, 'injected'); END"
        )
    with pytest.raises(RasidnetError, match="injected"):
        train_job(executor, job)
    assert count_states(executor, job) == {"queued": 6}
