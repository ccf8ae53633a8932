"""The settings that are searched, and their coordinates in the unit cube."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rasidnet.errors import InputError
from rasidnet.option_names import format_option

SIGNIFICANT_DIGITS = 3  # of a candidate's values, so that variant names stay short
_NUMBER = r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*"
_RANGE_PATTERN = re.compile(rf"{_NUMBER}:{_NUMBER}(:log)?")

type Candidate = tuple[Any, ...]  # one value per dimension


@dataclass(frozen=True)
class NumericDimension:
    key: str
    low: float
    high: float
    is_log: bool
    is_integer: bool

    def _apply_scale(self, value: float) -> float:
        return math.log(value) if self.is_log else value

    def decode_position(self, position: float) -> float | int:
        """Return the value at `position` in [0, 1]."""
        margin = 0.499 * self.is_integer  # gives the end points as much probability as other integers
        low, high = self._apply_scale(self.low - margin), self._apply_scale(self.high + margin)
        value = low + position * (high - low)
        value = math.exp(value) if self.is_log else value
        resolution = value if self.is_log and self.high > 2 * self.low else self.high - self.low
        value = round(value, SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(resolution)))
        value = min(max(value, self.low), self.high)
        return round(value) if self.is_integer else value

    def locate_value(self, value: float) -> float:
        """Return the position of `value` in [0, 1]."""
        low = self._apply_scale(self.low)
        return (self._apply_scale(value) - low) / (self._apply_scale(self.high) - low)

    def encode_value(self, value: float) -> list[float]:
        """Return the surrogate model's features for `value`."""
        return [self.locate_value(value)]


@dataclass(frozen=True)
class ChoiceDimension:
    key: str
    choices: tuple[Any, ...]

    def decode_position(self, position: float) -> Any:
        """Return the choice at `position` in [0, 1]."""
        return self.choices[min(int(position * len(self.choices)), len(self.choices) - 1)]

    def locate_value(self, value: Any) -> float:
        """Return the position of `value` in [0, 1]."""
        return (self.choices.index(value) + 0.5) / len(self.choices)

    def encode_value(self, value: Any) -> list[float]:
        """Return the surrogate model's features for `value`: one-hot, with a distance of 1/2."""
        return [math.sqrt(1 / 8) * (value == choice) for choice in self.choices]


type Dimension = NumericDimension | ChoiceDimension


def format_search(search: Mapping[str, Any] | Sequence[str] | str) -> list[str]:
    """Return `search` as KEY=TEXT items. In a mapping, a tuple is a range and a list holds choices."""
    if not isinstance(search, Mapping):
        return [search] if isinstance(search, str) else [str(assignment) for assignment in search]
    separators: dict[type, str] = {tuple: ":", list: ","}
    return [
        f"{key}={separators[type(value)].join(map(str, value)) if type(value) in separators else value}"
        for key, value in search.items()
    ]


def parse_dimension(key: str, text: str, value_type: Any) -> Dimension:
    """Parse LOW:HIGH[:log] or A,B,C for the setting `key`, whose values have the type `value_type`."""
    subject = format_option("search", f"{key}={text}")
    if match := _RANGE_PATTERN.fullmatch(text):
        low, high, is_log = float(match[1]), float(match[2]), bool(match[3])
        if value_type not in (int, float):
            raise InputError(f"{subject} is a range, but {key} is not a number. List its values as A,B,C.")
        if not 0 < high - low < math.inf:
            raise InputError(f"{subject} needs finite bounds with LOW below HIGH.")
        if is_log and low <= 0:
            raise InputError(f"{subject} is logarithmic, so LOW must be above 0.")
        if value_type is int and not (low.is_integer() and high.is_integer()):
            raise InputError(f"{subject} needs integer bounds, because {key} is an integer.")
        return NumericDimension(key, low, high, is_log, value_type is int)
    choices = tuple(dict.fromkeys(choice.strip() for choice in text.split(",")))
    if len(choices) < 2:
        raise InputError(f"{subject} must be KEY=LOW:HIGH, KEY=LOW:HIGH:log or KEY=A,B,C.")
    return ChoiceDimension(key, choices)
