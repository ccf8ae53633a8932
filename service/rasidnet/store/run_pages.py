"""Sorted pages of runs."""

from collections.abc import Sequence

from sqlalchemy import FromClause, select

from rasidnet.errors import InputError, make_unknown_name_error
from rasidnet.store.database import Database
from rasidnet.store.records import Run, Variant
from rasidnet.store.schema import results, runs

MAX_ROW_NUMBER = 2**31


def select_run_page(
    db: Database, variants: Sequence[Variant], sort: str, descending: bool, offset: int, limit: int
) -> list[Run]:
    """Return `limit` runs from `offset` in the order of the field `sort`, with ties by variant and seed."""
    columns = {name: runs.c[name] if name in runs.c else results.c[name] for name in Run._fields[1:]}
    if sort not in columns:
        raise make_unknown_name_error("sort field", sort, columns)
    if not (0 <= offset < MAX_ROW_NUMBER and 0 <= limit < MAX_ROW_NUMBER):
        raise InputError(
            f"offset and limit must be from 0 to {MAX_ROW_NUMBER - 1}, got {offset} and {limit}."
        )
    # Sort the keys of one table, and join only those of the page.
    table = columns[sort].table
    keys = [table.c.variant_id, table.c.seed]
    order = [key.desc() if descending else key.asc() for key in keys]
    if sort != "seed":
        order.insert(0, (columns[sort].desc() if descending else columns[sort].asc()).nulls_last())
    names_by_id = {variant.id: variant.name for variant in variants}
    page_query = select(*keys).where(table.c.variant_id.in_(names_by_id)).order_by(*order).correlate(None)
    page = page_query.offset(offset).limit(limit).subquery()
    source: FromClause = page
    for joined in runs, results:
        source = source.outerjoin(
            joined, (joined.c.variant_id == page.c.variant_id) & (joined.c.seed == page.c.seed)
        )
    with db.begin_read() as connection:
        rows = connection.execute(
            select(page.c.variant_id, *columns.values()).select_from(source).order_by(*order)
        )
        return [Run(names_by_id[variant_id], *values) for variant_id, *values in rows]
