"""Stores each data table once per content hash, so that workers need no shared file system."""

from typing import TYPE_CHECKING

from sqlalchemy import Connection, delete, select

from rasidnet.errors import RasidnetError
from rasidnet.store.database import Database
from rasidnet.store.driver_errors import RESTORE_HINT
from rasidnet.store.schema import dataset_chunks, datasets, jobs

if TYPE_CHECKING:
    from rasidnet.tabular.table import Table


def insert_dataset(db: Database, connection: Connection, table: Table) -> None:
    """Store `table` unless a table with its hash is already stored."""
    # The shared lock stops `delete_unreferenced_datasets` from deleting the row before the job references it.
    existing = select(datasets.c.hash).where(datasets.c.hash == table.hash).with_for_update(read=True)
    if connection.scalar(existing):
        return
    statement = (
        db.build_insert(datasets)
        .values(hash=table.hash, header=table.get_metadata())
        .on_conflict_do_nothing()
    )
    if connection.scalar(statement.returning(datasets.c.hash)):
        for position, chunk in enumerate(table.iter_chunks()):
            db.insert_many(
                connection, dataset_chunks, ["hash", "position", "payload"], [(table.hash, position, chunk)]
            )


def load_dataset(db: Database, content_hash: str) -> Table:
    """Return the table stored under `content_hash`. Raises `RasidnetError` if its hash differs."""
    from rasidnet.tabular.table import from_chunks  # imports NumPy, which `status` does not need

    has_hash = dataset_chunks.c.hash == content_hash
    with db.begin_read() as connection:
        header = connection.execute(
            select(datasets.c.header).where(datasets.c.hash == content_hash)
        ).scalar_one()
        positions = connection.scalars(select(dataset_chunks.c.position).where(has_hash)).all()
        payload = select(dataset_chunks.c.payload).where(has_hash)
        chunks = (
            connection.execute(payload.where(dataset_chunks.c.position == position)).scalar_one()
            for position in sorted(positions)
        )
        table = from_chunks(header, chunks)
    if table.hash != content_hash:
        raise RasidnetError(
            f"The dataset {content_hash[:12]} in {db.address} is incomplete or damaged. {RESTORE_HINT}"
        )
    return table


def delete_unreferenced_datasets(connection: Connection, hashes: list[str]) -> None:
    """Delete those of `hashes` that no job references."""
    has_hash = datasets.c.hash.in_(hashes)
    connection.execute(select(datasets.c.hash).where(has_hash).with_for_update())
    referencing_jobs = select(jobs.c.id).where(
        (jobs.c.dataset == datasets.c.hash) | (jobs.c.test_dataset == datasets.c.hash)
    )
    connection.execute(delete(datasets).where(has_hash, ~referencing_jobs.exists()))
