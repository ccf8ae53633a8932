import itertools
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rasidnet import Client, InputError
from rasidnet.analysis.sequential import is_precise_enough
from rasidnet.execution.seed_rule import compute_stage_end, compute_sufficient_seed_count
from tests.analysis.factories import insert_fake_job, make_run

OPTIONS = {"settings": {"architecture": "5:1:1", "iterations": [1, 150, 600]}, "until_width": 0.25}


def find_stopping_count(successes, width):
    """The reference: check the interval after every seed."""
    totals = enumerate(itertools.accumulate(successes), 1)
    return next((n for n, k in totals if is_precise_enough(k, n, width)), len(successes))


@given(st.randoms(use_true_random=True), st.floats(0, 1), st.floats(0.08, 0.9), st.integers(1, 700))
def test_staged_stopping_matches_per_seed_stopping(random, rate, width, max_run_count):
    successes = [random.random() < rate for _ in range(max_run_count)]
    run_count = 0
    while (end := compute_stage_end(width, sum(successes[:run_count]), run_count, max_run_count)) > run_count:
        run_count = end
    assert run_count == find_stopping_count(successes, width) <= compute_sufficient_seed_count(width, 10**6)


def check_stopping_counts(client, job):
    run_counts = []
    for variant in client.stats(job).variants:
        successes = [run.outcome == "goal" for run in client.runs(job, variant=variant.name)]
        assert len(successes) == find_stopping_count([*successes, True], 0.25)
        assert variant.interval[1] - variant.interval[0] <= 0.25
        run_counts.append(len(successes))
    assert len(set(run_counts)) > 1


@pytest.mark.integration
def test_local_job_stops_variants_and_resume_raises_the_maximum():
    client = Client()
    job = client.run("parity-5", seeds=20, processes=2, **OPTIONS).job
    assert max(run.seed for run in client.runs(job)) == 19
    assert client.resume(job, seeds=500, processes=1).state == "done"
    check_stopping_counts(client, job)
    client.copy(job, "copy.db")
    assert Client("copy.db").runs(job) == client.runs(job)


def test_workers_stop_variants_in_seed_order(postgres, redis):
    database_url = postgres.new_database()
    client = Client(database_url, redis.url)
    job = client.submit("parity-5", **OPTIONS)
    arguments = [
        "worker",
        "--concurrency",
        "2",
        "--exit-when-idle",
        "--db",
        database_url,
        "--broker",
        redis.url,
    ]
    subprocess.run([sys.executable, "-m", "rasidnet_cli", *arguments], check=True, timeout=200)
    check_stopping_counts(client, job)


def test_until_width_needs_a_goal_and_a_reachable_width():
    with pytest.raises(InputError, match="Give a larger width"):
        Client().run("gabor", until_width=1e-5)
    with pytest.raises(InputError, match="needs `goal`"):
        Client().run("gabor", goal="none", until_width=0.1)


@pytest.mark.parametrize(("test_mse", "expected_run_count"), [((1e-9, 1e-9), 13), ((1e-9, 1.0), 20)])
def test_arithmetic_problems_stop_by_their_test_criterion(db_url, test_mse, expected_run_count):
    runs = [make_run("budget", test_mse=test_mse[seed % 2]) for seed in range(13)]
    job = insert_fake_job("a.db", runs, problem="arithmetic-add", method="hybrid", until_width=0.3)
    with closing(sqlite3.connect("a.db", autocommit=True)) as connection:
        connection.execute("UPDATE jobs SET seeds = 20")
    with Client("a.db") as source, Client(db_url) as destination:
        source.copy(job, db_url)
        assert destination.status(job).runs == expected_run_count
