"""`mlp`: the baseline of Li et al. (2003), a fixed sigmoidal network trained by fast backpropagation."""

from typing import Literal

from pydantic import Field

from rasidnet.engine import growth, layered
from rasidnet.engine.layered import ARCHITECTURE_PATTERN, parse_hidden_widths
from rasidnet.engine.method import MAX_PARAMETERS, Method, Settings
from rasidnet.engine.network import KIND_NAMES, Network
from rasidnet.engine.optimisers.backprop import Backprop, Constants
from rasidnet.engine.task import Outcome
from rasidnet.engine.training import Training

AUTO_WIDTH = 20  # Table 2's FFNN1


class MlpSettings(Settings):
    architecture: str = Field(
        "auto",
        pattern=f"^(auto|{ARCHITECTURE_PATTERN})$",
        description=f"layer widths such as 2:50:1 or n:8:4:n; auto is {AUTO_WIDTH} units, or as many as fit",
    )
    hidden: Literal["sigmoid", "tanh"] = Field("tanh", description="the hidden units' activation")
    iterations: int = Field(200_000, ge=1, le=10**12, description="the budget of epochs")
    spread: float = Field(0.1, gt=0, le=100, description="weights start uniform in ± this")
    rate: float = Field(0.01, gt=0, description="the initial learning rate")
    momentum: float = Field(0.95, ge=0, lt=1, description="the previous step's weight in the next step")
    rate_up: float = Field(1.05, ge=1, description="multiplies the rate after a step that lowers the error")
    rate_down: float = Field(0.7, gt=0, le=1, description="multiplies the rate after a rejected step")
    max_rise: float = Field(1.04, ge=1, description="a step that multiplies the error by more is rejected")
    period: int = Field(100, ge=1, description="epochs between validation checks")
    patience: int = Field(50, ge=1, description="validation checks without improvement before stopping")


def _build_blueprint(settings: MlpSettings, inputs: int) -> layered.Blueprint:
    kinds = [KIND_NAMES.index(settings.hidden)]
    return layered.Blueprint(
        kinds=kinds, output=KIND_NAMES.index(settings.output), spread=settings.spread, fan_in=inputs
    )


def count_min_parameters(settings: MlpSettings, inputs: int, outputs: int) -> int:
    widths = (
        [1]
        if settings.architecture == "auto"
        else parse_hidden_widths(settings.architecture, inputs, outputs)
    )
    return layered.size(_build_blueprint(settings, inputs), inputs, widths, outputs)


def train(training: Training, settings: MlpSettings) -> tuple[Network, Outcome]:
    inputs, outputs = training.inputs, training.outputs
    if settings.architecture == "auto":
        max_width = (training.max_parameters(MAX_PARAMETERS) - outputs) // (inputs + 1 + outputs)
        widths = [max(1, min(AUTO_WIDTH, max_width))]
    else:
        widths = parse_hidden_widths(settings.architecture, inputs, outputs)
    network = layered.build(training, _build_blueprint(settings, inputs), widths)
    backprop = Backprop(
        Constants(
            rate=settings.rate,
            momentum=settings.momentum,
            rate_up=settings.rate_up,
            rate_down=settings.rate_down,
            max_rise=settings.max_rise,
        )
    )
    return growth.train_fixed(
        training, network, backprop, settings.iterations, settings.period, settings.patience
    )


METHOD = Method(
    summary="a fixed sigmoidal network trained by fast backpropagation: the baseline of Li et al. (2003)",
    settings=MlpSettings,
    train=train,
    output_for_classes="sigmoid",
    least_parameters=count_min_parameters,
)
