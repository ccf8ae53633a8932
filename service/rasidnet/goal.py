"""The goal of training: its units, and the one test of whether an error reaches it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, overload

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Goal:
    """A limit on the training error, in the units in which it was given."""

    metric: Literal["arv", "mse", "rmse"]
    value: float

    def convert_to_arv(self, target_variance: float) -> float:
        """Return the limit as an ARV (MSE divided by `target_variance`), which is what a job stores."""
        if self.metric == "arv":
            return self.value
        return (self.value if self.metric == "mse" else self.value * self.value) / target_variance


@overload
def is_goal_reached(arv: float, goal_arv: float | None) -> bool: ...
@overload
def is_goal_reached(arv: NDArray[np.float64], goal_arv: float | None) -> NDArray[np.bool_]: ...
def is_goal_reached(arv: Any, goal_arv: float | None) -> Any:
    """Return whether `arv` is at most `goal_arv`, elementwise. False for NaN, and if `goal_arv` is None."""
    return arv <= (float("nan") if goal_arv is None else goal_arv)
