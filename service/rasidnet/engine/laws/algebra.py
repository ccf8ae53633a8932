"""Rewrites of an expression that keep its value and remove redundant weights."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from rasidnet.engine.elementary import exp, tanh
from rasidnet.engine.kernels.law_functions import asin, compute_log_magnitude, compute_power, sin
from rasidnet.engine.laws.expression import Factor, Sum, Term
from rasidnet.engine.network import ARCSINE, EXP, LINEAR, LOG, SINE, TANH

ACTIVATIONS: dict[int, Callable[[Any], Any]] = {  # of a float or an array
    LINEAR: np.positive,
    EXP: exp,
    LOG: compute_log_magnitude,
    SINE: sin,
    TANH: tanh,
    ARCSINE: asin,
}


def _make_key(base: int | Sum) -> str:
    """Return a text that is equal for expressions that differ only in the order of terms and factors."""
    if isinstance(base, int):
        return str(base)
    return (
        f"{base.kind}({'+'.join(sorted(f'{term.weight}{_make_product_key(term)}' for term in base.terms))})"
    )


def _make_product_key(term: Term) -> str:
    return "".join(sorted(f"*{_make_key(factor.base)}^{factor.weight}" for factor in term.factors))


def _scale_term(term: Term, multiplier: float) -> None:
    if multiplier != 1.0:
        term.weight, term.is_free = term.weight * multiplier, term.is_free or multiplier != -1.0


def _normalise_sum(node: Sum) -> float:
    """Fix the largest coefficient of `node` at 1, unless one is fixed already, and return the divisor."""
    if not all(term.is_free for term in node.terms):
        return 1.0
    largest = max(node.terms, key=lambda term: abs(term.weight))
    divisor: float = largest.weight or 1.0
    for term in node.terms:
        term.weight /= divisor
    largest.is_free = False
    return divisor


def _normalise_sine(node: Sum) -> float:
    """Make the first frequency positive and the phase lie in [−π/4, 3π/4); return the sign that results."""
    sign = -1.0 if next(term for term in node.terms if term.factors).weight < 0 else 1.0
    for term in node.terms:
        term.weight *= sign
    if (phase := node.get_constant()) and abs(phase.weight) < 1e6:
        half_turns = math.floor(phase.weight / math.pi + 0.25)
        phase.weight -= half_turns * math.pi
        if not phase.is_free and abs(phase.weight) < 1e-9:
            node.terms.remove(phase)
        elif not phase.is_free and abs(phase.weight - 0.5 * math.pi) < 1e-9:
            phase.weight = 0.5 * math.pi
        sign *= -1.0 if half_turns % 2 else 1.0
    return sign


def _normalise_logarithm(argument: Term) -> float:
    """Fix the largest exponent of log's `argument` at 1, unless one is ±1 already, and return the divisor."""
    if any(not factor.is_free and abs(factor.weight) == 1.0 for factor in argument.factors):
        return 1.0
    largest = max(argument.factors, key=lambda factor: abs(factor.weight))
    divisor: float = largest.weight or 1.0
    for factor in argument.factors:
        factor.weight, factor.is_free = factor.weight / divisor, factor is not largest
    argument.weight = compute_power(abs(argument.weight), 1.0 / divisor)
    return divisor


def _simplify_factor(factor: Factor, term: Term) -> list[Factor]:
    """Return the factors that replace `factor`, moving any constant multiplier into `term`."""
    node = factor.base
    if factor.is_fixed_at(0.0):
        return []
    if isinstance(node, int):
        return [factor]
    simplify_expression(node)
    constant = node.get_constant()
    if len(node.terms) == (1 if constant else 0):
        value = float(ACTIVATIONS[node.kind](np.float64(constant.weight if constant else 0.0)))
        _scale_term(term, compute_power(value, factor.weight))
        return []
    if node.kind == LINEAR and len(node.terms) == 1:
        inner = node.terms[0]
        if factor.weight % 1 and any(not f.is_free and not f.weight % 2 for f in inner.factors):
            _scale_term(term, compute_power(_normalise_sum(node), factor.weight))
            return [factor]  # the root of a square is |x|, not x
        _scale_term(term, compute_power(inner.weight, factor.weight))
        return [Factor(f.base, f.weight * factor.weight, f.is_free or factor.is_free) for f in inner.factors]
    if node.kind == LINEAR:
        _scale_term(term, compute_power(_normalise_sum(node), factor.weight))
    elif node.kind == SINE:
        _scale_term(term, compute_power(_normalise_sine(node), factor.weight))
    elif node.kind == LOG and len(node.terms) == 1:
        _scale_term(term, compute_power(_normalise_logarithm(node.terms[0]), factor.weight))
    elif node.kind == EXP:
        if not factor.is_fixed_at(1.0):
            for inner in node.terms:
                _scale_term(inner, factor.weight)
            factor.weight, factor.is_free = 1.0, False
        if constant:
            _scale_term(term, float(exp(np.float64(constant.weight))))
            node.terms.remove(constant)
    return [factor]


def _simplify_term(term: Term) -> list[Term]:
    """Return the terms that replace `term`."""
    if not term.is_free and term.weight == 0.0:
        return []
    by_base: dict[str, Factor] = {}
    for factor in [new for old in term.factors for new in _simplify_factor(old, term)]:
        if (first := by_base.setdefault(_make_key(factor.base), factor)) is not factor:
            first.weight, first.is_free = first.weight + factor.weight, first.is_free or factor.is_free
    term.factors = [factor for factor in by_base.values() if not factor.is_fixed_at(0.0)]
    if len(term.factors) == 1 and term.factors[0].is_fixed_at(1.0):
        node = term.factors[0].base
        if isinstance(node, Sum) and node.kind == LINEAR:
            for inner in node.terms:
                inner.weight, inner.is_free = inner.weight * term.weight, inner.is_free or term.is_free
            return node.terms
    return [term]


def simplify_expression(node: Sum) -> None:
    """In place: drop zeros, merge equal terms and factors, flatten nesting and fix redundant scales."""
    by_product: dict[str, Term] = {}
    for term in [new for old in node.terms for new in _simplify_term(old)]:
        if (first := by_product.setdefault(_make_product_key(term), term)) is not term:
            first.weight, first.is_free = first.weight + term.weight, True
    node.terms = list(by_product.values())


def _get_exponent(term: Term, index: int) -> float:
    return next((factor.weight for factor in term.factors if factor.base == index), 0.0)


def extract_common_powers(root: Sum) -> None:
    """In place: move powers of inputs into or out of bracketed sums, wherever that leaves fewer factors."""
    for outer in root.list_terms():
        for factor in list(outer.factors):
            node = factor.base
            if isinstance(node, int) or node.kind != LINEAR or factor.is_free:
                continue
            factors = [member for term in [outer, *node.terms] for member in term.factors]
            free_inputs = {member.base for member in factors if member.is_free}
            for index in sorted({f.base for f in factors if isinstance(f.base, int)} - free_inputs):
                exponents = [_get_exponent(term, index) for term in node.terms]
                zero_counts = Counter([*exponents, -_get_exponent(outer, index) / factor.weight])
                shift = max(sorted(zero_counts, key=abs), key=lambda s: (zero_counts[s], s == min(exponents)))
                if shift and not shift % 1:
                    for term in node.terms:
                        term.factors.append(Factor(index, -shift, False))
                    outer.factors.append(Factor(index, shift * factor.weight, False))
                    for term in node.terms:
                        _simplify_term(term)
    simplify_expression(root)


def _iter_subexpressions(root: Sum) -> Iterator[tuple[Term, Factor, Sum]]:
    """Yield each sum inside `root` with the term and the factor that hold it, inner sums first."""
    for term in reversed(root.list_terms()):
        for factor in term.factors:
            if isinstance(factor.base, Sum):
                yield term, factor, factor.base


def make_bases_positive(root: Sum, is_negative: Callable[[Sum], bool]) -> None:
    """In place: negate each bracket or argument of log that `is_negative`, so that its root or log exists."""
    for outer, factor, node in _iter_subexpressions(root):
        if node.kind in (LINEAR, LOG) and is_negative(Sum(node.terms)):
            for term in node.terms:
                term.weight = -term.weight
            if node.kind == LINEAR and factor.weight % 2:
                outer.weight = -outer.weight


def rescale_expression(root: Sum, input_scales: Sequence[float], target_scale: float) -> None:
    """In place: turn a law of inputs and a target divided by these scales into one of the unscaled values.

    Coefficients become free, except that the largest variable term of each bracket gets ±1.
    """
    brackets = [
        (outer, factor, node, max(node.terms, key=lambda term: (bool(term.factors), abs(term.weight))))
        for outer, factor, node in _iter_subexpressions(root)
        if node.kind == LINEAR
    ]
    for node in root.iter_sums():
        for term in node.terms:
            is_phase = node.kind == SINE and not term.factors
            term.is_free = term.is_free or not is_phase
            for factor in term.factors:
                if isinstance(factor.base, int):
                    term.weight *= compute_power(input_scales[factor.base], -factor.weight)
    for term in root.terms:
        term.weight *= target_scale
    for outer, factor, node, largest in brackets:
        divisor = abs(largest.weight) or 1.0
        for term in node.terms:
            term.weight /= divisor
        outer.weight *= compute_power(divisor, factor.weight)
        largest.is_free = False
