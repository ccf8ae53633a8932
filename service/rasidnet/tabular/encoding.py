"""Maps raw columns to network inputs, and network outputs to the targets' units.

An encoding is fitted on the training rows only (see `encoding_fit`) and is stored in the model file, so its
field names are part of the model format.
"""

import functools
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from rasidnet.engine.arrays import FloatArray
from rasidnet.tabular.table import MAX_LAGS, Column, format_lagged_name, recode_categories

type TargetLink = Literal["identity", "exp"]
# Probabilities are proportional to exp(score) ("softmax") or to max(score, 0) + SCORE_FLOOR ("clipped").
type ProbabilityLink = Literal["softmax", "clipped"]

SCORE_FLOOR = 1e-5


def encode_indicator(is_set: NDArray[np.bool_], share: float) -> FloatArray:
    """Return the centred feature of a condition that holds in the fraction `share` of the training rows."""
    return 2.0 * (is_set - share)


@dataclass(frozen=True, kw_only=True)
class NumberInput:
    """One feature: (value − center) / scale, with the value clipped to `clip_range`. NaN is encoded as 0.

    With a `missing_share`, a second feature indicates that the value is missing.
    """

    kind: Literal["number"] = "number"
    name: str
    lag: int = 0
    center: float
    scale: float
    low: float  # the range of the training rows
    high: float
    margin: float  # extension of the clip range on both sides, as a fraction of high − low
    missing_share: float | None = None

    def __post_init__(self) -> None:
        for is_valid, requirement, value in (
            (self.scale > 0, "scale must be > 0", self.scale),
            (self.low <= self.high, f"low must be <= high ({self.high})", self.low),
            (self.margin >= 0, "margin must be >= 0", self.margin),
            (0 <= self.lag <= MAX_LAGS, f"lag must be between 0 and {MAX_LAGS}", self.lag),
        ):
            if not is_valid:
                raise ValueError(f"input {self.name!r}: {requirement}, got {value}")

    @property
    def clip_range(self) -> tuple[float, float]:
        """The clipping bounds. Product units grow without bound outside the training range."""
        margin = self.margin * (self.high - self.low)
        return self.low - margin, self.high + margin

    @property
    def features(self) -> list[str]:
        label = format_lagged_name(self.name, self.lag)
        return [label] if self.missing_share is None else [label, f"{label} missing"]

    def encode_numbers(self, values: FloatArray, *, clip: bool = True) -> list[FloatArray]:
        """Return one array per feature."""
        scaled = ((np.clip(values, *self.clip_range) if clip else values) - self.center) / self.scale
        is_missing = np.isnan(scaled)
        indicator = [] if self.missing_share is None else [encode_indicator(is_missing, self.missing_share)]
        return [np.where(is_missing, 0.0, scaled), *indicator]


@dataclass(frozen=True, kw_only=True)
class CategoryInput:
    """One feature per entry of `shares`: 2 × (indicator of the category − its training frequency).

    A missing or unseen category is encoded as 0. With two categories, only the first has a feature, because
    the second would be collinear with it. With a `missing_share`, a last feature indicates that the category
    is missing or unseen.
    """

    kind: Literal["category"] = "category"
    name: str
    lag: Literal[0] = 0
    categories: tuple[str, ...]
    shares: tuple[float, ...]
    missing_share: float | None = None

    def __post_init__(self) -> None:
        if not 0 < len(self.shares) <= len(self.categories):
            raise ValueError(
                f"input {self.name!r}: shares must have 1 to {len(self.categories)} entries, "
                f"got {len(self.shares)}"
            )

    @property
    def features(self) -> list[str]:
        names = [f"{self.name}={category}" for category in self.categories[: len(self.shares)]]
        return names if self.missing_share is None else [*names, f"{self.name} missing"]

    def encode_categories(self, codes: FloatArray) -> list[FloatArray]:
        """Return one array per feature, given each row's index in `categories`."""
        is_known, shares = codes >= 0, enumerate(self.shares)
        indicator = [] if self.missing_share is None else [encode_indicator(~is_known, self.missing_share)]
        return [
            np.where(is_known, encode_indicator(codes == c, share), 0.0) for c, share in shares
        ] + indicator


@dataclass(frozen=True, kw_only=True)
class Target:
    """One network output: the value is max(link(center + scale × output), minimum).

    For classification, the value is a class score, and `link` and `minimum` do not apply.
    """

    name: str
    center: float
    scale: float
    link: TargetLink = "identity"
    minimum: float | None = None

    def remove_scaling(self) -> Target:
        """Return the target of a law network, whose output is already in the target's units."""
        return Target(name=self.name, center=0.0, scale=1.0, minimum=self.minimum)


@dataclass(frozen=True, kw_only=True)
class Encoding:
    """The transformation of all inputs and targets of one network."""

    inputs: tuple[NumberInput | CategoryInput, ...]
    targets: tuple[Target, ...]  # with classes, one per class; of two classes, only the second
    classes: tuple[str, ...] | None = None
    layout: tuple[str, ...] = ()  # all columns of the training source, in order
    missing_markers: tuple[str, ...] = ()  # cells that were read as missing, besides the usual markers
    probability_link: ProbabilityLink = "clipped"

    def __post_init__(self) -> None:
        if not self.inputs or not self.targets:
            raise ValueError("inputs and targets must not be empty")
        class_count = len(self.classes or ())
        if self.classes is not None and (
            class_count < 2 or len(self.targets) != len(get_output_class_indices(class_count))
        ):
            raise ValueError(
                "targets must have one entry for two classes and one per class for more, "
                f"got {len(self.targets)} for {class_count} classes"
            )
        if self.classes and any(item.lag for item in self.inputs):
            raise ValueError("the inputs of a classifier must have lag 0")
        if self.classes and any(t.link != "identity" or t.minimum is not None for t in self.targets):
            raise ValueError("a class score must have link 'identity' and no minimum")

    def get_feature_names(self) -> list[str]:
        return [name for item in self.inputs for name in item.features]

    def get_output_names(self) -> list[str]:
        if self.classes is None:
            return [target.name for target in self.targets]
        return [
            f"{self.targets[0].name}={self.classes[code]}"
            for code in get_output_class_indices(len(self.classes))
        ]

    def encode(self, columns: Sequence[Column], *, clip: bool = True) -> FloatArray:
        """Return the feature matrix, of shape (rows, features). `columns` must include every input."""
        by_name = {(column.name, column.lag): column for column in columns}
        features = np.empty((len(self.get_feature_names()), len(columns[0].values)))
        feature_rows = iter(features)
        for item in self.inputs:
            column = by_name[item.name, item.lag]
            if isinstance(item, NumberInput):
                encoded = item.encode_numbers(column.values, clip=clip)
            else:
                encoded = item.encode_categories(recode_categories(column, item.categories))
            for values in encoded:
                next(feature_rows)[:] = values
        return features.T

    def list_target_values(self, columns: Sequence[Column]) -> list[FloatArray]:
        """Return each output's unscaled target: the column itself, or the 0/1 indicator of its class."""
        if self.classes is None:
            return [column.values for column in columns]
        codes = recode_categories(columns[0], self.classes)
        return [(codes == code).astype(np.float64) for code in get_output_class_indices(len(self.classes))]

    def encode_targets(self, columns: Sequence[Column]) -> FloatArray:
        """Return the scaled targets, of shape (rows, outputs), for an encoding that `fit_encoding` made."""
        pairs = zip(self.targets, self.list_target_values(columns), strict=True)
        return np.array([(value - target.center) / target.scale for target, value in pairs]).T

    def format_overrides(self, other: Encoding) -> str | None:
        """Return the fields of `other` that differ from this encoding's as JSON, or None if none does."""
        if other is self:
            return None
        fields = {name: value for name, value in vars(other).items() if value != getattr(self, name)}
        return json.dumps(fields, default=vars, separators=(",", ":")) if fields else None

    def apply_overrides(self, overrides: str | None) -> Encoding:
        """Return the encoding from which `format_overrides` made `overrides`."""
        return self if overrides is None else Encoding.from_dict(vars(self) | json.loads(overrides))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_dict(body: dict[str, Any]) -> Encoding:
        return _get_type_adapter().validate_python(body)


@functools.cache
def _get_type_adapter() -> TypeAdapter[Encoding]:
    return TypeAdapter(Encoding)


def get_output_class_indices(class_count: int) -> range:
    """Return the indices of the classes that have an output. Of two, only the second has one."""
    return range(1, 2) if class_count == 2 else range(class_count)
