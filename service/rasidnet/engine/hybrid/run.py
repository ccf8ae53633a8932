"""The state that the stages of one run share: its limits, its cost and its history."""

import math

from rasidnet.engine import cost_counter, outputs
from rasidnet.engine.history import Event
from rasidnet.engine.hybrid.config import Config, HybridSettings
from rasidnet.engine.hybrid.dataset import Dataset
from rasidnet.engine.method import MAX_PARAMETERS
from rasidnet.engine.network import Network
from rasidnet.engine.optimisers.levenberg import Objective
from rasidnet.engine.training import Training


class GoalReached(Exception):
    """Ends the run with `network`, whose ARV on all training rows is at most the job's goal."""

    def __init__(self, network: Network) -> None:
        self.network = network


class Run:
    def __init__(self, training: Training, settings: HybridSettings, config: Config) -> None:
        self.training, self.settings, self.config = training, settings, config
        self.max_parameters = training.max_parameters(MAX_PARAMETERS)
        self.is_budget_exhausted = False
        # The last network evaluated on all training rows, with its ARV. No other ARV enters the history.
        self._evaluated: tuple[Network, float] | None = None
        self._evaluated_loss = math.inf
        self._row_evaluations = 0

    def _is_evaluation_due(self, dataset: Dataset, loss: float) -> bool:
        if dataset.has_validation_rows:  # such a network must not end the run with a biased validation ARV
            return False
        # Evaluating all rows of a large table after every fit would cost more than the fits on its sample.
        is_sampled = self.training.rows.row_count > self.settings.sample
        return self.training.task.goal is not None or not is_sampled or loss < self._evaluated_loss / 2

    def record_fit(self, objective: Objective, dataset: Dataset, network: Network, loss: float) -> None:
        """Add the work of `objective` to the run's cost, after it has fitted `network` to `dataset`.

        Raises:
            GoalReached: The network reaches the job's goal.
        """
        training = self.training
        if objective.is_training_arv:  # the kernel has written the history
            self._evaluated = network, loss
        else:
            counts, row_count = objective.counter.counts, training.rows.row_count
            self._row_evaluations += counts.item(cost_counter.EVALUATIONS) * objective.rows.row_count
            if self._evaluated is None or self._is_evaluation_due(dataset, loss):
                network, self._evaluated_loss = dataset.to_result(network), loss
                self._evaluated = network, outputs.compute_arv(network, training.rows)
                self._row_evaluations += row_count
            evaluations, self._row_evaluations = divmod(self._row_evaluations, row_count)
            iterations = counts.item(cost_counter.ITERATIONS)
            training.count(*self._evaluated, iterations=iterations, evaluations=evaluations)
            counts[:] = 0
        if training.task.goal is not None and self._evaluated[1] <= training.task.goal:
            raise GoalReached(self._evaluated[0])

    def record_event(self, event: Event, network: Network) -> None:
        """Append `event` to the history, if `network` is the last one evaluated on all training rows."""
        if self._evaluated and self._evaluated[0].starts is network.starts:
            self.training.event(event, *self._evaluated)
