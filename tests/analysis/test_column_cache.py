import sqlite3
from contextlib import closing

import numpy as np
import pytest
from sqlalchemy import func, select

from rasidnet import Client, InputError
from rasidnet.results import column_cache, run_columns
from rasidnet.store import result_blocks, run_arrays, schema
from rasidnet.store.database import Database
from tests.analysis.factories import insert_fake_job, make_run


def use_small_blocks(monkeypatch):
    monkeypatch.setattr(column_cache, "BLOCK_SIZE", 16)
    monkeypatch.setattr(column_cache, "MIN_NEW_RUN_COUNT", 10)
    monkeypatch.setattr(run_arrays, "HISTORY_PAGE_SIZE", 4)


def count_blocks(url):
    with closing(Database(url)) as db, db.begin_read() as connection:
        return connection.scalar(select(func.count()).select_from(schema.result_blocks))


def make_random_runs(seed, count):
    rng = np.random.default_rng(seed)
    outcomes = rng.choice(["goal", "budget", "diverged"], count).tolist()
    return [make_run(outcome, int(rng.integers(2, 999)), architecture=outcome) for outcome in outcomes]


def test_cached_stats_equal_uncached_stats_and_read_no_results(postgres, monkeypatch):
    for url in "a.db", postgres.new_database():
        job = insert_fake_job(url, make_random_runs(0, 49), make_random_runs(1, 49), first_seed=2**63 - 49)
        with Client(url) as client, monkeypatch.context() as patch:
            expected = client.stats(job), client.stats(job, test_goal=0.1)
            assert count_blocks(url) == 0
            use_small_blocks(patch)
            assert client.stats(job) == expected[0] and count_blocks(url) == 8
            patch.setattr(column_cache, "read_run_columns", None)
            assert (client.stats(job), client.stats(job, test_goal=0.1)) == expected
            client.delete(job)
        assert count_blocks(url) == 0


def test_cache_grows_as_runs_finish(monkeypatch):
    job = insert_fake_job("a.db", make_random_runs(0, 60))
    with Client("a.db") as client, closing(sqlite3.connect("a.db", autocommit=True)) as connection:
        expected = client.stats(job)
        use_small_blocks(monkeypatch)
        connection.execute(
            "CREATE TABLE withheld AS SELECT * FROM results WHERE seed IN (9, 40) OR seed > 50"
        )
        connection.execute("DELETE FROM results WHERE seed IN (SELECT seed FROM withheld)")
        for _ in range(2):
            (variant,) = client.stats(job).variants
            assert (variant.finished, variant.interim.runs, count_blocks("a.db")) == (49, 9, 4)
        connection.execute("INSERT INTO results SELECT * FROM withheld")
        assert client.stats(job) == client.stats(job) == expected


def test_unwritable_or_outdated_cache_changes_no_result(monkeypatch):
    def reject_write(*_):
        raise InputError("The database cannot be written.")

    job = insert_fake_job("a.db", make_random_runs(0, 30))
    with Client("a.db") as client:
        expected = client.stats(job)
        use_small_blocks(monkeypatch)
        with monkeypatch.context() as patch:
            patch.setattr(result_blocks, "save_blocks", reject_write)
            assert client.stats(job) == expected and count_blocks("a.db") == 0
        with monkeypatch.context() as patch:
            patch.setitem(run_columns.COLUMN_DTYPES, "evaluations", "<f4")
            client.stats(job)
        assert client.stats(job) == expected


@pytest.mark.parametrize(("pattern", "block_count"), [("+" * 20, 2), ("+" * 20 + "q", 0), ("+" * 19, 0)])
def test_prefill_caches_only_large_finished_jobs(monkeypatch, pattern, block_count):
    use_small_blocks(monkeypatch)
    monkeypatch.setattr(column_cache, "MIN_PREFILLED_RUN_COUNT", 20)
    with closing(Database("a.db")) as db:
        column_cache.prefill_cache(db, insert_fake_job("a.db", pattern))
    assert count_blocks("a.db") == block_count


def test_copy_and_upgrade_fill_the_cache(monkeypatch):
    use_small_blocks(monkeypatch)
    monkeypatch.setattr(column_cache, "MIN_PREFILLED_RUN_COUNT", 20)
    with Client("a.db") as client:
        client.copy(insert_fake_job("a.db", "+" * 20), "b.db")
        assert (count_blocks("a.db"), count_blocks("b.db")) == (0, 2)
        client.upgrade()
    assert count_blocks("a.db") == 2
