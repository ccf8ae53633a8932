"""Typed raw columns: a problem's data before any split or scaling."""

import hashlib
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rasidnet.engine.arrays import FloatArray, IntArray

MAX_ROWS = 10_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 250_000_000
MAX_LAGS = 1_000
CHUNK_ROWS = 500_000

# Case-folded markers of a missing value in any column.
TEXT_NULL_TOKENS = ("", "?", "n/a", "n.a.", "nan", "null", "#n/a", "<na>", "missing", "\\n")
# The further markers are categories in a column of text: NA is also a region, and Na an element.
NULL_TOKENS = (*TEXT_NULL_TOKENS, "na", "nat", "-", "–", "—", "--", ".", "..")


@dataclass(frozen=True)
class Column:
    name: str
    values: FloatArray  # numbers, or indices into `categories`; NaN for a missing value
    categories: tuple[str, ...] | None = None  # each in its most frequent spelling
    lag: int = 0  # the number of rows by which `values` is shifted

    @property
    def label(self) -> str:
        return format_lagged_name(self.name, self.lag)

    @property
    def is_flag(self) -> bool:
        """Whether the column has a single category, so that an empty cell means "no" and not "unknown"."""
        return len(self.categories or ()) == 1


@dataclass(frozen=True)
class Table:
    inputs: tuple[Column, ...]
    targets: tuple[Column, ...]  # numbers, or one column of classes
    layout: tuple[str, ...] = ()  # all columns of the source, in order: matches a table without a header
    groups: Column | None = None  # integer codes; rows with the same code stay in one partition of a split
    weights: Column | None = None  # finite, positive and not normalised
    missing_markers: tuple[str, ...] = ()  # the user's markers of a missing value, which a model keeps

    def __len__(self) -> int:
        return len((self.targets or self.inputs)[0].values)

    @property
    def classes(self) -> tuple[str, ...] | None:
        return self.targets[0].categories if self.targets else None

    @property
    def lags(self) -> int:
        """The largest lag, which is positive for a time series."""
        return max(column.lag for column in self.inputs)

    @property
    def weight_values(self) -> FloatArray | None:
        return self.weights.values if self.weights else None

    @property
    def columns(self) -> tuple[Column, ...]:
        """All columns, in storage order."""
        return self.inputs + self.targets + tuple(filter(None, (self.groups, self.weights)))

    def map_columns(self, function: Callable[[Column], Column]) -> Table:
        """Return the table with `function` applied to every column."""
        return replace(
            self,
            inputs=tuple(map(function, self.inputs)),
            targets=tuple(map(function, self.targets)),
            groups=self.groups and function(self.groups),
            weights=self.weights and function(self.weights),
        )

    def take(self, rows: IntArray | slice) -> Table:
        """Return the rows with these indices, as `numpy.take` does."""
        return self.map_columns(lambda column: replace(column, values=column.values[rows]))

    def get_metadata(self) -> dict[str, Any]:
        """Return everything except the values, as JSON data. The keys are hashed into `hash`."""
        optional_entries = {
            "groups": self.groups and self.groups.name,
            "weights": self.weights and self.weights.name,
            "missing_markers": self.missing_markers or None,
        }
        return {
            "rows": len(self),
            "inputs": [[column.name, column.categories, column.lag] for column in self.inputs],
            "targets": [[column.name, column.categories, column.lag] for column in self.targets],
            "layout": self.layout,
        } | {key: value for key, value in optional_entries.items() if value is not None}

    def iter_chunks(self) -> Iterator[bytes]:
        """Yield the values as little-endian float64, column after column."""
        for column in self.columns:
            for start in range(0, len(self), CHUNK_ROWS):
                yield column.values[start : start + CHUNK_ROWS].astype("<f8", copy=False).tobytes()

    @cached_property
    def hash(self) -> str:
        digest = hashlib.sha256(json.dumps(self.get_metadata()).encode())
        for chunk in self.iter_chunks():
            digest.update(chunk)
        return digest.hexdigest()


def from_chunks(metadata: dict[str, Any], chunks: Iterable[bytes]) -> Table:
    """Rebuild a table from the results of `Table.get_metadata` and `Table.iter_chunks`."""
    optional_keys = [key for key in ("groups", "weights") if key in metadata]
    column_count = len(metadata["inputs"]) + len(metadata["targets"]) + len(optional_keys)
    values = np.empty(column_count * metadata["rows"])
    offset = 0
    for chunk in chunks:
        values[offset : offset + len(chunk) // 8] = np.frombuffer(chunk, "<f8")
        offset += len(chunk) // 8
    arrays = iter(values.reshape(column_count, -1))
    inputs, targets = (
        tuple(
            Column(name, next(arrays), None if categories is None else tuple(categories), lag)
            for name, categories, lag in metadata[key]
        )
        for key in ("inputs", "targets")
    )
    optional_columns = {key: Column(metadata[key], next(arrays)) for key in optional_keys}
    return Table(
        inputs,
        targets,
        tuple(metadata["layout"]),
        missing_markers=tuple(metadata.get("missing_markers", ())),
        **optional_columns,
    )


def format_lagged_name(name: str, lag: int) -> str:
    return f"{name}[t-{lag}]" if lag else name


def shift_values(values: FloatArray, lag: int) -> FloatArray:
    """Shift `values` down by `lag` rows, padding with NaN."""
    return np.concatenate([np.full(lag, np.nan), values])[: len(values)]


def recode_categories(column: Column, categories: Sequence[str]) -> FloatArray:
    """Return each row's index in `categories`: NaN for a missing value, and −1 for an unknown category."""
    case_sensitive_keys = find_case_sensitive_keys(categories)
    indices = dict.fromkeys(NULL_TOKENS, np.nan) | {
        normalise_category(category, case_sensitive_keys): code for code, category in enumerate(categories)
    }
    codes = [indices.get(normalise_category(c, case_sensitive_keys), -1) for c in column.categories or ()]
    return np.array([*codes, np.nan])[np.nan_to_num(column.values, nan=-1).astype(np.int64)]


def _normalise_text(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split())


def normalise_name(name: str) -> str:
    """Return the comparison key of a name: NFKC-normalised, case-folded, with whitespace collapsed."""
    return _normalise_text(name).casefold()


def normalise_category(text: str, case_sensitive_keys: Container[str] = ()) -> str:
    """Return the comparison key of a category: as `normalise_name`, and 3.0 equals 3.

    If that key is in `case_sensitive_keys`, the letter case of `text` is kept.
    """
    key = normalise_name(text)
    if key in case_sensitive_keys:
        return _normalise_text(text)
    return key.rstrip("0").rstrip(".") if re.fullmatch(r"-?\d+\.\d+", key) else key


def find_case_sensitive_keys(categories: Iterable[str]) -> set[str]:
    """Return the keys that several `categories` share because they differ only in case, as AA and Aa do."""
    key_counts = Counter(text.casefold() for text in set(map(_normalise_text, categories)))
    return {key for key, count in key_counts.items() if count > 1}
