import pytest

from rasidnet.store import migrate
from rasidnet.store.database import Database


@pytest.fixture
def empty_db(db_url):
    database = Database(db_url)
    yield database
    database.close()


@pytest.fixture
def db(empty_db):
    migrate.initialise_schema(empty_db)
    return empty_db
