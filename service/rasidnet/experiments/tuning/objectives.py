"""What tuning minimises: a bounded loss for each run. Test rows and timings never enter it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rasidnet.engine.arrays import BoolArray, FloatArray
from rasidnet.experiments.tuning.search_space import Candidate

type Objective = Literal["rate", "cost", "error"]

# For the success rate, these order the successes by cost and the failures by error, which gives the search a
# gradient where nearly every run succeeds or fails. They can mislead, so each fades as the other outcome is
# observed: to half at the given count.
SUCCESS_COST_WEIGHT, HALVING_FAILURE_COUNT = 0.15, 16
FAILURE_ERROR_WEIGHT, HALVING_SUCCESS_COUNT = 0.3, 4
MAX_RELATIVE_COST = 3.0
ERROR_METRICS = ("validation_log_loss", "validation_arv", "train_arv")


@dataclass(frozen=True, kw_only=True)
class RoundResults:
    """The runs of one round. Each array is (candidates, seeds), and all candidates share the seeds."""

    candidates: Sequence[Candidate]
    success: BoolArray
    evaluations: FloatArray
    error: FloatArray  # the first of ERROR_METRICS that the runs record; infinite if diverged


def _compute_rank_fractions(values: FloatArray, reference: FloatArray) -> FloatArray:
    """Return the mid-rank of each of `values` within `reference`, scaled to [0, 1]."""
    ordered = np.sort(reference)
    ranks = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return np.asarray(ranks / (2 * max(1, len(ordered))))


def compute_losses(objective: Objective, rounds: Sequence[RoundResults]) -> list[FloatArray]:
    """Return the loss of every run, as one (candidates, seeds) array per round."""
    success, evaluations, error = (
        np.concatenate([getattr(results, name).ravel() for results in rounds])
        for name in ("success", "evaluations", "error")
    )
    if objective == "error":
        return [_compute_rank_fractions(results.error, error) for results in rounds]
    recent = rounds[-2:]
    recent_success_count = sum(results.success.sum() for results in recent)
    if objective == "cost" and recent_success_count:
        # A run costs its own evaluations plus, if it fails, a restart at the recent cost per success. The
        # mean of that is lowest for the candidate with the lowest cost per success (policy iteration).
        restart_cost = sum(results.evaluations.sum() for results in recent) / recent_success_count
        return [
            np.minimum(results.evaluations / restart_cost + ~results.success, MAX_RELATIVE_COST)
            for results in rounds
        ]
    cost_weight = SUCCESS_COST_WEIGHT / (1 + (~success).sum() / HALVING_FAILURE_COUNT)
    error_weight = FAILURE_ERROR_WEIGHT / (1 + success.sum() / HALVING_SUCCESS_COUNT)
    return [
        np.where(
            results.success,
            cost_weight * _compute_rank_fractions(results.evaluations, evaluations[success]),
            1 - error_weight * (1 - _compute_rank_fractions(results.error, error[~success])),
        )
        for results in rounds
    ]
