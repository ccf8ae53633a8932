"""The public elementary functions and reductions, which give bit-identical results on every CPU.

The last bits of results from the C library, NumPy and BLAS depend on the CPU, and network growth amplifies
such a difference into a different architecture. Methods must use these functions instead.
"""

import math

import numpy as np

from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.kernels.reductions import mean, variance
from rasidnet.engine.kernels.transcendental import clip, exp, log, tanh

__all__ = ["clip", "cos_turns", "exp", "log", "mean", "sin_turns", "tanh", "variance"]


def sin_turns(turns: FloatArray) -> FloatArray:
    """Return sin(2π turns). An argument in turns makes the range reduction exact."""
    half_turns = np.rint(2.0 * turns)
    angle = (turns - 0.5 * half_turns) * math.tau
    series = np.ones_like(angle)
    for n in range(22, 0, -2):
        series = 1.0 - series * angle * angle / (n * (n + 1))
    return np.where(half_turns % 2 == 0, angle, -angle) * series


def cos_turns(turns: FloatArray) -> FloatArray:
    """Return cos(2π turns)."""
    return sin_turns(turns + 0.25)
