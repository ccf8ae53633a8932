"""Resolves the user's column options to column indices."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from rasidnet.errors import InputError
from rasidnet.option_names import format_option
from rasidnet.tabular.readers.raw_table import RawTable

_COMPATIBLE_OPTIONS = {("input", "group"), ("input", "weight"), ("ignore", "group"), ("ignore", "weight")}


@dataclass(frozen=True, kw_only=True)
class ColumnSelection:
    """The user's column options. A column is given by its name or its 1-based number."""

    targets: Sequence[str] = ()
    inputs: Sequence[str] = ()
    ignore: Sequence[str] = ()
    categories: Sequence[str] = ()
    group: str | None = None
    weight: str | None = None
    task: str | None = None
    lags: int = 0
    is_target_optional: bool = False  # as when the table is only inspected


@dataclass(frozen=True, kw_only=True)
class ColumnRoles:
    """Indices into a table's columns."""

    targets: list[int]
    candidates: list[int]  # the columns that become inputs unless they are excluded
    selected: list[int]  # given as inputs
    categorical: list[int]
    ignored: list[int]
    group: int | None
    weight: int | None


def resolve_column_roles(table: RawTable, selection: ColumnSelection) -> ColumnRoles:
    """Return the role of each column.

    Raises:
        InputError: A column is unknown, is ambiguous or has two conflicting roles, or no target is given.
    """
    target_names = selection.targets or table.targets
    if not target_names and (selection.lags or not selection.is_target_optional):
        raise InputError(
            f"Say which column of {table.label} to predict with {format_option('target')}: "
            f"{', '.join(table.names[:40])}."
        )
    indices = {
        keyword: list(dict.fromkeys(table.find_column_index(name) for name in names if name is not None))
        for keyword, names in {
            "target": target_names,
            "input": selection.inputs,
            "ignore": selection.ignore,
            "group": [selection.group],
            "weight": [selection.weight],
        }.items()
    }
    compatible = _COMPATIBLE_OPTIONS | ({("target", "input")} if selection.lags else set())
    for first, second in combinations(indices, 2):
        shared = [index for index in indices[first] if index in indices[second]]
        if shared and (first, second) not in compatible:
            raise InputError(
                f"{table.names[shared[0]]!r} is given to both {format_option(first)} and "
                f"{format_option(second)}. "
                "Remove it from one."
            )
    reserved = {*indices["target"], *indices["ignore"], *indices["group"], *indices["weight"]}
    selected = sorted(index for index in indices["input"] if index not in indices["target"])
    candidates = selected if indices["input"] else [i for i in range(len(table.names)) if i not in reserved]
    if not candidates + indices["target"]:
        raise InputError(f"{format_option('ignore')} leaves no column of {table.label}. Keep some.")
    for index in indices["target"]:  # such a column is often a copy of the target
        for name in table.list_same_named_columns(index):
            if table.names.index(name) in candidates and not selected:
                raise InputError(
                    f"Column {table.names.index(name) + 1} of {table.label} has the same name as the target, "
                    f"{table.source_names[index]!r}. Rename it, or give it to {format_option('ignore')}."
                )
    return ColumnRoles(
        targets=indices["target"],
        candidates=candidates,
        selected=selected,
        categorical=list(map(table.find_column_index, selection.categories)),
        ignored=indices["ignore"],
        group=next(iter(indices["group"]), None),
        weight=next(iter(indices["weight"]), None),
    )
