"""Runs and histories as pandas data frames."""

from collections.abc import Iterable, Mapping
from typing import Any, get_args, get_type_hints

import pyarrow as pa

from rasidnet.optional_dependencies import import_optional_dependency
from rasidnet.results.history_export import iter_history_batches
from rasidnet.store.database import Database
from rasidnet.store.records import Job, Run

_NULLABLE_DTYPES = {float: "float64", int: "Int64"}


def build_runs_frame(runs: Iterable[Run]) -> Any:
    """Return one row per run. A column's dtype does not depend on whether it has missing values."""
    pandas = import_optional_dependency("pandas", "pandas")
    union_members = {name: get_args(hint) for name, hint in get_type_hints(Run).items()}
    dtypes = {
        name: _NULLABLE_DTYPES[members[0]]
        for name, members in union_members.items()
        if members and members[0] in _NULLABLE_DTYPES
    }
    rows = list(runs)  # those of an experiment have more fields
    return pandas.DataFrame(rows, columns=(rows[0] if rows else Run)._fields).astype(dtypes)


def build_histories_frame(db: Database, jobs: Mapping[str, Job]) -> Any:
    """Return one row per history point of every finished run of `jobs`, which are keyed by problem."""
    import_optional_dependency("pandas", "pandas")
    return pa.Table.from_batches(iter_history_batches(db, jobs)).to_pandas()
