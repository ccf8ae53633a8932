"""`rasid`: the method of Li, Hirasawa, Hu and Wada (2003). Section 4.2's constants are the defaults."""

import functools
from typing import Literal, Self

from pydantic import Field, model_validator

from rasidnet.engine.growth_method import GrowthSettings, make_growth_method
from rasidnet.engine.optimisers.rasid import PAPER, Constants, Search

RESCALE_INTERVAL = 500  # iterations between measurements of sensitivity


class RasidSettings(GrowthSettings):
    direction: Literal["gradient", "step"] = Field("gradient", description="which branch of eq. 9 updates q")
    scaling: Literal["none", "sensitivity"] = Field(
        "none", description="sensitivity scales each β by its weight's effect (not in the paper)"
    )
    beta_min: float = Field(PAPER.beta_min, gt=0, description="the lower β of eq. 8: the largest steps")
    beta_max: float = Field(PAPER.beta_max, gt=0, description="the upper β of eq. 8: the smallest steps")
    alpha: float = Field(PAPER.alpha, gt=0, le=1, description="the decay factor of q (eq. 9)")
    phi_0: float = Field(PAPER.phi_0, gt=0, description="the initial φ")
    phi_min: float = Field(PAPER.phi_min, gt=0, description="at or below this φ, the search diversifies")
    phi_max: float = Field(PAPER.phi_max, gt=0, description="the upper limit of φ")
    p_0: float = Field(PAPER.p_0, gt=0, lt=1, description="the target success ratio of intensification")
    i_0: float = Field(PAPER.i_0, gt=0, description="I during intensification")
    i_max: float = Field(PAPER.i_max, gt=0, description="the I at which diversification ends")
    delta_i1: float = Field(PAPER.delta_i1, ge=0, description="the decrease in I after a success")
    delta_i2: float = Field(PAPER.delta_i2, gt=0, description="the increase in I after a failure")
    c_i: float = Field(PAPER.c_i, ge=1, description="multiplies φ when the success ratio is above p_0")
    c_d: float = Field(PAPER.c_d, gt=0, le=1, description="multiplies φ when the success ratio is below p_0")
    window: int = Field(
        PAPER.window, ge=1, le=100_000, description="iterations in the success ratio's window"
    )
    reset_on_growth: bool = Field(True, description="whether φ, I and q are reset when a unit is added")
    precision: Literal["mixed", "double"] = Field(
        "mixed", description="mixed evaluates trial steps in float32 while that agrees with float64"
    )

    @model_validator(mode="after")
    def _check_beta_order(self) -> Self:
        if self.beta_min > self.beta_max:
            raise ValueError(f"beta_min ({self.beta_min:g}) must not exceed beta_max ({self.beta_max:g})")
        return self


@functools.lru_cache  # a job's runs share their settings
def _build_constants(settings: RasidSettings) -> Constants:
    derived = {
        "use_gradient": settings.direction == "gradient",
        "rescale_every": RESCALE_INTERVAL if settings.scaling == "sensitivity" else 0,
    }
    values = settings.model_dump() | derived
    return Constants._make(values[name] for name in Constants._fields)


def _create_search(settings: RasidSettings) -> Search:
    return Search(
        _build_constants(settings),
        mixed_precision=settings.precision == "mixed",
        reset_on_growth=settings.reset_on_growth,
    )


METHOD = make_growth_method(
    summary="multiplication units grown in layers and trained by RasID, as in Li et al. (2003)",
    create_step_rule=_create_search,
    settings=RasidSettings,
)
train = METHOD.train
