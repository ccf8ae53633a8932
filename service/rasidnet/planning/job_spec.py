"""The validated options of a job, whether they come from the command line, Python or a spec file."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from rasidnet.engine.method import MAX_PARAMETERS
from rasidnet.errors import InputError, make_unknown_name_error
from rasidnet.option_names import format_option
from rasidnet.redaction import redact_passwords
from rasidnet.tabular.readers.read_options import parse_header_row, parse_separator
from rasidnet.tabular.table import MAX_LAGS, MAX_ROWS
from rasidnet.text_formatting import escape_control_characters, truncate_text

SEED_LIMIT = 2**63  # SQL's largest integer, plus one
MAX_RUNS = 2_000_000
MAX_FOLDS = 1_000
FORMULA_OPTIONS = ("formula", "range", "test_range", "rows")


def _to_list(value: Any) -> list[Any]:
    """Wrap a single value in a list, and convert NumPy scalars to Python scalars."""
    values = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [item.item() if hasattr(item, "item") else item for item in values]


def _flatten_settings(settings: Any) -> Any:
    """TOML reads an unquoted `rasid.alpha` as a table inside a table."""
    if not isinstance(settings, Mapping):
        return settings
    flat = {}
    for key, value in settings.items():
        entries = {f"{key}.{k}": v for k, v in value.items()} if isinstance(value, Mapping) else {key: value}
        flat.update(entries)
    return flat


def _parse_goal(value: Any) -> Any:
    return None if isinstance(value, str) and value.casefold() == "none" else value


def parse_ranges(assignments: Iterable[str]) -> dict[str, tuple[float, float]]:
    """Parse each NAME=LOW:HIGH. Raises ValueError for any other text, and for a repeated name."""
    ranges = {}
    for assignment in assignments:
        name, _, bounds = (part.strip() for part in assignment.partition("="))
        try:
            low, high = map(float, bounds.split(":"))
        except ValueError:
            raise ValueError("it should be NAME=LOW:HIGH, with two numbers") from None
        if not name.isidentifier() or name in ranges or not 0 < high - low < math.inf:
            raise ValueError("each input needs a name of its own, and finite bounds with LOW below HIGH")
        ranges[name] = low, high
    return ranges


def _normalise_ranges(value: Any) -> list[str]:
    """Accept {NAME: (LOW, HIGH)} as well as the command line's NAME=LOW:HIGH, which is the stored form."""
    if isinstance(value, Mapping):
        value = [f"{name}={':'.join(map(str, _to_list(bounds)))}" for name, bounds in value.items()]
    assignments = [str(item) for item in _to_list(value)]
    parse_ranges(assignments)
    return assignments


Ranges = Annotated[tuple[str, ...], BeforeValidator(_normalise_ranges)]
Names = Annotated[tuple[str, ...], BeforeValidator(lambda value: [str(item) for item in _to_list(value)])]
ColumnName = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, int) else value)]
Values = Annotated[tuple[str | bool | int | float, ...], BeforeValidator(_to_list), Field(min_length=1)]
Label = Annotated[
    str,
    BeforeValidator(lambda name: redact_passwords(escape_control_characters(str(name))).strip()),
    Field(max_length=200),
]


class JobSpec(BaseModel):
    """A field that was not given is missing from `model_fields_set`, and then the problem may decide it."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    problem: str | None = None  # None for data that has no path
    name: Label | None = None
    seeds: int = Field(20, ge=1)
    first_seed: int = Field(0, ge=0)
    until_width: float | None = Field(None, gt=0, lt=1)
    method: Names = ()
    variant: Names = ()
    label: dict[str, str] = {}
    settings: Annotated[dict[str, Values], BeforeValidator(_flatten_settings)] = {}
    goal: Annotated[float | None, BeforeValidator(_parse_goal)] = Field(None, gt=0, lt=1)
    goal_rmse: float | None = Field(None, gt=0)
    max_parameters: int | None = Field(None, ge=1, le=MAX_PARAMETERS)
    noise: float = Field(0.0, ge=0, le=1000)

    formula: str | None = None
    range: Ranges = ()
    test_range: Ranges = ()
    rows: int = Field(500, ge=10, le=MAX_ROWS)

    target: Names = ()
    input: Names = ()
    ignore: Names = ()
    category: Names = ()
    group: ColumnName | None = None
    weight: ColumnName | None = None
    task: Literal["regression", "classification"] | None = None
    lags: int | None = Field(None, ge=1, le=MAX_LAGS)
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    separator: Annotated[str | None, BeforeValidator(parse_separator)] = None
    header_row: Annotated[int | Literal["none"] | None, BeforeValidator(parse_header_row)] = None
    missing: Names = ()

    test: str | None = None
    test_sheet: str | None = None
    folds: int | None = Field(None, ge=2, le=MAX_FOLDS)
    test_fraction: float = Field(0.2, ge=0, lt=1)
    validation_fraction: float | None = Field(None, ge=0, lt=1)
    split_seed: int = Field(0, ge=0, lt=SEED_LIMIT)
    resplit: bool = False

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.is_set("goal") and self.goal_rmse is not None:
            raise ValueError(
                f"{format_option('goal')} and {format_option('goal_rmse')} both set the goal; give one"
            )
        if self.task == "classification" and (self.lags or self.goal_rmse):
            raise ValueError(
                f"{format_option('lags')} and {format_option('goal_rmse')} need a numeric target"
            )
        if self.group is not None and self.lags:
            raise ValueError(f"a time series is split by time, so it takes no {format_option('group')}")
        return self

    def is_set(self, field: str) -> bool:
        """Return whether the caller gave `field`."""
        return field in self.model_fields_set

    def reject_options(self, fields: Iterable[str], reason: str) -> None:
        """Raise InputError, citing `reason`, if the caller gave any of `fields`."""
        for field in fields:
            if self.is_set(field):
                raise InputError(f"{format_option(field)} does not apply: {reason}. Leave it out.")

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that the caller gave, in types that both JSON and TOML can hold."""
        fields = self.model_dump(mode="json", exclude_unset=True)
        if self.is_set("goal") and self.goal is None:
            fields["goal"] = "none"
        return {field: value for field, value in fields.items() if value is not None}


def check_seeds(first_seed: int, seed_count: int, variant_count: int) -> None:
    """Raise InputError if a job would exceed `MAX_RUNS` or `SEED_LIMIT`."""
    if seed_count * variant_count > MAX_RUNS:
        raise InputError(
            f"A job may have {MAX_RUNS:,} runs, not {seed_count * variant_count:,}. "
            f"Split it with {format_option('first_seed')}."
        )
    if first_seed + seed_count > SEED_LIMIT:
        raise InputError(f"Seeds must stay below 2⁶³. Lower {format_option('first_seed', first_seed)}.")


def translate_validation_error(
    error: ValidationError, label: Callable[[str], str], subject: str
) -> InputError:
    """Return the first validation error as one line. `subject` introduces an error that spans fields."""
    first = error.errors()[0]
    message = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if not first["loc"]:
        return InputError(f"{subject}: {message}.")
    value = " ".join(map(str, first["input"])) if isinstance(first["input"], tuple) else str(first["input"])
    field, *path = first["loc"]
    name = f"The setting {path[0]}" if field == "settings" and path else label(str(field))
    return InputError(f"{name} cannot be {truncate_text(value, 60)!r}: {message}.")


def parse_job_spec(options: Mapping[str, Any]) -> JobSpec:
    """Validate `options`, ignoring those that are None. Raises InputError for the first invalid one."""
    for field in options:
        if field not in JobSpec.model_fields:
            raise make_unknown_name_error("job option", field, JobSpec.model_fields)
    try:
        return JobSpec.model_validate({field: value for field, value in options.items() if value is not None})
    except ValidationError as error:
        raise translate_validation_error(error, format_option, "The job options do not agree") from None
