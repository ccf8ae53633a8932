import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sqlalchemy import func, select

from rasidnet import InputError, RasidnetError
from rasidnet.orchestration.references import find_record
from rasidnet.store import datasets, jobs, leases, run_counts, runs, schema
from rasidnet.store.failures import FailureKind, RunFailure
from rasidnet.store.records import RunCounts
from rasidnet.tabular.table import Column, Table
from tests.store.factories import add_job, commit_results, list_leased_runs, list_runs, make_lease_owner


def claim_seeds(db, job):
    return [seed for _, seed in list_leased_runs(leases.claim_batch(db, job.id, make_lease_owner()))]


def assert_counts_match_rows(db, job):
    job_runs = list_runs(db, job)
    expected = RunCounts(
        **Counter(run.state for run in job_runs), successes=sum(run.outcome == "goal" for run in job_runs)
    )
    assert sum(runs.count_runs_by_variant(db, job.id).values(), RunCounts()) == expected
    assert run_counts.list_miscounted_job_ids(db) == []


def test_batch_size_starts_at_one_and_follows_measured_duration(db):
    job = add_job(db, 100)
    first = leases.claim_batch(db, job.id, make_lease_owner())
    commit_results(db, first, seconds=0.1)
    assert (first.run_count, claim_seeds(db, job)) == (1, list(range(1, 11)))


def test_small_variants_share_a_batch(db):
    job = add_job(db, 3, variants=100)
    commit_results(db, leases.claim_batch(db, job.id, make_lease_owner()), seconds=1 / 64)
    lease = leases.claim_batch(db, job.id, make_lease_owner())
    assert list(lease.seeds_by_variant.values()) == 21 * [[0, 1, 2]]
    assert commit_results(db, lease, 10).done_count == 10
    assert_counts_match_rows(db, job)


def test_variants_are_claimed_round_robin(db):
    job = add_job(db, 5, variants=2)
    assert [claim_seeds(db, job) for _ in range(4)] == [[0], [0], [1], [1]]


def test_lease_is_renewed_after_a_tenth_of_its_duration(db):
    job = add_job(db, 2)
    tokens = [leases.claim_batch(db, job.id, make_lease_owner(seconds=s)).token for s in (800, 990)]
    assert leases.renew_leases(db, tokens, 1000) == set(tokens)
    with db.begin_read() as connection:
        remaining = dict(
            connection.execute(select(schema.leases.c.token, schema.leases.c.expires_at - db.now)).all()
        )
    assert [remaining[token] for token in tokens] == pytest.approx([1000, 990], abs=4)


def test_commit_with_expired_lease_is_ignored(db):
    job = add_job(db, 1)
    late = leases.claim_batch(db, job.id, make_lease_owner(seconds=-1))
    current = leases.claim_batch(db, job.id, make_lease_owner())
    assert leases.renew_leases(db, [late.token, current.token], 60) == {current.token}
    assert not commit_results(db, late, fingerprint="late")
    assert commit_results(db, current, fingerprint="prompt")
    assert not commit_results(db, current, fingerprint="again")
    assert [run.fingerprint for run in list_runs(db, job)] == ["prompt"]


def test_interrupted_cancel_takes_effect_and_can_be_resumed(db, monkeypatch):
    job = add_job(db, 7, variants=2)
    commit_results(db, leases.claim_batch(db, job.id, make_lease_owner()))
    lease = leases.claim_batch(db, job.id, make_lease_owner())
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "_update_cancelled_runs", lambda *_: None)
        assert jobs.cancel_job(db, job.id) == 13
    assert leases.claim_batch(db, job.id, make_lease_owner()) is None
    assert commit_results(db, lease) is None
    assert Counter(run.state for run in list_runs(db, job)) == {"done": 1, "cancelled": 13}
    jobs.requeue_job(db, job, seeds=7, queue=None)
    assert Counter(run.state for run in list_runs(db, job)) == {"done": 1, "queued": 13}
    assert_counts_match_rows(db, job)


def test_cancel_updates_every_row_in_chunks(db, monkeypatch):
    monkeypatch.setattr(jobs, "_ROWS_PER_TRANSACTION", 6)
    job = add_job(db, 7, variants=2, first_seed=2**63 - 7)
    jobs.cancel_job(db, job.id)
    with db.begin_read() as connection:
        assert connection.scalars(select(schema.runs.c.state)).all() == 14 * ["cancelled"]


def test_operations_on_deleted_job_raise_rasidnet_error(db):
    job = add_job(db, 1)
    jobs.delete_job(db, job)
    with pytest.raises(RasidnetError, match="deleted"):
        jobs.requeue_job(db, job, seeds=2, queue=None)
    with pytest.raises(RasidnetError, match="deleted"):
        runs.load_artifacts(db, job.variants[0], 0)


def test_concurrent_claims_are_disjoint(db):
    job = add_job(db, 300, variants=2)

    def claim_all_runs(name):
        claimed_runs = []
        while lease := leases.claim_batch(db, job.id, make_lease_owner(name)):
            assert commit_results(db, lease, seconds=0.05)
            claimed_runs += list_leased_runs(lease)
        return claimed_runs

    with ThreadPoolExecutor(4) as pool:
        claimed_runs = [run for part in pool.map(claim_all_runs, "abcd") for run in part]
    assert len(claimed_runs) == len(set(claimed_runs)) == 600


@pytest.mark.parametrize("seed", range(3))
def test_random_event_order_stores_one_result_per_run(db, seed):
    rng, job = random.Random(seed), add_job(db, 10, variants=8, first_seed=2**63 - 10)
    claimed_leases, tokens_by_run = [], {}

    def record_results(lease, run_count):
        fields = {"fingerprint": lease.token, "outcome": rng.choice(["goal", "budget"])}
        if commit_results(db, lease, run_count, seconds=0.01, **fields):
            for run in list_leased_runs(lease)[:run_count]:
                assert tokens_by_run.setdefault(run, lease.token) == lease.token

    for _ in range(60):
        event = rng.random()
        if event < 0.45:
            lease = leases.claim_batch(db, job.id, make_lease_owner(rng.choice("ab"), rng.choice([-1, 60])))
            claimed_leases += [lease] if lease else []
        elif event < 0.8 and claimed_leases:  # the lease may be committed or revoked already
            lease = rng.choice(claimed_leases[-4:])
            if event < 0.7:
                record_results(lease, rng.randint(0, lease.run_count))
            else:
                failure = RunFailure(rng.choice(list(FailureKind)), "failed")
                leases.record_crash(db, lease.token, list_leased_runs(lease)[0], failure)
        else:
            rng.choice(
                [
                    lambda: leases.release_expired_leases(db),
                    lambda: leases.release_worker_leases(db, "a"),
                    lambda: jobs.cancel_job(db, job.id),
                    *2 * [lambda: jobs.requeue_job(db, job, seeds=10, queue=None)],
                ]
            )()
            assert_counts_match_rows(db, job)
    jobs.requeue_job(db, job, seeds=10, queue=None)
    while lease := leases.claim_batch(db, job.id, make_lease_owner()):
        record_results(lease, None)
    assert [run.fingerprint for run in list_runs(db, job)] == [
        tokens_by_run[run] for run in sorted(tokens_by_run)
    ]
    assert len(tokens_by_run) == 80
    assert_counts_match_rows(db, job)


def test_dataset_is_deduplicated_and_deleted_with_last_job(db):
    table = Table(
        (Column("a", np.array([1.0, np.nan]), ("x", "y")),), (Column("'; --", np.array([3.0, 4.0])),)
    )
    first, second = add_job(db, 1, table=table), add_job(db, 1, table=table)
    commit_results(db, leases.claim_batch(db, second.id, make_lease_owner()))
    jobs.delete_job(db, first)
    assert datasets.load_dataset(db, table.hash).hash == table.hash
    jobs.delete_job(db, second)
    with db.begin_read() as connection:
        left = {
            t.name: connection.scalar(select(func.count()).select_from(t))
            for t in schema.metadata.sorted_tables
        }
    assert {name for name, count in left.items() if count} == {"service"}


def test_select_best_runs_ignores_test_error(db):
    job = add_job(db, 4)
    errors = [(0.1, None, 0.0), (0.3, 0.2, 0.9), (0.2, 0.4, 0.1), (None, None, None)]
    for seed, (train, validation, test) in enumerate(errors):
        lease = leases.claim_batch(db, job.id, make_lease_owner())
        commit_results(
            db, lease, train_arv=train, validation_arv=validation, test_arv=test, parameters=9 - seed
        )
    assert [run.seed for run in runs.select_best_runs(db, job.variants, 4, None)] == [1, 2, 0]
    assert [run.seed for run in runs.select_best_runs(db, job.variants, 4, 7)] == [2]


def test_find_job_rejects_ambiguous_name(db):
    job = add_job(db, 1, name="100% 'odd'")
    assert find_record(db, job.name).id == job.id
    add_job(db, 1, name=job.name)
    with pytest.raises(InputError, match=job.id):
        find_record(db, job.name)


def test_delete_requires_force_for_other_owner(db, db_url, cli):
    job = add_job(db, 1, owner="somebody\x1b[2J else")
    refused = cli("delete", job.id, "--yes", "--db", db_url, status=2)
    assert "--force" in refused.err
    assert "\x1b" not in refused.err + cli("jobs", "--db", db_url).out
    cli("delete", job.id, "--yes", "--force", "--db", db_url)
    assert jobs.list_jobs(db) == []
