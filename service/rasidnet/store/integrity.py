"""Checks that a database is undamaged, complete and writable. Each check raises `RasidnetError` if not."""

import secrets

from sqlalchemy import Connection, Table, delete, false, func, insert, inspect, select, text, update

from rasidnet.errors import RasidnetError
from rasidnet.store import migrate, run_counts, schema
from rasidnet.store.database import Database
from rasidnet.store.driver_errors import RESTORE_HINT
from rasidnet.store.jobs import list_jobs
from rasidnet.store.records import RunState

_VARIANT_ID_SEQUENCE = "pg_get_serial_sequence('variants', 'id')"


def check_storage(db: Database) -> None:
    """Check the encoding and, on SQLite, every page of the file."""
    with db.begin_read() as connection:
        migrate.check_encoding(db, connection)
        if db.is_sqlite and (report := connection.scalar(text("PRAGMA quick_check(1)"))) != "ok":
            raise RasidnetError(
                f"The database {db.address} is damaged ({report.splitlines()[-1]}). "
                "Restore a backup, or try `sqlite3 FILE .recover`."
            )


def _find_missing_object(connection: Connection) -> str | None:
    inspector = inspect(connection)
    table_names = inspector.get_table_names()
    for table in schema.metadata.sorted_tables:
        if table.name not in table_names:
            return f"table {table.name}"
        if columns := set(table.c.keys()) - {column["name"] for column in inspector.get_columns(table.name)}:
            return f"column {table.name}.{min(columns)}"
        if not inspector.get_pk_constraint(table.name)["constrained_columns"]:
            return f"the primary key of {table.name}"
        if len(inspector.get_foreign_keys(table.name)) < len(table.foreign_key_constraints):
            return f"a foreign key of {table.name}"
        for index in table.indexes:
            if not inspector.has_index(table.name, str(index.name)):
                return f"index {index.name}"
    return None if "success_rates" in inspector.get_view_names() else "view success_rates"


def _find_missing_rows(db: Database) -> str | None:
    runs, results, variants, jobs = schema.runs, schema.results, schema.variants, schema.jobs
    has_result = select(1).where(results.c.variant_id == runs.c.variant_id, results.c.seed == runs.c.seed)
    has_encoding = select(1).where(schema.encodings.c.variant_id == variants.c.id)
    has_chunks = select(1).where(schema.dataset_chunks.c.hash == schema.datasets.c.hash)
    queries = {
        "results": select(1).where(runs.c.state == RunState.DONE, ~has_result.correlate(runs).exists()),
        "encodings": select(1).where(variants.c.done_count > 0, ~has_encoding.correlate(variants).exists()),
        "variants": select(jobs.c.id).where(jobs.c.id.not_in(select(variants.c.job_id))),
        "dataset_chunks": select(schema.datasets.c.hash).where(~has_chunks.exists()),
    }
    for table_name, query in queries.items():
        with db.begin_read() as connection:
            if connection.execute(query.limit(1)).first():
                return f"rows of table {table_name}"
    job_ids = run_counts.list_miscounted_job_ids(db)
    return f"runs of job {job_ids[0]}" if job_ids else None


def check_completeness(db: Database) -> None:
    """Check for the tables, keys and rows that an interrupted restore omits. Reads every run."""
    with db.begin_read() as connection:
        missing = _find_missing_object(connection)
    if missing := missing or _find_missing_rows(db):
        raise RasidnetError(f"The database {db.address} is incomplete. Missing: {missing}. {RESTORE_HINT}")
    migrate.get_database_id(db)
    list_jobs(db)  # parses the JSON of every job and variant


def _write_no_rows(connection: Connection, table: Table) -> None:
    """Execute each kind of write on `table`, which checks its privileges without changing it."""
    column = next(iter(table.c))
    connection.execute(insert(table).from_select(list(table.c), select(table).where(false())))
    connection.execute(update(table).where(false()).values({column: column}))
    connection.execute(delete(table).where(false()))


def _check_variant_id_sequence(db: Database, connection: Connection) -> None:
    """Check that the next ID is unused, which it is not if the rows were restored without the sequence."""
    max_id = connection.scalar(select(func.max(schema.variants.c.id))) or 0
    if connection.scalar(text(f"SELECT nextval({_VARIANT_ID_SEQUENCE})")) <= max_id:
        raise RasidnetError(
            f"The database {db.address} is partly restored: the sequence of variants.id is behind its rows. "
            f"Run `SELECT setval({_VARIANT_ID_SEQUENCE}, max(id)) FROM variants`."
        )


def check_write_access(db: Database) -> None:
    """Commit a write that leaves no trace, and check the privileges on every table."""
    has_schema, name = migrate.is_schema_current(db), f"rasidnet_check_{secrets.token_hex(4)}"
    with db.begin_write() as connection:
        if not has_schema:
            migrate.check_no_conflicting_tables(db, connection)
            connection.execute(text(f"CREATE TABLE {name} (id integer)"))
            connection.execute(text(f"DROP TABLE {name}"))
            return
        for table in schema.metadata.sorted_tables:
            _write_no_rows(connection, table)
        if not db.is_sqlite:
            _check_variant_id_sequence(db, connection)
        connection.execute(insert(schema.datasets).values(hash=name, header={}))
        connection.execute(delete(schema.datasets).where(schema.datasets.c.hash == name))
