"""Adapts a kernel whose state is stored in arrays to the `StepRule` protocol."""

from abc import ABC, abstractmethod

from rasidnet.engine.network import Network
from rasidnet.engine.trace import TraceValue
from rasidnet.engine.training import Training

type StepRequest = tuple[int, float, float]  # the iteration count, the current ARV, the goal

RETAINED_STATE_COUNT = 2  # growth trains a network with a new unit and one without it, in turns


class StatefulOptimiser[S](ABC):
    """Resumes when called with a network that it returned recently; otherwise creates a new state.

    The result must not depend on how the iterations are divided among calls of `run_iterations`.
    """

    _recent: tuple[tuple[Network, float, S], ...] = ()

    @abstractmethod
    def initialise_state(self, training: Training, network: Network) -> tuple[float, S]:
        """Return the network's ARV and a new state."""

    @abstractmethod
    def run_iterations(self, training: Training, network: Network, state: S, request: StepRequest) -> float:
        """Update `network.weights` in place, count the cost, and return the ARV."""

    @abstractmethod
    def get_trace_values(self, state: S) -> dict[str, TraceValue]:
        """Return what `rasidnet trace` shows of `state`."""

    def __call__(self, training: Training, network: Network, iterations: int) -> tuple[Network, float]:
        others = tuple(entry for entry in self._recent if entry[0] is not network)
        resumed = next((entry[1:] for entry in self._recent if entry[0] is network), None)
        arv, state = resumed or self.initialise_state(training, network)
        network = network.with_weights(network.weights.copy())
        end, recorder = training.iterations + iterations, training.recorder
        while training.iterations < end and arv > training.goal:
            count = min(training.get_iterations_per_call(network.parameters), end - training.iterations)
            if recorder:
                count = min(count, max(1, recorder.next_sample_iteration - training.iterations))
            arv = self.run_iterations(training, network, state, (count, arv, training.goal))
            if recorder:
                training.record_trace(arv=arv, parameters=network.parameters, **self.get_trace_values(state))
            training.checkpoint()
        self._recent = ((network, arv, state), *others)[:RETAINED_STATE_COUNT]
        return network, arv
