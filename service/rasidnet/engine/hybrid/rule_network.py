"""Converts regression trees to units.

A steep tanh unit is a step at a threshold of one input, and a multiplication unit over steps is the indicator
of a box. A sum of trees is therefore an ordinary network, in which a split costs about three weights.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.engine.hybrid.averaging import append_outputs
from rasidnet.engine.hybrid.trees import INPUT, LEAF, MAX_BINS, SIDE, THRESHOLD
from rasidnet.engine.network import BARE_PRODUCT, LINEAR, NO_SOURCE, TANH, Network
from rasidnet.engine.outputs import sum_last_axis
from rasidnet.engine.streams import hash_splitmix64

_NO_PARENT = -1


class _Boxes(NamedTuple):
    """The two boxes that each split makes, as (trees, splits, 2). The new leaf's is first."""

    steps: IntArray  # input × MAX_BINS + threshold
    sides: IntArray
    parents: IntArray  # the flat index of the box that is split
    keys: NDArray[np.uint64]  # a hash of the path, so that trees share equal boxes
    heights: FloatArray  # the product's value inside the box: each factor is step + side, which is 2 × side


def _list_boxes(splits: IntArray) -> _Boxes:
    tree_count, split_count, _ = splits.shape
    trees, sides = np.arange(tree_count), splits[..., SIDE, None] * np.array([1, -1])
    steps = (splits[..., INPUT, None] * MAX_BINS + splits[..., THRESHOLD, None]).repeat(2, axis=2)
    codes = (4 * steps + sides + 2).astype(np.uint64)
    # The spare last entries are those of _NO_PARENT.
    keys, heights = np.zeros(steps.size + 1, np.uint64), np.ones(steps.size + 1)
    indices, parents = np.arange(steps.size).reshape(steps.shape), np.empty_like(steps)
    leaf_boxes = np.full((tree_count, split_count + 1), _NO_PARENT)
    for split, leaves in enumerate(splits[..., LEAF].T):
        parents[:, split] = parent = leaf_boxes[trees, leaves, None]
        boxes = indices[:, split]
        keys[boxes] = hash_splitmix64(keys[parent] + codes[:, split])
        heights[boxes] = heights[parent] * (2 * sides[:, split])
        leaf_boxes[:, split + 1], leaf_boxes[trees, leaves] = boxes.T
    return _Boxes(steps, sides, parents, keys[indices], heights[indices])


def _compute_increments(
    splits: IntArray, values: FloatArray
) -> tuple[NDArray[np.bool], NDArray[np.bool], FloatArray, FloatArray]:
    """Write each tree as a constant plus an increment on one box of each split.

    Returns:
        Which boxes are split further and which have an increment, each as (trees, splits, 2); the increments,
        as (trees, splits, outputs); and the constants, as (trees, outputs).
    """
    trees, values = np.arange(len(splits)), values.copy()
    is_split, increments = np.zeros(values.shape[:2], np.bool), np.empty_like(values[:, 1:])
    is_parent, has_increment = np.zeros((2, *splits.shape[:2], 2), np.bool)
    for split in reversed(range(splits.shape[1])):
        leaves, exists = splits[:, split, LEAF], splits[:, split, SIDE] != 0
        is_parent[:, split, 0], is_parent[:, split, 1] = is_split[:, split + 1], is_split[trees, leaves]
        uses_old = is_parent[:, split, 1]  # a box that is split further needs a unit anyway
        has_increment[:, split, 0], has_increment[:, split, 1] = exists & ~uses_old, uses_old
        new, old = values[:, split + 1], values[trees, leaves]
        increments[:, split] = np.where(uses_old[:, None], old - new, new - old)
        values[trees, leaves] = np.where(uses_old[:, None], new, old)
        is_split[trees, leaves] |= exists
    return is_parent, has_increment, increments, values[:, 0]


def _number_by_first_occurrence(keys: NDArray[np.integer]) -> tuple[IntArray, IntArray]:
    """Return the index at which each distinct key first occurs, in ascending order, and each key's number."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.sort(first), np.argsort(np.argsort(first))[inverse]


def build_rule_network(
    splits: IntArray, values: FloatArray, step_weights: FloatArray, max_parameters: int
) -> Network:
    """Return the sum of as many leading trees as fit into `max_parameters`, besides the outputs' biases.

    Args:
        splits: The trees' splits, as (trees, leaves − 1, 4).
        values: Their leaves' values, as (trees, leaves, outputs).
        step_weights: The weight and bias of the tanh unit at each threshold, as (inputs, MAX_BINS, 2).
        max_parameters: The limit on the size.
    """
    inputs, outputs, boxes = len(step_weights), values.shape[2], _list_boxes(splits)
    is_parent, has_increment, increments, constants = _compute_increments(splits, values)
    is_unit = is_parent | has_increment
    trees, steps, parents = is_unit.nonzero()[0], boxes.steps[is_unit], boxes.parents[is_unit]
    first_steps, step_numbers = _number_by_first_occurrence(steps)
    first_boxes, box_numbers = _number_by_first_occurrence(boxes.keys[is_unit])
    is_read = has_increment[is_unit]
    first_reads = np.flatnonzero(is_read)[np.unique(box_numbers[is_read], return_index=True)[1]]
    costs = np.zeros(len(trees), np.int64)
    costs[first_steps] += 2
    costs[first_boxes] += 1 + (parents[first_boxes] != _NO_PARENT)
    costs[first_reads] += outputs
    tree_count = trees[costs.cumsum() > max_parameters].min(initial=len(splits))
    first_steps, first_boxes = (first[trees[first] < tree_count] for first in (first_steps, first_boxes))

    first_signal, signals = inputs + len(first_steps), np.full(is_unit.size + 1, NO_SOURCE)
    signals[np.flatnonzero(is_unit)] = first_signal + box_numbers
    step_inputs, thresholds = np.divmod(steps[first_steps], MAX_BINS)
    # Each hidden unit has two weights, except that a box without a parent lacks its second factor.
    sources = np.vstack(
        (
            np.column_stack((step_inputs, np.full(len(first_steps), NO_SOURCE))),
            np.column_stack((inputs + step_numbers[first_boxes], signals[parents[first_boxes]])),
        )
    )
    weights = np.vstack(
        (
            step_weights[step_inputs, thresholds],
            np.column_stack((-boxes.sides[is_unit][first_boxes], np.zeros(len(first_boxes)))),
        )
    )
    kinds = np.repeat([TANH, BARE_PRODUCT], [len(first_steps), len(first_boxes)])
    is_weight = (sources != NO_SOURCE) | (kinds == TANH)[:, None]
    hidden = Network(
        inputs, 0, kinds, np.append(0, is_weight.sum(axis=1).cumsum()), sources[is_weight], weights[is_weight]
    )

    has_increment[tree_count:] = False
    output_weights = np.zeros((len(first_boxes) + 1, outputs))
    terms = increments[has_increment.any(axis=2)] / boxes.heights[has_increment][:, None]
    np.add.at(output_weights, signals[np.flatnonzero(has_increment)] - first_signal, terms)
    output_weights[-1] = sum_last_axis(constants.T * (np.arange(len(splits)) < tree_count))
    return append_outputs(hidden, LINEAR, first_signal + np.arange(len(first_boxes)), output_weights.T)
