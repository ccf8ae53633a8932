"""The stages of boosted rules, which fit local structure that smooth units miss."""

import math

import numpy as np

from rasidnet.engine import streams
from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.engine.hybrid.averaging import combine_networks
from rasidnet.engine.hybrid.config import Model
from rasidnet.engine.hybrid.cross_validation import StageContext, StageResult, compute_sums
from rasidnet.engine.hybrid.rule_network import build_rule_network
from rasidnet.engine.hybrid.trees import MAX_BINS, MAX_SLOTS, grow_tree
from rasidnet.engine.kernels.simd import VECTOR_WIDTH
from rasidnet.engine.kernels.transcendental import TANH_LIMIT
from rasidnet.engine.network import LINEAR, Network
from rasidnet.engine.outputs import sum_last_axis

_CHECK_INTERVAL = 4  # trees between evaluations of the held-out loss; tuned
_MIN_DISTANCE = 1e-9  # closer values of a scaled input differ by rounding error


def _find_steps(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return thresholds at quantiles of the sorted `values`, and slopes that saturate tanh on them."""
    ends = np.flatnonzero(np.diff(values) > _MIN_DISTANCE)
    if len(ends) >= MAX_BINS:
        ends = ends[np.unique(ends[:-1].searchsorted(np.arange(1, MAX_BINS) * len(values) // MAX_BINS))]
    margins = (values[ends + 1] - values[ends]) / 2.0
    return values[ends] + margins, TANH_LIMIT / margins


class _Booster:
    """Grows trees on the sample of `context`, of which `max_tree_count` fit into `max_parameters`."""

    def __init__(self, context: StageContext, max_parameters: int, rng: streams.Stream) -> None:
        config, dataset = context.run.config, context.sample
        (row_count, inputs), outputs = dataset.x.shape, dataset.y.shape[1]
        bins, threshold_counts = np.empty((inputs, row_count), np.uint8), np.empty(inputs, np.int64)
        self.step_weights = np.empty((inputs, MAX_BINS, 2))
        for index, column in enumerate(dataset.x.T):
            thresholds, slopes = _find_steps(np.sort(column))
            bins[index], threshold_counts[index] = thresholds.searchsorted(column), len(thresholds)
            self.step_weights[index, : len(slopes)].T[:] = slopes, -slopes * thresholds
        self._data = bins, threshold_counts, np.ascontiguousarray(dataset.y.T), dataset.is_softmax
        # Spare slots repeat the inputs that have more bins than a tree can resolve.
        self._inputs = np.arange(inputs).repeat(
            np.minimum(1 + threshold_counts // VECTOR_WIDTH, math.ceil(MAX_SLOTS / inputs))
        )
        self._leaf_count = min(
            max(row_count // (config.rows_per_leaf * outputs), config.leaf_counts[0]), config.leaf_counts[1]
        )
        self.tree_size = (self._leaf_count - 1) * (outputs + 3)
        self.max_tree_count = max_parameters // self.tree_size
        self.learning_rate = config.total_learning_rate / max(
            self.max_tree_count, 2 * config.total_learning_rate
        )
        self.weights = dataset.weights * (row_count / sum_last_axis(dataset.weights))
        self._run, self._rng = context.run, rng

    def create_model(self, sums: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray, IntArray]:
        """Return the state of one model for `grow_tree`, which updates `sums` (outputs, rows)."""
        return sums, weights, self._inputs[streams.permutation(self._rng, len(self._inputs))]

    def add_trees(
        self, model: tuple[FloatArray, FloatArray, IntArray], count: int, learning_rate: float
    ) -> tuple[IntArray, FloatArray]:
        """Add `count` trees to `model`, and return their splits and values."""
        config = self._run.config
        splits = np.zeros((count, self._leaf_count - 1, 4), np.int64)
        values = np.zeros((count, self._leaf_count, len(model[0])))
        options = learning_rate, config.leaf_ridge * (0.25 if self._data[-1] else 1.0), config.input_retention
        for tree in zip(splits, values, strict=True):
            grow_tree(self._data, model, options, self._rng, *tree)
            self._run.training.checkpoint()
        return splits, values


def _cross_validate_boosting(
    context: StageContext, base: StageResult, rng: streams.Stream
) -> StageResult | None:
    """Boost trees from `base` on every fold in lockstep, and choose their number by the held-out loss."""
    run, folds, sample, settings = context.run, context.folds, context.sample, context.run.settings
    if not (settings.rules and settings.deep and settings.units == "mixed" and settings.members > 1):
        return None
    if not (sample.is_softmax or sample.output_kind == LINEAR):
        return None
    if context.compute_loss(base) < run.config.min_single_loss:
        return None  # steps would only spoil a nearly exact smooth function
    max_parameters = int(run.config.rule_parameter_fraction * run.max_parameters)
    max_parameters = min(max_parameters, run.max_parameters - base.parameter_count)
    booster = _Booster(context, max_parameters, rng)
    sums = np.array([compute_sums(network, sample).T for network in base.fold_networks], order="C")
    sizes = [len(indices) for indices in folds.held_out_indices]
    held_out = np.repeat(np.arange(len(sums)), sizes), slice(None), np.concatenate(folds.held_out_indices)
    weights = np.tile(booster.weights, (len(sums), 1))
    weights[held_out[::2]] = 0.0
    models = list(map(booster.create_model, sums, weights, strict=True))

    best_loss, best_count, best_sums = context.compute_loss(base), 0, base.sums
    for count in range(_CHECK_INTERVAL, booster.max_tree_count + 1, _CHECK_INTERVAL):
        if count > best_count + best_count // _CHECK_INTERVAL + 2 * _CHECK_INTERVAL:
            break
        for model in models:
            booster.add_trees(model, _CHECK_INTERVAL, booster.learning_rate)
        if (
            loss := folds.held_out.compute_loss(sums[held_out])
            * (1.0 + run.config.size_price * count * booster.tree_size)
        ) < best_loss:
            best_loss, best_count, best_sums = loss, count, sums[held_out]
    if not best_count:
        return None

    def build_networks(max_parameters: int) -> list[Network]:
        members = base.build_networks(max_parameters - best_count * booster.tree_size)
        network = combine_networks(members, [1.0 / len(members)] * len(members))
        model = booster.create_model(np.array(compute_sums(network, sample).T, order="C"), booster.weights)
        # Spare parameters buy more trees at a lower learning rate, which averages out their noise.
        spare_count = max_parameters - network.parameters
        count = max(
            best_count, min(spare_count // booster.tree_size, int(run.config.final_tree_factor * best_count))
        )
        trees = booster.add_trees(model, count, booster.learning_rate * best_count / count)
        return [
            combine_networks(
                [network, build_rule_network(*trees, booster.step_weights, spare_count)], [1.0, 1.0]
            )
        ]

    size = best_count * booster.tree_size + base.parameter_count
    return StageResult(best_sums, size, build_networks, optimism=base.optimism)


def cross_validate_rules(context: StageContext, rng: streams.Stream) -> StageResult | None:
    """Boost trees on the residuals of the sparse stage, which needs fewer trees and keeps its trend.

    For classes they start from the constant, because a network is overconfident on its own training rows.
    """
    base = context.results.get(Model.SPARSE, context.constant)
    return _cross_validate_boosting(context, context.constant if context.dataset.is_softmax else base, rng)


def cross_validate_linear_rules(context: StageContext, rng: streams.Stream) -> StageResult | None:
    """Boost trees on the residuals of the linear stage, if the target has local structure and a linear trend.

    These trees do not inherit the errors of the sparse stage, so the two sets of rules blend well.
    """
    config, models = context.run.config, (Model.RULES, Model.SPARSE, Model.LINEAR)
    if context.dataset.is_softmax or not context.results.keys() >= set(models):
        return None
    rules_loss, sparse_loss, linear_loss = (context.compute_loss(context.results[model]) for model in models)
    if sparse_loss < config.min_sparse_loss_ratio * rules_loss:
        return None
    if linear_loss > config.max_linear_loss_ratio * rules_loss:
        return None
    return _cross_validate_boosting(context, context.results[Model.LINEAR], rng)
