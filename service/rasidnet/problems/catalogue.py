"""The built-in problems by name. Their data is in `builtin`, which is slower to import."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rasidnet.tabular.table import Table

PARITY_BITS = range(2, 17)
# Goals and epoch budgets from tables 1 (parity, by bit count) and 2 (Gabor) of Li et al. (2003).
TABLE_1_MSE = {5: 0.004, 6: 0.012, 7: 0.007}
TABLE_1_EPOCHS = {5: 1000, 6: 1000, 7: 2000}
TABLE_2_MSE = 2.78e-4
# The tasks of Madsen and Johansen (2020), each with its published threshold on the test MSE.
_ARITHMETIC_TASKS = {
    "add": ("a + b", 1.478e-5),
    "subtract": ("a − b", 1.385e-8),
    "multiply": ("a × b", 0.1601),
    "square": ("a²", 0.1595),
    "divide": ("a / b", 4.955e-12),
    "root": ("√a", 8.953e-9),
    "multiply-signed": ("a × b, trained on [−2, 2],", 2.308e-4),
    "multiply-narrow": ("a × b, trained on [1.1, 1.2],", 0.1053),
}


@dataclass(frozen=True, kw_only=True)
class BuiltinProblem:
    """A benchmark problem with its default goal, given either as an MSE or as an ARV."""

    name: str
    summary: str
    goal_mse: float | None = None
    goal_arv: float | None = None
    # If set, a run succeeds when its test MSE is at most this, and the goal only stops training.
    test_goal_mse: float | None = None
    supports_noise: bool = False
    is_resampled: bool = False  # whether every seed draws its own rows, as with `resplit`
    default_method: str = "rasid"
    # The settings that Li et al. (2003) use for this problem. As in `--set`, METHOD.KEY overrides KEY.
    settings: Mapping[str, str] = field(default_factory=dict)


def _make_output_defaults(output: str) -> dict[str, str]:
    """Every method gets `output`, plugins included, except those that solve for linear output weights."""
    return {"output": output, "hybrid.output": "linear", "correlation.output": "linear"}


def _make_parity_problem(bits: int) -> BuiltinProblem:
    return BuiltinProblem(
        name=f"parity-{bits}",
        summary=f"odd parity of {bits} bits; all {2**bits} patterns both train and test",
        goal_mse=TABLE_1_MSE.get(bits, 0.01),
        settings=_make_output_defaults("sigmoid"),
    )


def _make_hwang_problem(shape: str) -> BuiltinProblem:
    summary = f"the {shape} function of Hwang et al. (1994); 225 random training points, 10,000 test points"
    return BuiltinProblem(name=f"hwang-{shape}", summary=summary, goal_arv=1e-3, supports_noise=True)


def _make_arithmetic_problem(task: str) -> BuiltinProblem:
    target, threshold = _ARITHMETIC_TASKS[task]
    return BuiltinProblem(
        name=f"arithmetic-{task}",
        summary=f"{target} for sums a and b of 25 of 100 inputs; tested outside the training range",
        goal_arv=1e-20,  # the thresholds need convergence to about this training ARV
        test_goal_mse=threshold,
        is_resampled=True,
        default_method="hybrid",
    )


BUILTINS = {
    builtin.name: builtin
    for builtin in (
        BuiltinProblem(
            name="gabor",
            summary="eq. 13 of Li et al. (2003); a 16 × 16 training grid, a 21 × 21 test grid",
            goal_mse=TABLE_2_MSE,
            settings=_make_output_defaults("tanh"),
        ),
        *map(_make_hwang_problem, ("simple", "radial", "harmonic", "additive", "complicated")),
        *map(_make_parity_problem, PARITY_BITS),
        *map(_make_arithmetic_problem, _ARITHMETIC_TASKS),
    )
}


def generate(name: str, noise: float, sample_key: str) -> tuple[Table, Table]:
    """Generate the data of a built-in problem, with the module in `builtin` that its name starts with.

    Args:
        name: A key of `BUILTINS`.
        noise: The standard deviation of Gaussian noise on the training targets, where supported.
        sample_key: The key that seeds the random sample, where the problem has one.

    Returns:
        The training table and the test table.
    """
    module = importlib.import_module(f"rasidnet.problems.builtin.{name.partition('-')[0]}")
    tables: tuple[Table, Table] = module.generate(name, noise, sample_key)
    return tables
