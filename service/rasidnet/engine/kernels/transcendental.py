"""exp, tanh and log from correctly rounded operations, so that results do not depend on the CPU.

Each function accepts a SIMD vector, a float or a NumPy array, and has a relative error of about 1e-15.
For float32 vectors they use shorter approximations.
"""

from rasidnet.engine.kernels.jit import jit_inline
from rasidnet.engine.kernels.simd import (
    SimdVector,
    dispatch_by_precision,
    exponent_as_low_bits,
    low_bits_as_exponent,
    select_if_less,
)

LN2 = 0.6931471805599453
LN2_HIGH, LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # LN2_HIGH × an exponent is exact
SQRT2 = 1.4142135623730951
# Adding this rounds to an integer k and leaves k + 1023, the exponent field of 2ᵏ, in the lowest bits.
ROUNDING_CONSTANT = float(3 * 2**51 + 1023)
SINGLE_ROUNDING_CONSTANT = float(3 * 2**22 + 127)
EXPONENT_OFFSET = float(2**52 + 1023)
EXP_LIMIT = 700.0
SINGLE_EXP_LIMIT = 25.0  # products of two results stay normal numbers, which are faster than subnormal ones
TANH_LIMIT = 20.0  # tanh is ±1 to the last bit beyond this
SINGLE_TANH_LIMIT = 6.5  # 1 − tanh(6.5) = 4.5e-6


@jit_inline
def clip(x: SimdVector, low: float, high: float) -> SimdVector:
    """Limit `x` to [low, high]. NaN propagates."""
    return select_if_less(x, low, low, select_if_less(high, x, high, x))


@jit_inline
def _compute_pade_terms(r: SimdVector) -> tuple[SimdVector, SimdVector]:
    """The terms of the [5/5] Padé approximant eʳ = (even + odd) / (even − odd), |r| ≤ ln2 / 2."""
    r2 = r * r
    return (r2 * 30.0 + 3360.0) * r2 + 30240.0, ((r2 + 420.0) * r2 + 15120.0) * r


def _compute_exp_double(x: SimdVector) -> SimdVector:
    """eˣ, with x clipped to ±EXP_LIMIT."""
    x = clip(x, -EXP_LIMIT, EXP_LIMIT)
    rounded = x * (1.0 / LN2) + ROUNDING_CONSTANT
    k = rounded - ROUNDING_CONSTANT
    even, odd = _compute_pade_terms(x - k * LN2_HIGH - k * LN2_LOW)
    return low_bits_as_exponent(rounded) * ((even + odd) / (even - odd))


def _compute_exp_single(x: SimdVector) -> SimdVector:
    """As `_compute_exp_double`, with the [3/3] approximant and x clipped to ±SINGLE_EXP_LIMIT."""
    x = clip(x, -SINGLE_EXP_LIMIT, SINGLE_EXP_LIMIT)
    rounded = x * (1.0 / LN2) + SINGLE_ROUNDING_CONSTANT
    r = x - (rounded - SINGLE_ROUNDING_CONSTANT) * LN2
    even, odd = r * r * 12.0 + 120.0, (r * r + 60.0) * r
    return low_bits_as_exponent(rounded) * ((even + odd) / (even - odd))


def _compute_tanh_double(x: SimdVector) -> SimdVector:
    """(e²ˣ − 1) / (e²ˣ + 1), with the Padé approximant substituted so that only one division remains."""
    x = clip(x + x, -2.0 * TANH_LIMIT, 2.0 * TANH_LIMIT)
    rounded = x * (1.0 / LN2) + ROUNDING_CONSTANT
    even, odd = _compute_pade_terms(x - (rounded - ROUNDING_CONSTANT) * LN2)
    power = low_bits_as_exponent(rounded)
    below, above = power - 1.0, power + 1.0
    return (below * even + above * odd) / (above * even + below * odd)


def _compute_tanh_single(x: SimdVector) -> SimdVector:
    """The minimax rational function of degree 7/6, whose relative error is 6e-7 up to SINGLE_TANH_LIMIT."""
    x = clip(x, -SINGLE_TANH_LIMIT, SINGLE_TANH_LIMIT)
    t = x * x
    numerator = ((t * 0.0285183582 + 15.6113958) * t + 821.327969) * t + 6629.07565
    return x * numerator / (((t + 142.100473) * t + 3030.99919) * t + 6629.07565)


def _compute_log_double(x: SimdVector) -> SimdVector:
    """For positive, normal x = 2ᵏ m with m near 1: k ln2 + 2 artanh((m − 1) / (m + 1))."""
    k = exponent_as_low_bits(x * SQRT2) - EXPONENT_OFFSET
    power = low_bits_as_exponent(k + ROUNDING_CONSTANT)
    s = (x - power) / (x + power)
    t = s * s
    u = t * t
    even = (((u * (2 / 17) + 2 / 13) * u + 2 / 9) * u + 2 / 5) * u + 2.0
    odd = ((u * (2 / 15) + 2 / 11) * u + 2 / 7) * u + 2 / 3
    return k * LN2 + s * (even + t * odd)


def _compute_log_single(x: SimdVector) -> SimdVector:
    """As `_compute_log_double`, with float32's exponent field and a shorter series."""
    k = exponent_as_low_bits(x * SQRT2) - float(2**23 + 127)
    power = low_bits_as_exponent(k + SINGLE_ROUNDING_CONSTANT)
    s = (x - power) / (x + power)
    t = s * s
    return k * LN2 + s * (((t * (2 / 7) + 2 / 5) * t + 2 / 3) * t + 2.0)


exp = dispatch_by_precision(_compute_exp_single, _compute_exp_double)
tanh = dispatch_by_precision(_compute_tanh_single, _compute_tanh_double)
log = dispatch_by_precision(_compute_log_single, _compute_log_double)
