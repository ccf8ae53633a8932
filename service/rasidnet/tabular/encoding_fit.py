"""Fits an encoding to the training rows."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.kernels.reductions import mean, variance
from rasidnet.errors import InputError
from rasidnet.option_names import format_option
from rasidnet.tabular.encoding import CategoryInput, Encoding, NumberInput, Target, get_output_class_indices
from rasidnet.tabular.table import Column, Table

OUTPUT_RANGES = {"tanh": (-1.0, 1.0), "sigmoid": (0.0, 1.0)}
OUTPUT_RANGE_FRACTION = 0.8  # a bounded activation reaches its limits only with infinite weights
CLIP_MARGIN = 0.1
TIME_SERIES_CLIP_MARGIN = 10.0  # a series with a trend is expected to leave its training range
MIN_SKEWNESS = 0.5
MIN_MISSING_COUNT = 3  # with fewer missing or fewer present values, an indicator would only memorise rows
# Up to this many inputs get a missing-value indicator untested, and training decides whether it is useful.
MAX_UNTESTED_INDICATORS = 8
MIN_INDICATOR_T_STATISTIC = 2.5


def _has_missing_values(column: Column) -> bool:
    missing_count = int(np.isnan(column.values).sum())
    return not column.is_flag and MIN_MISSING_COUNT <= missing_count <= len(column.values) - MIN_MISSING_COUNT


def _compute_t_statistic(is_missing: NDArray[np.bool_], targets: list[FloatArray]) -> float:
    """Return the largest standardised difference in a target's mean between missing and present rows."""
    variance_factor = 1.0 / int(is_missing.sum()) + 1.0 / int((~is_missing).sum())
    return max(
        abs(mean(y[is_missing]) - mean(y[~is_missing])) / math.sqrt(variance_factor * (variance(y) or 1.0))
        for y in targets
    )


def _add_missing_indicators(encoding: Encoding, train: Table) -> Encoding:
    """Add an indicator for each distinct pattern of missing values that may carry information."""
    columns = {(column.name, column.lag): column for column in train.inputs}
    patterns: dict[bytes, tuple[int, NDArray[np.bool_]]] = {}
    for index, item in enumerate(encoding.inputs):
        if _has_missing_values(column := columns[item.name, item.lag]):
            is_missing = np.isnan(column.values)
            patterns.setdefault(np.packbits(is_missing).tobytes(), (index, is_missing))
    targets = encoding.list_target_values(train.targets) if patterns else []
    candidates = [(_compute_t_statistic(mask, targets), index, mask) for index, mask in patterns.values()]
    inputs = list(encoding.inputs)
    for rank, (statistic, index, mask) in enumerate(sorted(candidates, key=lambda c: (-c[0], c[1]))):
        if rank < MAX_UNTESTED_INDICATORS or statistic > MIN_INDICATOR_T_STATISTIC:
            inputs[index] = replace(inputs[index], missing_share=int(mask.sum()) / len(mask))
    return replace(encoding, inputs=tuple(inputs))


def is_positive_and_skewed(values: FloatArray) -> bool:
    """Return whether `values` are non-negative and have a long right tail, as prices and counts do."""
    if values.min() < 0 or values.min() == values.max():
        return False
    scaled = values / values.max()
    deviations, spread = scaled - mean(scaled), variance(scaled)
    return mean(deviations * deviations * deviations) > MIN_SKEWNESS * spread * math.sqrt(spread)


def check_targets_vary(table: Table) -> None:
    """Raise `InputError` if a numeric target is constant, which suggests that it is the wrong column."""
    for column in () if table.classes else table.targets:
        if column.values.min() == column.values.max():
            raise InputError(
                f"The target {column.name!r} is {column.values[0]:g} in every training row, so there is "
                f"nothing to learn. Choose another {format_option('target')}."
            )


def _fit_input(column: Column, margin: float) -> NumberInput | CategoryInput | None:
    values = column.values[~np.isnan(column.values)]
    if column.is_flag and 0 < len(values) < len(column.values):
        # An empty cell is the second level, and is encoded as 0 like any missing category.
        frequency = len(values) / len(column.values)
        return CategoryInput(name=column.name, categories=column.categories or (), shares=(frequency,))
    if not len(values) or (values.min() == values.max() and not _has_missing_values(column)):
        return None
    if column.categories is None:
        low, high = float(values.min()), float(values.max())
        standard_deviation = math.sqrt(variance(values)) or high - low or 1.0
        return NumberInput(
            name=column.name,
            lag=column.lag,
            center=mean(values),
            scale=standard_deviation,
            low=low,
            high=high,
            margin=margin,
        )
    codes, counts = np.unique(values.astype(np.int64), return_counts=True)
    shares = (counts / len(values)).tolist()
    return CategoryInput(
        name=column.name,
        categories=tuple(column.categories[code] for code in codes),
        shares=tuple(shares[:1] if len(shares) == 2 else shares),
    )


def _fit_target(column: Column, output: str) -> Target:
    low, high = float(column.values.min()), float(column.values.max())
    standard_deviation = math.sqrt(variance(column.values))
    if low == high or not standard_deviation:
        return Target(name=column.name, center=low, scale=1.0)
    if output not in OUTPUT_RANGES:
        return Target(name=column.name, center=mean(column.values), scale=standard_deviation)
    output_min, output_max = OUTPUT_RANGES[output]
    # Targets that already span the activation's range are not rescaled, as in Li et al. (2003).
    if output_min <= low and high <= output_max and high - low >= (output_max - output_min) / 2:
        return Target(name=column.name, center=0.0, scale=1.0)
    scale = (high - low) / (OUTPUT_RANGE_FRACTION * (output_max - output_min))
    return Target(
        name=column.name, center=(low + high) / 2 - scale * (output_min + output_max) / 2, scale=scale
    )


def fit_encoding(train: Table, output: str) -> Encoding:
    """Fit the scaling and one-hot encoding. Inputs that are constant in `train` are dropped.

    Args:
        train: The training rows.
        output: The network's output activation: "linear", "tanh" or "sigmoid".

    Raises:
        InputError: All inputs are constant.
    """
    if train.classes:
        output_min, output_max = OUTPUT_RANGES.get(output, OUTPUT_RANGES["tanh"])
        scale = 1.0 / (output_max - output_min)
        score = Target(name=train.targets[0].name, center=0.0 - output_min * scale, scale=scale)
        targets = (score,) * len(get_output_class_indices(len(train.classes)))
    else:
        targets = tuple(_fit_target(column, output) for column in train.targets)
    margin = TIME_SERIES_CLIP_MARGIN if train.lags else CLIP_MARGIN
    inputs = tuple(item for column in train.inputs if (item := _fit_input(column, margin)))
    if not inputs:
        raise InputError(
            f"No input column varies over the training rows. Choose others with {format_option('input')}."
        )
    encoding = Encoding(
        inputs=inputs,
        targets=targets,
        classes=train.classes,
        layout=train.layout,
        missing_markers=train.missing_markers,
    )
    return _add_missing_indicators(encoding, train)
