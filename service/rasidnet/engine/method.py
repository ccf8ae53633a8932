"""The definition of a training method, for built-in methods and plugins alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

if TYPE_CHECKING:
    from rasidnet.engine.network import Network
    from rasidnet.engine.task import Outcome
    from rasidnet.engine.training import Training

MAX_PARAMETERS = 10_000


class Settings(BaseModel):
    """Base class of a method's settings. Each field is a `--set` key, listed by `rasidnet methods`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    output: Literal["linear", "sigmoid", "tanh"] = Field("linear", description="the output units' activation")
    input_scaling: Literal["standard", "none"] = Field(
        "standard",
        description="standard gives numeric inputs mean 0 and variance 1; none leaves them as they are",
    )


@dataclass(frozen=True, kw_only=True)
class Method:
    """A training method.

    Attributes:
        summary: One line for `rasidnet methods`.
        settings: The method's subclass of `Settings`.
        train: Takes (training, settings). Returns the final network and the reason for stopping, which is
            reported if that network does not reach the goal.
        least_parameters: Takes (settings, input count, output count). Returns the parameter count of a
            fixed architecture, or of the network that growth starts from, so that a job that exceeds its
            limit is rejected before it is stored. May raise ValueError for incompatible settings.
        output_for_classes: The default of the `output` setting for classification, or None to use the
            default in `settings`.
    """

    summary: str
    settings: type[Settings]
    train: Callable[[Training, Any], tuple[Network, Outcome]]
    least_parameters: Callable[[Any, int, int], int] = lambda settings, inputs, outputs: outputs
    output_for_classes: str | None = None
