"""The search's first expressions. Each reads every input, so that rounding can select among them."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.elementary import mean
from rasidnet.engine.kernels.law_functions import compute_log_magnitude
from rasidnet.engine.laws.expression import Factor, Sum, Term, make_linear_term, make_power_term
from rasidnet.engine.laws.fitter import Fitter, Round
from rasidnet.engine.laws.levenberg import Schedule
from rasidnet.engine.laws.mutations import MAX_ACTIVE_INPUTS, START_COUNT, InputDomains, Mutator
from rasidnet.engine.laws.screening import compute_logarithm_weights, fit_linear, fit_log_linear
from rasidnet.engine.network import EXP
from rasidnet.engine.outputs import sum_last_axis

OPENING_RACE = (
    Round(START_COUNT, Schedule(1, 0.0, 1e-9, False), is_linear=True),
    Round(1, Schedule(60, 0.003, 1e-3, False)),
)
PRODUCT_RESTART_COUNT, WIDE_RESTART_COUNT, RESTART_LOSS = 5, 3, 0.3
MIN_EXPONENT_AT_ZERO = 0.1  # a smaller fitted exponent means that y is not 0 where the input is


def _make_linear_form(weights: list[float], constant: float) -> Sum:
    return Sum([*map(make_linear_term, range(len(weights)), weights, strict=True), Term([], constant)])


def _make_product(first: Sum, second: Sum, exponent: float) -> Sum:
    """Return first × second ^ exponent."""
    return Sum([Term([Factor(first, 1.0, False), Factor(second, exponent, False)], 1.0)])


def _fit_monomial(x: FloatArray, y: FloatArray, domains: InputDomains) -> Term:
    factors = []
    for index, exponent in enumerate(fit_log_linear(x, y)[0].tolist()):
        if not domains.has_real_exponent(index):
            factors.append(Factor(index, float(np.rint(exponent)), False))
        elif domains.minima[index] > 0 or exponent > MIN_EXPONENT_AT_ZERO:
            factors.append(Factor(index, exponent))
    return Term(factors, 1.0)


def _fit_exponential(x: FloatArray, y: FloatArray) -> Term:
    rates = fit_linear(x, compute_log_magnitude(y), compute_logarithm_weights(np.abs(y)))[0].tolist()
    argument = _make_linear_form(rates, -mean(sum_last_axis(x * rates)))
    return make_power_term(Sum(argument.terms, EXP), 1.0)


def _iter_products(
    linear: Sum, sign: float, mutator: Mutator, get_loss: Callable[[], float]
) -> Iterator[Sum]:
    """Yield products and a quotient of two linear forms. `sign` is that of the target's mean."""
    input_count = len(linear.terms) - 1
    spread = 1.0 / input_count

    def draw_form(width: float, constant: float) -> Sum:
        return _make_linear_form(((mutator.draw_array(input_count) - 0.5) * width).tolist(), constant)

    yield _make_product(linear.copy(), draw_form(spread, 1.0), 1.0)
    # The linear fit says nothing about a product of centred inputs, so that needs random starts.
    for _ in range(PRODUCT_RESTART_COUNT):
        if get_loss() > RESTART_LOSS:
            first, second = (draw_form(4.0 * math.sqrt(spread), 0.0) for _ in range(2))
            yield _make_product(first, second, 1.0)
    # Edits cannot build a product of two wide forms, so such a table gets further starts here.
    restart_count = WIDE_RESTART_COUNT * (input_count > MAX_ACTIVE_INPUTS and get_loss() < RESTART_LOSS)
    yield _make_product(linear.copy(), draw_form(spread, 1.0), -1.0)
    for _ in range(restart_count):
        # y ≈ ((1 + y) / 2)² near y = 1. Opposite perturbations of the two factors break the symmetry.
        first = draw_form(spread, 0.0)
        second = first.copy()
        for fitted, left, right in zip(linear.terms, first.terms, second.terms, strict=True):
            half = 0.5 * (fitted.weight if fitted.factors else fitted.weight + sign)
            left.weight, right.weight = half + left.weight, half - right.weight
        yield _make_product(first, second, 1.0)


def iter_openings(
    x: FloatArray, y: FloatArray, fitter: Fitter, mutator: Mutator, get_loss: Callable[[], float]
) -> Iterator[Sum]:
    """Yield a monomial, a linear form, and then combinations and functions of those.

    Args:
        x: (rows, inputs) scaled.
        y: (rows,) scaled.
        fitter: Holds the same rows.
        mutator: The source of random numbers and of the inputs' domains.
        get_loss: Returns the loss of the best expression so far.
    """
    input_count, indicators = x.shape[1], sorted(mutator.domains.indicators)
    monomial, exponential = _fit_monomial(x, y, mutator.domains), _fit_exponential(x, y)
    yield Sum([monomial.copy()])
    linear = _make_linear_form([0.0] * input_count, 0.0)
    fitter.fit_weights(linear, OPENING_RACE)
    yield linear.copy()
    yield Sum([make_power_term(linear.copy(), 1.0, is_free=True)])
    yield Sum([exponential.copy()])
    if indicators:  # a category may shift a law or multiply it
        offsets = Sum([*(make_linear_term(index, 0.0) for index in indicators), Term([], 1.0)])
        yield Sum([Term([*monomial.copy().factors, Factor(offsets.copy(), 1.0, False)], 1.0)])
        yield from (Sum([term.copy(), *offsets.copy().terms]) for term in (monomial, exponential))
    if input_count - len(indicators) <= MAX_ACTIVE_INPUTS:
        yield Sum([monomial, *linear.copy().terms])
    yield from _iter_products(linear, math.copysign(1.0, mean(y)), mutator, get_loss)
