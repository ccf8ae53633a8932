"""The result of a tuning study, and its verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rasidnet.experiments.tuning.objectives import Objective
from rasidnet.reporting.summaries import Comparison
from rasidnet.reporting.table_renderers import Block, Renderable, TextTable
from rasidnet.text_formatting import format_count, format_percent

NO_SUCCESS_VERDICT = (
    "No gain: no run of the study reached the goal, so the best candidate only has the lowest error. "
    "Give each run a larger budget, or widen the ranges."
)
_COST_VERDICT_NOTE = "The verdict uses the ratio of evaluations per success if it has an interval."
_OBJECTIVE_PHRASES = {
    "rate": ("a higher success rate", "a lower success rate"),
    "cost": ("fewer evaluations per success", "more evaluations per success"),
    "error": ("a lower error", "a higher error"),
}


@dataclass(frozen=True, kw_only=True)
class TuningResult(Renderable):
    """The winner of a search and its confirmation. Print it, or call `table`, to read it."""

    experiment: str
    objective: Objective
    best: dict[str, Any]  # the winner's value of each searched setting
    variant: str  # the winner's name, which the job option `variant` accepts
    gain: bool  # whether the confirmation shows that the winner is better than the defaults
    verdict: str
    importance: dict[str, float]  # each setting's fraction of the effect on the objective, largest first
    candidates: int
    runs: int  # including the confirmation
    confirmation: Comparison  # the winner against the defaults, on seeds that the search did not use

    def build_blocks(self) -> list[Block]:
        rows = [[key, str(self.best[key]), format_percent(value)] for key, value in self.importance.items()]
        return [
            self.verdict,
            TextTable(["setting", "best value", "importance"], rows, label_column_count=2),
            f"Study {self.experiment} tried {format_count(self.candidates, 'candidate')} and used "
            f"{format_count(self.runs, 'run')}. Importance is a setting's estimated fraction of the effect "
            f"on the objective within the searched ranges. Confirmation (job {self.confirmation.jobs[0]}):",
            *self.confirmation.build_blocks()[1:],
            *[_COST_VERDICT_NOTE] * (self.objective == "cost"),
        ]

    def get_csv_records(self) -> Sequence[Any]:
        return [
            {"setting": key, "best": self.best[key], "importance": x} for key, x in self.importance.items()
        ]


def determine_direction(objective: Objective, confirmation: Comparison) -> int:
    """Return 1 if the winner is shown to be better than the defaults, −1 if worse, and otherwise 0.

    The confirmation has one pair, whose `a` is the winner and whose `b` is the defaults.
    """
    (pair,) = confirmation.pairs
    direction = (pair.better == pair.a) - (pair.better == pair.b)
    if objective != "cost":
        return direction
    ratio = pair.ratios["expected_evaluations"]
    if ratio.interval:
        return (ratio.interval[1] < 1) - (ratio.interval[0] > 1)
    # One variant never failed. The rank test counts the other's failures as infinite, however cheap they are.
    return direction if direction * (1 - ratio.value) > 0 else 0


def format_verdict(objective: Objective, variant: str, direction: int, seed_count: int) -> str:
    """State in one sentence whether `variant` is worth using in place of the defaults."""
    better, worse = _OBJECTIVE_PHRASES[objective]
    seeds = f"on {format_count(seed_count, 'fresh seed')}"
    if direction > 0:
        return f"Gain confirmed: {variant} has {better} than the defaults {seeds}."
    finding = f"has {worse}" if direction else f"is not shown to have {better}"
    return f"No gain: the best candidate, {variant}, {finding} than the defaults {seeds}. Keep the defaults."
