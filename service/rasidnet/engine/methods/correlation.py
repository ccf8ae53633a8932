"""`correlation`: the method of Ma and Khorasani (2004). One hidden layer, grown a frozen unit at a time."""

import math
from typing import Literal

import numpy as np
from pydantic import Field

from rasidnet.engine import streams
from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.engine.history import Event
from rasidnet.engine.kernels.propagation import FORWARD_COST, GRADIENT_COST
from rasidnet.engine.method import MAX_PARAMETERS, Method, Settings
from rasidnet.engine.network import KIND_NAMES, Network, Unit, assemble
from rasidnet.engine.optimisers import input_side, output_side, quickprop, rasid, rasid_sampler
from rasidnet.engine.optimisers.input_side import Candidate
from rasidnet.engine.stopping import STALL_COUNT, EarlyStop, create_stall_tracker
from rasidnet.engine.task import Outcome
from rasidnet.engine.training import Training

MAX_GROWTH = 1.75
SEARCHES_PER_EPOCH = 10  # a random step gains far less than a quickprop step
MIN_RELATIVE_IMPROVEMENT = 1e-6  # a unit that lowers the ARV by a smaller fraction is rejected


class CorrelationSettings(Settings):
    hidden: Literal["sigmoid", "tanh"] = Field("tanh", description="the hidden units' activation")
    max_units: int = Field(100, ge=1, le=2000, description="the budget of hidden units")
    pool: int = Field(8, ge=1, le=10_000, description="candidates trained for each unit; the best is kept")
    spread: float = Field(1.5, gt=0, le=100, description="a candidate's weights start in ± this / √inputs")
    objective: Literal["covariance", "s1"] = Field(
        "covariance", description="the paper's |Σ(E − Ē)(H − H̄)|, or Kwok and Yeung's (ΣEH)² / ΣH²"
    )
    optimiser: Literal["quickprop", "rasid"] = Field(
        "quickprop", description="the optimiser of the candidates"
    )
    epochs: int = Field(
        25,
        ge=1,
        le=10**9,
        description=f"a candidate's budget; RasID makes {SEARCHES_PER_EPOCH} searches for each",
    )
    candidate_patience: int = Field(
        10,
        ge=1,
        le=10**9,
        description="epochs in which J rises by under 1% before a candidate's training stops",
    )
    rate: float = Field(1.0, gt=0, description="quickprop's learning rate")
    error_scaling: bool = Field(True, description="scale the residual to the activation's range")
    pruning: Literal["none", "threshold", "stepwise"] = Field(
        "none", description="drop insensitive inputs of a new unit in one pass, or one by one with retraining"
    )
    prune_level: float = Field(
        0.03,
        ge=0,
        lt=1,
        description="the fraction of the largest sensitivity (threshold) or of J (stepwise) to tolerate",
    )
    ridge: float = Field(1e-8, gt=0, description="the penalty on squared output weights, in ARV")
    patience: int = Field(15, ge=1, description="units without improvement before stopping")


class _CandidateTrainer:
    """Trains candidates for the next hidden unit against a fixed network's residual."""

    def __init__(
        self, training: Training, settings: CorrelationSettings, network: Network, arv: float
    ) -> None:
        self._training, self._settings, self._current_state = training, settings, (network, arv)
        kind = KIND_NAMES.index(settings.hidden)
        self._objective = input_side.build_objective(
            training.rows, network, kind, s1=settings.objective == "s1", scaled=settings.error_scaling
        )
        training.count(network, arv, evaluations=FORWARD_COST)

    def _compute_score(self, sources: IntArray, w: FloatArray) -> float:
        self._training.count(*self._current_state, evaluations=FORWARD_COST)
        return input_side.compute_score(self._objective, sources, w)

    def _train_candidate(self, sources: IntArray, w: FloatArray) -> Candidate:
        training, settings = self._training, self._settings
        candidate = Candidate(
            sources, w.copy(), w.copy(), create_stall_tracker(-self._compute_score(sources, w))
        )
        if settings.optimiser == "quickprop":
            state, remaining_epochs, max_stall_count = (
                quickprop.create_state(len(w), settings.rate, MAX_GROWTH),
                settings.epochs,
                settings.candidate_patience,
            )
        else:
            optimiser = (rasid_sampler.create_state(len(w), rasid.PAPER), rasid.PAPER, training.search)
            remaining_epochs, max_stall_count = (
                SEARCHES_PER_EPOCH * settings.epochs,
                SEARCHES_PER_EPOCH * settings.candidate_patience,
            )
        while remaining_epochs and candidate.tracker[STALL_COUNT] < max_stall_count:
            epochs = min(remaining_epochs, training.get_iterations_per_call(len(w) + training.outputs))
            if settings.optimiser == "quickprop":
                epoch_count = input_side.run_quickprop(
                    self._objective, candidate, state, epochs, max_stall_count
                )
                cost = epoch_count * GRADIENT_COST
            else:
                epoch_count, success_count = input_side.run_rasid(
                    self._objective, candidate, optimiser, epochs, max_stall_count
                )
                cost = epoch_count * FORWARD_COST + success_count * (GRADIENT_COST - FORWARD_COST)
            training.count(*self._current_state, iterations=epoch_count, evaluations=cost)
            remaining_epochs -= epoch_count
        return candidate

    def train_candidate_pool(self) -> Candidate:
        training, sources = self._training, np.arange(self._training.inputs)
        spread = self._settings.spread / math.sqrt(training.inputs)
        initial_weights = (
            streams.uniform(training.initialisation, len(sources) + 1, -spread, spread)
            for _ in range(self._settings.pool)
        )
        return max(
            (self._train_candidate(sources, w) for w in initial_weights),
            key=lambda candidate: candidate.best_score,
        )

    def _compute_sensitivities(self, candidate: Candidate) -> FloatArray:
        """Sᵢ = J(w) − J(w with wᵢ = 0), for each input."""
        sources, w = candidate.sources, candidate.best
        ablated_scores = [
            self._compute_score(np.delete(sources, i), np.delete(w, i)) for i in range(len(sources))
        ]
        return candidate.best_score - np.array(ablated_scores, np.float64)

    def prune_by_threshold(self, candidate: Candidate) -> Candidate:
        sensitivities = self._compute_sensitivities(candidate)
        is_insensitive = (sensitivities <= 0.0) | (
            sensitivities < self._settings.prune_level * sensitivities.max()
        )
        is_insensitive[sensitivities.argmax()] = False
        return candidate._replace(
            sources=candidate.sources[~is_insensitive], best=candidate.best[np.append(~is_insensitive, True)]
        )

    def prune_stepwise(self, candidate: Candidate) -> Candidate:
        min_score = candidate.best_score * (1.0 - self._settings.prune_level)
        while len(candidate.sources) > 1:
            weakest = self._compute_sensitivities(candidate).argmin()
            pruned = self._train_candidate(
                np.delete(candidate.sources, weakest), np.delete(candidate.best, weakest)
            )
            if pruned.best_score < min_score:
                break
            candidate = pruned
        return candidate


def _train_next_unit(training: Training, settings: CorrelationSettings, network: Network, arv: float) -> Unit:
    trainer = _CandidateTrainer(training, settings, network, arv)
    candidate = trainer.train_candidate_pool()
    if settings.pruning == "threshold":
        candidate = trainer.prune_by_threshold(candidate)
    elif settings.pruning == "stepwise":
        candidate = trainer.prune_stepwise(candidate)
    return Unit(KIND_NAMES.index(settings.hidden), candidate.sources.tolist(), candidate.best.tolist())


def _append_unit(network: Network, unit: Unit) -> Network:
    """The outputs read the new unit with a weight of 0, so the ARV is unchanged."""
    units = network.units()
    for output in units[network.hidden :]:
        output.connect(network.inputs + network.hidden, 0.0)
    units.insert(network.hidden, unit)
    return assemble(network.inputs, network.outputs, units)


def count_min_parameters(settings: CorrelationSettings, inputs: int, outputs: int) -> int:
    return inputs + 1 + 2 * outputs


def train(training: Training, settings: CorrelationSettings) -> tuple[Network, Outcome]:
    early_stop, limit = EarlyStop(training, settings.patience), training.max_parameters(MAX_PARAMETERS)
    outputs = [Unit(KIND_NAMES.index(settings.output), [], [0.0]) for _ in range(training.outputs)]
    network = assemble(training.inputs, training.outputs, outputs)
    network, arv = output_side.fit_output_weights(training, network, training.arv(network), settings.ridge)
    rejection_count = 0  # consecutive
    while arv > training.goal and network.hidden < settings.max_units:
        if early_stop.stalled or rejection_count >= settings.patience:
            return early_stop.choose(network, arv), Outcome.STALLED
        unit = _train_next_unit(training, settings, network, arv)
        extended = _append_unit(network, unit)
        if extended.parameters > limit:
            break
        if len(unit.sources) < training.inputs:
            training.event(Event.PRUNED, extended, arv, 1)
        extended, new_arv = output_side.fit_output_weights(training, extended, arv, settings.ridge)
        if new_arv < arv * (1.0 - MIN_RELATIVE_IMPROVEMENT):
            network, arv, rejection_count = extended, new_arv, 0
            training.event(Event.UNIT, network, arv, 1)
            early_stop.offer(network)
        else:
            rejection_count += 1
            training.event(Event.UNIT_REJECTED, extended, new_arv, 1)
    return early_stop.choose(network, arv), Outcome.BUDGET


METHOD = Method(
    summary="one sigmoidal layer grown by correlation with the residual, after Ma and Khorasani (2004)",
    settings=CorrelationSettings,
    train=train,
    output_for_classes="sigmoid",
    least_parameters=count_min_parameters,
)
