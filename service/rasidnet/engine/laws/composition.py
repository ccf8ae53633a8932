"""The edit that multiplies an expression by a function of a known argument u. See `arguments`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.kernels.law_functions import compute_log_magnitude
from rasidnet.engine.laws.algebra import ACTIVATIONS
from rasidnet.engine.laws.arguments import Argument, build_terms
from rasidnet.engine.laws.expression import Factor, Sum, Term
from rasidnet.engine.laws.mutations import Mutator
from rasidnet.engine.network import ARCSINE, EXP, LINEAR, LOG, SINE, TANH


class _Template(NamedTuple):
    """f(a u + θ) ^ exponent or, with a `gain`, (1 + gain × f(a u + θ)) ^ exponent."""

    kind: int
    exponent: float
    gain: float = 0.0


_TEMPLATES = (
    *(_Template(LINEAR, exponent) for exponent in (-1.0, 0.5, -0.5)),
    *(_Template(EXP, exponent, -1.0) for exponent in (1.0, -1.0, 2.0)),
    _Template(EXP, -1.0, 1.0),
    *(_Template(SINE, exponent) for exponent in (1.0, 2.0, -2.0)),
    _Template(SINE, 1.0, 1.0),
    *(_Template(kind, 1.0) for kind in (EXP, LOG, TANH, ARCSINE)),
)
_ARGUMENT_EXPONENTS = (1.0, 1.0, 1.0, 1.0, -1.0, -1.0, 2.0, -2.0)
_LOG_STEP = 0.1  # the half-width, in log u, of the secant that gives a template's slope
_SECANT_ENDS = np.array([[0.9048374180359595], [1.1051709180756477]])  # exp(∓_LOG_STEP)
_MAX_SLOPE = 4.0


def _compute_slopes(template: _Template, scales: FloatArray, offsets: FloatArray) -> FloatArray:
    """Return, for each starting point, the power of u that `template` resembles near u = 1."""
    values = ACTIVATIONS[template.kind](scales * _SECANT_ENDS + offsets)
    low, high = compute_log_magnitude(1.0 + template.gain * values if template.gain else values)
    slopes: FloatArray = np.clip(
        template.exponent * (high - low) / (2.0 * _LOG_STEP), -_MAX_SLOPE, _MAX_SLOPE
    )
    return slopes


def compose_expression(mutator: Mutator, parent: Sum, arguments: Sequence[Argument]) -> Sum:
    """Return a copy of `parent` times a function of one of `arguments`, favouring the first ones."""
    root, draw = parent.copy(), mutator.draw_number()
    argument, template = arguments[int(draw * draw * len(arguments))], mutator.choose_option(_TEMPLATES)
    mutator.select_active_inputs(root)
    mutator.free_exponents(root, 0.5)
    term = mutator.open_term(mutator.get_only_term(root))

    terms = build_terms(argument, mutator.choose_option(_ARGUMENT_EXPONENTS) if len(argument) == 1 else 1.0)
    scales = mutator.draw_coefficients((-0.5, 2.0) if template.kind == SINE else (-2.0, 1.0))
    inner = Sum([Term(member.factors, member.weight * scales) for member in terms], template.kind)
    offsets = np.full(len(scales), float(template.kind in (LINEAR, LOG)))
    if template.kind == SINE:
        offsets += 0.5 * math.pi * (mutator.draw_array() < 0.5)
    if template.kind in (LINEAR, LOG, SINE) and not inner.get_constant():
        inner.terms.append(Term([], offsets))

    if len(argument) == 1:  # `term` has approximated the function by a power of u, which must be divided out
        slopes, powers = (
            _compute_slopes(template, scales, offsets),
            {f.base: f.weight for f in terms[0].factors},
        )
        for factor in term.factors:
            if factor.base in powers and factor.is_free:
                factor.weight = factor.weight - slopes * powers[factor.base]
        term.factors = [factor for factor in term.factors if factor.is_free or factor.base not in powers]
    elif not template.gain and mutator.draw_number() < 0.5:  # as in sin(u) / u
        term.factors.append(Factor(Sum(build_terms(argument)), -template.exponent, False))
    if template.gain:
        is_free = template.gain > 0  # 1 − exp(a u) is 0 at u = 0, which another gain would destroy
        inner = Sum([Term([], 1.0, False), Term([Factor(inner, 1.0, False)], template.gain, is_free)])
    term.factors.append(Factor(inner, template.exponent, is_free=bool(template.exponent % 1)))
    return root
