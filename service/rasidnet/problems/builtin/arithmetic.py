"""The arithmetic benchmark of Madsen and Johansen (2020): one operation on two sums of 100 inputs."""

import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rasidnet.engine import streams
from rasidnet.engine.arrays import FloatArray
from rasidnet.problems.builtin import make_table
from rasidnet.tabular.table import Table

INPUT_COUNT, SUBSET_SIZE, SUBSET_OFFSET = 100, 25, 13  # a = Σ x[k:k+25] and b = Σ x[k+13:k+38]
ROW_COUNT = 2000  # in each of the training and test tables


class _Task(NamedTuple):
    operation: Callable[[FloatArray, FloatArray], FloatArray]
    train_range: tuple[float, float] = (1.0, 2.0)
    test_range: tuple[float, float] = (2.0, 6.0)
    has_signed_test_inputs: bool = False  # whether each test input is negated with probability ½


_TASKS = {
    "arithmetic-add": _Task(operator.add),
    "arithmetic-subtract": _Task(operator.sub),
    "arithmetic-multiply": _Task(operator.mul),
    "arithmetic-square": _Task(lambda a, b: a * a),
    "arithmetic-divide": _Task(operator.truediv),
    "arithmetic-root": _Task(lambda a, b: np.sqrt(a)),
    "arithmetic-multiply-signed": _Task(operator.mul, (-2.0, 2.0), has_signed_test_inputs=True),
    "arithmetic-multiply-narrow": _Task(operator.mul, (1.1, 1.2), (1.2, 6.0)),
}


def generate(name: str, noise: float, sample_key: str) -> tuple[Table, Table]:
    """Return the training and test tables. `sample_key` seeds the inputs and the position k of the sums."""
    task, stream = _TASKS[name], streams.stream(0, f"sample:{sample_key}")
    first = int(streams.uniform(stream, 1).item() * (INPUT_COUNT - SUBSET_OFFSET - SUBSET_SIZE + 1))

    def draw_inputs(low: float, high: float) -> FloatArray:
        return streams.uniform(stream, INPUT_COUNT * ROW_COUNT, low, high).reshape(INPUT_COUNT, ROW_COUNT)

    def build_table(x: FloatArray) -> Table:
        a, b = (
            np.add.accumulate(x[start : start + SUBSET_SIZE])[-1] for start in (first, first + SUBSET_OFFSET)
        )
        return make_table(list(x), task.operation(a, b))

    train_x, test_x = draw_inputs(*task.train_range), draw_inputs(*task.test_range)
    if task.has_signed_test_inputs:
        test_x = np.copysign(test_x, draw_inputs(-1.0, 1.0))
    return build_table(train_x), build_table(test_x)
