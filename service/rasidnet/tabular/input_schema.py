"""Locates the columns that a model or a job requires in another table."""

import difflib
import math
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from rasidnet.errors import InputError
from rasidnet.tabular.table import normalise_name

_NUMBER_PATTERN = re.compile(r"[-+]?(\d+(\.\d+)?(e[-+]?\d+)?|inf)", re.IGNORECASE | re.ASCII)


def find_column(names: Sequence[str], name: str, label: str) -> int | None:
    """Return the index of `name`: an exact match, or else one that ignores case and whitespace."""
    exact_matches = [index for index, candidate in enumerate(names) if candidate == name]
    matches = exact_matches or [
        index for index, candidate in enumerate(names) if normalise_name(candidate) == normalise_name(name)
    ]
    # The readers remove a comment marker and single quotes from a header.
    matches = matches or [
        index
        for index, candidate in enumerate(names)
        if normalise_name(candidate.lstrip("#").strip("'")) == normalise_name(name.lstrip("#").strip("'"))
    ]
    if len(matches) > 1:
        numbers = " and ".join(str(index + 1) for index in matches)
        raise InputError(f"Columns {numbers} of {label} are both called {name!r}. Rename one.")
    return matches[0] if matches else None


def parse_numeric_markers(missing_markers: Iterable[str]) -> list[float]:
    """Return the values of the markers that are numbers. The readers store them with a decimal point."""
    numbers = [float(marker) for marker in missing_markers if _NUMBER_PATTERN.fullmatch(marker)]
    return list(dict.fromkeys(numbers))


@dataclass(frozen=True, kw_only=True)
class InputSchema:
    """The columns that a model reads."""

    columns: dict[str, bool]  # name: True if numeric, False if categorical
    layout: Sequence[str]  # all columns of the training source, in order
    targets: Collection[str]
    missing_markers: tuple[str, ...] = ()

    @property
    def missing_numbers(self) -> list[float]:
        """The finite numbers that stand for a missing value."""
        return list(filter(math.isfinite, parse_numeric_markers(self.missing_markers)))

    def match_by_position(self, width: int, label: str) -> list[int]:
        """Return the index of each column in a table of `width` columns without a header.

        The table must have exactly these columns, or those of the training source with or without targets.
        """
        for names in list(self.columns), self.layout, [n for n in self.layout if n not in self.targets]:
            if len(names) == width and set(self.columns) <= set(names):
                return [names.index(name) for name in self.columns]
        raise InputError(
            f"There are {width} columns in {label} and no names for them. Name them, or give exactly these "
            f"{len(self.columns)} in this order: {', '.join(list(self.columns)[:40])}."
        )

    def match_by_name(self, names: Sequence[str], label: str) -> list[int]:
        """Return the index of each column in `names`."""
        indices = {name: find_column(names, name, label) for name in self.columns}
        missing_names = [name for name, index in indices.items() if index is None]
        if not missing_names:
            return [index for index in indices.values() if index is not None]
        unmatched_names = {
            normalise_name(name): name for index, name in enumerate(names) if index not in indices.values()
        }
        close_matches = difflib.get_close_matches(normalise_name(missing_names[0]), unmatched_names, n=1)
        remedy = (
            f"Is {unmatched_names[close_matches[0]]!r} meant? Then rename it."
            if close_matches
            else "Add it, even if empty."
        )
        if missing_names[0].startswith("column "):
            remedy = "The training table had no header, so remove this one's."
        others = f" (nor {', '.join(map(repr, missing_names[1:12]))})" if missing_names[1:] else ""
        raise InputError(f"There is no column {missing_names[0]!r} in {label}{others}. {remedy}")
