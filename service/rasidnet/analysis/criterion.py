"""The definition of success: a job's own goal, or other limits applied to its stored runs."""

import math
import numbers
from dataclasses import dataclass, replace

from rasidnet.errors import InputError
from rasidnet.option_names import format_option
from rasidnet.problems.catalogue import BUILTINS
from rasidnet.store.records import Job


@dataclass(frozen=True, kw_only=True)
class SuccessCriterion:
    """A run succeeds if it meets every limit that is not None.

    Raises:
        InputError: A limit is not a finite number above 0.
    """

    goal: float | None = None  # on the training ARV
    test_goal: float | None = None  # on the test ARV of the final network
    test_goal_mse: float | None = None  # on its test MSE; the published criterion of some built-in problems
    max_parameters: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not (isinstance(value, numbers.Real) and 0 < float(value) < math.inf):
                raise InputError(f"{format_option(name)} must be a finite number above 0, got {value!r}.")

    @property
    def has_goal(self) -> bool:
        return self.goal is not None or self.test_goal is not None or self.test_goal_mse is not None

    def resolve_for_job(self, job: Job) -> SuccessCriterion:
        """Return this criterion, with the default of `job` if it has no goal: its problem's, or its own goal.

        Raises:
            InputError: The runs of `job` do not record what the criterion needs.
        """
        if self.goal is not None and job.goal is not None and self.goal < job.goal:
            raise InputError(
                f"Job {job.id} stopped training at ARV {job.goal!r}, so its runs cannot be evaluated at "
                f"{format_option('goal', self.goal)}. Use a larger goal, or run a new job with this one."
            )
        if self.test_goal is not None and "test_arv" not in list_error_metrics(job):
            raise InputError(
                f"Job {job.id} has no test rows, so {format_option('test_goal', self.test_goal)} does not "
                f"apply. Use {format_option('goal')}."
            )
        if self.has_goal:
            return self
        builtin = BUILTINS.get(job.problem) if job.dataset is None else None
        if builtin and builtin.test_goal_mse:
            return replace(self, test_goal_mse=builtin.test_goal_mse)
        return replace(self, goal=job.goal)


def list_error_metrics(job: Job) -> list[str]:
    """Return the ARVs that the runs of `job` record. The last is the best estimate for unseen rows."""
    has_validation_rows = job.protocol["validation_fraction"] > 0
    has_test_rows = job.dataset is None or job.test_dataset is not None or job.protocol["test_fraction"] > 0
    return ["train_arv", *["validation_arv"] * has_validation_rows, *["test_arv"] * has_test_rows]
