"""A complete method from a step rule alone: layered networks, fixed or grown as in Li et al. (2003)."""

import functools
from collections.abc import Callable
from typing import Any, Literal

from pydantic import Field

from rasidnet.engine import growth, layered
from rasidnet.engine.layered import ARCHITECTURE_PATTERN, parse_hidden_widths
from rasidnet.engine.method import Method, Settings
from rasidnet.engine.network import KIND_NAMES, Network
from rasidnet.engine.task import Outcome
from rasidnet.engine.training import StepRule, Training

DEFAULT_PARAMETER_BUDGET = 150  # above the initial network's; a random search slows as weights are added
LAYER_KIND_PATTERN = "(product|tanh|tanh-product|sigmoid)"


class GrowthSettings(Settings):
    """The settings of the network and of its growth. Subclass it to add those of a step rule."""

    architecture: str = Field(
        "grow",
        pattern=f"^(grow|{ARCHITECTURE_PATTERN})$",
        description="grow, or fixed layer widths such as 2:6:2:1 or n:6:2:n",
    )
    layers: str = Field(
        "product",
        pattern=f"^{LAYER_KIND_PATTERN}(:{LAYER_KIND_PATTERN})*$",
        description="product, tanh, tanh-product or sigmoid for each hidden layer, as in tanh:product; "
        "the last repeats",
    )
    iterations: int = Field(1_000_000, ge=1, le=10**12, description="the budget of iterations")
    spread: float = Field(0.2, gt=0, le=100, description="initial weights are uniform in ± this")
    first_trial: int = Field(
        1000, ge=1, description="iterations for the one-unit network, before growth starts"
    )
    trial: int = Field(400, ge=1, description="the minimum iterations in a trial period")
    trial_fraction: float = Field(
        0.015, ge=0, le=1, description="a trial period lasts at least this fraction of the iterations so far"
    )
    min_gain: float = Field(
        0.01,
        ge=0,
        lt=1,
        description="the relative fall in ARV, against training on without it, that accepts a unit",
    )
    probation: int = Field(4, ge=1, description="the maximum number of units on trial together")
    plateau_gain: float = Field(
        0.08,
        ge=0,
        le=1,
        description="no unit is added while a period lowers the ARV by more than this fraction",
    )
    cr_threshold: float = Field(
        0.3, ge=0, description="a CR_ARV (eq. 12, as a fraction) below this is a stall"
    )
    layer_order: Literal["auto", "turn", "random"] = Field(
        "auto",
        description="which layer gets the next unit; auto is turn, or random for layers of several kinds",
    )
    balance: bool = Field(
        True, description="whether products are rescaled before a trial to even out sensitivities"
    )
    min_width: int = Field(
        0, ge=0, description="first-layer units needed before a new layer; 0 is 2 × (inputs − 1), up to 16"
    )
    max_layers: int = Field(3, ge=1, le=16, description="the maximum number of hidden layers in growth")
    fan_in: int = Field(3, ge=1, description="the maximum inputs of a product added to the first layer")
    period: int = Field(2500, ge=1, description="iterations between validation checks of a fixed network")
    patience: int = Field(20, ge=1, description="validation checks without improvement before stopping")


def _build_blueprint(settings: GrowthSettings) -> layered.Blueprint:
    kinds = [KIND_NAMES.index(name.replace("-", "_")) for name in settings.layers.split(":")]
    return layered.Blueprint(
        kinds=kinds, output=KIND_NAMES.index(settings.output), spread=settings.spread, fan_in=settings.fan_in
    )


def _get_initial_widths(settings: GrowthSettings, inputs: int, outputs: int) -> list[int]:
    return (
        [1]
        if settings.architecture == "grow"
        else parse_hidden_widths(settings.architecture, inputs, outputs)
    )


def _count_min_parameters(settings: GrowthSettings, inputs: int, outputs: int) -> int:
    return layered.size(
        _build_blueprint(settings), inputs, _get_initial_widths(settings, inputs, outputs), outputs
    )


@functools.lru_cache  # a variant's runs share their settings
def _plan_training(
    settings: GrowthSettings, inputs: int, outputs: int, max_parameters: int | None
) -> tuple[layered.Blueprint, list[int], growth.Schedule]:
    """Return the blueprint, the initial hidden widths and the growth schedule."""
    blueprint = _build_blueprint(settings)
    # Layers of one kind do best with similar widths. Layers of different kinds need different widths.
    default_order: Literal["turn", "random"] = "turn" if len(set(blueprint.kinds)) == 1 else "random"
    default_max_parameters = DEFAULT_PARAMETER_BUDGET + _count_min_parameters(settings, inputs, outputs)
    schedule = growth.Schedule(
        iterations=settings.iterations,
        trial=settings.trial,
        min_gain=settings.min_gain,
        cr_threshold=settings.cr_threshold,
        probation=settings.probation,
        max_layers=settings.max_layers,
        max_parameters=max_parameters or default_max_parameters,
        patience=settings.patience,
        first_trial=settings.first_trial,
        trial_fraction=settings.trial_fraction,
        plateau_gain=settings.plateau_gain,
        min_width=settings.min_width,
        layer_order=default_order if settings.layer_order == "auto" else settings.layer_order,
        balance=settings.balance,
    )
    return blueprint, _get_initial_widths(settings, inputs, outputs), schedule


def _train_network(
    training: Training, settings: GrowthSettings, step_rule: StepRule
) -> tuple[Network, Outcome]:
    blueprint, widths, schedule = _plan_training(
        settings, training.inputs, training.outputs, training.task.max_parameters
    )
    if settings.architecture == "grow":
        return growth.grow(training, blueprint, schedule, step_rule)
    network = layered.build(training, blueprint, widths)
    return growth.train_fixed(
        training, network, step_rule, settings.iterations, settings.period, settings.patience
    )


def make_growth_method(
    *,
    summary: str,
    create_step_rule: Callable[[Any], StepRule],
    settings: type[GrowthSettings] = GrowthSettings,
) -> Method:
    """Return a method that has the networks and the growth of `rasid`, and another step rule.

    Args:
        summary: One line for `rasidnet methods`.
        create_step_rule: Takes the run's settings and returns its step rule. It is called once per run.
        settings: `GrowthSettings`, or a subclass with the step rule's own settings or other defaults.

    Returns:
        The method, ready for an entry point.
    """
    return Method(
        summary=summary,
        settings=settings,
        train=lambda training, values: _train_network(training, values, create_step_rule(values)),
        least_parameters=_count_min_parameters,
    )
