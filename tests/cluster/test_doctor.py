"""`doctor` fails, with a cause and without a traceback, whenever jobs would."""

import contextlib
import sqlite3
from pathlib import Path

import psycopg
import pytest
from psycopg.errors import DuplicateObject
from sqlalchemy import text

from deploy.servers import Redis
from rasidnet import Client, RasidnetError, Unavailable
from rasidnet.store import leases, migrate
from rasidnet.store.database import Database
from tests.store.factories import add_job, commit_results, make_lease_owner


@pytest.fixture
def diagnose(cli):
    """Return the first failed check of `doctor` as `part: finding`."""

    def run_doctor(*options):
        checks = cli("doctor", "--json", *options, status=1).json()
        return next(f"{check['part']}: {check['finding']}" for check in checks if not check["ok"])

    return run_doctor


def create_finished_job(url, *statements):
    with contextlib.closing(Database(url)) as db:
        migrate.initialise_schema(db)
        lease = leases.claim_batch(db, add_job(db, 1).id, make_lease_owner())
        commit_results(db, lease)
        with db.begin_write() as connection:
            for statement in ["INSERT INTO encodings SELECT id, -1, '{}' FROM variants", *statements]:
                connection.execute(text(statement))


def test_healthy_database_passes_and_no_file_is_created(db_url, cli, tmp_path):
    cli("doctor", "--db", db_url)
    assert list(tmp_path.iterdir()) == []
    create_finished_job(db_url)
    assert "complete and writable" in cli("doctor", "--db", db_url).out


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("DROP TABLE encodings", "Missing: table encodings"),
        ("DROP INDEX ix_runs_state", "Missing: index ix_runs_state"),
        ("DROP VIEW success_rates", "Missing: view success_rates"),
        ("DELETE FROM results", "Missing: rows of table results"),
        ("DELETE FROM runs", "Missing: runs of job"),
        ("DELETE FROM rasidnet_version", "partly restored"),
        ("DROP TABLE rasidnet_version", "partly restored"),
        ("INSERT INTO service VALUES ('other', 0)", "partly restored"),
    ],
)
def test_partial_restore_is_detected(db_url, diagnose, statement, message):
    create_finished_job(db_url, statement)
    assert message in diagnose("--db", db_url)


@pytest.mark.parametrize(
    ("offset", "content", "message"),
    [
        (18, b"\x03", "cannot be opened or written"),
        (16_384, 4096 * b"\xff", "is damaged"),
        (0, b"text", "not a SQLite"),
    ],
)
def test_unusable_sqlite_file_is_detected(diagnose, offset, content, message):
    """A write version above 2, at offset 18, makes the file read-only even for root."""
    create_finished_job("rasidnet.db")
    with Path("rasidnet.db").open("r+b") as file:
        file.seek(offset)
        file.write(content)
    assert message in diagnose()


def test_invalid_json_in_sqlite_file_is_detected(diagnose):
    create_finished_job("rasidnet.db", "UPDATE variants SET settings = '{x'")
    assert "is damaged" in diagnose()


def test_dangling_symbolic_link_is_detected(diagnose):
    Path("rasidnet.db").symlink_to("unmounted/jobs.db")
    assert "unmounted does not exist" in diagnose()


def test_sequence_behind_restored_rows_is_detected_with_working_remedy(postgres, diagnose, cli):
    url = postgres.new_database()
    create_finished_job(url, "ALTER SEQUENCE variants_id_seq RESTART")
    with psycopg.connect(url) as connection:
        connection.execute(diagnose("--db", url).split("`")[1])
    cli("doctor", "--db", url)


@pytest.mark.parametrize(
    "option", ["unknown=1", "sslmode=x", "sslmode=require", "connect_timeout=x", "port=x", "dbname=closed"]
)
def test_permanent_connection_error_is_not_retried(postgres, option):
    """A worker waits for as long as the error is `Unavailable`."""
    with psycopg.connect(postgres.url(), autocommit=True) as connection, contextlib.suppress(DuplicateObject):
        connection.execute(f"CREATE ROLE guest LOGIN PASSWORD '{postgres.password}'")
        connection.execute("CREATE DATABASE closed")
        connection.execute("REVOKE CONNECT ON DATABASE closed FROM PUBLIC")
    with pytest.raises(RasidnetError, match="URL") as error:
        migrate.get_revision(Database(f"{postgres.url().replace('rasidnet:', 'guest:')}?{option}"))
    assert not isinstance(error.value, Unavailable)


def test_missing_dataset_chunk_is_rejected_on_load(cli, in_process_pool):
    job = (
        Client()
        .run(
            {"x": range(20), "y": range(5, 45, 2)},
            target="y",
            method="mlp",
            settings={"iterations": 1},
            seeds=1,
        )
        .job
    )
    with contextlib.closing(sqlite3.connect("rasidnet.db", autocommit=True)) as connection:
        connection.execute("DELETE FROM dataset_chunks WHERE position = 1")
    assert "incomplete or damaged" in cli("export", job, status=1).err


def test_old_sqlite_is_detected(diagnose, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    assert "3.35 or later" in diagnose()


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_wrong_encoding_is_detected_and_not_initialised(postgres, diagnose, cli, encoding):
    name = f"encoded_{encoding.lower()}"
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} ENCODING {encoding} TEMPLATE template0")
    assert f"has the encoding {encoding}" in diagnose("--db", postgres.url(name))
    assert "createdb" in cli("db", "upgrade", "--db", postgres.url(name), status=2).err


@pytest.mark.parametrize("has_schema", [False, True])
def test_role_without_write_permission_is_detected(postgres, diagnose, has_schema):
    url = postgres.new_database()
    role = url.rpartition("/")[2]
    if has_schema:
        create_finished_job(url)
    with psycopg.connect(url) as connection:
        connection.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{postgres.password}'")
        connection.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
    assert "schema: " in (finding := diagnose("--db", url.replace("rasidnet:", f"{role}:")))
    assert "denied access" in finding


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("+@all ~other.*", "denied a command"),
        ("+@all -brpop ~*", "denied a command"),
        ("+@all -zremrangebyscore ~*", "denied a command"),
        ("+@all ~rasidnet.* ~_kombu.*", "denied a command"),
        ("+@all -@dangerous ~rasidnet.* ~_kombu.* ~unacked*", "workers: No worker is running"),
    ],
)
def test_redis_acl_is_exercised(redis, diagnose, rules, message):
    with redis.client() as client:
        client.execute_command("ACL", "SETUSER", "lab", "on", f">{redis.password}", *rules.split())
    assert message in diagnose("--broker", redis.url.replace("://:", "://lab:"))


@pytest.mark.parametrize("index", [0, 1])
def test_redis_cluster_is_detected(own_server, diagnose, index):
    redis = own_server(Redis, lambda directory: ["--cluster-enabled", "yes"])
    assert "is a Redis Cluster" in diagnose("--broker", f"{redis.url[:-1]}{index}")


def test_redis_write_error_names_its_cause(redis, diagnose, cli):
    assert "has no database 99" in diagnose("--broker", f"{redis.url[:-1]}99")
    with redis.client() as client:
        client.config_set("maxmemory", 1)
    assert "maxmemory" in diagnose("--broker", redis.url)
