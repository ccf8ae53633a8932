"""The formula of each unit kind, written once for every format.

To export a new kind, add a case to `build_unit`. If it needs a new function, add that to `FUNCTIONS`.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from rasidnet.engine.network import KIND_NAMES, Unit
from rasidnet.inference.graph import InferenceGraph, OutputTerm


class Function(NamedTuple):
    """A function of one argument. The text formats call it by its key in FUNCTIONS."""

    onnx_operator: str
    definition: str | None = None  # in terms of `a`; None if NumPy and math.h both have the function


FUNCTIONS = {
    "tanh": Function("Tanh"),
    "sigmoid": Function("Sigmoid", "0.5 + 0.5 * tanh(0.5 * a)"),
    "exp": Function("Exp"),
    "sin": Function("Sin"),
    "cos": Function("Cos"),
    "asin": Function("Asin"),  # of its argument clipped to [−1, 1]
}


class Algebra[T](Protocol):
    """The operations that a format implements on its own representation T of a value."""

    def build_sum(self, values: Sequence[T], weights: Sequence[float], bias: float) -> T:
        """Return bias + Σ weight × value."""

    def build_product(self, factors: Sequence[T], gain: float | None) -> T:
        """Return gain × ∏ factor, or the product alone if `gain` is None."""

    def add_constant(self, value: T, constant: float) -> T:
        """Return value + constant."""

    def apply_function(self, name: str, value: T) -> T:
        """Return the function `FUNCTIONS[name]` of `value`."""

    def build_powers(self, bases: Sequence[T], exponents: Sequence[float]) -> T:
        """Return ∏ base ^ exponent, with the rules of docs/laws.md for negative and zero bases."""

    def apply_logarithm(self, value: T) -> T:
        """Return log |value|, where 0 counts as `network.ZERO_SUBSTITUTE`."""

    def apply_minimum(self, value: T, minimum: float) -> T:
        """Return max(value, minimum)."""


def build_unit[T](algebra: Algebra[T], unit: Unit, signals: Sequence[T]) -> T:
    """Return the value of `unit` in `algebra`, given the values of all earlier signals."""
    sources = [signals[source] for source in unit.sources]
    weights, extra_weights = unit.weights[: len(sources)], unit.weights[len(sources) :]

    def build_shifted_product(gain: float | None) -> T:
        factors = [algebra.add_constant(h, -w) for h, w in zip(sources, weights, strict=True)]
        return algebra.build_product(factors, gain)

    match KIND_NAMES[unit.kind]:
        case "linear" | "law_output":
            return algebra.build_sum(sources, weights, extra_weights[0])
        case "sigmoid" | "tanh" | "exp" as function:
            return algebra.apply_function(function, algebra.build_sum(sources, weights, extra_weights[0]))
        case "product":
            return algebra.add_constant(build_shifted_product(extra_weights[0]), extra_weights[1])
        case "tanh_product":
            product = algebra.add_constant(build_shifted_product(extra_weights[0]), extra_weights[1])
            return algebra.apply_function("tanh", product)
        case "bare_product":
            return build_shifted_product(None)
        case "power":
            return algebra.build_powers(sources, weights)
        case "log":
            return algebra.apply_logarithm(algebra.build_sum(sources, weights, extra_weights[0]))
        case "sine" if extra_weights[0] == 0.5 * math.pi:
            return algebra.apply_function("cos", algebra.build_sum(sources, weights, 0.0))
        case "sine":
            return algebra.apply_function("sin", algebra.build_sum(sources, weights, extra_weights[0]))
        case "arcsine":
            return algebra.apply_function("asin", algebra.build_sum(sources, weights, extra_weights[0]))
        case kind:
            raise NotImplementedError(f"unit kind {kind!r} has no formula")


def build_output[T](algebra: Algebra[T], terms: Sequence[OutputTerm], network_outputs: Sequence[T]) -> T:
    """Return one of a graph's outputs, the sum of `terms`."""
    values = []
    for term in terms:
        value = network_outputs[term.source]
        value = value if term.link == "identity" else algebra.apply_function(term.link, value)
        values.append(value if term.minimum is None else algebra.apply_minimum(value, term.minimum))
    weights = [term.weight for term in terms]
    return values[0] if weights == [1.0] else algebra.build_sum(values, weights, 0.0)


def build_outputs[T](algebra: Algebra[T], graph: InferenceGraph, features: Sequence[T]) -> list[T]:
    """Return all outputs of `graph`, given the values of its features."""
    signals = list(features)
    for unit in graph.network.units():
        signals.append(build_unit(algebra, unit, signals))
    return [build_output(algebra, terms, signals[-graph.network.outputs :]) for terms in graph.outputs]
