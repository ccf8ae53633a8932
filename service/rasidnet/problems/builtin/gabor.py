"""The function that Li et al. (2003) approximate."""

import math

import numpy as np

from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.elementary import cos_turns, exp
from rasidnet.problems.builtin import sample_on_grid
from rasidnet.tabular.table import Table


def _evaluate_gabor(x: FloatArray, y: FloatArray) -> FloatArray:
    """Eq. 13."""
    envelope: FloatArray = exp(-2.0 * (x * x + y * y))
    return 2.0 / math.pi * envelope * cos_turns(x + y)


def generate(name: str, noise: float, sample_key: str) -> tuple[Table, Table]:
    return sample_on_grid(_evaluate_gabor, np.arange(16) / 15 - 0.5), sample_on_grid(
        _evaluate_gabor, np.arange(21) / 20 - 0.5
    )
