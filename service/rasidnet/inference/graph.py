"""A model as one computation graph, from raw inputs to outputs. The predictor and all formats read it.

The members of an ensemble are merged into one network, whose last units average them and invert the target
scaling. Features and units that no output depends on are removed.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from rasidnet.engine.elementary import exp
from rasidnet.engine.network import KIND_NAMES, LAW_OUTPUT, LINEAR, Network, Unit, assemble
from rasidnet.inference.model_data import Member, list_numeric_inputs, restore_indicators
from rasidnet.tabular.encoding import (
    CategoryInput,
    NumberInput,
    ProbabilityLink,
    Target,
    TargetLink,
    encode_indicator,
)
from rasidnet.tabular.input_schema import InputSchema
from rasidnet.tabular.table import (
    Column,
    find_case_sensitive_keys,
    format_lagged_name,
    normalise_category,
    recode_categories,
)


@dataclass(frozen=True, kw_only=True)
class Input:
    """A raw value: a number, or an index into `categories`. NaN is missing, and −1 an unseen category."""

    name: str
    lag: int
    categories: tuple[str, ...] | None
    low: float  # the range of the training rows
    high: float

    @property
    def label(self) -> str:
        return format_lagged_name(self.name, self.lag)


@dataclass(frozen=True)
class ScaledFeature:
    """(clip(input, clip_min, clip_max) − center) / scale, or 0 if the input is missing."""

    input: int
    clip_min: float
    clip_max: float
    center: float
    scale: float


@dataclass(frozen=True)
class LookupFeature:
    """One value per category of the input, or `default` if the category is missing or unseen."""

    input: int
    values: tuple[float, ...]
    default: float = 0.0


@dataclass(frozen=True)
class MissingFeature:
    """`missing` if the numeric input is missing, and otherwise `present`."""

    input: int
    present: float
    missing: float


@dataclass(frozen=True)
class UnscaledFeature:
    """The input itself, or `default` if it is missing. Law networks read these."""

    input: int
    default: float


@dataclass(frozen=True)
class ExcessFeature:
    """How far the input is beyond `bound`: max(direction × (input − bound), 0), or 0 if it is missing."""

    input: int
    bound: float
    direction: float  # −1 for a lower bound, 1 for an upper bound


type Feature = ScaledFeature | LookupFeature | MissingFeature | UnscaledFeature | ExcessFeature


@dataclass(frozen=True)
class OutputTerm:
    """weight × max(link(the network output with index `source`), minimum)."""

    source: int
    weight: float = 1.0
    link: TargetLink = "identity"
    minimum: float | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class InferenceGraph:
    inputs: tuple[Input, ...]
    features: tuple[Feature, ...]
    network: Network  # reads the features
    outputs: tuple[tuple[OutputTerm, ...], ...]  # the terms whose sum is each target, or each class's score
    targets: tuple[str, ...]
    classes: tuple[str, ...] | None
    probability_link: ProbabilityLink
    lower_bounds: tuple[float, ...]  # the least value that each target's prediction can have, or −∞
    input_schema: InputSchema

    @property
    def lags(self) -> int:
        return max(item.lag for item in self.inputs)

    @property
    def law_unit_count(self) -> int:
        """The number of units that belong to law networks. They precede all others."""
        return int(np.flatnonzero(self.network.kinds == LAW_OUTPUT).max(initial=-1)) + 1

    @property
    def has_output_terms(self) -> bool:
        """False if the graph's outputs are the network's."""
        return self.outputs != tuple((OutputTerm(index),) for index in range(self.network.outputs))


def _merge_inputs(items: Sequence[NumberInput | CategoryInput]) -> Input:
    """Return the union of the ranges or categories that members with different training rows saw."""
    name, lag = items[0].name, items[0].lag
    if numeric := [item for item in items if isinstance(item, NumberInput)]:
        if len(numeric) < len(items):
            raise ValueError(f"input {name!r} is numeric in one member and categorical in another")
        low, high = min(item.low for item in numeric), max(item.high for item in numeric)
        return Input(name=name, lag=lag, categories=None, low=low, high=high)
    spellings = [
        category for item in items if isinstance(item, CategoryInput) for category in item.categories
    ]
    case_sensitive_keys = find_case_sensitive_keys(spellings)
    categories = tuple({normalise_category(text, case_sensitive_keys): text for text in spellings}.values())
    return Input(name=name, lag=lag, categories=categories, low=0.0, high=len(categories) - 1.0)


def _collect_inputs(members: Sequence[Member]) -> list[Input]:
    """Return all members' inputs, ordered by the training table's columns and then by lag."""
    items: dict[tuple[str, int], list[NumberInput | CategoryInput]] = {}
    for member in members:
        for item in member.encoding.inputs:
            items.setdefault((item.name, item.lag), []).append(item)
    order = {name: index for index, name in enumerate(members[0].encoding.layout)}
    return sorted(map(_merge_inputs, items.values()), key=lambda item: (order.get(item.name, 0), item.lag))


def _build_features(member: Member, inputs: Sequence[Input]) -> list[Feature]:
    """Return the feature behind each input signal of the member's network."""
    indices = {(item.name, item.lag): index for index, item in enumerate(inputs)}
    features: list[Feature] = []
    for item in member.encoding.inputs:
        index = indices[item.name, item.lag]
        if isinstance(item, NumberInput):
            scaled = ScaledFeature(index, *item.clip_range, item.center, item.scale)
            features.append(UnscaledFeature(index, item.center) if member.network.is_law else scaled)
            if item.missing_share is not None:
                values = encode_indicator(np.array([False, True]), item.missing_share)
                features.append(
                    MissingFeature(index, *((0.0, 1.0) if member.network.is_law else values.tolist()))
                )
        else:
            categories = inputs[index].categories or ()
            column = Column(item.name, np.append(np.arange(len(categories)), np.nan), categories)
            encoded = item.encode_categories(recode_categories(column, item.categories))
            if member.network.is_law:
                encoded = list(restore_indicators([item], np.transpose(encoded)).T)
            features += [LookupFeature(index, tuple(v[:-1].tolist()), float(v[-1])) for v in encoded]
    return features


def _list_trends(member: Member, inputs: Sequence[Input]) -> dict[ExcessFeature, list[float]]:
    """Return each target's slope on each of the member's excess features."""
    if member.trends is None:
        return {}
    indices = {(item.name, item.lag): index for index, item in enumerate(inputs)}
    return {
        ExcessFeature(indices[item.name, item.lag], bound, direction): rates
        for item, sides in zip(list_numeric_inputs(member.encoding), member.trends.tolist(), strict=True)
        for bound, direction, rates in zip(item.clip_range, (-1.0, 1.0), sides, strict=True)
    }


def _make_linear_unit(weights: dict[int, float], bias: float) -> Unit:
    return Unit(LINEAR, list(weights), [*weights.values(), bias])


def _build_outputs(
    members: Sequence[Member],
    output_signals: Sequence[Sequence[int]],
    trends: Sequence[dict[int, list[float]]],
) -> tuple[list[Unit], tuple[tuple[OutputTerm, ...], ...]]:
    """Return the network's output units and the graph's outputs.

    `output_signals` and `trends`, which is keyed by the signal of an excess feature, are given per member.
    """
    encoding, count = members[0].encoding, len(members)
    units: list[Unit] = []
    outputs = []
    for index, sources in enumerate(zip(*output_signals, strict=True)):
        terms, center = [], 0.0
        linear_weights: dict[int, float] = defaultdict(float)  # of one unit that averages the members
        for member, source, member_trends in zip(members, sources, trends, strict=True):
            target = member.encoding.targets[index]
            if member.network.is_law:
                target = target.remove_scaling()
            rates = {signal: values[index] for signal, values in member_trends.items() if values[index]}
            if target.link == "identity" and target.minimum is None:
                for signal, weight in ({source: target.scale} | rates).items():
                    linear_weights[signal] += weight / count
                center += target.center
                continue
            if target.link == "exp":  # a rise is linear, and a fall approaches 0: see `extrapolation`
                for signal in [signal for signal, rate in rates.items() if rate > 0]:
                    linear_weights[signal] += rates.pop(signal) / count
                rates = {signal: rate / float(exp(target.center)) for signal, rate in rates.items()}
            terms.append(OutputTerm(len(units), 1.0 / count, target.link, target.minimum))
            units.append(_make_linear_unit({source: target.scale} | rates, target.center))
        if linear_weights:
            terms.append(OutputTerm(len(units)))
            units.append(_make_linear_unit(linear_weights, center / count))
        outputs.append(tuple(terms))
    if encoding.classes and len(units) == 1:  # the first of two classes has no output in a member
        *weights, center = units[0].weights
        complement = Unit(LINEAR, units[0].sources, [*(-weight for weight in weights), 1.0 - center])
        units.insert(0, Unit(LINEAR, [], [0.0]) if encoding.probability_link == "softmax" else complement)
        outputs.append((OutputTerm(1),))
    return units, tuple(outputs)


def _compute_lower_bound(*targets: Target) -> float:
    """Return the lower bound of the mean of one target over the members."""
    link_bounds = {"identity": -math.inf, "exp": 0.0}
    return sum(link_bounds[t.link] if t.minimum is None else t.minimum for t in targets) / len(targets)


def _list_units(member: Member) -> list[Unit]:
    """Return the member's units. A softmax unit gives its logit, because the graph's outputs are scores."""
    units = member.network.units()
    return [replace(unit, kind=LINEAR) if KIND_NAMES[unit.kind] == "softmax" else unit for unit in units]


def _renumber_sources(unit: Unit, signals: Sequence[int] | dict[int, int]) -> Unit:
    return Unit(unit.kind, [signals[source] for source in unit.sources], unit.weights)


def _remove_unused_signals(
    features: Sequence[Feature], hidden_units: Sequence[Unit], output_units: Sequence[Unit]
) -> tuple[tuple[Feature, ...], Network]:
    used = {source for unit in output_units for source in unit.sources}
    for signal, unit in reversed(list(enumerate(hidden_units, len(features)))):
        used.update(unit.sources if signal in used else ())
    new_signals = {signal: index for index, signal in enumerate(sorted(used))}
    used_features = tuple(feature for signal, feature in enumerate(features) if signal in used)
    used_units = [unit for signal, unit in enumerate(hidden_units, len(features)) if signal in used]
    units = [_renumber_sources(unit, new_signals) for unit in [*used_units, *output_units]]
    return used_features, assemble(len(used_features), len(output_units), units)


def build_graph(members: Sequence[Member]) -> InferenceGraph:
    """Merge `members` into one graph that computes their mean.

    Raises:
        ValueError: The members differ in their targets, their classes or the type of an input.
    """
    encoding = members[0].encoding
    if (
        len(
            {
                (m.encoding.classes, m.encoding.probability_link, *m.encoding.get_output_names())
                for m in members
            }
        )
        > 1
    ):
        raise ValueError("the members have different targets, classes or probability links")
    targets = tuple(dict.fromkeys(target.name for target in encoding.targets))
    if len(targets) != (1 if encoding.classes else len(encoding.targets)):
        raise ValueError(f"numeric targets need distinct names and class scores one name, got {targets}")
    inputs = _collect_inputs(members)
    members = sorted(members, key=lambda member: not member.network.is_law)
    member_trends = [_list_trends(member, inputs) for member in members]
    member_features = [_build_features(member, inputs) for member in members]
    distinct_features = dict.fromkeys(chain(*member_features, *member_trends))
    all_features = sorted(distinct_features, key=lambda feature: feature.input)
    feature_signals = {feature: signal for signal, feature in enumerate(all_features)}

    units: list[Unit] = []
    output_signals = []
    for member, features in zip(members, member_features, strict=True):
        start = len(all_features) + len(units)
        signals = [feature_signals[feature] for feature in features]
        signals += range(start, start + len(member.network.kinds))
        units += [_renumber_sources(unit, signals) for unit in _list_units(member)]
        output_signals.append(signals[-member.network.outputs :])
    trends = [
        {feature_signals[feature]: rates for feature, rates in by_feature.items()}
        for by_feature in member_trends
    ]
    output_units, outputs = _build_outputs(members, output_signals, trends)

    used_features, network = _remove_unused_signals(all_features, units, output_units)
    return InferenceGraph(
        inputs=tuple(inputs),
        features=used_features,
        network=network,
        outputs=outputs,
        targets=targets,
        classes=encoding.classes,
        probability_link=encoding.probability_link,
        lower_bounds=tuple(
            map(_compute_lower_bound, *(member.encoding.targets for member in members), strict=True)
        ),
        input_schema=InputSchema(
            columns={item.name: item.categories is None for item in inputs},
            layout=encoding.layout,
            missing_markers=encoding.missing_markers,
            targets=targets,
        ),
    )
