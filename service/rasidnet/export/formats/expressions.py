"""Infix expressions and identifiers for the text formats."""

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from rasidnet.export.formats.units import build_output, build_unit
from rasidnet.inference.graph import (
    ExcessFeature,
    InferenceGraph,
    LookupFeature,
    MissingFeature,
    UnscaledFeature,
)

_MAX_TERMS_PER_GROUP = 100  # longer sums are grouped in parentheses, because compilers recurse per term
_LAW_TERMS_PER_LINE, _MAX_INLINE_LENGTH = 8, 300


class Expression(NamedTuple):
    text: str
    is_sum: bool = False  # whether it needs parentheses as a factor
    is_product: bool = False  # whether it needs parentheses as the base of a power

    @property
    def factor(self) -> str:
        return f"({self.text})" if self.is_sum else self.text

    @property
    def base(self) -> str:
        return f"({self.text})" if self.is_sum or self.is_product else self.text


@dataclass(frozen=True, kw_only=True)
class Syntax:
    """One language's notation. It implements `units.Algebra` on expressions."""

    line_break: str
    terms_per_line: int = 3
    multiplication: str = " * "
    format_function: Callable[[str], str] = str
    format_number: Callable[[float], str] = repr
    # Mathematical notation for a power with a positive exponent, and for a quotient. Source code has neither:
    # it calls a function `power`, which defines every case.
    format_power: Callable[[Expression, float], str] | None = None
    format_quotient: Callable[[Expression, Expression], str] | None = None

    def format_signed(self, value: float) -> str:
        return f"{'-' if value < 0 else '+'} {self.format_number(abs(value))}"

    def _wrap_lines(self, terms: Sequence[str]) -> str:
        size = self.terms_per_line
        return self.line_break.join(" ".join(terms[i : i + size]) for i in range(0, len(terms), size))

    def _scale_value(self, value: Expression, gain: float) -> str:
        if gain == 1.0:
            return value.factor
        if value.factor.startswith(reciprocal := f"{self.format_number(1.0)} /"):
            return f"{self.format_number(gain)} /{value.factor.removeprefix(reciprocal)}"
        return f"{self.format_number(gain)}{self.multiplication}{value.factor}"

    def build_sum(self, values: Sequence[Expression], weights: Sequence[float], bias: float) -> Expression:
        if not bias and list(weights) == [1.0]:
            return values[0]
        terms = [
            f"{'-' if weight < 0 else '+'} {self._scale_value(value, abs(weight))}"
            for value, weight in zip(values, weights, strict=True)
        ]
        for start in range(_MAX_TERMS_PER_GROUP, len(terms), _MAX_TERMS_PER_GROUP):
            terms[start] = f"+ ({terms[start].removeprefix('+ ')}"
            terms[min(start + _MAX_TERMS_PER_GROUP, len(terms)) - 1] += ")"
        if bias or not terms:
            terms.insert(0, self.format_number(bias))
        else:
            terms[0] = terms[0][2:] if weights[0] >= 0 else f"-{terms[0][2:]}"
        is_sum = len(terms) > 1 or terms[0].startswith("-")
        return Expression(self._wrap_lines(terms), is_sum=is_sum, is_product=True)

    def build_powers(self, bases: Sequence[Expression], exponents: Sequence[float]) -> Expression:
        numerators: list[Expression] = []
        denominators: list[Expression] = []
        for base, exponent in zip(bases, exponents, strict=True):
            if self.format_power:
                power = base if abs(exponent) == 1.0 else Expression(self.format_power(base, abs(exponent)))
                (denominators if exponent < 0 else numerators).append(power)
            else:
                call = f"{self.format_function('power')}({base.text}, {self.format_number(exponent)})"
                numerators.append(base if exponent == 1.0 else Expression(call))
        numerator, denominator = (
            factors[0] if len(factors) == 1 else self.build_product(factors, None)
            for factors in (numerators, denominators)
        )
        if denominators and self.format_quotient:
            return Expression(self.format_quotient(numerator, denominator), is_product=True)
        return numerator._replace(is_product=True)

    def apply_logarithm(self, value: Expression) -> Expression:
        return self.apply_function("log", value)

    def build_product(self, factors: Sequence[Expression], gain: float | None) -> Expression:
        texts = ([] if gain is None else [self.format_number(gain)]) + [factor.factor for factor in factors]
        first, *others = texts or [self.format_number(1.0)]
        text = self._wrap_lines([first, *(self.multiplication.lstrip() + text for text in others)])
        return Expression(text, is_product=True)

    def add_constant(self, value: Expression, constant: float) -> Expression:
        return Expression(f"{value.text} {self.format_signed(constant)}", is_sum=True)

    def apply_function(self, name: str, value: Expression) -> Expression:
        return Expression(f"{self.format_function(name)}({value.text})")

    def apply_minimum(self, value: Expression, minimum: float) -> Expression:
        return Expression(f"{self.format_function('max')}({value.text}, {self.format_number(minimum)})")


def iter_equations(
    graph: InferenceGraph,
    feature_names: Sequence[str],
    hidden_template: str,
    output_names: Sequence[str],
    syntax: Syntax,
) -> Iterator[tuple[str, str]]:
    """Yield (name, expression) for each hidden unit, named by `hidden_template`, and then each output.

    A short unit of a law gets no name, but is written out where it is used.
    """
    network = graph.network
    law_syntax, law_unit_count = replace(syntax, terms_per_line=_LAW_TERMS_PER_LINE), graph.law_unit_count
    names = map(hidden_template.format, itertools.count(1))
    signals = [Expression(name) for name in feature_names]
    for index, unit in enumerate(network.units()):
        is_law = index < law_unit_count
        expression = build_unit(law_syntax if is_law else syntax, unit, signals)
        is_inlined = is_law and "\n" not in expression.text and len(expression.text) <= _MAX_INLINE_LENGTH
        if index < network.hidden and not is_inlined:
            yield (name := next(names)), expression.text
            expression = Expression(name)
        signals.append(expression)
    for name, terms in zip(output_names, graph.outputs, strict=True):
        yield name, build_output(syntax, terms, signals[-network.outputs :]).text


def format_excess(column: str, feature: ExcessFeature, syntax: Syntax) -> str:
    """Return the expression of `feature`, whose input is called `column`."""
    distance = syntax.build_sum([Expression(column)], [feature.direction], -feature.direction * feature.bound)
    return syntax.apply_minimum(distance, 0.0).text


def name_features(
    graph: InferenceGraph, names: Sequence[str], expressions: Iterable[str]
) -> tuple[list[str], list[tuple[str, str]]]:
    """Return the features' names, and their equations. An unscaled feature is named by its column instead."""
    triples = list(zip(graph.features, names, expressions, strict=True))
    return (
        [text if isinstance(feature, UnscaledFeature) else name for feature, name, text in triples],
        [(name, text) for feature, name, text in triples if not isinstance(feature, UnscaledFeature)],
    )


def deduplicate_names(names: Iterable[str], separator: str = "_") -> list[str]:
    """Append a number to each name that repeats an earlier one, ignoring case."""
    unique_names: dict[str, str] = {}
    for name in names:
        candidate, count = name, 1
        while candidate.casefold() in unique_names:
            count += 1
            candidate = f"{name}{separator}{count}"
        unique_names[candidate.casefold()] = candidate
    return list(unique_names.values())


def make_identifier(text: str) -> str:
    """Reduce `text` to ASCII letters, digits and underscores. After a prefix, it is safe anywhere in code."""
    ascii_text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    tokens = re.findall("[A-Za-z0-9]+", re.sub(r"\[t-(\d+)\]$", r" lag\1", ascii_text))
    return "_".join(tokens)[:40] or "column"


def list_feature_labels(graph: InferenceGraph) -> list[str]:
    """Label each feature by its input and, if it is a lookup, by the category with the largest value."""
    labels = []
    for feature in graph.features:
        item = graph.inputs[feature.input]
        is_default_largest = isinstance(feature, LookupFeature) and 0 < feature.default >= max(feature.values)
        if isinstance(feature, MissingFeature) or is_default_largest:
            labels.append(f"{item.label} missing")
        elif isinstance(feature, ExcessFeature):
            labels.append(f"{item.label} {'above' if feature.direction > 0 else 'below'}")
        elif isinstance(feature, LookupFeature) and item.categories:
            labels.append(f"{item.name}={item.categories[feature.values.index(max(feature.values))]}")
        else:
            labels.append(item.label)
    return labels


def list_feature_identifiers(graph: InferenceGraph) -> list[str]:
    return deduplicate_names(f"x_{make_identifier(label)}" for label in list_feature_labels(graph))
