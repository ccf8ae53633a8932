import sqlite3
from contextlib import closing

import pytest

from rasidnet import Unavailable
from rasidnet.store import database


def test_failed_commit_releases_its_lock_and_its_transaction(monkeypatch):
    monkeypatch.setattr(database, "SQLITE_BUSY_TIMEOUT_SECONDS", 0.01)
    with closing(database.Database("a.db")) as db, closing(sqlite3.connect("a.db", timeout=0)) as reader:
        reader.executescript("CREATE TABLE numbers (value); BEGIN; SELECT * FROM numbers")
        with pytest.raises(Unavailable), db.begin_write() as connection:
            connection.exec_driver_sql("INSERT INTO numbers VALUES (1)")
        reader.rollback()
        assert reader.execute("SELECT * FROM numbers").fetchall() == []
        with db.begin_write() as connection:
            connection.exec_driver_sql("INSERT INTO numbers VALUES (2)")
        assert reader.execute("SELECT * FROM numbers").fetchall() == [(2,)]
