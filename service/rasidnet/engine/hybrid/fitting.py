"""Fits one network at a time to fixed rows, with the weight decay that MacKay's (1992) evidence favours."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.hybrid import pruning
from rasidnet.engine.hybrid.dataset import MIN_LOSS, Dataset, compute_deviance, compute_log
from rasidnet.engine.hybrid.row_sample import RowSample
from rasidnet.engine.hybrid.run import Run
from rasidnet.engine.kernels.tiled_data import TiledData
from rasidnet.engine.network import LINEAR, NO_SOURCE, Network
from rasidnet.engine.optimisers.levenberg import Objective, StoppingRule
from rasidnet.engine.training import ARV_TOLERANCE


@dataclass(slots=True)
class Fit:
    network: Network
    loss: float
    deviance: float  # for a regularised fit, an estimate for new rows
    noise: float  # the variance of one observation, in units of the loss
    decay: float  # for the next refit
    sensitivities: FloatArray  # (units,) the diagonal of JᵀJ at each unit's bias
    matrix: FloatArray  # JᵀJ, or −(JᵀJ + decay)⁻¹ if `has_posterior`
    has_posterior: bool

    @property
    def parameter_count(self) -> int:
        return len(self.network.weights)

    @property
    def input_count(self) -> int:
        """The number of inputs that the network reads."""
        return sum(0 <= source < self.network.inputs for source in set(self.network.sources.tolist()))


class Fitter:
    """Fits networks to `dataset` by Levenberg–Marquardt.

    Args:
        run: The run.
        dataset: The rows.
        is_regularised: Whether the evidence sets the weight decay and the deviance allows for overfitting.
            Otherwise the decay is minimal, and a fit stops at the job's goal.
        rows: The tiles of `dataset`, if the run already has them.
    """

    def __init__(
        self, run: Run, dataset: Dataset, *, is_regularised: bool = True, rows: TiledData | None = None
    ) -> None:
        self.run, self.dataset, self.is_regularised = run, dataset, is_regularised
        self.objective = Objective(run.training, rows or dataset.tiles, dataset.is_softmax)
        self.objective.is_single = is_regularised
        self.observation_count = dataset.observation_count
        self.target_loss = ARV_TOLERANCE if is_regularised or dataset.is_softmax else run.training.goal

    @cached_property
    def sample(self) -> RowSample:
        return RowSample(self.objective.rows, self.run.config.sample_tiles, self.dataset.is_softmax)

    def build_decays(self, network: Network, decay: float) -> FloatArray:
        """Return each weight's decay."""
        decays = np.empty(len(network.weights))
        decays.fill(max(decay * self.run.settings.decay, MIN_LOSS / self.observation_count))
        if self.dataset.is_softmax:  # decay on the output biases would equalise the classes' frequencies
            decays[network.starts[-network.outputs :] - 1] /= self.observation_count
        return decays

    def fit_constant(self) -> Fit:
        """Fit the network that has only the outputs' biases."""
        training, kind = self.run.training, LINEAR if self.dataset.is_softmax else self.dataset.output_kind
        count = training.outputs
        kinds, sources = np.array([kind] * count), np.array([NO_SOURCE] * count)
        network = Network(training.inputs, count, kinds, np.arange(count + 1), sources, np.zeros(count))
        if self.dataset.output_kind == LINEAR:  # the first step is exact
            return self.fit_network(network, 2.0 * self.run.config.min_single_loss, 0.0, (1, 0.0))
        return self.fit_network(
            network, 1.0, 0.0, (self.run.config.dense_iterations, self.run.config.dense_tolerance)
        )

    def fit_network(self, network: Network, loss: float, decay: float, rule: tuple[int, float]) -> Fit:
        """Train `network` in place from about `loss`, with the iterations and the tolerance in `rule`."""
        config, decays = self.run.config, self.build_decays(network, decay)
        (iterations, tolerance), damping = rule, config.damping * loss
        while True:
            is_coarse = self.dataset.is_softmax or loss > config.min_single_loss
            self.objective.is_single = self.is_regularised and is_coarse
            count = iterations if is_coarse else iterations * config.iteration_factor
            solution = self.objective.minimise_loss(
                network, decays, damping, StoppingRule(count, self.target_loss, tolerance)
            )
            previous_loss, loss, damping = loss, solution.loss, solution.damping
            if solution.is_converged or not loss < config.continue_ratio * previous_loss:
                break
        matrix, count, is_softmax = solution.gram, self.observation_count, self.dataset.is_softmax
        sensitivities = matrix.diagonal()[network.starts[1:] - 1]
        if not loss < math.inf:
            return Fit(network, math.inf, math.inf, 1.0, decay, sensitivities, matrix, False)
        self.run.record_fit(self.objective, self.dataset, network, loss)
        deviance = compute_deviance(loss, count, is_softmax)
        noise, precision = (loss + MIN_LOSS) / count, 1.0 / config.max_precision
        if self.is_regularised:
            effective_count, squares = pruning.compute_posterior(matrix, network.weights, decays)
            free_fraction = max(1.0 - effective_count / count, 1.0 / count)
            deviance -= 2.0 * count * compute_log(free_fraction)  # generalised cross-validation
            noise = 1.0 / count if is_softmax else noise / free_fraction
            precision = min(max(effective_count, 1.0) / (squares + MIN_LOSS), config.max_precision)
        decay = max(noise * precision * self.run.settings.decay, MIN_LOSS / self.observation_count)
        return Fit(network, loss, deviance, noise, decay, sensitivities, matrix, self.is_regularised)

    def prune_network(self, fit: Fit, prices: tuple[float, float], min_count: int) -> Network:
        """Return the network of `fit` without its insignificant connections, and at least `min_count`."""
        if not fit.has_posterior:
            pruning.compute_posterior(
                fit.matrix, fit.network.weights, self.build_decays(fit.network, fit.decay)
            )
            fit.has_posterior = True
        return pruning.prune_connections(fit.network, fit.matrix, fit.decay, fit.noise, prices, min_count)
