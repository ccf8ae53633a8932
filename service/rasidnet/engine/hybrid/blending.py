"""The weighted mean of the stages' networks that minimises the selection criterion."""

import functools
import itertools
import math

from rasidnet.engine.hybrid.averaging import combine_networks
from rasidnet.engine.hybrid.cross_validation import StageContext, StageResult
from rasidnet.engine.network import Network

_STEPS = (1 / 2, 1 / 4, 1 / 8)  # exact in binary, so a coefficient can return to exactly 0

type Blend = list[tuple[float, StageResult]]


def select_blend(context: StageContext) -> Blend:
    """Start from the best single result, and move weight between results while the criterion falls.

    The coefficients sum to 1. The constant model always competes alone. For classes it also calibrates the
    blend: a positive coefficient shrinks the logits to the base rates, and a negative one sharpens them.
    """
    results = [context.constant, *context.results.values()]
    indices, is_softmax = range(len(results)), context.dataset.is_softmax

    def build_terms(coefficients: tuple[float, ...]) -> Blend:
        return [term for term in zip(coefficients, results, strict=True) if term[0]]

    @functools.cache
    def compute_criterion(coefficients: tuple[float, ...]) -> float:
        if sum(map(bool, coefficients[1:])) > context.run.settings.members:
            return math.inf
        return context.compute_criterion(build_terms(coefficients))

    def move_weight(source: int, destination: int, step: float) -> tuple[float, ...]:
        amount = min(step, best[source]) if source else step
        return tuple(c + amount * ((i == destination) - (i == source)) for i, c in enumerate(best))

    best = min((tuple(float(i == j) for j in indices) for i in indices), key=compute_criterion)
    pairs = list(itertools.permutations(indices if is_softmax else indices[1:], 2))
    for step, _ in itertools.product(_STEPS, range(2)):
        best = min([best, *(move_weight(*pair, step) for pair in pairs)], key=compute_criterion)
    return build_terms(best)


def build_blended_network(context: StageContext, blend: Blend) -> Network:
    """Merge the networks of `blend`. Spare parameters go first to the result with the largest coefficient."""
    sizes = [result.parameter_count for _, result in blend if result is not context.constant]
    spare_count = context.run.max_parameters - sum(sizes)
    members: list[Network] = []
    coefficients: list[float] = []
    for coefficient, result in sorted(blend, key=lambda term: -term[0]):
        networks = result.build_networks(result.parameter_count + spare_count)
        if result is not context.constant:  # whose biases merge with the others'
            spare_count += result.parameter_count - sum(network.parameters for network in networks)
        members += networks
        coefficients += [coefficient / len(networks)] * len(networks)
    return context.dataset.to_result(combine_networks(members, coefficients))
