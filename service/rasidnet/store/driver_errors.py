"""Translates the database drivers' errors into errors that name a cause and a remedy."""

import re
import sqlite3
from typing import Any

from rasidnet.errors import InputError, RasidnetError, Unavailable
from rasidnet.store.database_url import DatabaseUrl

RESTORE_HINT = (
    "Restore a backup with `pg_restore --clean --if-exists --single-transaction`, or copy its file."
)
# Lost connections, deadlocks, too many clients, shutdowns and timeouts.
_TRANSIENT_SQLSTATE_PREFIXES = ("08", "25P03", "40", "533", "55P03", "57")
_LOGIN_FAILURE_PATTERN = re.compile(
    "authentication failed|no password supplied|pg_hba.conf|certificate|not permitted to log in"
    "|permission denied for database|does not support SSL"
)
_INVALID_OPTION_PATTERN = re.compile(r"invalid (connection option|\w+ value)|bad value for")


def _translate_sqlite_error(code: int, message: str, subject: str) -> RasidnetError | None:
    match code:
        case sqlite3.SQLITE_FULL:
            return RasidnetError(f"{subject} is out of disk space; its contents are intact. Free some space.")
        case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
            return Unavailable(f"{subject} is locked by another program. Close that program's transaction.")
        case sqlite3.SQLITE_NOTADB:
            return InputError(f"{subject} is not a SQLite database. Check the path.")
        case sqlite3.SQLITE_CORRUPT:
            return RasidnetError(
                f"{subject} is damaged ({message}). Restore a backup, or try `sqlite3 FILE .recover`."
            )
        case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY:
            return InputError(
                f"{subject} cannot be opened or written. Check that its directory exists, "
                "and that the file and the directory are writable."
            )
        case sqlite3.SQLITE_IOERR:
            return RasidnetError(
                f"{subject} could not be written ({message}). Check the disk's free space and quota."
            )
    return None


def _translate_postgres_error(error: Any, message: str, subject: str) -> RasidnetError | None:
    state = error.sqlstate or ""
    match state:
        case "53100":
            return RasidnetError(f"{subject} is out of disk space; its contents are intact. Free some space.")
        case "42501" | "3F000":  # the latter: the role can use no schema of its search path
            privileges = (
                "USAGE and CREATE on the schema"
                if "schema" in message.split()
                else "SELECT, INSERT, UPDATE and DELETE on its tables and USAGE on its sequences"
            )
            return RasidnetError(
                f"{subject} denied access: {message}. "
                f"Connect as the database's owner, or grant this role {privileges}."
            )
        case "25006":
            return RasidnetError(
                f"{subject} is read-only: {message}. Connect to the primary server; with several hosts, "
                "add ?target_session_attrs=read-write to the URL."
            )
        case "22P05":
            return RasidnetError(f"{subject} cannot store this text: {message}. Use a UTF8 database.")
    is_connection_error = not state and type(error).__name__ in ("OperationalError", "ConnectionTimeout")
    cause = message.rpartition("failed: ")[2].rstrip(".")
    if not state and _INVALID_OPTION_PATTERN.search(message):
        return InputError(f"{subject} has an invalid option in its URL: {cause}. Correct it.")
    if is_connection_error and _LOGIN_FAILURE_PATTERN.search(str(error)):
        return RasidnetError(f"{subject} cannot be logged in to: {cause}. Correct its URL.")
    if is_connection_error or state.startswith(_TRANSIENT_SQLSTATE_PREFIXES):
        return Unavailable(f"{subject} cannot be reached: {cause}. Check the URL and the server.")
    return None


def translate_driver_error(error: Any, address: DatabaseUrl) -> RasidnetError:
    """Return the error to raise for a sqlite3 or psycopg `error`: `Unavailable` if a retry may succeed."""
    message, subject = " ".join(str(error).split("\n")[0].split()), f"The database {address}"
    if address.file is None:
        translated = _translate_postgres_error(error, message, subject)
    else:
        translated = _translate_sqlite_error(getattr(error, "sqlite_errorcode", 0) & 0xFF, message, subject)
    return translated or RasidnetError(f"{subject} rejected a statement: {message}. Run `rasidnet doctor`.")
