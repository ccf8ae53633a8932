"""The input and the result of a run."""

import enum
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from rasidnet.engine.arrays import FloatArray, IntArray, RecordArray
from rasidnet.engine.kernels.tiled_data import TiledData, convert_to_single_precision
from rasidnet.engine.network import Network


class Outcome(enum.StrEnum):
    """The reason that a run stopped."""

    GOAL = "goal"  # the training ARV reached the goal
    BUDGET = "budget"  # the iteration budget was exhausted
    STALLED = "stalled"  # the error stopped improving
    DIVERGED = "diverged"  # the final network's error is not a finite number


@dataclass(frozen=True, eq=False)
class UnscaledData:
    """The rows that law networks read: numbers in the user's own units, neither standardised nor clipped."""

    train: TiledData
    validation: TiledData | None


@dataclass(frozen=True, kw_only=True)
class TrainingProblem:
    """Scaled rows and the limits of training. Test rows never enter the engine."""

    train: TiledData
    validation: TiledData | None = None
    goal: float | None = None
    max_parameters: int | None = None
    class_count: int = 0  # 0 if the targets are numbers
    # (rows,) the positive row weights that were passed to `make_tiled_data`; None if all are equal
    train_weights: FloatArray | None = None
    validation_weights: FloatArray | None = None
    # (rows,) non-negative codes; cross-validation within a run puts the rows of a group in one fold
    train_groups: IntArray | None = None
    # Returns the same rows in the user's units, for law networks. None for classes and bounded outputs.
    get_unscaled_data: Callable[[], UnscaledData] | None = None

    @functools.cached_property
    def single_precision_train(self) -> TiledData:
        """The training rows in float32."""
        return convert_to_single_precision(self.train)


class HeldOutPredictions(NamedTuple):
    """Outputs for some rows, each from a network that did not train on that row."""

    row_indices: IntArray  # ascending, into the training rows followed by the validation rows
    outputs: FloatArray  # (len(row_indices), outputs); probabilities for softmax units


@dataclass(frozen=True, kw_only=True)
class TrainingResult:
    network: Network
    outcome: Outcome
    train_arv: float
    validation_arv: float | None
    iterations: int
    evaluations: int
    history: RecordArray
    # Includes every validation row. None only if `network` itself did not train on the validation rows.
    held_out: HeldOutPredictions | None = None
