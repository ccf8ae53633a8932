"""The five functions of Hwang et al. (1994), on the unit square."""

import math

import numpy as np

from rasidnet.engine import streams
from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.elementary import exp, sin_turns
from rasidnet.problems.builtin import Surface, make_table, sample_on_grid
from rasidnet.tabular.table import Table


def _evaluate_simple(x: FloatArray, y: FloatArray) -> FloatArray:
    return 10.391 * ((x - 0.4) * (y - 0.6) + 0.36)


def _evaluate_radial(x: FloatArray, y: FloatArray) -> FloatArray:
    r: FloatArray = np.square(x - 0.5) + np.square(y - 0.5)
    return 24.234 * r * (0.75 - r)


def _evaluate_harmonic(x: FloatArray, y: FloatArray) -> FloatArray:
    u2: FloatArray = np.square(x - 0.5)
    v2: FloatArray = np.square(y - 0.5)
    return 42.659 * (0.1 + (x - 0.5) * (0.05 + u2 * u2 - 10.0 * u2 * v2 + 5.0 * v2 * v2))


def _evaluate_additive(x: FloatArray, y: FloatArray) -> FloatArray:
    first: FloatArray = exp(2.0 * x - 1.0) * sin_turns(1.5 * np.square(x - 0.6))
    second: FloatArray = exp(3.0 * (y - 0.5)) * sin_turns(2.0 * np.square(y - 0.9))
    return 1.3356 * (1.5 * (1.0 - x) + first + second)


def _evaluate_complicated(x: FloatArray, y: FloatArray) -> FloatArray:
    ramp: FloatArray = exp(x - y)
    return 1.9 * (
        1.35 + ramp * sin_turns(13.0 * np.square(x - 0.6) / math.tau) * sin_turns(7.0 * y / math.tau)
    )


_SURFACES: dict[str, Surface] = {
    "hwang-simple": _evaluate_simple,
    "hwang-radial": _evaluate_radial,
    "hwang-harmonic": _evaluate_harmonic,
    "hwang-additive": _evaluate_additive,
    "hwang-complicated": _evaluate_complicated,
}
_TRAINING_ROW_COUNT = 225


def generate(name: str, noise: float, sample_key: str) -> tuple[Table, Table]:
    stream = streams.stream(0, f"sample:{sample_key}")
    x, y = streams.uniform(stream, _TRAINING_ROW_COUNT), streams.uniform(stream, _TRAINING_ROW_COUNT)
    target = _SURFACES[name](x, y) + noise * streams.normal(stream, _TRAINING_ROW_COUNT)
    return make_table([x, y], target), sample_on_grid(_SURFACES[name], (np.arange(100) + 0.5) / 100)
