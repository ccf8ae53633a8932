"""The functions that law networks add to `transcendental`. They too take vectors, floats or arrays."""

import math

import numpy as np

from rasidnet.engine.kernels.jit import jit_inline
from rasidnet.engine.kernels.simd import SimdVector, select_if_less
from rasidnet.engine.kernels.transcendental import clip, exp, log
from rasidnet.engine.network import ZERO_SUBSTITUTE

_PI_HIGH, _PI_LOW = 3.1415926218032837, 3.178650954705639e-08  # the first times an integer < 2²⁶ is exact
_ROUND_TO_INTEGER = float(3 * 2**51)
_SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(10, -1, -1))
# The Taylor series of asin(s) / s in s², highest power first. It is accurate to 1e-16 for |s| ≤ 1/2.
ARCSINE_SERIES = tuple(math.comb(2 * k, k) / (4**k * (2 * k + 1)) for k in range(22, -1, -1))


@jit_inline
def sin(x: SimdVector) -> SimdVector:
    """The Taylor series, after reducing x by k π to [−π/2, π/2]."""
    k = (x * (1.0 / math.pi) + _ROUND_TO_INTEGER) - _ROUND_TO_INTEGER
    angle = x - k * _PI_HIGH - k * _PI_LOW
    parity = k - 2.0 * ((k * 0.5 + _ROUND_TO_INTEGER) - _ROUND_TO_INTEGER)
    square, series = angle * angle, angle * 0.0
    for coefficient in _SINE_SERIES:
        series = series * square + coefficient
    return (1.0 - 2.0 * parity * parity) * angle * series


@jit_inline
def replace_zero(h: SimdVector) -> SimdVector:
    """Return h, or ZERO_SUBSTITUTE where h is 0."""
    return select_if_less(h, 0.0, h, select_if_less(0.0, h, h, h + ZERO_SUBSTITUTE))


@jit_inline
def compute_log_magnitude(h: SimdVector) -> SimdVector:
    """log |h|, where 0 counts as ZERO_SUBSTITUTE."""
    return log(select_if_less(h, 0.0, 0.0 - h, replace_zero(h)))


@jit_inline
def asin(x: SimdVector) -> SimdVector:
    """The arcsine of x clipped to [−1, 1]. Above 1/2 it is π/2 − 2 asin(√((1 − x) / 2))."""
    sign = select_if_less(x, 0.0, -1.0, 1.0)
    magnitude = clip(x * sign, 0.0, 1.0)
    square, series = select_if_less(0.5, magnitude, 0.5 - 0.5 * magnitude, magnitude * magnitude), x * 0.0
    for coefficient in ARCSINE_SERIES:
        series = series * square + coefficient
    reflected = 0.5 * math.pi - 2.0 * series * exp(0.5 * log(square + 1e-300))
    return sign * select_if_less(0.5, magnitude, reflected, series * magnitude)


def compute_power(base: float, exponent: float) -> float:
    """Return base ^ exponent for floats, as a power unit defines it. `**` would call the C library."""
    if exponent in (1.0, -1.0) and base:
        return base if exponent > 0 else 1.0 / base
    magnitude = float(exp(exponent * compute_log_magnitude(np.float64(base))))
    return -magnitude if base < 0 and exponent % 2 else magnitude
