"""Reads and writes `result_blocks`, a cache of `results` in which one row packs thousands of runs."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import select

from rasidnet.store.database import Database
from rasidnet.store.records import Variant
from rasidnet.store.schema import result_blocks


class ResultBlock(NamedTuple):
    """Finished runs with consecutive seeds."""

    variant_id: int
    first_seed: int
    payload: bytes


def select_blocks(db: Database, variants: Sequence[Variant], first_seed: int) -> list[ResultBlock]:
    """Return the blocks of `variants` that start at `first_seed`."""
    variant_ids = [variant.id for variant in variants]
    query = select(result_blocks).where(
        result_blocks.c.variant_id.in_(variant_ids), result_blocks.c.first_seed == first_seed
    )
    with db.begin_read() as connection:
        return list(map(ResultBlock._make, connection.execute(query)))


def save_blocks(db: Database, blocks: Sequence[ResultBlock]) -> None:
    """Insert `blocks`, replacing any that start at the same seed of the same variant."""
    insert = db.build_insert(result_blocks)
    upsert = insert.on_conflict_do_update(
        index_elements=["variant_id", "first_seed"], set_={"payload": insert.excluded.payload}
    )
    with db.begin_write() as connection:
        connection.execute(upsert, [block._asdict() for block in blocks])
