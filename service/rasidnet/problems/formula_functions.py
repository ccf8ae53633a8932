"""The functions that a formula may call, built from operations that give the same bits on every CPU."""

import math
from collections.abc import Callable

import numpy as np

from rasidnet.engine import elementary
from rasidnet.engine.arrays import FloatArray

_MAX_EXP_ARGUMENT = 700.0  # `elementary.exp` clips its argument here
_MAX_MULTIPLIED_EXPONENT = 64


def _compute_exp(x: FloatArray) -> FloatArray:
    in_range = np.where(x < -_MAX_EXP_ARGUMENT, 0.0, elementary.exp(x))
    return np.where(x <= _MAX_EXP_ARGUMENT, in_range, x + np.inf)


def _compute_log(x: FloatArray) -> FloatArray:
    return np.where((x > 0) & (x < np.inf), elementary.log(x), np.log(x))  # NumPy supplies ±inf and NaN


def _compute_sin(x: FloatArray) -> FloatArray:
    return elementary.sin_turns(x / math.tau)


def _compute_cos(x: FloatArray) -> FloatArray:
    return elementary.cos_turns(x / math.tau)


def _compute_tanh(x: FloatArray) -> FloatArray:
    return np.where(np.isnan(x), x, elementary.tanh(x))


def _compute_sinh(x: FloatArray) -> FloatArray:
    return _compute_tanh(x) * _compute_cosh(x)


def _compute_cosh(x: FloatArray) -> FloatArray:
    return (_compute_exp(x) + _compute_exp(-x)) / 2


def _compute_atan(x: FloatArray) -> FloatArray:
    """Halve the angle three times, so that |x| < 0.2, then sum the Taylor series."""
    x = np.clip(x, -1e100, 1e100)
    for _ in range(3):
        x = x / (1.0 + np.sqrt(1.0 + x * x))
    series = np.zeros_like(x)
    for n in range(25, 0, -2):
        series = 1.0 / n - x * x * series
    return 8.0 * x * series


def _compute_asin(x: FloatArray) -> FloatArray:
    return _compute_atan(x / np.sqrt((1.0 - x) * (1.0 + x)))


def compute_power(base: FloatArray, exponent: FloatArray) -> FloatArray:
    """Return base ** exponent, by multiplication where the exponent is one small integer."""
    first = float(exponent[0])
    if first.is_integer() and abs(first) <= _MAX_MULTIPLIED_EXPONENT and (exponent == first).all():
        product: FloatArray = math.prod([base] * int(abs(first)), start=np.ones_like(base))
        return product if first >= 0 else 1.0 / product
    sign = np.where(exponent % 1 == 0, 1.0 - 2.0 * (exponent % 2), np.nan)
    return np.where(base < 0, sign, 1.0) * _compute_exp(exponent * _compute_log(np.abs(base)))


FUNCTIONS: dict[str, Callable[[FloatArray], FloatArray]] = {
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": _compute_exp,
    "log": _compute_log,
    "ln": _compute_log,
    "log10": lambda x: _compute_log(x) / 2.302585092994046,
    "sin": _compute_sin,
    "cos": _compute_cos,
    "tan": lambda x: _compute_sin(x) / _compute_cos(x),
    "sinh": _compute_sinh,
    "cosh": _compute_cosh,
    "tanh": _compute_tanh,
    **dict.fromkeys(["asin", "arcsin"], _compute_asin),
    **dict.fromkeys(["acos", "arccos"], lambda x: math.pi / 2 - _compute_asin(x)),
    **dict.fromkeys(["atan", "arctan"], _compute_atan),
}
