"""Early stopping: detecting that a loss has stopped decreasing."""

import math

import numpy as np

from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.kernels.jit import jit_inline
from rasidnet.engine.network import Network
from rasidnet.engine.task import Outcome
from rasidnet.engine.training import Training

MIN_IMPROVEMENT = 0.005  # a smaller relative decrease in validation error does not reset the stall count

# Indices into a stall tracker: the lowest loss; the loss at the last significant improvement; the number of
# updates since that improvement.
BEST_LOSS, REFERENCE_LOSS, STALL_COUNT = range(3)


def create_stall_tracker(initial_loss: float = math.inf) -> FloatArray:
    """Return the state for `update_stall_tracker`. It is an array so that kernels can update it."""
    return np.array([initial_loss, initial_loss, 0.0])


@jit_inline
def update_stall_tracker(tracker: FloatArray, loss: float, improvement_ratio: float) -> bool:
    """Record `loss`, and return whether it is the lowest so far.

    A loss below `improvement_ratio` times the reference loss resets the stall count.
    """
    tracker[STALL_COUNT] += 1.0
    if loss < tracker[REFERENCE_LOSS] * improvement_ratio:
        tracker[REFERENCE_LOSS], tracker[STALL_COUNT] = loss, 0.0
    if not loss < tracker[BEST_LOSS]:
        return False
    tracker[BEST_LOSS] = loss
    return True


class EarlyStop:
    """Tracks the network with the lowest validation error. Without validation rows it never stalls.

    Args:
        training: The run.
        patience: The number of consecutive calls of `offer` without improvement that count as a stall.
    """

    def __init__(self, training: Training, patience: int) -> None:
        self._training, self._max_stall_count = training, patience
        self._best_network: Network | None = None
        self._tracker = create_stall_tracker()

    def offer(self, network: Network) -> None:
        """Evaluate `network` on the validation rows, and retain it if it is the best so far."""
        error = self._training.validation_arv(network)
        if error is not None and update_stall_tracker(self._tracker, error, 1.0 - MIN_IMPROVEMENT):
            self._best_network = network

    @property
    def stalled(self) -> bool:
        """Whether the validation error has stopped improving."""
        return self._tracker.item(STALL_COUNT) >= self._max_stall_count

    def choose(self, network: Network, arv: float) -> Network:
        """Return `network` if its training `arv` reaches the goal, else the best network offered."""
        return network if arv <= self._training.goal or self._best_network is None else self._best_network

    def select_result(self, network: Network, arv: float) -> tuple[Network, Outcome]:
        """Return the result of `choose` and the reason for stopping, as `Method.train` must."""
        return self.choose(network, arv), Outcome.STALLED if self.stalled else Outcome.BUDGET
