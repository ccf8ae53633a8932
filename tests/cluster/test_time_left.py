import time

import pytest
from sqlalchemy import literal, update

from rasidnet.cluster import status
from rasidnet.store import jobs, schema
from rasidnet.store.database import Database
from tests.analysis.factories import insert_fake_job, make_run


@pytest.mark.parametrize(
    ("ages", "runs_per_second"),
    [
        ([3604, 3603, 3602, 3601, 3, 2, 1], 2 / 3),  # resumed after an hour
        ([3604, 3603, 3602, 3601], None),  # resumed, with no new result yet
        ([103, 102, 101, 100, 1], None),
        ([40, 30, 20, 10], 3 / 40),  # a loaded machine is slow, not paused
    ],
)
def test_throughput_excludes_pauses(monkeypatch, ages, runs_per_second):
    job_id = insert_fake_job("rasidnet.db", [make_run(cpu_seconds=1)] * len(ages) + ["queued"] * 100)
    db = Database("rasidnet.db")
    monkeypatch.setattr(status, "diagnose_stalled_job", lambda *_: None)
    db.now = literal(now := time.time())
    with db.begin_write() as connection:
        for seed, age in enumerate(ages):
            connection.execute(
                update(schema.results).where(schema.results.c.seed == seed).values(finished_at=now - age)
            )
    job_status = status.get_job_status(db, jobs.get_job(db, job_id), None)
    assert job_status.runs_per_second == pytest.approx(runs_per_second)
    assert job_status.seconds_left == pytest.approx(runs_per_second and 100 / runs_per_second)
