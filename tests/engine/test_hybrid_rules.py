"""Boosted trees, and their conversion to a network."""

import numpy as np
import pytest

from rasidnet.engine import streams
from rasidnet.engine.hybrid import trees
from rasidnet.engine.hybrid.rule_network import build_rule_network
from rasidnet.engine.network import assemble
from tests.engine import reference_implementation

THRESHOLD_COUNTS = np.array([255, 40, 3, 1, 0])


def make_bins(row_count):
    return np.random.default_rng(0).integers(
        THRESHOLD_COUNTS[:, None] + 1, size=(5, row_count), dtype=np.uint8
    )


def grow_trees(bins, targets, tree_count, leaf_count, is_softmax=False, weights=None, rate=0.5):
    """Return the splits, the leaves' values and the sums (outputs, rows). The ridge is 1."""
    sums, rng = np.zeros(targets.shape), streams.stream(0, "test")
    model = sums, np.ones(bins.shape[1]) if weights is None else weights, np.arange(len(bins))
    splits = np.zeros((tree_count, leaf_count - 1, 4), np.int64)
    values = np.zeros((tree_count, leaf_count, len(targets)))
    for tree in zip(splits, values, strict=True):
        trees.grow_tree((bins, THRESHOLD_COUNTS, targets, is_softmax), model, (rate, 1.0, 0.5), rng, *tree)
    return splits, values, sums


def build_network(splits, values, max_parameters):
    """The inputs of the network are the bin indices."""
    step_weights = np.tile(np.column_stack((np.ones(256), -0.5 - np.arange(256))) * 40.0, (5, 1, 1))
    network = build_rule_network(splits, values, step_weights, max_parameters)
    return assemble(5, values.shape[2], network.units())  # rejects a malformed one


@pytest.mark.parametrize(("output_count", "is_softmax"), [(1, False), (2, False), (1, True), (3, True)])
@pytest.mark.parametrize("row_count", [6, 300])  # the trees of the first end before their last leaf
def test_rule_network_equals_the_sum_of_the_trees(output_count, is_softmax, row_count):
    bins = make_bins(row_count)
    targets = np.eye(3)[(bins[0] // 50 + bins[2]) % 3].T[:output_count].copy()
    splits, values, sums = grow_trees(bins, targets, 12, 9, is_softmax)
    network = build_network(splits, values, 10_000)
    np.testing.assert_allclose(reference_implementation.predict(network, bins.T * 1.0), sums.T, atol=1e-12)


@pytest.mark.parametrize("limit", [0, 150])
def test_parameter_limit_drops_whole_trees_from_the_end(limit):
    bins = make_bins(300)
    targets = np.sin(bins[:1] / 20.0) + bins[2]
    network = build_network(*grow_trees(bins, targets, 12, 9)[:2], limit)
    assert network.parameters <= limit + 1
    predicted = reference_implementation.predict(network, bins.T * 1.0).T
    counts = [n for n in range(13) if np.allclose(grow_trees(bins, targets, n, 9)[2], predicted)]
    assert len(counts) == 1
    assert build_network(*grow_trees(bins, targets, counts[0] + 1, 9)[:2], 10_000).parameters > limit + 1


def test_leaves_are_ridge_means_of_the_weighted_rows():
    bins, weights = make_bins(400), np.arange(400) % 3 * 1.0
    targets = np.where(weights > 0, 10.0 * bins[3] - 5.0, 1e6)[None]
    sums = grow_trees(bins, targets, 1, 2, weights=weights, rate=1.0)[2][0]
    for value in 0, 1:
        total = weights[bins[3] == value].sum()
        np.testing.assert_allclose(sums[bins[3] == value], (10.0 * value - 5.0) * total / (total + 1.0))
