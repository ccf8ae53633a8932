"""When `hybrid` searches for a law, for how long, and whether the law replaces its network."""

import math
from collections.abc import Callable

import numpy as np

from rasidnet.engine import streams
from rasidnet.engine.elementary import mean
from rasidnet.engine.kernels.tiled_data import split_into_tiles
from rasidnet.engine.laws import budget
from rasidnet.engine.laws.comparison import compute_law_errors, compute_network_errors, is_as_accurate
from rasidnet.engine.laws.expression import build_network
from rasidnet.engine.laws.rounding import Candidate
from rasidnet.engine.laws.screening import Screening, get_screening
from rasidnet.engine.laws.search import EXACT_LOSS, NEARLY_EXACT_ARV, LawSearch
from rasidnet.engine.network import Network
from rasidnet.engine.outputs import compute_activations, compute_arv, merge_tiles
from rasidnet.engine.task import UnscaledData
from rasidnet.engine.training import Training

TIGHT_GOAL = 1e-4  # a tighter goal is sought as a law first; networks reach a looser one sooner
NOISE_FLOOR_RATIO = 1.5  # a law within this multiple of the network's error may have reached the noise
MAX_EXCURSION = 100.0  # in ranges of the target: an inexact law that goes further has a pole


class _LawStage:
    """One search per target. Each can be stopped and continued."""

    def __init__(self, training: Training, data: UnscaledData, screening: Screening, effort: float) -> None:
        self._training, self._screening = training, screening
        self._work_per_second = 1e9 * effort / training.outputs
        self._stream = streams.hash_splitmix64(training.search)  # leaves the network's own stream unchanged
        rows = data.train
        self._x, self._y, self._row_weights = (
            merge_tiles(tiles, rows.row_count) for tiles in (rows.x, rows.y, rows.weight)
        )
        self._max_parameters = training.task.max_parameters or math.inf
        self._searches: dict[int, LawSearch] = {}

    def _is_finished(self, search: LawSearch, network_arv: float, max_seconds: float) -> bool:
        """`network_arv` is infinite before the network is trained. Only then do all openings run."""
        best, is_probe = search.best, network_arv == math.inf
        elapsed, idle = (
            work / self._work_per_second
            for work in (search.fitter.work, search.fitter.work - search.work_at_best)
        )
        if search.lowest_loss <= EXACT_LOSS:
            return True
        if search.is_opening and (is_probe or elapsed < budget.OPENING_BUDGET):
            return False
        description_length = budget.COST_PER_PARAMETER * self._max_parameters
        if best.loss <= max(self._training.goal, NOISE_FLOOR_RATIO * network_arv):
            description_length = min(description_length, best.cost)
        seconds = budget.compute_budget(
            best.loss, network_arv, len(self._y), self._screening.numeric_input_count
        )
        if (
            best.loss > NEARLY_EXACT_ARV
        ):  # otherwise no network will be trained, so the probe is the whole search
            seconds = min(seconds, max_seconds)
        return elapsed > seconds or idle > budget.compute_timeout(description_length)

    def _has_pole(self, finalist: Candidate, target: int) -> bool:
        """Evaluate `finalist` on other combinations of the inputs' values than those in the rows."""
        if finalist.loss <= NEARLY_EXACT_ARV:
            return False
        x, y = self._x[:: 1 + len(self._x) // 4096], self._y[:, target]
        shuffled = np.column_stack([column[streams.permutation(self._stream, len(x))] for column in x.T])
        network = build_network([finalist.root], x.shape[1])
        values = compute_activations(network, split_into_tiles(shuffled), network.inputs + network.hidden)
        return not np.abs(values - y[0]).max() <= MAX_EXCURSION * np.ptp(y)

    def find_law(
        self, max_arv: float, network_arv: float, max_seconds: float
    ) -> tuple[Network, float] | None:
        """Continue the searches, and return the law with its description length.

        Returns None as soon as one target has no law with an ARV up to `max_arv` within the parameter limit.
        """
        input_count = self._x.shape[1]
        selected: list[Candidate] = []
        limit = self._max_parameters
        for target, (y, row_weights) in enumerate(zip(self._y.T, self._row_weights.T, strict=True)):
            if target not in self._searches:
                self._searches[target] = LawSearch(self._x, y, row_weights, self._stream, limit)
            search = self._searches[target]
            while not self._is_finished(search, network_arv, max_seconds):
                previous_best = search.best
                search.run_step()
                if search.best is not previous_best:
                    self._training.record_trace(
                        "law", target=target, sample_arv=search.best.loss, length=search.best.cost
                    )
                self._training.checkpoint()
            finalists = (
                finalist
                for finalist in (search.iter_finalists() if search.best.loss <= max_arv else [])
                if build_network([law.root for law in [*selected, finalist]], input_count).parameters <= limit
                and not self._has_pole(finalist, target)
            )
            if (best := next(finalists, None)) is None:
                return None
            selected.append(best)
        return build_network([law.root for law in selected], input_count), max(law.cost for law in selected)

    def record_work(self, network: Network) -> Network:
        """Add the searches' cost to the run's history, and return `network`."""
        searches = self._searches.values()
        self._training.count(
            network,
            self._training.arv(network),
            iterations=sum(search.step_count for search in searches),
            evaluations=sum(search.fitter.row_pass_count for search in searches) // len(self._x),
        )
        return network


def _get_probe_seconds(screening: Screening, goal: float | None) -> float:
    """Return how long to search before the network is trained; 0 for not at all."""
    if goal is not None and goal < TIGHT_GOAL:
        return math.inf
    is_promising = screening.baseline_arv <= budget.MAX_NOISE_ARV or (screening.is_quadratic and goal is None)
    return budget.PROBE_BUDGET if is_promising else 0.0


def train_with_laws(training: Training, train_network: Callable[[], Network], effort: float) -> Network:
    """Return a law if one is as accurate as the result of `train_network`, and otherwise that result.

    Args:
        training: The run.
        train_network: Trains an ordinary network. It is not called if an exact law is found first.
        effort: Scales the budgets of the law search.
    """
    task = training.task
    data = task.get_unscaled_data() if task.get_unscaled_data else None
    if data is None or (screening := get_screening(data)) is None:
        return train_network()

    stage = None
    if probe_seconds := _get_probe_seconds(screening, task.goal):
        stage, sufficient_arv = _LawStage(training, data, screening, effort), task.goal or NEARLY_EXACT_ARV
        result = stage.find_law(sufficient_arv, math.inf, probe_seconds)
        if result and mean(compute_law_errors(data, *result)) <= sufficient_arv:
            return stage.record_work(result[0])

    network = train_network()
    if task.goal is not None and compute_arv(network, training.rows) <= task.goal:
        return stage.record_work(network) if stage else network
    row_indices, network_errors = compute_network_errors(training, network)
    network_arv = max(mean(network_errors), EXACT_LOSS)
    seconds = budget.compute_budget(
        screening.baseline_arv, network_arv, data.train.row_count, screening.numeric_input_count
    )
    if stage is None and effort * seconds < budget.MIN_BUDGET:
        return network
    stage = stage or _LawStage(training, data, screening, effort)
    max_arv = min(budget.COMPETITIVE_RATIO * training.outputs * network_arv, budget.MAX_NOISE_ARV)
    result = stage.find_law(max_arv, network_arv, math.inf)
    if result:
        law_errors = compute_law_errors(data, *result)[row_indices]
        training.record_trace("law-comparison", law_arv=mean(law_errors), network_arv=network_arv)
        if mean(law_errors) <= EXACT_LOSS or is_as_accurate(law_errors, network_errors):
            network = result[0]
    return stage.record_work(network)
