"""The rows and folds that the stages work on, and the form in which a stage offers its networks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rasidnet.engine import streams
from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.engine.hybrid.config import Model
from rasidnet.engine.hybrid.dataset import Dataset, assign_folds, compute_deviance, compute_log, sample_rows
from rasidnet.engine.hybrid.fitting import Fitter
from rasidnet.engine.hybrid.run import Run
from rasidnet.engine.network import LINEAR, Network
from rasidnet.engine.optimisers.levenberg import MIN_HESSIAN_ROWS
from rasidnet.engine.outputs import compute_outputs, with_output_kind


def compute_sums(network: Network, dataset: Dataset) -> FloatArray:
    """Return the output units' sums before their activation, of shape (rows, outputs)."""
    return compute_outputs(with_output_kind(network, LINEAR), dataset.tiles)


class Folds:
    """The leading folds of `dataset` that together hold out at least `min_rows` rows."""

    def __init__(self, dataset: Dataset, fold_count: int, min_rows: float, rng: streams.Stream) -> None:
        folds = assign_folds(dataset, fold_count, rng)
        self.held_out_indices: list[IntArray] = []
        for fold in range(int(folds.max()) + 1):
            if sum(map(len, self.held_out_indices)) < min_rows:
                self.held_out_indices.append(np.flatnonzero(folds == fold))
        self.training_sets = [
            dataset.select_rows(folds != fold) for fold in range(len(self.held_out_indices))
        ]
        self._held_out_sets = [dataset.select_rows(indices) for indices in self.held_out_indices]
        self.held_out = dataset.select_rows(np.concatenate(self.held_out_indices))

    def predict_held_out(self, networks: Sequence[Network]) -> FloatArray:
        """Return the sums of each fold's network on that fold's rows, in the order of `held_out`."""
        return np.vstack([compute_sums(*pair) for pair in zip(networks, self._held_out_sets, strict=True)])


@dataclass(frozen=True)
class StageResult:
    sums: FloatArray  # (held-out rows, outputs)
    parameter_count: int  # an upper bound for one network from `build_networks`
    # Returns networks that are trained on all rows, within the given total number of parameters.
    build_networks: Callable[[int], list[Network]]
    fold_networks: Sequence[Network] = ()
    optimism: float = 0.0  # the deviance of the final networks on new rows, minus that of `sums`


class StageContext:
    """What the stages need to train on `dataset`. Each part is built when it is first used."""

    def __init__(self, run: Run, dataset: Dataset) -> None:
        self.run, self.dataset = run, dataset
        self.results: dict[Model, StageResult] = {}

    def create_rng(self, index: int) -> streams.Stream:
        """Return stream number `index`. Stages have their own, so skipping one does not change the others."""
        return streams.hash_splitmix64(self.run.training.initialisation + np.uint64(index))  # type: ignore[no-any-return]

    @cached_property
    def sample(self) -> Dataset:
        """At most `settings.sample` rows, shuffled if JᵀJ may be estimated from some of them."""
        if len(self.dataset) <= min(self.run.settings.sample, MIN_HESSIAN_ROWS):
            return self.dataset
        return sample_rows(self.dataset, self.run.settings.sample, self.create_rng(0))

    @cached_property
    def folds(self) -> Folds:
        settings, config = self.run.settings, self.run.config
        min_rows = config.held_out_rows * (1 + self.dataset.is_softmax) * max(settings.effort, 1.0)
        return Folds(self.sample, max(config.fold_count, settings.members), min_rows, self.create_rng(1))

    @cached_property
    def constant(self) -> StageResult:
        network = Fitter(self.run, self.sample).fit_constant().network
        sums, fold_networks = (
            compute_sums(network, self.folds.held_out),
            [network] * len(self.folds.training_sets),
        )
        return StageResult(sums, network.parameters, lambda limit: [network], fold_networks)

    def compute_loss(self, result: StageResult) -> float:
        return self.folds.held_out.compute_loss(result.sums)

    def find_lowest_loss(self) -> float:
        return min(map(self.compute_loss, [self.constant, *self.results.values()]))

    def is_linear_model_poor(self) -> bool:
        """Return whether the linear stage ran, and another stage is far more accurate."""
        linear = self.results.get(Model.LINEAR)
        return (
            linear is not None
            and self.compute_loss(linear) > self.run.config.poor_loss_ratio * self.find_lowest_loss()
        )

    def compute_criterion(self, terms: Sequence[tuple[float, StageResult]]) -> float:
        """Return the selection criterion of a blend, given as (coefficient, result) pairs. Less is better.

        It is the held-out deviance, plus its optimism, plus a price on the size, plus a prior. The prior
        favours equal coefficients and unscaled logits, because few held-out rows estimate both poorly.
        """
        models = [(coefficient, result) for coefficient, result in terms if result is not self.constant]
        size = sum(result.parameter_count for _, result in models)
        if size > self.run.max_parameters:
            return math.inf
        total = math.fsum(coefficient for coefficient, _ in models)
        concentration = math.fsum(c * c for c, _ in models) / (total * total) if total else 1.0
        optimism = math.fsum(coefficient * result.optimism for coefficient, result in models)
        config, rows = self.run.config, self.folds.held_out
        # This price makes a large model pay in relative loss; the logarithm below decides between small ones.
        loss = rows.compute_loss(blend_sums(terms)) * (
            1.0 + config.size_price * config.final_tree_factor * size
        )
        deviance = compute_deviance(loss, rows.observation_count, rows.is_softmax)
        prior = config.concentration_prices[rows.is_softmax] * concentration
        prior += config.calibration_price * (total - 1.0) * (total - 1.0) if total else 0.0
        return deviance + optimism + compute_log(max(float(size), 1.0)) + prior


def blend_sums(terms: Sequence[tuple[float, StageResult]]) -> FloatArray:
    """Return the held-out sums of a blend, given as (coefficient, result) pairs."""
    return sum(coefficient * result.sums for coefficient, result in terms)  # type: ignore[return-value]
