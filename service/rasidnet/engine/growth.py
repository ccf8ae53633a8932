"""The constructive process of Li et al. (2003), section 3.2, for any step rule."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from rasidnet.engine import streams
from rasidnet.engine.history import Event
from rasidnet.engine.layered import Blueprint, build, deepen, widen
from rasidnet.engine.network import PRODUCT_KINDS, Network
from rasidnet.engine.sensitivity import balance_products
from rasidnet.engine.stopping import EarlyStop
from rasidnet.engine.task import Outcome
from rasidnet.engine.training import StepRule, Training

# A product of all the inputs is heavy-tailed and hard to search. Above this ARV a sparse one replaces it.
MAX_INITIAL_ARV = 0.5
MAX_AUTOMATIC_MIN_WIDTH = 16


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """When `grow` adds a unit, accepts it and stops. Each attribute is also a setting of `rasid`.

    Attributes:
        iterations: The budget of the whole run (step 4).
        trial: The minimum length of a trial period, in iterations.
        min_gain: The relative decrease in ARV, against training on without it, that each new unit must give.
        cr_threshold: A trial period whose CR_ARV (eq. 12, as a fraction) is below this is a stall.
        probation: The maximum number of units that are on trial together.
        max_layers: The maximum number of hidden layers.
        max_parameters: The maximum parameter count.
        patience: The number of validation checks without improvement that stops the run.
        first_trial: The iterations for the initial one-unit network; None for `trial`.
        trial_fraction: A trial period lasts at least this fraction of the iterations made so far.
        plateau_gain: No unit is added while a trial period lowers the ARV by more than this fraction.
        min_width: The number of first-layer units needed before a layer is added; 0 for 2 × (inputs − 1),
            up to 16. The last layer always needs two, because a layer above one unit only rescales it.
        layer_order: Which layer gets the next unit: each in "turn" from the last, or that of a "random"
            existing unit, so that wide layers grow fastest.
        balance: Whether product units are rescaled before each trial, without changing the network's output.
    """

    iterations: int
    trial: int
    min_gain: float
    cr_threshold: float
    probation: int
    max_layers: int
    max_parameters: int
    patience: int
    first_trial: int | None = None
    trial_fraction: float = 0.0
    plateau_gain: float = 0.2
    min_width: int = 0
    layer_order: Literal["turn", "random"] = "turn"
    balance: bool = False


class _Fit(NamedTuple):
    network: Network
    arv: float


def _apply_step_rule(training: Training, step_rule: StepRule, network: Network, iterations: int) -> _Fit:
    """A step rule that counts no iterations itself is charged all those that it was given."""
    iteration_count, evaluation_count = training.iterations, training.evaluations
    fit = _Fit(*step_rule(training, network, iterations))
    was_at_goal = fit.arv <= training.goal and training.evaluations <= evaluation_count + 1
    if training.iterations == iteration_count and not was_at_goal:
        training.count(*fit, iterations=iterations)
    return fit


def train_fixed(
    training: Training, network: Network, improve: StepRule, iterations: int, period: int, patience: int
) -> tuple[Network, Outcome]:
    """Train a network without growing it.

    Args:
        training: The run.
        network: The initial network.
        improve: The step rule.
        iterations: The budget of the whole run.
        period: The iterations between validation checks.
        patience: The number of validation checks without improvement that stops the run.

    Returns:
        The final network and the reason for stopping.
    """
    early_stop = EarlyStop(training, patience)
    if training.task.validation is None:
        period = iterations
    while True:
        network, arv = _apply_step_rule(
            training, improve, network, min(period, iterations - training.iterations)
        )
        early_stop.offer(network)
        if arv <= training.goal or early_stop.stalled or training.iterations >= iterations:
            return early_stop.select_result(network, arv)


class _GrowthProcess:
    def __init__(
        self, training: Training, blueprint: Blueprint, schedule: Schedule, step_rule: StepRule
    ) -> None:
        self._training, self._blueprint, self._schedule = training, blueprint, schedule
        self._step_rule, self._early_stop = step_rule, EarlyStop(training, schedule.patience)
        self._period = schedule.first_trial or schedule.trial
        self._layer = 1  # the layer that was last extended
        self._stall_count = 0  # consecutive trial periods with CR_ARV below the threshold
        self._was_layer_rejected = False  # if so, the next trial would add the same layer again

    def _train_period(self, network: Network) -> _Fit:
        remaining = self._schedule.iterations - self._training.iterations
        return _apply_step_rule(self._training, self._step_rule, network, min(self._period, remaining))

    def _is_finished(self, fit: _Fit) -> bool:
        """Steps 2 and 4."""
        is_exhausted = self._training.iterations >= self._schedule.iterations
        return fit.arv <= self._training.goal or is_exhausted or self._early_stop.stalled

    def _train_initial_network(self) -> _Fit:
        """Step 1."""
        training, blueprint = self._training, self._blueprint
        fit = self._train_period(build(training, blueprint, [1]))
        can_be_sparse = blueprint.kind(1) in PRODUCT_KINDS and training.inputs > blueprint.fan_in
        if can_be_sparse and fit.arv > MAX_INITIAL_ARV and not self._is_finished(fit):
            fit = self._train_period(build(training, blueprint, [1], sparse=True))
        self._early_stop.offer(fit.network)
        return fit

    def _should_add_layer(self, depths: list[int]) -> bool:
        schedule, depth = self._schedule, max(depths)
        min_width = schedule.min_width or min(2 * (self._training.inputs - 1), MAX_AUTOMATIC_MIN_WIDTH)
        is_wide_enough = depths.count(depth) > 1 and depths.count(1) >= min_width
        is_allowed = depth < schedule.max_layers and not self._was_layer_rejected
        return is_allowed and is_wide_enough and self._stall_count >= depth

    def _add_unit(self, network: Network) -> tuple[Network, Event, int]:
        """Return a larger network, whether the unit opens a layer (LAYER or UNIT), and its layer."""
        depths = network.compute_depths()
        depth = max(depths)
        if self._should_add_layer(depths):
            self._layer = 1  # in turn, the last layer comes next
            return deepen(self._training, self._blueprint, network), Event.LAYER, depth + 1
        if self._schedule.layer_order == "random":
            self._layer = depths[int(streams.uniform(self._training.initialisation, 1)[0] * len(depths))]
        else:
            self._layer = self._layer - 1 if 1 < self._layer <= depth else depth
        return widen(self._training, self._blueprint, network, self._layer), Event.UNIT, self._layer

    def _run_trial(self, control: _Fit) -> _Fit:
        """Step 3: train a larger candidate and the unchanged control for equal iterations, and return one.

        The candidate gains a unit in each period until it is ahead by `min_gain` per unit, or probation ends.
        """
        training, schedule = self._training, self._schedule
        candidate, required_ratio, is_accepted = control, 1.0, False
        added: list[tuple[Event, int]] = []
        for _ in range(schedule.probation):
            larger, event, layer = self._add_unit(candidate.network)
            is_too_large = larger.parameters > schedule.max_parameters
            if is_too_large and not added:
                self._stall_count = 0
                break
            control = self._train_period(control.network)
            if self._is_finished(control):
                break
            if not is_too_large:
                added.append((event, layer))
                required_ratio *= 1.0 - schedule.min_gain
            previous_arv = candidate.arv
            candidate = self._train_period(candidate.network if is_too_large else larger)
            is_stalled = abs(previous_arv - candidate.arv) < schedule.cr_threshold * previous_arv  # eq. 12
            self._stall_count = self._stall_count + 1 if is_stalled and event is Event.UNIT else 0
            is_accepted = candidate.arv <= max(training.goal, required_ratio * control.arv)
            if is_accepted or self._is_finished(candidate):
                break
        gain = 1.0 - candidate.arv / control.arv if added and control.arv else 0.0
        for event, layer in added:
            rejection = Event.LAYER_REJECTED if event is Event.LAYER else Event.UNIT_REJECTED
            training.event(
                event if is_accepted else rejection, *candidate, layer, control_arv=control.arv, gain=gain
            )
        self._was_layer_rejected = not is_accepted and any(event is Event.LAYER for event, _ in added)
        return candidate if is_accepted else control

    def grow_network(self) -> tuple[Network, Outcome]:
        schedule, fit = self._schedule, self._train_initial_network()
        while not self._is_finished(fit):
            self._period = max(schedule.trial, int(schedule.trial_fraction * self._training.iterations))
            if schedule.balance:
                fit = _Fit(balance_products(self._training, *fit), fit.arv)
            fit = self._run_trial(fit)
            self._early_stop.offer(fit.network)
            while not self._is_finished(fit):
                previous_arv, fit = fit.arv, self._train_period(fit.network)
                self._early_stop.offer(fit.network)
                if not previous_arv - fit.arv > schedule.plateau_gain * previous_arv:
                    break
        return self._early_stop.select_result(*fit)


def grow(
    training: Training, plan: Blueprint, schedule: Schedule, improve: StepRule
) -> tuple[Network, Outcome]:
    """Grow a network from one unit until the goal, the budget or a stall in validation error.

    Args:
        training: The run.
        plan: The unit kinds and the weight range.
        schedule: The growth policy's settings.
        improve: The step rule. It is called in turns on the networks with and without the units on trial.

    Returns:
        The final network and the reason for stopping.
    """
    return _GrowthProcess(training, plan, schedule, improve).grow_network()
