"""Small tables that the tests write for themselves."""

from pathlib import Path

import numpy as np
import pandas as pd

from rasidnet.planning.job_options import FileOptions
from rasidnet.tabular.readers.read_options import parse_read_options
from rasidnet.tabular.readers.sources import open_table
from rasidnet.tabular.readers.table_loader import ColumnSelection, load_table


def make_parts_frame(rows=60, seed=0):
    """Numbers of several magnitudes, a missing value, a category and a smooth target."""
    rng = np.random.default_rng(seed)
    width, load = rng.uniform(-3, 3, rows).round(3), rng.integers(900, 90_000, rows)
    finish = rng.choice(["matt", "Gloss", "sand blasted"], rows)
    wear = np.sin(width) + load / 50_000 + (finish == "matt")
    frame = pd.DataFrame({"Größe": width, "load": load, "finish": finish, "wear": wear.round(4)})
    frame.loc[5, "Größe"] = np.nan
    return frame


def make_blob_frame(sizes, seed=0):
    """Well-separated classes, sorted by class."""
    rng = np.random.default_rng(seed)
    codes = np.repeat(range(len(sizes)), list(sizes.values()))
    a, b = (5 * wave(codes * 2.1) + rng.normal(size=len(codes)) for wave in (np.cos, np.sin))
    return pd.DataFrame({"a": a, "b": b, "kind": np.array(list(sizes))[codes]})


def make_henon_series(rows=200):
    """The Hénon map: each value is a polynomial of the two before it."""
    level = [0.1, 0.2]
    while len(level) < rows:
        level.append(1 - 1.4 * level[-1] ** 2 + 0.3 * level[-2])
    return pd.DataFrame({"year": np.arange(rows) + 1800, "level": level})


def write_file(content, name="table.csv"):
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def read_table(source, target="wear", **options):
    """Load `source`. `options` are those of `parse_read_options` and of `ColumnSelection`."""
    targets = [target] if isinstance(target, str) else target
    file_options = {key: options.pop(key, None) for key in FileOptions.__annotations__}
    with open_table(source, parse_read_options(**file_options, expected_names=targets)) as raw_table:
        return load_table(
            raw_table, ColumnSelection(targets=targets, is_target_optional=not targets, **options)
        )


def get_cells(column):
    """Return a column's numbers or category names, with None for a missing value."""
    return [
        None if np.isnan(value) else column.categories[int(value)] if column.categories else value
        for value in column.values.tolist()
    ]
