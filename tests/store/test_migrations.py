from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from scipy.stats import binomtest
from sqlalchemy import text

from rasidnet import InputError, RasidnetError
from rasidnet.store import leases, migrate, schema
from rasidnet_migrations import REVISIONS, VERSION_TABLE
from tests.store.factories import add_job, commit_results, make_lease_owner


def test_migrations_produce_declared_schema(empty_db):
    with empty_db.begin_write() as connection:
        migrate.run_migrations(connection)
        options = {"version_table": VERSION_TABLE, "compare_server_default": not empty_db.is_sqlite}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), schema.metadata) == []


def test_revision_list_matches_alembic():
    config = Config()
    config.set_main_option("script_location", "rasidnet_migrations:")
    newest_first = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
    assert tuple(reversed(newest_first)) == REVISIONS


def test_concurrent_initialisation_creates_one_database_id(empty_db):
    with ThreadPoolExecutor(4) as pool:
        identities = set(
            pool.map(
                lambda _: migrate.initialise_schema(empty_db) or migrate.get_database_id(empty_db), range(4)
            )
        )
    assert len(identities) == 1


def test_newer_schema_is_rejected(db):
    with db.begin_write() as connection:
        connection.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))
    for attempt in migrate.is_schema_current, migrate.upgrade_schema:
        with pytest.raises(RasidnetError, match="Upgrade rasidnet"):
            attempt(db)


def test_conflicting_table_name_is_rejected(empty_db):
    with empty_db.begin_write() as connection:
        connection.execute(text("CREATE TABLE jobs (title text)"))
    with pytest.raises(InputError, match="another program"):
        migrate.initialise_schema(empty_db)
    assert migrate.get_revision(empty_db) is None


def test_upgrade_lists_unfinished_jobs(db, db_url, cli):
    job = add_job(db, 2)
    assert job.id in cli("db", "upgrade", "--db", db_url).err


def query_success_rates(db, job):
    with db.begin_read() as connection:
        return connection.execute(text("SELECT * FROM success_rates WHERE job = :j"), {"j": job.id}).one()


@pytest.mark.parametrize("successes", [0, 3, 8])
def test_success_rates_view_gives_bounds_then_wilson_interval(db, successes):
    job = add_job(db, 8)
    for seed in range(8):
        row = query_success_rates(db, job)
        assert (row.success_rate, row.interval_low, row.interval_high) == (None, None, None)
        success_count = min(seed, successes)
        assert (row.finished, row.bound_low, row.bound_high) == (
            seed,
            success_count / 8,
            (success_count + 8 - seed) / 8,
        )
        lease = leases.claim_batch(db, job.id, make_lease_owner())
        commit_results(db, lease, outcome="goal" if seed < successes else "diverged")
    row = query_success_rates(db, job)
    assert (row.successes, row.success_rate) == (successes, successes / 8)
    expected = binomtest(successes, 8).proportion_ci(method="wilson")
    assert (row.interval_low, row.interval_high) == pytest.approx(tuple(expected))


def test_success_rates_view_is_null_without_goal(db):
    job = add_job(db, 1, goal=None)
    commit_results(db, leases.claim_batch(db, job.id, make_lease_owner()), outcome="stalled")
    row = query_success_rates(db, job)
    assert (row.finished, row.successes, row.success_rate, row.interval_high) == (1, None, None, None)
