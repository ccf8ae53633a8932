"""A command whose job is deleted between any two of its transactions succeeds or reports the deletion."""

import contextlib
import itertools
import shutil

import pytest

from rasidnet import Client, RasidnetError
from rasidnet.store import jobs
from rasidnet.store.database import Database

OPERATIONS = {
    "show": lambda client: client.show("job"),
    "show_seed": lambda client: client.show("job", 1),
    "status": lambda client: client.status("job"),
    "stats": lambda client: client.stats("job"),
    "runs": lambda client: client.runs("job"),
    "history": lambda client: client.history("job"),
    "model": lambda client: client.model("job"),
    "verify": lambda client: client.verify("job"),
    "cancel": lambda client: client.cancel("job"),
    "delete": lambda client: client.delete("job"),
    "resume": lambda client: client.resume("job", processes=1),
}


@pytest.fixture(scope="module")
def original_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("original") / "jobs.db"
    with Client(path) as client:
        client.run("parity-2", seeds=2, name="job", processes=1)
    return path


@pytest.mark.integration
@pytest.mark.parametrize("name", OPERATIONS)
def test_concurrent_delete_raises_only_rasidnet_error(original_path, name):
    for deletion_index in itertools.count():
        path = shutil.copy(original_path, f"jobs-{deletion_index}.db")
        with Client(path) as client, contextlib.closing(Database(path)) as other_db:
            db, transaction_indices = client._connection.db, itertools.count()

            def begin_after_delete(
                *statements, indices=transaction_indices, target=deletion_index, db=db, other_db=other_db
            ):
                if next(indices) == target:
                    for job in jobs.list_jobs(other_db):
                        jobs.delete_job(other_db, job)
                return Database._begin_transaction(db, *statements)

            db._begin_transaction = begin_after_delete
            with contextlib.suppress(RasidnetError):
                OPERATIONS[name](client)
            if next(transaction_indices) <= deletion_index:
                break
    assert deletion_index >= 3
