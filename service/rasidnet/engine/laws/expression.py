"""A law as a tree that is convenient to edit: sums of terms, whose factors are powers of inputs or sums."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rasidnet.engine.network import LAW_OUTPUT, LINEAR, NO_SOURCE, POWER, Network

# Description lengths, in units of one free weight.
SUM_COST, FUNCTION_COST, TERM_COST = 0.5, 1.0, 0.5
INTEGER_COST, FRACTION_COST = 0.25, 0.5
MAX_SIMPLE_EXPONENT = 12.0  # a larger exponent is never rounded: (1 + x / n)ⁿ would compete with exp(x)


@dataclass(slots=True, eq=False)
class Factor:
    """base ^ weight."""

    base: int | Sum  # an input's index, or a subexpression
    weight: Any  # a float; before the first fit, optionally an array with one value per starting point
    is_free: bool = True  # False once the weight is rounded

    def copy(self) -> Factor:
        return Factor(
            self.base if isinstance(self.base, int) else self.base.copy(), self.weight, self.is_free
        )

    def is_fixed_at(self, value: float) -> bool:
        return not self.is_free and self.weight == value


@dataclass(slots=True, eq=False)
class Term:
    """weight × the product of the factors; a constant if there are none."""

    factors: list[Factor]
    weight: Any  # as `Factor.weight`
    is_free: bool = True

    def copy(self) -> Term:
        return Term([factor.copy() for factor in self.factors], self.weight, self.is_free)


@dataclass(slots=True, eq=False)
class Sum:
    """The activation function of `kind`, applied to the sum of the terms. At most one term is a constant."""

    terms: list[Term]
    kind: int = LINEAR

    def copy(self) -> Sum:
        return Sum([term.copy() for term in self.terms], self.kind)

    def iter_sums(self) -> Iterator[Sum]:
        """Yield this sum, then every sum inside it."""
        yield self
        for term in self.terms:
            for factor in term.factors:
                if isinstance(factor.base, Sum):
                    yield from factor.base.iter_sums()

    def list_terms(self) -> list[Term]:
        return [term for node in self.iter_sums() for term in node.terms]

    def list_factors(self) -> list[Factor]:
        return [factor for term in self.list_terms() for factor in term.factors]

    def list_parameters(self) -> list[Parameter]:
        return [*self.list_terms(), *self.list_factors()]

    def get_constant(self) -> Term | None:
        return next((term for term in self.terms if not term.factors), None)


type Parameter = Factor | Term


def make_power_term(base: int | Sum, exponent: float, *, is_free: bool = False) -> Term:
    """Return 1 × base ^ exponent, with a trainable coefficient."""
    return Term([Factor(base, exponent, is_free)], 1.0)


def make_linear_term(index: int, weight: Any) -> Term:
    """Return weight × input `index`."""
    return Term([Factor(index, 1.0, False)], weight)


def compute_size(root: Sum) -> int:
    """Return the number of subexpressions and non-constant terms."""
    return sum(1 + sum(1 for term in node.terms if term.factors) for node in root.iter_sums()) - 1


def compute_cost(root: Sum) -> float:
    """Return the description length of `root`, in units of one free weight."""
    cost = 0.0
    for node in root.iter_sums():
        cost += SUM_COST if node.kind == LINEAR else SUM_COST + FUNCTION_COST
        for term in node.terms:
            cost += TERM_COST + (1.0 if term.is_free else 0.0)
            for factor in term.factors:
                cost += 1.0 if factor.is_free else FRACTION_COST if factor.weight % 1 else INTEGER_COST
    return cost


def pack_expressions(roots: list[Sum], input_count: int) -> tuple[Network, list[Parameter]]:
    """Return the structure of the network with one output per root, and the owner of each of its weights.

    The network's own weights are uninitialised.
    """
    kinds: list[int] = []
    starts, sources = [0], []
    parameters: list[Parameter] = []

    def add_unit(kind: int, connections: list[tuple[int, Parameter]]) -> int:
        kinds.append(kind)
        for source, parameter in connections:
            sources.append(source)
            parameters.append(parameter)
        starts.append(len(sources))
        return input_count + len(kinds) - 1

    def add_base(base: int | Sum) -> int:
        return base if isinstance(base, int) else add_unit(base.kind, add_terms(base))

    def add_product(factors: list[Factor]) -> int:
        if len(factors) == 1 and factors[0].is_fixed_at(1.0):
            return add_base(factors[0].base)
        return add_unit(POWER, [(add_base(factor.base), factor) for factor in factors])

    def add_terms(node: Sum) -> list[tuple[int, Parameter]]:
        bias = node.get_constant() or Term([], 0.0, False)
        return [
            *((add_product(term.factors), term) for term in node.terms if term.factors),
            (NO_SOURCE, bias),
        ]

    for connections in [add_terms(root) for root in roots]:
        add_unit(LAW_OUTPUT, connections)
    arrays = np.array(kinds, np.int64), np.array(starts, np.int64), np.array(sources, np.int64)
    return Network(input_count, len(roots), *arrays, np.empty(len(sources))), parameters


def build_network(roots: list[Sum], input_count: int) -> Network:
    """Return the law network with one output per root."""
    network, parameters = pack_expressions(roots, input_count)
    return network.with_weights(np.array([parameter.weight + 0.0 for parameter in parameters]))
