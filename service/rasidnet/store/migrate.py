"""Checks, creates and migrates the schema."""

import hashlib
import secrets

from sqlalchemy import Connection, insert, inspect, select, text

from rasidnet.errors import InputError, RasidnetError
from rasidnet.store import schema
from rasidnet.store.database import Database
from rasidnet.store.driver_errors import RESTORE_HINT
from rasidnet.store.records import RunState
from rasidnet_migrations import REVISIONS, VERSION_TABLE

HEAD = REVISIONS[-1]
UPGRADE_LOCK = 0x72617369646E6574  # "rasidnet"
# Uses the privilege of PUBLIC, so that every role computes the same instance ID.
_SELECT_OBJECT_IDS = """
SELECT oid::int8, 'service'::regclass::oid::int8,
       has_function_privilege('public', 'pg_control_system()', 'EXECUTE')
FROM pg_database WHERE datname = current_database()
"""


def _read_revision(db: Database, connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    return _read_single_value(db, connection, VERSION_TABLE, "version_num")


def _read_single_value(db: Database, connection: Connection, table: str, column: str) -> str:
    values = connection.scalars(text(f"SELECT {column} FROM {table}")).all()
    if len(values) != 1:
        raise RasidnetError(
            f"The database {db.address} is partly restored: table {table} must have 1 row, "
            f"and has {len(values)}. {RESTORE_HINT}"
        )
    return str(values[0])


def check_encoding(db: Database, connection: Connection) -> None:
    """Raise `InputError` unless the database stores text as UTF-8."""
    encoding = "UTF8" if db.is_sqlite else connection.scalar(text("SHOW server_encoding"))
    if encoding != "UTF8":
        raise InputError(
            f"The database {db.address} has the encoding {encoding}, which cannot store all text correctly. "
            "Create one with `createdb --encoding=UTF8 --template=template0 --locale=C NAME`."
        )


def _check_revision_supported(db: Database, stored_revision: str | None) -> None:
    if stored_revision is not None and stored_revision not in REVISIONS:
        raise RasidnetError(
            f"The database {db.address} has schema {stored_revision}, from a later release. Upgrade rasidnet."
        )


def get_revision(db: Database) -> str | None:
    """Return the schema's revision, or None if the database is empty. Creates no file."""
    if db.address.file is not None and not db.address.file.exists():
        return None
    with db.begin_read() as connection:
        return _read_revision(db, connection)


def is_schema_current(db: Database) -> bool:
    """Return True for the current schema and False for an empty database.

    Raises:
        RasidnetError: If the schema belongs to another release.
    """
    stored_revision = get_revision(db)
    _check_revision_supported(db, stored_revision)
    if stored_revision not in (None, HEAD):
        raise RasidnetError(
            f"The database {db.address} has the older schema {stored_revision}. Run `rasidnet db upgrade`."
        )
    return stored_revision == HEAD


def list_unfinished_job_ids(db: Database) -> list[str]:
    """Return the jobs with pending runs, using only columns that every revision has."""
    if get_revision(db) is None:
        return []
    pending_runs = select(schema.runs.c.seed).where(
        schema.runs.c.variant_id == schema.variants.c.id,
        schema.runs.c.state.in_([RunState.QUEUED, RunState.RUNNING]),
    )
    with db.begin_read() as connection:
        return sorted(
            connection.scalars(select(schema.variants.c.job_id).where(pending_runs.exists()).distinct())
        )


def check_no_conflicting_tables(db: Database, connection: Connection) -> None:
    """Raise `InputError` if a database without a revision has a table of the schema."""
    if conflicts := set(inspect(connection).get_table_names()) & set(schema.metadata.tables):
        raise InputError(
            f"The database {db.address} belongs to another program or is partly restored: it has a table "
            f"called {min(conflicts)!r} but no {VERSION_TABLE}. Give rasidnet a database of its own."
        )


def _create_schema(db: Database, connection: Connection) -> None:
    """Create the declared schema directly, which avoids the slow import of Alembic."""
    from rasidnet_migrations.views import SUCCESS_RATES

    check_encoding(db, connection)
    check_no_conflicting_tables(db, connection)
    schema.metadata.create_all(connection, checkfirst=False)
    connection.execute(insert(schema.service).values(identity=secrets.token_hex(6), swept_at=0.0))
    connection.exec_driver_sql(SUCCESS_RATES)
    connection.exec_driver_sql(f"CREATE TABLE {VERSION_TABLE} (version_num VARCHAR(32) NOT NULL PRIMARY KEY)")
    connection.exec_driver_sql(f"INSERT INTO {VERSION_TABLE} VALUES ('{HEAD}')")


def run_migrations(connection: Connection, revision: str = HEAD) -> None:
    """Apply the Alembic revisions up to `revision` in the caller's transaction."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "rasidnet_migrations:")
    command.upgrade(config, revision)


def upgrade_schema(db: Database) -> str | None:
    """Create or migrate the schema in one transaction, one process at a time. Return the previous revision.

    Raises:
        RasidnetError: If the database has a later schema, belongs to another program or is not UTF-8.
    """
    with db.begin_write() as connection:
        if not db.is_sqlite:
            connection.execute(text("SET LOCAL statement_timeout = 0"))
            connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": UPGRADE_LOCK})
        stored_revision = _read_revision(db, connection)
        _check_revision_supported(db, stored_revision)
        if stored_revision is None:
            _create_schema(db, connection)
        elif stored_revision != HEAD:
            run_migrations(connection)
    return stored_revision


def initialise_schema(db: Database) -> None:
    """Create the schema in an empty database. An older schema raises: it needs `db upgrade`."""
    if not is_schema_current(db):
        upgrade_schema(db)


def get_database_id(db: Database) -> str:
    """Return the random ID that the database got with its schema. A restored copy has the same ID."""
    with db.begin_read() as connection:
        return _read_single_value(db, connection, "service", "identity")


def get_instance_id(db: Database) -> str:
    """Return an ID that differs between a database and a copy restored from its dump or its file."""
    with db.begin_read() as connection:
        parts: list[object] = [_read_single_value(db, connection, "service", "identity")]
        if db.address.file is not None:
            parts.append(db.address.file.stat().st_ino)
        else:
            *object_ids, can_read_system_id = connection.exec_driver_sql(_SELECT_OBJECT_IDS).one()
            parts += object_ids
            if can_read_system_id:
                parts.append(connection.scalar(text("SELECT system_identifier FROM pg_control_system()")))
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
