"""One regression tree of gradient boosting (Friedman, 2001), grown best first on binned inputs.

A tree merges each input's bins into VECTOR_WIDTH at a random offset. A histogram is then one SIMD vector, and
the thresholds vary between trees, which smooths their sum.
"""

import numpy as np
from numpy.typing import NDArray

from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.engine.kernels.jit import as_int64, jit_callable, jit_kernel
from rasidnet.engine.kernels.simd import VECTOR_WIDTH, broadcast, load, select_if_less, store
from rasidnet.engine.kernels.transcendental import exp
from rasidnet.engine.streams import Stream, draw

# The columns of a tree's splits. Split s moves the rows of LEAF that are on SIDE to the new leaf s + 1. SIDE
# is 1 for the rows whose bin of INPUT exceeds THRESHOLD, −1 for the others, and 0 if the tree ended earlier.
LEAF, INPUT, THRESHOLD, SIDE = range(4)
MAX_BINS = 256  # a bin index is one byte
MAX_SLOTS = 16  # a slot is an input of one tree, with its own offset; tuned
_START, _END, _SLOT, _BIN = range(4)  # a leaf's range of the ordered rows, and its best split
_SCALE, _OFFSET, _IS_USED = range(3)  # a slot's merged bin is (bin × scale + offset) // MAX_BINS

type ByteArray = NDArray[np.uint8]


@jit_callable
def _compute_derivatives(
    sums: FloatArray,
    targets: FloatArray,
    weights: FloatArray,
    is_softmax: bool,
    out: FloatArray,
    hessians: FloatArray,
) -> None:
    """Write each output's weighted gradient to `out`, followed by the mean of their `hessians`."""
    outputs, row_count = sums.shape
    for i in range(row_count):  # first the softmax's denominator, where a single logit competes with 0
        out[outputs, i] = outputs == 1
    for k in range(outputs if is_softmax else 0):
        for i in range(row_count):
            out[k, i] = exp(sums[k, i])
            out[outputs, i] += out[k, i]
    for k in range(outputs):
        for i in range(row_count):
            value = out[k, i] / out[outputs, i] if is_softmax else sums[k, i]
            out[k, i] = (value - targets[k, i]) * weights[i]
            hessians[k, i] = (value - value * value if is_softmax else 1.0) * weights[i]
    for k in range(outputs):
        for i in range(row_count):
            out[outputs, i] = (out[outputs, i] if k else 0.0) + hessians[k, i] * (1.0 / outputs)


@jit_callable
def _merge_bins(
    bins: ByteArray,
    threshold_counts: IntArray,
    inputs: IntArray,
    rng: Stream,
    slots: IntArray,
    out: ByteArray,
) -> None:
    """Write the merged bins of each slot's input to `out`, and the mapping to `slots`."""
    for slot in range(len(slots)):
        source = inputs[slot]
        scale = as_int64(min(MAX_BINS, (VECTOR_WIDTH - 1) * MAX_BINS // max(threshold_counts[source], 1)))
        offset = int(draw(rng) * MAX_BINS)
        slots[slot, _SCALE], slots[slot, _OFFSET], slots[slot, _IS_USED] = scale, offset, False
        for i in range(bins.shape[1]):
            out[slot, i] = (bins[source, i] * scale + offset) >> 8


@jit_callable
def _build_histograms(bins: ByteArray, statistics: FloatArray, rows: IntArray, out: FloatArray) -> None:
    """Write the cumulative sums of `statistics` over the bins to `out`, as (statistics, slots, bins)."""
    for k in range(len(statistics)):
        for slot in range(len(bins)):
            store(out, (k, slot), broadcast(0.0))
    for k in range(0, len(statistics), 2):  # in pairs, which share the loads of the bins
        other = min(k + 1, len(statistics) - 1)
        for row in rows:
            first, second = (
                statistics[np.uint64(k), np.uint64(row)],
                statistics[np.uint64(other), np.uint64(row)] * (other - k),
            )
            for slot in range(len(bins)):
                b = bins[slot, np.uint64(row)]
                out[np.uint64(k), slot, b] += first
                out[np.uint64(other), slot, b] += second
    for k in range(len(statistics)):
        for slot in range(len(bins)):
            total = 0.0
            for b in range(VECTOR_WIDTH):
                total += out[k, slot, b]
                out[k, slot, b] = total


@jit_callable
def _find_split(
    histograms: FloatArray, ridge: float, rng: Stream, buffer: FloatArray, leaf: IntArray
) -> float:
    """Write the best split to `leaf`, and return its gain times the random factor of its slot."""
    last, end = len(histograms) - 1, VECTOR_WIDTH - 1
    best_gains = best_slots = broadcast(0.0)
    for slot in range(histograms.shape[1]):
        left = right = broadcast(0.0)
        parent = 0.0
        for k in range(last):
            sums, total = load(histograms, (k, slot)), histograms[k, slot, end]
            left, right, parent = (
                left + sums * sums,
                right + (total - sums) * (total - sums),
                parent + total * total,
            )
        sums, total = load(histograms, (last, slot)), histograms[last, slot, end]
        gains = left / (sums + ridge) + right / (total - sums + ridge) - parent / (total + ridge)
        factor = draw(rng)  # varies the inputs between trees, as sampling does in a random forest
        gains = gains * (factor * factor)
        best_slots = select_if_less(best_gains, gains, slot, best_slots)
        best_gains = select_if_less(best_gains, gains, gains, best_gains)
    store(buffer, as_int64(0), best_gains)
    store(buffer, as_int64(1), best_slots)
    best = 0
    for b in range(VECTOR_WIDTH):
        if buffer[0, b] > buffer[0, best]:
            best = b
    leaf[_SLOT], leaf[_BIN] = int(buffer[1, best]), best
    return buffer[0, best]  # type: ignore[no-any-return]


@jit_callable
def _split_leaf(
    bins: ByteArray, parent: int, new: int, leaves: IntArray, order: IntArray, row_leaves: ByteArray
) -> int:
    """Move the smaller part of the leaf `parent` to the leaf `new`, and return its SIDE.

    The histograms of the larger part then follow by subtraction.
    """
    start, end, limit = leaves[parent, _START], leaves[parent, _END], np.uint8(leaves[parent, _BIN])
    middle = start
    for position in range(start, end):
        row = order[np.uint64(position)]
        order[np.uint64(position)], order[np.uint64(middle)] = order[np.uint64(middle)], row
        middle += bins[np.uint64(row)] <= limit
    is_above = end - middle < middle - start
    lower, upper = np.uint8(parent if is_above else new), np.uint8(new if is_above else parent)
    leaves[lower, _START], leaves[lower, _END] = start, middle
    leaves[upper, _START], leaves[upper, _END] = middle, end
    for i in range(len(row_leaves)):
        child = upper if bins[i] > limit else lower
        row_leaves[i] = child if row_leaves[i] == np.uint8(parent) else row_leaves[i]
    return 1 if is_above else -1


@jit_kernel
def grow_tree(
    data: tuple[ByteArray, IntArray, FloatArray, bool],
    model: tuple[FloatArray, FloatArray, IntArray],
    options: tuple[float, float, float],
    rng: Stream,
    splits: IntArray,
    values: FloatArray,
) -> None:
    """Fit a tree to one Newton step of the loss, and add it to a model.

    Args:
        data: The inputs' bins (inputs, rows), their numbers of thresholds, the targets (outputs, rows), and
            whether the loss is a softmax's.
        model: Its output sums (outputs, rows); the rows' weights, which are 0 for rows that are only
            predicted; and input indices, of which the tree reads the first MAX_SLOTS.
        options: The learning rate; the ridge on a leaf's sum of Hessians; and the probability that an input
            of this tree's splits keeps its slot for the next tree.
        rng: The stream for sampling.
        splits: Zeros of shape (leaves − 1, 4), which receive the splits.
        values: Zeros of shape (leaves, outputs), which receive the leaves' values.
    """
    all_bins, threshold_counts, targets, is_softmax = data
    sums, weights, inputs = model
    learning_rate, ridge, retention = options
    (outputs, row_count), leaf_count, slot_count = sums.shape, len(values), min(len(inputs), MAX_SLOTS)
    statistics, hessians = np.empty((outputs + 1, row_count)), np.empty((outputs, row_count))
    bins, slots = np.empty((slot_count, row_count), np.uint8), np.empty((slot_count, 3), np.int64)
    order, row_leaves = np.empty(row_count, np.int64), np.empty(row_count, np.uint8)
    histograms = np.empty((leaf_count, outputs + 1, slot_count, VECTOR_WIDTH))
    leaves, gains = np.empty((leaf_count, 4), np.int64), np.empty(leaf_count)
    buffer = np.empty((2, VECTOR_WIDTH))
    _compute_derivatives(sums, targets, weights, is_softmax, statistics, hessians)
    _merge_bins(all_bins, threshold_counts, inputs, rng, slots, bins)
    training_count = 0
    for i in range(row_count):
        order[np.uint64(training_count)], row_leaves[i] = i, 0
        training_count += weights[i] > 0.0
    parent, leaves[0, _START], leaves[0, _END] = as_int64(0), 0, training_count
    for new in range(leaf_count - 1):
        _build_histograms(bins, statistics, order[leaves[new, _START] : leaves[new, _END]], histograms[new])
        for k in range(outputs + 1 if new else 0):
            for slot in range(slot_count):
                index = parent, k, slot
                store(histograms, index, load(histograms, index) - load(histograms, (new, k, slot)))
        for leaf in range(parent, new + 1, max(new - parent, 1)):  # the two leaves that have changed
            gains[leaf] = _find_split(histograms[leaf], ridge, rng, buffer, leaves[leaf])
        for leaf in range(new + 1):
            if gains[leaf] > gains[parent]:
                parent = leaf
        if gains[parent] <= 0.0:
            break
        slot, limit = leaves[parent, _SLOT], leaves[parent, _BIN]
        splits[new, SIDE] = _split_leaf(bins[slot], parent, new + 1, leaves, order, row_leaves)
        splits[new, LEAF], splits[new, INPUT], slots[slot, _IS_USED] = parent, inputs[slot], True
        splits[new, THRESHOLD] = ((limit + 1) * MAX_BINS - 1 - slots[slot, _OFFSET]) // slots[slot, _SCALE]
    for k in range(outputs):
        for leaf in range(leaf_count):
            gains[leaf] = ridge  # now the sum of the Hessians
        for i in range(row_count):
            values[row_leaves[i], k] += statistics[k, i]
            gains[row_leaves[i]] += hessians[k, i]
        for leaf in range(leaf_count):
            values[leaf, k] *= -learning_rate / gains[leaf]
        for i in range(row_count):
            sums[k, i] += values[row_leaves[i], k]
    for slot in range(slot_count if len(inputs) > slot_count else 0):
        if draw(rng) >= retention * slots[slot, _IS_USED]:
            other = slot_count + int(draw(rng) * (len(inputs) - slot_count))
            inputs[slot], inputs[other] = inputs[other], inputs[slot]
