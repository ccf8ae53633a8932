"""Loading the tables of the problem that a job spec names."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rasidnet.errors import InputError, make_unknown_name_error
from rasidnet.option_names import format_option
from rasidnet.planning.job_spec import JobSpec, parse_ranges
from rasidnet.problems.catalogue import BUILTINS, BuiltinProblem
from rasidnet.tabular.column_summary import ColumnSummary
from rasidnet.tabular.readers.read_options import ReadOptions
from rasidnet.tabular.table import MAX_CELLS, MAX_COLUMNS, Table
from rasidnet.text_formatting import escape_control_characters, truncate_text

MAX_LABEL_LENGTH = 60
COLUMN_OPTIONS = (
    *("target", "input", "ignore", "category", "group", "weight", "task", "lags"),
    *("sheet", "decimal", "separator", "header_row", "missing", "test", "test_sheet"),
)


@dataclass(frozen=True, kw_only=True)
class DataSource:
    label: str
    builtin: BuiltinProblem | None = None  # its rows are generated on demand, not stored
    table: Table | None = None
    test: Table | None = None
    excluded_columns: dict[str, str] = field(default_factory=dict)  # column name: reason
    dropped_rows: int = 0
    durations_in_seconds: bool = True  # see `EvaluationProtocol`
    columns: list[ColumnSummary] = field(default_factory=list)  # of a source that was just read
    notes: list[str] = field(default_factory=list)  # what the reader skipped or changed

    @property
    def tables(self) -> list[Table]:
        """The tables that are stored with a job."""
        return [table for table in (self.table, self.test) if table]


def is_builtin_name(problem: str) -> bool:
    """Return whether `problem` names a built-in problem."""
    return problem.casefold() in BUILTINS


def load_formula_source(spec: JobSpec, formula: str) -> DataSource:
    """Sample the training and test rows of `formula`."""
    from rasidnet.problems.formula import generate_formula_tables

    spec.reject_options([*COLUMN_OPTIONS, "test_fraction"], "a formula has its own columns and test rows")
    if len(spec.range) >= MAX_COLUMNS or spec.rows * (len(spec.range) + 1) > MAX_CELLS:
        raise InputError(
            f"A formula may have {MAX_COLUMNS - 1:,} inputs and {MAX_CELLS:,} values, "
            f"not {len(spec.range):,} inputs in {spec.rows:,} rows."
        )
    ranges, test_ranges = parse_ranges(spec.range), parse_ranges(spec.test_range)
    table, test = generate_formula_tables(
        formula, ranges, test_ranges, row_count=spec.rows, noise=spec.noise, seed=spec.split_seed
    )
    label = truncate_text(" ".join(formula.split()), MAX_LABEL_LENGTH)
    return DataSource(label=escape_control_characters(label), table=table, test=test)


def _find_builtin_problem(problem: Any) -> BuiltinProblem | None:
    if not isinstance(problem, str) or problem == "-":
        return None
    is_path = os.path.isfile(problem) or any(character in problem for character in "./\\")  # noqa: PTH113
    if problem.casefold() not in BUILTINS and not is_path:
        raise make_unknown_name_error("problem or file", problem, BUILTINS)
    return BUILTINS.get(problem.casefold())


def load_source(spec: JobSpec, problem: Any, test: Any, is_target_optional: bool = False) -> DataSource:
    """Load `problem` and `test`, each a name, a path or data in memory."""
    if builtin := _find_builtin_problem(problem):
        spec.reject_options(
            [*COLUMN_OPTIONS, "test_fraction"], f"{builtin.name} has its own columns and test rows"
        )
        if test is not None:
            raise InputError(f"{builtin.name} has its own test rows. Leave out {format_option('test')}.")
        return DataSource(label=builtin.name, builtin=builtin)
    if isinstance(problem, Table):
        return DataSource(label="the data", table=problem)

    return _read_source(spec, problem, test, is_target_optional)


def _read_source(spec: JobSpec, problem: Any, test: Any, is_target_optional: bool) -> DataSource:
    from rasidnet.tabular.readers.sources import open_table
    from rasidnet.tabular.readers.table_loader import ColumnSelection, load_matching_table, load_table

    selection = ColumnSelection(
        targets=spec.target,
        inputs=spec.input,
        ignore=spec.ignore,
        categories=spec.category,
        group=spec.group,
        weight=spec.weight,
        task="regression" if spec.lags or spec.goal_rmse else spec.task,
        lags=spec.lags or 0,
        is_target_optional=is_target_optional,
    )
    options = ReadOptions(
        sheet=spec.sheet,
        decimal=spec.decimal,
        separator=spec.separator,
        header_row=spec.header_row,
        missing=spec.missing,
        expected_names=(*spec.target, *spec.input, *spec.ignore, *spec.category),
    )
    with open_table(problem, options) as raw_table:
        loaded = load_table(raw_table, selection)
        label = escape_control_characters(raw_table.label)
    test_table, notes = None, loaded.notes
    if test is not None or spec.test_sheet is not None:
        is_same_file = test is None or (spec.test is not None and spec.test == spec.problem)
        test_options = replace(
            options,
            sheet=spec.test_sheet,
            preferred_sheet=None if is_same_file else spec.sheet,
            is_test_table=True,
        )
        with open_table(problem if test is None else test, test_options) as raw_table:
            test_table = load_matching_table(raw_table, loaded.table)
            notes = notes + [f"test table: {note}" for note in raw_table.notes]
    return DataSource(
        label=label,
        table=loaded.table,
        test=test_table,
        excluded_columns=loaded.left_out,
        dropped_rows=loaded.dropped_rows,
        columns=loaded.columns,
        notes=notes,
    )


def normalise_source_path(source: Any) -> str | None:
    """Return a built-in problem's name or an absolute path, or None if `source` cannot be reopened."""
    if not isinstance(source, str | os.PathLike) or source == "-":
        return None
    name = os.fspath(source)
    return (
        name.casefold()
        if name.casefold() in BUILTINS
        else escape_control_characters(str(Path(name).absolute()))
    )
