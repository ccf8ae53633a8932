"""Guesses at the argument u of a law m × f(u), read from the approximations that the search has found.

Whatever functions an approximation uses, its terms differ by powers of u, and its inner sums contain u.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations

from rasidnet.engine.laws.expression import Factor, Sum, Term

CAPACITY = 6  # the number of arguments offered
MAX_LEADING_EXPONENT = 3
EXPONENT_TOLERANCE = 0.15  # the distance from an integer at which an exponent is still rounded to it
MAX_TERM_COUNT = 4  # a longer sum is not searched for arguments

type Monomial = tuple[tuple[int, float], ...]  # (input index, exponent), by index
type Argument = tuple[tuple[Monomial, float], ...]  # a sum of (monomial, coefficient)


def _get_exponents(term: Term) -> dict[int, float]:
    return {factor.base: factor.weight for factor in term.factors if isinstance(factor.base, int)}


def _round_exponents(exponents: dict[int, float], scale: float = 1.0) -> Monomial:
    """Return the monomial of `exponents` / `scale` if they are all nearly integers, else the empty one."""
    scaled = {index: exponent / scale for index, exponent in sorted(exponents.items())}
    if not all(
        abs(value) < 100 and abs(value - round(value)) < EXPONENT_TOLERANCE for value in scaled.values()
    ):
        return ()
    return tuple((index, float(round(value))) for index, value in scaled.items() if round(value))


def _find_direction(exponents: dict[int, float]) -> Monomial:
    """Return the smallest integer exponents that are proportional to `exponents`, the first one positive."""
    largest = max(map(abs, exponents.values()), default=0.0)
    for leading_exponent in range(1, MAX_LEADING_EXPONENT + 1 if largest > 1e-3 else 0):
        if monomial := _round_exponents(exponents, largest / leading_exponent):
            return monomial if monomial[0][1] > 0 else tuple((index, -power) for index, power in monomial)
    return ()


def _iter_arguments(root: Sum) -> Iterator[Argument]:
    for node in root.iter_sums():
        if len(node.terms) > MAX_TERM_COUNT:
            continue
        vectors = [_get_exponents(term) for term in node.terms]
        for first, second in combinations(vectors if node is root else [*vectors, {}], 2):
            ratio = {index: first.get(index, 0.0) - second.get(index, 0.0) for index in first | second}
            if direction := _find_direction(ratio):
                yield ((direction, 1.0),)
        monomials = [_round_exponents(vector) for vector in vectors]
        is_polynomial = all(
            len(vector) == len(term.factors) and term.weight and (monomial or not vector)
            for term, vector, monomial in zip(node.terms, vectors, monomials, strict=True)
        )
        if node is not root and len(node.terms) == 2 and is_polynomial:
            largest = max(abs(term.weight) for term in node.terms)
            yield tuple(
                sorted((m, term.weight / largest) for m, term in zip(monomials, node.terms, strict=True))
            )


def build_terms(argument: Argument, exponent: float = 1.0) -> list[Term]:
    """Return the terms of `argument`, with each monomial raised to `exponent`. All exponents are fixed."""
    return [
        Term([Factor(index, power * exponent, False) for index, power in monomial], coefficient)
        for monomial, coefficient in argument
    ]


class ArgumentPool:
    """The arguments seen in the search's good expressions. Each sighting counts once per input in it."""

    def __init__(self) -> None:
        self._by_monomials: dict[tuple[Monomial, ...], Argument] = {}
        self._counts: Counter[tuple[Monomial, ...]] = Counter()
        self.arguments: list[Argument] = []  # the most frequent first

    def add_arguments(self, root: Sum) -> None:
        found = {tuple(monomial for monomial, _ in argument): argument for argument in _iter_arguments(root)}
        self._by_monomials |= found
        self._counts.update({key: sum(map(len, key)) for key in found})
        self.arguments = [self._by_monomials[key] for key, _ in self._counts.most_common(CAPACITY)]
