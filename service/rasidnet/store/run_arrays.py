"""Reads selected columns of a job's finished runs, page by page."""

import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import select

from rasidnet.store.database import Database
from rasidnet.store.records import Variant
from rasidnet.store.schema import results, runs

PAGE_SIZE = 5000
HISTORY_PAGE_SIZE = 1000  # a history is a few kilobytes


def iter_result_pages(
    db: Database, variants: Sequence[Variant], seeds: range, names: Sequence[str]
) -> Iterator[tuple[int, list[list[Any]]]]:
    """Yield `(variant ID, one list per column in names)` for each page of finished runs, in seed order.

    Each page is one short transaction. Small variants share a page, so a large grid needs no more round
    trips than one variant with as many runs.
    """
    page_size = HISTORY_PAGE_SIZE if "history" in names else PAGE_SIZE
    variants_per_page = max(1, page_size // len(seeds))
    columns = [results.c[name] if name in results.c else runs.c[name] for name in names]
    tables = [results, runs] if any(column.table is runs for column in columns) else [results]
    for start in range(0, len(variants), variants_per_page):
        variant_ids = [variant.id for variant in variants[start : start + variants_per_page]]
        for first in seeds[::page_size]:
            last = min(first + page_size - 1, seeds[-1])
            query = select(results.c.variant_id, *columns).order_by(results.c.variant_id, results.c.seed)
            for table in tables:
                query = query.where(table.c.variant_id.in_(variant_ids), table.c.seed.between(first, last))
            if len(tables) > 1:
                query = query.where(runs.c.variant_id == results.c.variant_id, runs.c.seed == results.c.seed)
            # Read the driver's tuples: wrapping each in a Row costs 50% more.
            with db.begin_read() as connection, connection.execute(query) as result:
                page = result.cursor.fetchall()
            for variant_id, group in itertools.groupby(page, operator.itemgetter(0)):
                rows = list(group)
                yield (
                    variant_id,
                    [list(map(operator.itemgetter(index + 1), rows)) for index in range(len(names))],
                )
