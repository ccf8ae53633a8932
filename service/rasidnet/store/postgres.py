"""PostgreSQL connections: timeouts that work through PgBouncer, and behaviour at the connection limit."""

import functools
import random
import re
import time
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event

CONNECTION_LIMIT_TIMEOUT_SECONDS = 20.0
_MIN_RETRY_INTERVAL_SECONDS = 0.05
_MAX_RETRY_INTERVAL_SECONDS = 3.0
# A background connection opened above this fraction of the limit closes after one transaction.
MAX_PERSISTENT_CONNECTION_FRACTION = 0.75
IS_TRANSIENT_KEY = "is_transient"  # in `Connection.info`

_CLIENT_OPTIONS: dict[str, Any] = {
    "connect_timeout": 10,
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
    "fallback_application_name": "rasidnet",
    "client_encoding": "utf8",
}
# Starts every transaction, so that a suspended or unreachable client cannot keep its locks. PgBouncer
# rejects start-up options and does not keep session settings. A value from PGOPTIONS or the server wins.
SET_TIMEOUTS = "SELECT " + ", ".join(
    f"set_config('{name}', coalesce(nullif(current_setting('{name}'), '0'), '{default}'), true)"
    for name, default in {"statement_timeout": "300s", "idle_in_transaction_session_timeout": "30s"}.items()
)
SKIP_WAL_FLUSH = ", set_config('synchronous_commit', 'off', true)"  # appended to SET_TIMEOUTS
# Returns the largest used fraction of the server's, the database's and the role's connection limits.
_INITIALISE_SESSION = """
SELECT greatest(
    count(*)::float8 / (
        current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
    ),
    count(*) FILTER (WHERE datname = current_database())::float8 / (
        SELECT nullif(datconnlimit, 0) FROM pg_database WHERE datname = current_database()
    ),
    count(*) FILTER (WHERE usename = session_user)::float8 / (
        SELECT nullif(rolconnlimit, 0) FROM pg_roles WHERE rolname = session_user
    )
),
set_config('tcp_keepalives_idle', '15', false),
set_config('tcp_keepalives_interval', '5', false),
set_config('tcp_keepalives_count', '3', false)
FROM pg_stat_activity WHERE datname IS NOT NULL
"""
# libpq gives no SQLSTATE for a failed connection attempt.
_CONNECTION_LIMIT_PATTERN = re.compile("too many (clients|connections)|connection slots|no more connections")


def _connect_with_retry(
    dialect: Any, record: Any, arguments: Any, options: Any, *, is_background: bool
) -> Any:
    """Retry at the connection limit. A background process backs off, so that a user's command gets in."""
    deadline, interval = time.monotonic() + CONNECTION_LIMIT_TIMEOUT_SECONDS, _MIN_RETRY_INTERVAL_SECONDS
    while True:
        try:
            return dialect.connect(*arguments, **options)
        except dialect.loaded_dbapi.OperationalError as error:
            if not _CONNECTION_LIMIT_PATTERN.search(str(error)) or time.monotonic() > deadline:
                raise
        if is_background:
            interval = min(_MAX_RETRY_INTERVAL_SECONDS, 4 * interval)
        time.sleep(interval * random.SystemRandom().uniform(0.5, 1.5))


def _initialise_session(connection: Any, record: Any, *, is_background: bool) -> None:
    used_fraction = connection.execute(_INITIALISE_SESSION).fetchone()[0]
    connection.commit()
    record.info[IS_TRANSIENT_KEY] = is_background and used_fraction > MAX_PERSISTENT_CONNECTION_FRACTION


def create_postgres_engine(url: URL, *, is_background: bool) -> Engine:
    """Return an engine that keeps at most one idle connection. Options in `url` override the defaults."""
    options = {name: value for name, value in _CLIENT_OPTIONS.items() if name not in url.query}
    # A plan prepared for an empty table would be kept while it grows to a million rows.
    options["prepare_threshold"] = None
    engine = create_engine(url, connect_args=options, pool_size=1, max_overflow=-1, use_native_hstore=False)
    event.listen(engine, "do_connect", functools.partial(_connect_with_retry, is_background=is_background))
    event.listen(engine, "connect", functools.partial(_initialise_session, is_background=is_background))
    return engine
