"""Builds a job's `Table` from a source: its inputs, targets, groups and weights."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rasidnet.errors import InputError
from rasidnet.option_names import format_option
from rasidnet.tabular.column_filters import (
    MAX_CATEGORIES,
    MIN_DEFAULT_GROUPS,
    check_no_totals_row,
    count_distinct_values,
    find_excluded_columns,
    has_group_name,
)
from rasidnet.tabular.column_summary import PREVIEW_ROW_COUNT, ColumnSummary, summarise_column
from rasidnet.tabular.input_schema import InputSchema, find_column
from rasidnet.tabular.readers.column_builder import ColumnBuilder, find_column_indices, read_columns
from rasidnet.tabular.readers.column_roles import ColumnRoles, resolve_column_roles
from rasidnet.tabular.readers.column_roles import ColumnSelection as ColumnSelection
from rasidnet.tabular.readers.raw_table import RawTable, RowBatch, check_table_size
from rasidnet.tabular.readers.time_order import check_single_series, order_by_time
from rasidnet.tabular.splits import MIN_TRAINING_ROWS
from rasidnet.tabular.table import MAX_CELLS, Column, Table, recode_categories
from rasidnet.tabular.task_inference import add_lag_features, infer_target_types
from rasidnet.text_formatting import format_count


@dataclass(frozen=True, kw_only=True)
class LoadedTable:
    table: Table
    left_out: dict[str, str]  # column: reason
    dropped_rows: int  # rows without a target
    columns: list[ColumnSummary]  # every column of the source
    notes: list[str]  # what the reader skipped or changed


def _iter_limited_batches(source: RawTable, column_count: int) -> Iterator[RowBatch]:
    row_count = 0
    for batch in source.batches:
        row_count += len(batch.rows)
        check_table_size(row_count, column_count, source.label)
        if len(batch.rows):
            yield batch
    if not row_count:
        raise InputError(f"{source.label} has no rows of data. Check that it is the right file.")


def _read_selected_columns(
    source: RawTable, roles: ColumnRoles
) -> tuple[dict[int, Column], dict[int, list[str]]]:
    """Return the typed columns that the job may use, and the first cells of the other columns, by index."""
    identifiers = [
        i for i, name in enumerate(source.names) if has_group_name(name) and i not in roles.ignored
    ]
    builders = {
        index: ColumnBuilder(
            source,
            index,
            True if index == roles.weight else False if index in roles.categorical else None,
            allows_mixed_cells=(index in (*identifiers, roles.group) or source.is_unnamed(index))
            and index not in roles.targets + roles.selected,
        )
        for index in (*roles.candidates, *roles.targets, *identifiers, roles.group, roles.weight)
        if index is not None
    }
    previews: dict[int, list[str]] | None = None
    for batch in _iter_limited_batches(source, len(builders)):
        if previews is None:
            previews = {
                i: batch.get_text(i, PREVIEW_ROW_COUNT) for i in range(len(source.names)) if i not in builders
            }
        for index, builder in builders.items():
            if builder.add_batch(batch):
                source.numeric_column_indices.add(index)
            else:
                source.numeric_column_indices.discard(index)
    return {
        index: builders.pop(index).build_column(source.names[index]) for index in list(builders)
    }, previews or {}


def _convert_numeric_flag(column: Column) -> Column:
    """Return a column of one whole number and empty cells as a flag, and any other column as it is."""
    values = column.values
    if column.categories is not None or not np.isnan(values).any():
        return column
    mark = float(np.fmin.reduce(values))
    is_flag = mark == np.fmax.reduce(values) and mark.is_integer() and abs(mark) < 1e9
    return Column(column.name, values - mark, (f"{mark:.0f}",)) if is_flag else column


def _encode_groups(column: Column) -> Column:
    """Return integer group codes. A row without a value is a group of its own."""
    codes = np.unique(column.values, return_inverse=True, equal_nan=False)[1].astype(np.float64)
    is_missing = np.isnan(column.values)
    codes[is_missing] = np.sort(codes[is_missing])
    return Column(column.name, codes)


def _find_default_group(columns: list[Column]) -> Column | None:
    """Return the repeating identifier with the most distinct values."""
    candidates = [
        (count, column)
        for column in columns
        if has_group_name(column.name)
        and (values := column.values[~np.isnan(column.values)]).size
        and (values == np.rint(values)).all()
        and MIN_DEFAULT_GROUPS <= (count := count_distinct_values(column)) < len(values)
    ]
    # An identifier with a few repeats, such as a visit's, must not displace one that most rows share.
    shared = [(count, column) for count, column in candidates if 1.2 * count <= len(column.values)]
    return max(shared or candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def _find_rows_with_targets(table: Table, label: str) -> NDArray[np.bool_]:
    has_targets = np.ones(len(table), bool)
    for column in table.targets:
        has_targets &= ~np.isnan(column.values)
    if not has_targets.any():
        raise InputError(
            f"No row of {label} has a value for every target. Choose another {format_option('target')}."
        )
    return has_targets


def _drop_unusable_rows(table: Table, lags: int, source: RawTable) -> tuple[Table, int]:
    """Add the lags and drop rows with no target or no weight. Also return the count with no target."""
    table = add_lag_features(table, lags) if lags else table
    is_kept = _find_rows_with_targets(table, source.label)
    dropped_count = len(table) - int(is_kept.sum())
    if table.weights:
        weights = table.weights.values[is_kept]
        if not (weights >= 0).all() or not weights.any():
            invalid = weights[(weights >= 0).argmin()]
            raise InputError(
                f"The weight column {table.weights.name!r} of {source.label} has "
                f"{'a missing value' if np.isnan(invalid) else f'the value {invalid:g}'}. Weights must be 0 "
                "or more, and not all 0."
            )
        if zero_count := int((weights == 0).sum()):
            source.notes.append(f"dropped {format_count(zero_count, 'row')} with weight 0")
            is_kept &= table.weights.values > 0
    if not is_kept.all():
        # The arrays belong to the reader, so compacting them in place saves a second copy of the table.
        rows = np.flatnonzero(is_kept)
        for column in table.columns:
            column.values[: len(rows)] = column.values[rows]
        table = table.take(slice(len(rows)))
    return table, dropped_count


def _check_selected_inputs(selected_names: list[str], excluded: Mapping[str, str]) -> None:
    for name in selected_names:
        if reason := excluded.get(name):
            detail = (
                reason if reason in ("empty", "constant") else f"{reason}, with over {MAX_CATEGORIES} values"
            )
            raise InputError(
                f"{name!r} cannot be an input: it is {detail}. Remove it from {format_option('input')}."
            )


def _make_no_inputs_error(row_count: int, excluded: Mapping[str, str], label: str) -> InputError:
    if row_count < MIN_TRAINING_ROWS:
        return InputError(f"Too few rows: {label} has {row_count}. Check that it is the right file.")
    reasons = "".join(f"; {name!r} is {reason}" for name, reason in list(excluded.items())[:12])
    return InputError(
        f"There is no column to predict from in {label}{reasons}. Check its columns and "
        f"{format_option('input')}, or set {format_option('lags')} for a time series."
    )


def _check_encoded_size(table: Table, label: str) -> None:
    """Apply the cell limit to the width after one-hot encoding."""
    widths = [len(column.categories or ()) for column in table.inputs + table.targets]
    width = sum(count if count > 2 else 1 for count in widths)
    if width * len(table) > MAX_CELLS:
        raise InputError(
            f"With one column per category, {label} has {len(table):,} rows of {width:,} columns; the limit "
            f"is {MAX_CELLS:,} cells. Use fewer rows, or give categorical columns to "
            f"{format_option('ignore')}."
        )


def load_table(source: RawTable, selection: ColumnSelection) -> LoadedTable:
    """Read all rows of `source`, and select and type its columns.

    Raises:
        InputError: A cell, a column option or the table's size is invalid.
    """
    roles = resolve_column_roles(source, selection)
    time_columns = None
    if selection.lags:
        ordered = order_by_time(source, {*roles.targets, *roles.selected}, roles.ignored)
        source, time_columns = ordered.table, ordered.time_columns
    columns, previews = _read_selected_columns(source, roles)
    targets = infer_target_types([columns[index] for index in roles.targets], selection.task)
    columns |= dict(zip(roles.targets, targets, strict=True))
    weights = None if roles.weight is None else columns[roles.weight]
    columns |= {index: _convert_numeric_flag(columns[index]) for index in roles.candidates}
    table = Table(tuple(columns[index] for index in roles.candidates), targets, tuple(source.names))
    check_no_totals_row(table, source.label)

    # In an (X, y) pair of bare arrays, every column is meant as an input.
    is_bare_pair = source.targets and not source.has_header
    explicit = roles.candidates if is_bare_pair else roles.selected + roles.categorical
    excluded = find_excluded_columns(
        table,
        _find_rows_with_targets(table, source.label),
        explicit_names={source.names[index] for index in explicit},
        time_columns=time_columns,
        has_header=source.has_header,
        label=source.label,
    )
    inputs = {index: columns[index] for index in roles.candidates if columns[index].name not in excluded}
    unused = [column for i, column in columns.items() if i not in (*inputs, *roles.targets, roles.weight)]
    group = columns[roles.group] if roles.group is not None else None
    group = group or (None if selection.lags else _find_default_group(unused))
    if time_columns is not None:
        implicit = [c for i, c in columns.items() if i not in (*explicit, *roles.targets, roles.weight)]
        check_single_series(implicit, time_columns, source.label)
    _check_selected_inputs([source.names[index] for index in roles.selected], excluded)
    if not inputs and not selection.lags:
        raise _make_no_inputs_error(len(table), excluded, source.label)
    table = replace(
        table,
        inputs=tuple(inputs.values()),
        missing_markers=source.missing_markers,
        groups=group and _encode_groups(group),
        weights=weights and replace(weights, values=weights.values.copy()),
    )

    def summarise_source_column(index: int) -> ColumnSummary:
        if index not in columns:
            cells: list[float | str | None] = [cell[:100] or None for cell in previews[index]]
            return ColumnSummary(
                name=source.names[index], role="ignored", type="not read", first_values=cells
            )
        column = columns[index]
        candidates = {"target": index in roles.targets, "input": index in inputs}
        candidates |= {"group": column is group, "weight": index == roles.weight, "left out": True}
        role = next(role for role, applies in candidates.items() if applies)
        return summarise_column(column, role, excluded.get(column.name))

    padding_indices = [
        i for i, name in enumerate(source.names) if source.is_unnamed(i) and excluded.get(name) == "empty"
    ]
    summaries = [
        summarise_source_column(index) for index in range(len(source.names)) if index not in padding_indices
    ]
    for index in padding_indices:
        del excluded[source.names[index]]
    table, dropped_count = _drop_unusable_rows(table, selection.lags, source)
    _check_encoded_size(table, source.label)
    return LoadedTable(
        table=table, left_out=excluded, dropped_rows=dropped_count, columns=summaries, notes=source.notes
    )


def load_matching_table(source: RawTable, reference: Table) -> Table:
    """Read a second table, such as a test file, with the columns and types of `reference`.

    Raises:
        InputError: A column is absent or invalid, or the target has a class that `reference` lacks.
    """
    input_names = [column.name for column in reference.inputs if not column.lag]
    target_names = [column.name for column in reference.targets]
    is_numeric = {column.name: column.categories is None for column in reference.inputs + reference.targets}
    weight_name = reference.weights.name if reference.weights else ""
    if source.has_header:
        has_weights = weight_name and find_column(source.names, weight_name, source.label) is not None
    else:
        has_weights = weight_name and len(source.names) == len(reference.layout)
    is_numeric = ({weight_name: True} if has_weights else {}) | is_numeric
    schema = InputSchema(
        columns={name: is_numeric[name] for name in reference.layout if name in is_numeric},
        layout=reference.layout,
        targets=target_names,
    )
    if reference.lags:
        source = order_by_time(source, find_column_indices(source, schema)).table
    batches = _iter_limited_batches(source, len(is_numeric))
    columns = {column.name: column for column in read_columns(source, batches, schema)}
    targets = [columns[name] for name in target_names]
    if reference.classes:
        codes = recode_categories(targets[0], reference.classes)
        if (codes < 0).any():
            name = (targets[0].categories or ())[int(targets[0].values[(codes < 0).argmax()])]
            raise InputError(
                f"{source.label} has the class {name!r}, which the training table lacks. Correct those rows."
            )
        targets[0].values[np.isnan(codes)] = np.nan
    weights = Column(weight_name, columns[weight_name].values.copy()) if has_weights else None
    table = Table(
        tuple(columns[name] for name in input_names), tuple(targets), reference.layout, weights=weights
    )
    table = _drop_unusable_rows(table, reference.lags, source)[0]
    _check_encoded_size(replace(table, inputs=reference.inputs), source.label)
    return table
