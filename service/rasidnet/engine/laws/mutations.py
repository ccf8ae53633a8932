"""Random edits of an expression. New weights are arrays, with one value per starting point.

Inputs and target are scaled to a typical magnitude of 1, so every monomial is near 1 too. The lists of
options repeat an entry to make it more probable; they are priors, and affect only the speed of the search.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rasidnet.engine import streams
from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.elementary import exp
from rasidnet.engine.laws.expression import Factor, Sum, Term, make_linear_term, make_power_term
from rasidnet.engine.network import ARCSINE, EXP, LOG, SINE, TANH

START_COUNT = 8
DIFFERENCE_PROBABILITY = 0.15
MAX_ACTIVE_INPUTS = 10  # one edit draws on at most this many inputs
_BLOCK_SIZE = 4096  # random numbers generated at a time

_START_EXPONENTS = np.array([1.0, 1.0, 1.0, -1.0, -1.0, -1.0, 2.0, -2.0])
_SIGNED_INPUT_EXPONENTS = (1.0, 1.0, 1.0, 1.0, 2.0, 2.0, -1.0)
_BRACKET_EXPONENTS = (1.0, 1.0, -1.0, -1.0, -1.0, 0.5, -0.5, 2.0, -2.0)
_FUNCTION_EXPONENTS = (1.0, 1.0, 1.0, 1.0, 1.0, 2.0, -1.0, 0.5)
_FUNCTIONS = (EXP, EXP, SINE, SINE, SINE, LOG, LOG, TANH)

type LogRange = tuple[float, float]  # of the natural logarithm of a coefficient's magnitude


class InputDomains(NamedTuple):
    minima: list[float]
    indicators: frozenset[int]  # the inputs that are 0 or 1, such as those of a category

    @classmethod
    def from_rows(cls, x: FloatArray) -> InputDomains:
        indicators = np.flatnonzero(((x == 0.0) | (x == 1.0)).all(axis=0))
        return cls(x.min(axis=0).tolist(), frozenset(indicators.tolist()))

    def has_real_exponent(self, index: int) -> bool:
        """Return whether the exponent of input `index` can be fitted. Otherwise it is a fixed integer."""
        return self.minima[index] >= 0 and index not in self.indicators


class Mutator:
    """Draws edits for expressions of inputs with the given `domains`.

    Every monomial has a trainable exponent for each positive input. The other inputs are called signed.
    They enter at random with a small integer exponent.
    """

    def __init__(self, stream: streams.Stream, domains: InputDomains) -> None:
        self._stream, self.domains = stream, domains
        self._block, self._position = np.empty(0), 0
        self._active: list[int] = []
        self._positive: list[int] = []
        self._signed: list[int] = []

    def draw_array(self, count: int = START_COUNT) -> FloatArray:
        """Return `count` uniform numbers in (0, 1)."""
        if self._position + count > len(self._block):
            self._block, self._position = streams.uniform(self._stream, max(count, _BLOCK_SIZE)), 0
        self._position += count
        return self._block[self._position - count : self._position]

    def draw_number(self) -> float:
        return self.draw_array(1).item()

    def choose_option[T](self, options: Sequence[T]) -> T:
        return options[int(self.draw_number() * len(options))]

    def _draw_magnitudes(self, log_range: LogRange) -> FloatArray:
        magnitudes: FloatArray = exp(log_range[0] + (log_range[1] - log_range[0]) * self.draw_array())
        return magnitudes

    def draw_coefficients(self, log_range: LogRange) -> FloatArray:
        return np.where(self.draw_array() < 0.5, -1.0, 1.0) * self._draw_magnitudes(log_range)

    def _draw_input_factor(self, index: int, exponents: Sequence[float]) -> Factor:
        exponent = 1.0 if index in self.domains.indicators else self.choose_option(exponents)
        return Factor(index, exponent, self.domains.has_real_exponent(index))

    def _draw_monomial(self) -> list[Factor]:
        """Return a factor for each positive input, with about two exponents not 0, and some signed ones."""
        probability = min(0.7, 2.0 / len(self._active))
        factors = [
            self._draw_input_factor(index, _SIGNED_INPUT_EXPONENTS)
            for index in self._signed
            if self.draw_number() < 0.8 * probability
        ]
        if not self._positive:
            return factors or [Factor(self.choose_option(self._signed), 1.0, False)]
        draws = self.draw_array(2 * len(self._positive) * START_COUNT).reshape(2, -1, START_COUNT)
        is_used = draws[0] < probability * (0.5 + self.draw_array())
        if not factors:
            is_used[(self.draw_array() * len(is_used)).astype(np.int64), np.arange(START_COUNT)] = True
        exponents = _START_EXPONENTS[(draws[1] * len(_START_EXPONENTS)).astype(np.int64)] * is_used
        return factors + [Factor(index, row) for index, row in zip(self._positive, exponents, strict=True)]

    def _draw_product(self, log_range: LogRange) -> Term:
        """Return a monomial, which is sometimes multiplied by the difference of two inputs or its square."""
        term = Term(self._draw_monomial(), self.draw_coefficients(log_range))
        if len(self._active) > 1 and self.draw_number() < DIFFERENCE_PROBABILITY:
            first = self.choose_option(self._active)
            second = self.choose_option([index for index in self._active if index != first])
            terms = [
                make_linear_term(first, 1.0),
                make_linear_term(second, -self._draw_magnitudes((-1.0, 1.0))),
            ]
            term.factors.append(Factor(Sum(terms), self.choose_option((1.0, 2.0, 2.0)), False))
        return term

    def _draw_terms(self, log_range: LogRange) -> list[Term]:
        """Return the variable part of a new sum: one input, a linear form, or one or two monomials."""
        form = self.draw_number()
        if form < 0.15:
            return [make_linear_term(self.choose_option(self._active), self.draw_coefficients(log_range))]
        if form < 0.3:
            return [
                make_linear_term(index, self.draw_coefficients(log_range) * (self.draw_array() < 0.5))
                for index in self._active
            ]
        count = 2 if form < 0.45 else 1
        return [self._draw_product(log_range) for _ in range(count)]

    def _draw_function(self, kind: int) -> Sum:
        if kind == SINE:
            return Sum([*self._draw_terms((-0.5, 2.3)), Term([], math.pi * self.draw_array())], SINE)
        if kind == LOG:
            constant = [Term([], 1.0)] if self.draw_number() < 0.3 else []
            return Sum([Term(self._draw_monomial(), self._draw_magnitudes((-1.5, 2.5))), *constant], LOG)
        return Sum(self._draw_terms((-1.5, 1.0)), kind)

    def _draw_function_factor(self) -> Factor:
        kind = self.choose_option(_FUNCTIONS)
        exponent = 1.0 if kind == EXP else self.choose_option(_FUNCTION_EXPONENTS)
        return Factor(self._draw_function(kind), exponent, is_free=exponent == 0.5)

    def _draw_bracket(self, terms: list[Term]) -> Factor:
        """Return (1 + terms) ^ p. An even p stays fixed: any other exponent would keep a negative sign."""
        exponent = self.choose_option(_BRACKET_EXPONENTS)
        is_free = bool(exponent % 1) or (bool(exponent % 2) and self.draw_number() < 0.3)
        return Factor(Sum([Term([], 1.0), *terms]), exponent, is_free)

    def _draw_factor(self) -> Factor:
        form = self.draw_number()
        if form < 0.4:
            return self._draw_bracket(self._draw_terms((-2.5, 0.7)))
        if form < 0.8:
            return self._draw_function_factor()
        factors = [Factor(self._draw_function(self.choose_option((EXP, SINE))), 1.0, False)]
        if self.draw_number() < 0.4:
            factors += self._draw_monomial()
        return self._draw_bracket([Term(factors, self.draw_coefficients((-1.0, 0.5)))])

    def open_term(self, term: Term) -> Term:
        """Make the coefficient of `term` and its exponent of each positive input trainable; return it."""
        for factor in term.factors:
            factor.is_free = factor.is_free or factor.base in self._positive
        bases = [factor.base for factor in term.factors]
        term.factors += [Factor(index, 0.0) for index in self._positive if index not in bases]
        term.is_free = True
        return term

    def _choose_term(self, root: Sum) -> Term:
        return self.choose_option(root.terms if self.draw_number() < 0.5 else root.list_terms())

    def _multiply_term(self, root: Sum) -> None:
        self.open_term(self._choose_term(root)).factors.append(self._draw_factor())

    def get_only_term(self, root: Sum) -> Term:
        """Put the terms of `root` in a bracket if there are several, and return its one term."""
        if len(root.terms) > 1:
            root.terms = [make_power_term(Sum(root.terms), 1.0)]
        return root.terms[0]

    def _multiply_root(self, root: Sum) -> None:
        self.open_term(self.get_only_term(root)).factors.append(self._draw_factor())

    def _multiply_by_signed_input(self, root: Sum) -> None:
        factor = self._draw_input_factor(self.choose_option(self._signed), (1.0, 1.0, -1.0))
        self.open_term(self._choose_term(root)).factors.append(factor)

    def _redraw_phase(self, sine: Sum) -> None:
        sine.terms = [*(term for term in sine.terms if term.factors), Term([], math.pi * self.draw_array())]

    def _add_term(self, root: Sum) -> None:
        node, form = self.choose_option(list(root.iter_sums())), self.draw_number()
        term = self._draw_product((-3.0, 0.0))
        if form < 0.1 and not node.get_constant():
            term.factors = []
        elif form < 0.5:  # a monomial times an existing term
            sibling, by_base = self.choose_option(node.terms).copy(), {f.base: f for f in term.factors}
            for factor in sibling.factors:
                if factor.base in by_base:
                    by_base[factor.base].weight = by_base[factor.base].weight + factor.weight
                else:
                    term.factors.append(factor)
            term.weight = term.weight * sibling.weight
            for factor in term.factors:
                if isinstance(factor.base, Sum) and factor.base.kind == SINE and self.draw_number() < 0.5:
                    self._redraw_phase(factor.base)
        elif form < 0.8:
            term.factors.append(self._draw_factor())
        node.terms.append(term)

    def _remove_term(self, root: Sum) -> None:
        if nodes := [node for node in root.iter_sums() if len(node.terms) > 1]:
            node = self.choose_option(nodes)
            node.terms.remove(self.choose_option(node.terms))
        self.open_term(self._choose_term(root))

    def _transform_sum(self, root: Sum) -> None:
        """Apply a power or a function to a whole sum."""
        node = self.choose_option(list(root.iter_sums()))
        inner = Sum(node.terms)
        if self.draw_number() < 0.5:
            exponent = self.choose_option((0.5, 0.5, 2.0, 1.0))
            inner.terms += [] if inner.get_constant() else [Term([], 0.0)]
            node.terms = [make_power_term(inner, exponent, is_free=exponent != 2.0)]
        else:
            if self.draw_number() < 0.5:  # the sum may be the function's series in its largest term
                inner.terms = [max(inner.terms, key=lambda term: (bool(term.factors), abs(term.weight)))]
            inner.kind = self.choose_option((*_FUNCTIONS, ARCSINE, ARCSINE, TANH))
            scale = self._draw_magnitudes((-2.5, -0.5) if inner.kind == ARCSINE else (-1.0, 1.5))
            for term in inner.terms:
                term.weight, term.is_free = term.weight * scale, True
            node.terms = [make_power_term(inner, 1.0), Term([], 0.0)]

    def _shift_factor(self, root: Sum) -> None:
        """Replace a factor's base b by b + c, or by b + c × an input."""
        term = self.choose_option(root.list_terms())
        if not term.factors or self.draw_number() < 0.3:
            factor = Factor(self.choose_option(self._active), self.choose_option((1.0, 2.0, -1.0)), False)
            term.factors.append(factor)
        else:
            factor = self.choose_option(term.factors)
        if isinstance(factor.base, int):
            factor.weight = math.copysign(math.ceil(abs(factor.weight)) or 1.0, factor.weight)
            factor.is_free = False
        shift = make_linear_term(self.choose_option(self._active), self.draw_coefficients((-2.0, 0.5)))
        if self.draw_number() < 0.4:
            shift.factors = []
        factor.base = Sum([make_power_term(factor.base, 1.0), shift])

    def _replace_factor(self, root: Sum) -> None:
        """Replace a bracket or a function by a new one. If there is none, add one."""
        pairs = [(t, f) for t in root.list_terms() for f in t.factors if isinstance(f.base, Sum)]
        if pairs:
            term, factor = self.choose_option(pairs)
            term.factors.remove(factor)
        else:
            term = self._choose_term(root)
        self.open_term(term).factors.append(self._draw_factor())

    def select_active_inputs(self, root: Sum) -> None:
        """Take the inputs that `root` uses first, and others at random."""
        self._active = list(range(len(self.domains.minima)))
        if len(self._active) > MAX_ACTIVE_INPUTS:
            priorities = self.draw_array(len(self._active)).copy()
            priorities[[f.base for f in root.list_factors() if isinstance(f.base, int)]] -= 1.0
            self._active = sorted(np.argsort(priorities, kind="stable")[:MAX_ACTIVE_INPUTS].tolist())
        self._positive = [index for index in self._active if self.domains.minima[index] > 0]
        self._signed = [index for index in self._active if self.domains.minima[index] <= 0]

    def free_exponents(self, root: Sum, probability: float) -> None:
        """Undo earlier roundings of exponents, those of subexpressions with `probability`."""
        for factor in root.list_factors():
            if isinstance(factor.base, int):
                factor.is_free = factor.is_free or self.domains.has_real_exponent(factor.base)
            elif factor.base.kind != EXP and factor.weight % 2:
                factor.is_free = factor.is_free or self.draw_number() < probability

    def mutate_expression(self, parent: Sum) -> Sum:
        """Return a copy of `parent` with one random edit."""
        root = parent.copy()
        self.select_active_inputs(root)
        if self.draw_number() < 0.6:
            self.free_exponents(root, 0.5)  # a rounded exponent may have compensated for a missing part
        edits = [
            *[self._add_term] * 6,
            *[self._multiply_term] * 3,
            *[self._multiply_root] * 3,
            *[self._replace_factor] * 2,
            *[self._shift_factor] * 2,
            *[self._transform_sum] * 2,
            self._remove_term,
            *[self._multiply_by_signed_input] * (2 if self._signed else 0),
        ]
        self.choose_option(edits)(root)
        return root
