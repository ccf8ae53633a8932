"""The rows that `hybrid` trains on, their loss, and their division into folds."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rasidnet.engine import streams
from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.engine.kernels.jit import jit_kernel
from rasidnet.engine.kernels.propagation import apply_activation
from rasidnet.engine.kernels.simd import VECTOR_WIDTH
from rasidnet.engine.kernels.tiled_data import TiledData, split_into_tiles
from rasidnet.engine.kernels.transcendental import log
from rasidnet.engine.network import LINEAR, SOFTMAX, Network
from rasidnet.engine.outputs import apply_softmax, merge_tiles, sum_last_axis, with_output_kind
from rasidnet.engine.task import TrainingProblem

MIN_LOSS = 1e-15  # a loss or a probability below this is rounding error


def compute_deviance(loss: float, observation_count: int, is_softmax: bool) -> float:
    """Return −2 log likelihood, up to a constant, given the mean loss. NaN gives infinity."""
    if not loss < math.inf:
        return math.inf
    return observation_count * (loss if is_softmax else compute_log(loss + MIN_LOSS))


@jit_kernel
def compute_log(x: float) -> float:
    """Return the natural logarithm, with the same bits on every CPU."""
    return log(x)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Dataset:
    x: FloatArray  # (rows, inputs)
    y: FloatArray  # (rows, outputs)
    weights: FloatArray  # (rows,)
    groups: IntArray  # (rows,) rows of one group share a fold; −1 marks the validation rows
    row_indices: IntArray  # (rows,) indices into the training rows followed by the validation rows
    output_kind: int
    # A returned network predicts center + scale × y. Each has shape (outputs,), or is None for the identity.
    center: FloatArray | None = None
    scale: FloatArray | None = None

    def __len__(self) -> int:
        return len(self.x)

    @property
    def is_softmax(self) -> bool:
        return self.output_kind == SOFTMAX

    @property
    def observation_count(self) -> int:
        return len(self) if self.is_softmax else self.y.size

    @property
    def is_validation(self) -> NDArray[np.bool]:
        return self.groups < 0

    @cached_property
    def has_validation_rows(self) -> bool:
        return bool(self.is_validation.any())

    @cached_property
    def _weight_fractions(self) -> FloatArray:
        return self.weights / sum_last_axis(self.weights)

    @cached_property
    def _moments(self) -> tuple[FloatArray, FloatArray]:
        means = sum_last_axis(self.y.T * self._weight_fractions)
        variances = sum_last_axis(np.square(self.y - means).T * self._weight_fractions)
        return means, np.where(np.ptp(self.y, axis=0) > 0.0, variances, 1.0)

    @cached_property
    def _loss_weights(self) -> FloatArray:
        """(rows, outputs) the factors that make the weighted sum of squared errors the ARV."""
        variances = np.ones(self.y.shape[1]) if self.is_softmax else self._moments[1] * self.y.shape[1]
        return self._weight_fractions[:, None] / variances

    @cached_property
    def tiles(self) -> TiledData:
        weight = split_into_tiles(np.sqrt(self._loss_weights))
        weight[-1, :, (len(self) - 1) % VECTOR_WIDTH + 1 :] = 0.0
        return TiledData(len(self), split_into_tiles(self.x), split_into_tiles(self.y), weight)

    def select_rows(self, index: IntArray | NDArray[np.bool]) -> Dataset:
        names = "x", "y", "weights", "groups", "row_indices"
        return replace(self, **{name: getattr(self, name)[index] for name in names})

    def without_validation_rows(self) -> Dataset:
        return self.select_rows(~self.is_validation) if self.has_validation_rows else self

    def standardise_targets(self) -> Dataset:
        """Return these rows with targets of mean 0 and variance 1. The output units must be linear."""
        center, scale = self._moments[0], np.sqrt(self._moments[1])
        return replace(self, y=(self.y - center) / scale, center=center, scale=scale)

    def apply_output_activation(self, sums: FloatArray) -> FloatArray:
        if self.output_kind == LINEAR:
            return sums
        return apply_softmax(sums) if self.is_softmax else apply_activation(self.output_kind, sums)

    def compute_loss(self, sums: FloatArray) -> float:
        """Return the ARV, or twice the mean cross-entropy, given the output units' sums (rows, outputs)."""
        values = self.apply_output_activation(sums)
        if not self.is_softmax:
            return float(sum_last_axis((np.square(values - self.y) * self._loss_weights).ravel()))
        if self.y.shape[1] == 1:
            likelihoods = np.abs(1.0 - self.y[:, 0] - values[:, 0])
        else:
            likelihoods = (values * self.y).max(axis=1)
        return -2.0 * float(sum_last_axis(log(likelihoods + MIN_LOSS) * self._weight_fractions))

    def compute_deviance(self, sums: FloatArray) -> float:
        return compute_deviance(self.compute_loss(sums), self.observation_count, self.is_softmax)

    def to_result(self, network: Network) -> Network:
        """Convert a network fitted to these rows to one that predicts the run's targets."""
        if self.is_softmax:
            return with_output_kind(network, SOFTMAX)
        if self.center is None or self.scale is None:
            return network
        starts, weights = network.starts[network.hidden :], network.weights.copy()
        weights[starts[0] :] *= np.repeat(self.scale, np.diff(starts))
        weights[starts[1:] - 1] += self.center
        return network.with_weights(weights)


def load_dataset(task: TrainingProblem, output_kind: int, includes_validation: bool) -> Dataset:
    """Return all training rows of `task`, followed by its validation rows if `includes_validation`."""
    count = task.train.row_count
    parts = [
        (task.train, task.train_weights, np.arange(count) if task.train_groups is None else task.train_groups)
    ]
    if includes_validation and task.validation:
        parts.append((task.validation, task.validation_weights, np.full(task.validation.row_count, -1)))
    columns = [
        (
            merge_tiles(rows.x, rows.row_count),
            merge_tiles(rows.y, rows.row_count),
            np.ones(rows.row_count) if weights is None else weights,
            groups,
        )
        for rows, weights, groups in parts
    ]
    x, y, weights, groups = (np.concatenate(c) if len(c) > 1 else c[0] for c in zip(*columns, strict=True))
    return Dataset(x, y, weights, groups, np.arange(len(x)), output_kind)


def sample_rows(dataset: Dataset, max_rows: int, rng: streams.Stream) -> Dataset:
    """Return at most `max_rows` rows, one from each of as many equal ranges, in random order."""
    count = min(max_rows, len(dataset))
    edges = np.arange(count + 1) * len(dataset) // count
    indices = edges[:-1] + (streams.uniform(rng, count) * np.diff(edges)).astype(np.int64)
    return dataset.select_rows(indices[streams.permutation(rng, count)])


def assign_folds(dataset: Dataset, fold_count: int, rng: streams.Stream) -> IntArray:
    """Return each row's fold. The validation rows, if any, are fold 0; classes are stratified."""
    is_training = ~dataset.is_validation
    _, first_rows, groups = np.unique(dataset.groups[is_training], return_index=True, return_inverse=True)
    if len(first_rows) < 2:
        first_rows = groups = np.arange(len(groups))
    y = dataset.y[is_training][first_rows]
    classes = (y.argmax(axis=1) + y[:, 0] * (y.shape[1] == 1)) * dataset.is_softmax
    ranks = np.argsort(np.lexsort((streams.uniform(rng, len(y)), classes)), kind="stable")
    first_fold = int(not is_training.all())
    folds = np.zeros(len(dataset), np.int64)
    folds[is_training] = first_fold + ranks[groups] % (fold_count - first_fold)
    return folds
