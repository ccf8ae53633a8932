"""Connections and transactions on SQLite and PostgreSQL."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from sqlalchemy import URL, ColumnElement, Connection, Double, Engine, Table, create_engine, event
from sqlalchemy.exc import DBAPIError, NoResultFound
from sqlalchemy.ext.compiler import compiles

from rasidnet.errors import RasidnetError
from rasidnet.store import postgres
from rasidnet.store.database_url import parse_database_url
from rasidnet.store.driver_errors import RESTORE_HINT, translate_driver_error

SQLITE_BUSY_TIMEOUT_SECONDS = 20
MIN_SQLITE_VERSION = (3, 35)  # for RETURNING, DROP COLUMN and sqrt


class _Now(ColumnElement[float]):
    type = Double[float]()
    inherit_cache = True
    _traverse_internals = ()  # type: ignore[assignment]


@compiles(_Now)
def _compile_now(element: _Now, compiler: Any, **_: Any) -> str:
    is_sqlite = compiler.dialect.name == "sqlite"
    return "((julianday('now') - 2440587.5) * 86400.0)" if is_sqlite else "date_part('epoch', now())"


NOW: ColumnElement[float] = _Now()  # seconds since 1970 on the database's clock


def _create_sqlite_engine(url: URL) -> Engine:
    # `isolation_level=None` leaves BEGIN to `Database._begin_transaction`.
    engine = create_engine(
        url, connect_args={"timeout": SQLITE_BUSY_TIMEOUT_SECONDS, "isolation_level": None}
    )
    event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA foreign_keys = ON"))
    return engine


class Database:
    """A connection pool. It opens no connection and creates no file until the first transaction.

    Transactions raise `Unavailable` if a retry may succeed, and `RasidnetError` for other driver errors.

    Args:
        is_background: The caller is a worker, which leaves the server's last connections to users.
    """

    now = NOW

    def __init__(self, url: str | os.PathLike[str], *, is_background: bool = False) -> None:
        self.address = parse_database_url(url)
        self.is_sqlite = self.address.file is not None
        if self.is_sqlite:
            self._engine = _create_sqlite_engine(self.address.url)
        else:
            self._engine = postgres.create_postgres_engine(self.address.url, is_background=is_background)
        self._last_use_time = time.monotonic()

    def begin_read(self) -> AbstractContextManager[Connection]:
        """Begin a transaction that only reads. Keep it short: on SQLite, writers wait for it."""
        return self._begin_transaction("BEGIN")

    def begin_write(self, *, is_durable: bool = True) -> AbstractContextManager[Connection]:
        """Begin a transaction that writes. SQLite takes its lock now, because an upgrade would not wait.

        Args:
            is_durable: If false, PostgreSQL commits without waiting for its disk. A crash of the server may
                then undo the transaction, unless a durable one has followed it.
        """
        return self._begin_transaction("BEGIN IMMEDIATE", "" if is_durable else postgres.SKIP_WAL_FLUSH)

    def build_insert(self, table: Table) -> Any:
        """Return an INSERT that supports this database's ON CONFLICT clauses."""
        if self.is_sqlite:
            from sqlalchemy.dialects import sqlite

            return sqlite.insert(table)
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table)

    def insert_many(self, connection: Connection, table: Table, names: list[str], rows: list[Any]) -> None:
        """Pass `rows` (tuples of the columns `names`) to the driver, bypassing SQLAlchemy's slow binding."""
        target = f"{table.name} ({', '.join(names)})"
        if self.is_sqlite:
            connection.exec_driver_sql(f"INSERT INTO {target} VALUES ({', '.join('?' * len(names))})", rows)
            return
        cursor: Any = connection.connection.cursor()
        column_types = [table.c[name].type.compile(connection.dialect).lower() for name in names]
        with cursor, cursor.copy(f"COPY {target} FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(column_types)
            for row in rows:
                copy.write_row(row)

    def close(self) -> None:
        """Close the idle connections. A later transaction opens a new one."""
        self._engine.pool.dispose()

    def close_if_idle(self, idle_seconds: float) -> None:
        """Call `close` if no transaction has ended in the last `idle_seconds`."""
        if time.monotonic() - self._last_use_time > idle_seconds:
            self.close()

    def _open_connection(self, first_statement: str, *, may_retry: bool = True) -> Connection:
        """Return a connection that has executed `first_statement`, replacing one that the server closed."""
        connection = self._engine.connect()
        try:
            connection.exec_driver_sql(first_statement)
        except BaseException as error:
            connection.close()
            if may_retry and isinstance(error, DBAPIError) and error.connection_invalidated:
                return self._open_connection(first_statement, may_retry=False)
            raise
        if connection.info.get(postgres.IS_TRANSIENT_KEY):
            connection.detach()
        return connection

    @contextmanager
    def _begin_transaction(self, sqlite_begin: str, postgres_settings: str = "") -> Iterator[Connection]:
        if self.is_sqlite and sqlite3.sqlite_version_info < MIN_SQLITE_VERSION:
            raise RasidnetError(
                f"SQLite must be version 3.35 or later, but this Python has {sqlite3.sqlite_version}. "
                "Use a Python from uv or conda-forge, or a PostgreSQL database."
            )
        try:
            with self._open_connection(
                sqlite_begin if self.is_sqlite else postgres.SET_TIMEOUTS + postgres_settings
            ) as connection:
                yield connection
                try:
                    connection.commit()
                except BaseException:
                    # SQLite keeps the transaction and its lock after a failed COMMIT, and the pool would too.
                    connection.invalidate()
                    raise
        except NoResultFound:
            raise RasidnetError(
                f"The job is no longer complete in {self.address}: it has just been deleted, or the database "
                "is damaged. `rasidnet jobs` and `rasidnet doctor` tell which."
            ) from None
        except json.JSONDecodeError as error:  # SQLite stores JSON as text, and has no checksums
            raise RasidnetError(
                f"The database {self.address} is damaged: a JSON value is invalid ({error}). {RESTORE_HINT}"
            ) from None
        except DBAPIError as error:
            raise translate_driver_error(error.orig, self.address) from None
        except self._engine.dialect.loaded_dbapi.Error as error:
            raise translate_driver_error(error, self.address) from None
        finally:
            self._last_use_time = time.monotonic()
