"""The main effect of each setting in a full factorial grid: its effect averaged over all other settings."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rasidnet.analysis.binomial import Z
from rasidnet.analysis.bootstrap import Estimate
from rasidnet.analysis.contrasts import DIFFERENCE_PSEUDO_RUN_COUNT, Contrast, compute_contrast
from rasidnet.analysis.metrics import RATE, resolve_metric
from rasidnet.analysis.pairwise import compute_unbiased_successes
from rasidnet.analysis.variant_results import VariantResults
from rasidnet.engine.arrays import FloatArray

MIN_SETTING_COUNT = 3  # a smaller grid is shown whole, as a table or a heat map
MIN_SEED_COUNT = 5  # for an interval on a ratio of errors
MIN_ERROR = 1e-30  # about the rounding error of an exact fit


@dataclass(frozen=True, kw_only=True)
class LevelEffect:
    """The variants in which a setting has one value."""

    value: Any
    mean: float  # their mean success rate, or their geometric mean error
    effect: Estimate  # against the whole grid: a difference of rates, or a ratio of errors


@dataclass(frozen=True, kw_only=True)
class MainEffect:
    """How one setting changes the success rate or the error."""

    method: str
    setting: str
    metric: str
    range: float  # between the best and the worst level: a difference of rates, or a ratio of errors
    levels: list[LevelEffect]


def find_varied_settings(variants: Sequence[VariantResults]) -> dict[str, list[Any]]:
    """Return the distinct values of each setting that differs among `variants`; numbers are sorted."""
    varied = {}
    for key in variants[0].variant.settings:
        all_values = (results.variant.settings.get(key) for results in variants)
        values = list({repr(value): value for value in all_values}.values())
        if len(values) > 1:
            varied[key] = sorted(values) if all(type(value) in (int, float) for value in values) else values  # type: ignore[type-var]
    return varied


def group_by_method(variants: Sequence[VariantResults]) -> list[list[VariantResults]]:
    """Partition `variants` by job and method."""
    groups = defaultdict(list)
    for results in variants:
        groups[results.job.id, results.variant.method].append(results)
    return list(groups.values())


def _get_responses(variants: Sequence[VariantResults], metric: str) -> list[FloatArray]:
    """Return success indicators, or log errors in which a diverged run has the grid's largest error."""
    if metric == RATE:
        return list(map(compute_unbiased_successes, variants))
    errors = [results.metrics[metric] for results in variants]
    max_error = max(float(values.max(initial=MIN_ERROR, where=np.isfinite(values))) for values in errors)
    return [np.log(np.clip(values, MIN_ERROR, max_error)) for values in errors]


@np.errstate(over="ignore")
def _estimate_ratio(log_contrast: Contrast, seed_count: int) -> Estimate:
    ratio = float(np.exp(log_contrast.value))
    if seed_count < MIN_SEED_COUNT:
        return Estimate(ratio, None)
    low, high = np.exp(log_contrast.value + np.array([-Z, Z]) * math.sqrt(log_contrast.variance)).tolist()
    return Estimate(ratio, (low, high))


def _compute_level_effect(
    value: Any, is_member: Sequence[bool], responses: Sequence[FloatArray], metric: str
) -> LevelEffect:
    weights = np.array(is_member) / sum(is_member)
    mean = float(weights @ [values.mean() for values in responses])
    contrast = compute_contrast([list(zip((weights - 1 / len(weights)).tolist(), responses, strict=True))])
    if metric == RATE:
        effect = contrast.add_pseudo_runs(DIFFERENCE_PSEUDO_RUN_COUNT).compute_estimate(-1.0, 1.0)
        return LevelEffect(value=value, mean=mean, effect=effect)
    return LevelEffect(
        value=value, mean=math.exp(mean), effect=_estimate_ratio(contrast, min(map(len, responses)))
    )


def compute_main_effects(variants: Sequence[VariantResults]) -> list[MainEffect]:
    """Return the effects, largest first, of each finished grid of at least MIN_SETTING_COUNT settings."""
    effects, metric = [], resolve_metric(variants)
    for grid in group_by_method(variants):
        settings = find_varied_settings(grid)
        is_full_factorial = math.prod(map(len, settings.values())) == len(grid)
        is_complete = all(results.is_complete for results in grid)
        if len(settings) < MIN_SETTING_COUNT or not (is_full_factorial and is_complete):
            continue
        responses = _get_responses(grid, metric)
        for key, values in settings.items():
            levels = [
                _compute_level_effect(
                    value, [results.variant.settings[key] == value for results in grid], responses, metric
                )
                for value in values
            ]
            low, high = min(level.mean for level in levels), max(level.mean for level in levels)
            effects.append(
                MainEffect(
                    method=grid[0].variant.method,
                    setting=key,
                    metric=metric,
                    range=high - low if metric == RATE else high / low,
                    levels=levels,
                )
            )
    return sorted(effects, key=lambda effect: -effect.range)
