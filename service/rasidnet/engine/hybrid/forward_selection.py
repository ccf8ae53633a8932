"""Forward stepwise regression on the Jacobian, which selects candidates for growth.

Near its weights a network is a linear model whose columns are its Jacobian, and each candidate is one more
column. A candidate's gain is the reduction of the loss after every existing weight has adjusted to it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.engine.hybrid.candidates import EXISTING, Proposal
from rasidnet.engine.hybrid.dataset import MIN_LOSS
from rasidnet.engine.hybrid.pruning import remove_weights
from rasidnet.engine.kernels.jit import as_int64, jit_kernel
from rasidnet.engine.kernels.transcendental import log
from rasidnet.engine.linalg import eliminate
from rasidnet.engine.network import Network
from rasidnet.engine.optimisers.levenberg import Objective

_SIZE_OFFSET = 4  # a candidate's merit is its gain per parameter, counting this many more; 0.1.0
_MIN_MERIT_RATIO = 0.05  # to the merit of the step's best candidate; 0.1.0


class GrowthStep(NamedTuple):
    min_size: int  # candidates are selected until this many parameters are added
    max_size: int
    decay: float
    damping: float  # of the linear model
    target_loss: float
    min_gain: float  # per parameter
    product_priority: float  # the factor on the merit of a product


@jit_kernel
def mark_selected_candidates(
    matrix: FloatArray,
    gradient: FloatArray,
    loss: float,
    columns: IntArray,
    proposal: tuple[FloatArray, IntArray, IntArray],
    step: GrowthStep,
    is_removed: NDArray[np.bool],
) -> None:
    """Clear `is_removed` for the selected entry weights, and apply the Gauss–Newton step to the weights.

    `matrix` is JᵀJ for `columns`, which list the existing weights first; it is overwritten.
    """
    weights, sizes, degrees = proposal
    last, order = len(columns) - 1, np.empty(len(columns), np.int64)
    old_count = as_int64(0)
    for i in range(last):
        for j in range(i):
            matrix[i, j] = matrix[j, i]
        matrix[i, i] += step.decay + step.damping
        matrix[i, last] = matrix[last, i] = gradient[columns[i]] + step.decay * weights[columns[i]]
        old_count += sizes[columns[i]] == EXISTING
    matrix[last, last] = loss
    for i in range(old_count):
        eliminate(matrix, i, i + 1)
        order[i] = i
    count, added, top_merit = old_count, 0, 0.0
    while added < step.min_size and (added == 0 or matrix[last, last] > step.target_loss):
        best, best_merit = -1, top_merit * _MIN_MERIT_RATIO
        for k in range(old_count, last):
            size, degree = sizes[columns[k]], degrees[columns[k]]
            if is_removed[columns[k]] and degree > 0 and added + size <= step.max_size and matrix[k, k] > 0.0:
                gain = matrix[k, last] * matrix[k, last] / matrix[k, k]
                merit = -log(max(1.0 - gain / loss, MIN_LOSS))
                merit /= size + _SIZE_OFFSET
                if degree > 1:  # a product of high degree oscillates between the rows
                    merit *= step.product_priority * 2.0 / degree
                if loss - gain <= step.target_loss:
                    merit = 1.0 / MIN_LOSS / size
                # A unit of low degree gains far more in training than its column shows.
                if merit > best_merit and ((degree <= 2 and size > 1) or gain > step.min_gain * size):
                    best, best_merit = k, merit
        if best < 0:
            break
        eliminate(matrix, best, old_count)
        order[count], is_removed[columns[best]] = best, False
        count, added, top_merit = count + 1, added + sizes[columns[best]], max(top_merit, best_merit)
    for i in range(count - 1, -1, -1):  # back substitution, in the last column
        k = order[i]
        value = matrix[k, last]
        for j in range(i + 1, count):
            value -= matrix[k, order[j]] * matrix[order[j], last]
        matrix[k, last] = value / matrix[k, k]
        weights[columns[k]] -= matrix[k, last]


def select_candidates(objective: Objective, proposal: Proposal, step: GrowthStep) -> Network:
    """Return the network with only the best candidates of `proposal`, after one Gauss–Newton step."""
    network, is_entry = proposal.network, proposal.sizes > EXISTING
    columns = np.concatenate(
        ((proposal.sizes == EXISTING).nonzero()[0], is_entry.nonzero()[0], [len(is_entry)])
    )
    equations = objective.compute_normal_equations(network, columns)
    arrays = network.weights, proposal.sizes, proposal.degrees
    mark_selected_candidates(
        equations.gram, equations.gradient, equations.loss, columns, arrays, step, is_entry
    )
    return remove_weights(network, is_entry)
