"""PostgreSQL as it is deployed: behind PgBouncer, with several hosts, and at its connection limit."""

import contextlib

import psycopg
import pytest
from sqlalchemy import text

from deploy.servers import PgBouncer, find_free_port
from rasidnet import Client
from rasidnet.store import migrate
from rasidnet.store.database import Database
from tests.store.factories import add_job

TIMEOUT_NAMES = ("statement_timeout", "idle_in_transaction_session_timeout")


def read_settings(url, *names):
    with contextlib.closing(Database(url)) as db, db.begin_read() as connection:
        return [connection.scalar(text(f"SHOW {name}")) for name in names]


def test_timeouts_apply_through_pgbouncer_and_do_not_leak(postgres, own_server):
    url = own_server(PgBouncer, lambda directory: postgres).convert_url(postgres.url())
    assert read_settings(url, *TIMEOUT_NAMES) == ["5min", "30s"]
    with psycopg.connect(url) as other_client:
        assert other_client.execute("SHOW statement_timeout").fetchone() == ("0",)


def test_pgoptions_apply_beside_default_timeouts(postgres, monkeypatch):
    monkeypatch.setenv("PGOPTIONS", "-c search_path=lab -c statement_timeout=7s")
    assert read_settings(postgres.url(), "search_path", *TIMEOUT_NAMES) == ["lab", "7s", "30s"]


def test_only_a_non_durable_transaction_skips_the_wal_flush(postgres):
    with contextlib.closing(Database(postgres.url())) as db:
        for options, expected in ({"is_durable": False}, "off"), ({}, "on"):
            with db.begin_write(**options) as connection:
                assert connection.scalar(text("SHOW synchronous_commit")) == expected


def test_url_with_several_hosts_uses_first_that_answers(postgres):
    url = postgres.url().replace("@", f"@127.0.0.1:{find_free_port()},") + "?target_session_attrs=read-write"
    address = Database(url).address
    assert read_settings(address.url_with_password, "port") == [str(postgres.port)]
    assert str(postgres.port) in str(address)
    assert postgres.password not in str(address)


def test_status_and_cancel_answer_when_clients_outnumber_connections(postgres):
    url = postgres.new_database()
    name = url.rpartition("/")[2]
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{postgres.password}' CONNECTION LIMIT 4")
        connection.execute(f"ALTER DATABASE {name} OWNER TO {name}")
    url = url.replace("rasidnet:", f"{name}:")
    with contextlib.ExitStack() as stack:
        slots = [stack.enter_context(contextlib.closing(Database(url, is_background=True))) for _ in range(8)]
        for db in slots:
            migrate.initialise_schema(db)
        job, client = add_job(slots[0], 5), stack.enter_context(Client(url))
        assert (client.status(job.id).queued, client.cancel(job.id)) == (5, 5)


def test_connection_closed_by_server_is_replaced(postgres):
    with contextlib.closing(Database(postgres.new_database())) as db:
        with db.begin_read() as connection:
            pid = connection.scalar(text("SELECT pg_backend_pid()"))
        with psycopg.connect(postgres.url()) as administrator:
            administrator.execute("SELECT pg_terminate_backend(%s, 60000)", [pid])
        assert migrate.get_revision(db) is None


@pytest.mark.parametrize("url", ["postgresql://u:a,b@h/d", "postgresql://u:p@h/d?options=a,b"])
def test_comma_outside_host_is_not_a_host_list(url):
    assert Database(url).address.url.host == "h"


def test_large_job_updates_the_planner_statistics(postgres):
    with contextlib.closing(Database(postgres.new_database())) as db:
        migrate.initialise_schema(db)
        add_job(db, seeds=50_000)
        with db.begin_read() as connection:
            assert connection.scalar(text("SELECT reltuples FROM pg_class WHERE relname = 'runs'")) == 50_000
