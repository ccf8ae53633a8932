"""The linear and the fully connected stages, whose weight decay is chosen by cross-validation.

Growth adds one connection at a time, so it is weak where many inputs each have a small effect.
"""

import itertools
import math
from dataclasses import replace

import numpy as np

from rasidnet.engine import streams
from rasidnet.engine.hybrid.cross_validation import StageContext, StageResult
from rasidnet.engine.hybrid.dataset import MIN_LOSS, Dataset
from rasidnet.engine.hybrid.fitting import Fitter
from rasidnet.engine.hybrid.run import Run
from rasidnet.engine.kernels.transcendental import tanh
from rasidnet.engine.network import LINEAR, NO_SOURCE, TANH, Network
from rasidnet.engine.optimisers.lbfgs import minimise_with_lbfgs
from rasidnet.engine.optimisers.levenberg import StoppingRule

_MAX_NEWTON_SIZE = 128  # parameters × outputs; L-BFGS is faster for a larger linear model; tuned


def _initialise_network(constant: Network, width: int, bias: float, rng: streams.Stream) -> Network:
    """Return `width` random tanh units and outputs that read them, or for `width` 0 a linear model."""
    inputs, outputs = constant.inputs, constant.outputs
    limit = math.sqrt(3.0 / inputs)  # LeCun and others (1998)
    hidden_weights = streams.uniform(rng, width * inputs, -limit, limit).reshape(width, inputs)
    output_sources = range(inputs, inputs + width) if width else range(inputs)
    layers = (
        np.column_stack((hidden_weights, np.full(width, bias))),
        np.column_stack((np.zeros((outputs, len(output_sources))), constant.weights)),
    )
    sources = np.array([*range(inputs), NO_SOURCE] * width + [*output_sources, NO_SOURCE] * outputs)
    starts = np.cumsum([0] + [inputs + 1] * width + [len(output_sources) + 1] * outputs)
    kinds = np.concatenate((np.full(width, TANH), constant.kinds))
    return Network(inputs, outputs, kinds, starts, sources, np.concatenate(layers, axis=None))


def _prepend_compression(network: Network, scale: float) -> Network:
    """Return a network that first replaces each input x with scale × tanh(x / scale)."""
    inputs, is_connection = network.inputs, network.sources != NO_SOURCE
    sources, first_weights = np.full(2 * inputs, NO_SOURCE), np.zeros(2 * inputs)
    sources[::2], first_weights[::2] = np.arange(inputs), 1.0 / scale
    weights = np.where(is_connection & (network.sources < inputs), scale, 1.0) * network.weights
    return Network(
        inputs,
        network.outputs,
        np.concatenate((np.full(inputs, TANH), network.kinds)),
        np.concatenate((np.arange(0, 2 * inputs, 2), network.starts + 2 * inputs)),
        np.concatenate((sources, network.sources + inputs * is_connection)),
        np.concatenate((first_weights, weights)),
    )


class _DenseTrainer:
    """Trains on `dataset`. If `input_scale` is not 0, long tails of the inputs are compressed first."""

    def __init__(self, run: Run, dataset: Dataset, input_scale: float) -> None:
        if input_scale:
            dataset = replace(dataset, x=tanh(dataset.x / input_scale) * input_scale)
        self._fitter, self._input_scale = Fitter(run, dataset), input_scale

    def complete_network(self, network: Network) -> Network:
        """Return the network that computes from the run's inputs what `network` does from these rows."""
        return _prepend_compression(network, self._input_scale) if self._input_scale else network

    def train_network(self, network: Network, precision: float, iterations: int) -> Network:
        """Return a trained copy of `network`."""
        fitter, network = self._fitter, network.with_weights(network.weights.copy())
        decays = fitter.build_decays(network, precision / fitter.observation_count)
        # Decay on the hidden biases would make every unit an odd function of the inputs.
        decays[network.starts[1 : network.hidden + 1] - 1] /= fitter.observation_count
        rule = StoppingRule(iterations, fitter.target_loss, fitter.run.config.dense_tolerance)
        if network.hidden or network.parameters * network.outputs > _MAX_NEWTON_SIZE:
            loss = minimise_with_lbfgs(fitter.objective, network, decays, rule)
        elif fitter.dataset.output_kind == LINEAR:  # one undamped step solves ridge regression
            loss = fitter.objective.minimise_loss(network, decays, MIN_LOSS, rule._replace(iterations=1)).loss
        else:
            loss = fitter.objective.minimise_loss(network, decays, rule.tolerance, rule).loss
        fitter.run.record_fit(fitter.objective, fitter.dataset, self.complete_network(network), loss)
        return network


def _cross_validate_decay(context: StageContext, width: int, rng: streams.Stream) -> StageResult | None:
    """Raise the weight decay stepwise, with warm starts, until the held-out loss stops falling."""
    run, folds, config = context.run, context.folds, context.run.config
    scale, constant = config.input_scale if width else 0.0, context.constant.fold_networks[0]
    networks = [_initialise_network(constant, width, config.dense_bias, rng) for _ in folds.training_sets]
    size = networks[0].parameters + 2 * constant.inputs * bool(width)
    if size > run.max_parameters:
        return None
    trainers = [_DenseTrainer(run, dataset, scale) for dataset in folds.training_sets]
    is_softmax = context.dataset.is_softmax
    # For numbers the decay is the prior precision times the noise, which the held-out loss bounds.
    noise = 1.0 if is_softmax else context.find_lowest_loss()
    has_fixed_precision = width > 0 and not is_softmax  # a search gains less than 1% there
    precision = config.decay_step if has_fixed_precision else 1.0 / math.sqrt(constant.outputs)
    best_loss, best, worse_count = math.inf, None, 0
    for step in itertools.count():
        iterations = config.dense_iterations * (1 if step else 2)
        pairs = zip(trainers, networks, strict=True)
        networks = [
            trainer.train_network(network, precision * noise, iterations) for trainer, network in pairs
        ]
        sums = folds.predict_held_out([trainers[0].complete_network(network) for network in networks])
        loss = folds.held_out.compute_loss(sums)
        if loss < best_loss:
            best_loss, best, worse_count = loss, (networks, sums, precision * noise), 0
        else:
            worse_count += 1
        if has_fixed_precision:
            is_finished = not loss * config.poor_loss_ratio < noise
        else:  # beyond a precision of one per row, the decay outweighs the data
            precision *= config.decay_step
            is_finished = worse_count == (1 if width else 2) or precision * noise > len(context.sample)
        if is_finished or not run.settings.decay:
            break
        noise = noise if is_softmax else min(noise, loss)
    if best is None:
        return None
    networks, sums, precision = best

    def build_networks(max_parameters: int) -> list[Network]:
        trainer = _DenseTrainer(run, context.dataset, scale)
        count = min(run.settings.members if width else 1, max_parameters // size)
        members = [trainer.train_network(n, precision, config.dense_iterations) for n in networks[:count]]
        return [trainer.complete_network(network) for network in members]

    return StageResult(sums, size, build_networks, list(map(trainers[0].complete_network, networks)))


def cross_validate_linear(context: StageContext, rng: streams.Stream) -> StageResult | None:
    """Fit ridge regression, or logistic regression with weight decay."""
    return _cross_validate_decay(context, 0, rng) if context.run.settings.dense else None


def cross_validate_dense(context: StageContext, rng: streams.Stream) -> StageResult | None:
    """Fit one fully connected layer of tanh units."""
    run, config = context.run, context.run.config
    if not run.settings.dense or run.settings.units == "product":
        return None
    if context.is_linear_model_poor() and not context.dataset.is_softmax:
        return None
    inputs, outputs = run.training.inputs, run.training.outputs
    width = min(config.dense_width, inputs + outputs, config.dense_parameters // (inputs + outputs))
    return _cross_validate_decay(context, max(width, 1), rng)
