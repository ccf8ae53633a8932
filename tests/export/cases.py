"""Random models with special characters in their names, raw rows, and the engine's outputs for them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.special
from hypothesis import strategies as st

from rasidnet.engine.kernels.tiled_data import split_into_tiles
from rasidnet.engine.network import LINEAR, SOFTMAX
from rasidnet.engine.outputs import compute_activations, with_output_kind
from rasidnet.export.model import Model
from rasidnet.inference.extrapolation import encode_unscaled
from rasidnet.inference.model_data import HeldOutMetrics, Member, Provenance, RunProvenance
from rasidnet.tabular.encoding_fit import fit_encoding
from rasidnet.tabular.table import Column, Table, normalise_name, shift_values
from rasidnet.tabular.task_inference import add_lag_features
from tests.engine import reference_implementation

SPECIAL_NAMES = [
    *("a b", "a_b", "A-B", "größe (µm)", "温度", "1st", "class", "np", "h1", "x_h1", "tanh", "inputs", "int"),
    *("*/ oops /*", '"""', "it's", "back\\", "??/", "$name", "{0}", "%s #1 & ~^", "`tick`", "=1+1", "a,b;c"),
    *("\\end{align*}", "\x1b[31m", "predicted_y", "probabilities", "😀", "v0", "y[t-1]"),
]
names = st.lists(st.sampled_from(SPECIAL_NAMES), min_size=9, max_size=9, unique_by=normalise_name)
ROW_COUNT = 40


class Case(NamedTuple):
    model: Model
    data: dict  # raw columns: floats with NaN, or strings
    expected: np.ndarray  # (rows, targets), or probabilities
    spread: np.ndarray

    def assert_matches(self, results):
        results = np.reshape(results, self.expected.shape)
        np.testing.assert_allclose(results / self.spread, self.expected / self.spread, rtol=1e-12, atol=1e-9)


def make_provenance(label):
    origin = RunProvenance(
        variant=label, method="m", settings={}, seed=0, fingerprint="", train_arv=0.1, validation_arv=None
    )
    return Provenance(
        job="job",
        problem=label,
        data_hash=None,
        test_data_hash=None,
        goal=None,
        protocol={},
        release="1",
        engine_version=1,
        plugins={},
        chosen_by="seed",
        runs=(origin,),
        held_out=HeldOutMetrics(note=label),
    )


def compute_engine_outputs(member, columns):
    """Evaluate by the training path (encoding, then the engine's kernel), independently of `predict`."""
    network, encoding = member.network, member.encoding
    x = encode_unscaled(encoding, columns) if network.is_law else encoding.encode(columns)
    network = with_output_kind(network, LINEAR) if network.outputs_probabilities else network
    signals = compute_activations(network, split_into_tiles(x), network.inputs + network.hidden)
    results = []
    for target, output in zip(member.encoding.targets, signals[:, : len(x)], strict=True):
        values = output if network.is_law else target.center + target.scale * output
        values = np.exp(values) if target.link == "exp" else values
        results.append(values if target.minimum is None else values.clip(target.minimum))
    return np.column_stack(results)


def to_probabilities(scores, link):
    if scores.shape[1] == 1:
        scores = np.column_stack([0 * scores if link == "softmax" else 1 - scores, scores])
    if link == "softmax":
        return scipy.special.softmax(scores, axis=1)
    weights = scores.clip(0) + 1e-5
    return weights / weights.sum(axis=1)[:, None]


def _randomise_encoding(encoding, rng, probability_link):
    """Add missing-value indicators, and the links and minima that training chooses for some tables."""
    inputs = tuple(replace(item, missing_share=rng.choice([None, None, 0.25])) for item in encoding.inputs)
    if encoding.classes:
        return replace(encoding, inputs=inputs, probability_link=probability_link)
    targets = []
    for target in encoding.targets:
        logarithmic = replace(target, center=float(np.log(target.scale)), scale=0.01, link="exp")
        targets.append([target, target, logarithmic, replace(target, minimum=target.center)][rng.integers(4)])
    return replace(encoding, inputs=inputs, targets=tuple(targets))


def _make_numeric_column(rng, name):
    size = 10.0 ** rng.integers(-6, 7)
    return Column(name, size * (rng.normal(size=ROW_COUNT) + rng.normal() * 10))


def _make_category_column(rng, name, count):
    categories = tuple(str(name) for name in rng.choice(SPECIAL_NAMES, count, replace=False))
    codes = np.concatenate([range(count), rng.integers(0, count, ROW_COUNT - count)])
    return Column(name, codes.astype(float), categories)


def _make_new_rows(rng, column):
    """Return a column with missing values, values far outside the training range, and an unseen category."""
    if column.categories:
        values = rng.integers(0, len(column.categories) + 1, ROW_COUNT).astype(float)
    else:
        values = column.values.mean() + column.values.std() * rng.standard_t(2, ROW_COUNT)
    values[rng.choice(ROW_COUNT - 1, 3)] = np.nan
    return Column(column.name, values, column.categories and (*column.categories, "never seen"))


def _to_cells(column):
    if not column.categories:
        return column.values
    return np.array(
        ["" if np.isnan(code) else column.categories[int(code)] for code in column.values], object
    )


def make_case(seed, labels, train_member=None):
    """Numbers, classes or a series; one network or several, each trained on other rows."""
    rng, labels = np.random.default_rng(seed), list(labels)
    task = rng.choice(["numbers", "classes", "series"])
    inputs = [
        _make_category_column(rng, labels.pop(), rng.integers(2, 5))
        if rng.random() < 0.3
        else _make_numeric_column(rng, labels.pop())
        for _ in range(rng.integers(1, 5))
    ]
    if task == "classes":
        targets = [_make_category_column(rng, labels.pop(), rng.integers(2, 5))]
    else:
        targets = [_make_numeric_column(rng, labels.pop()) for _ in range(rng.integers(1, 4))]
    table = Table(tuple(inputs), tuple(targets), tuple(column.name for column in inputs + targets))
    lags = int(rng.integers(1, 4)) if task == "series" else 0
    table = add_lag_features(table, lags) if lags else table

    members, probability_link = [], str(rng.choice(["softmax", "clipped"]))
    for _ in range(rng.choice([1, 1, 3])):
        rows = table.take(np.sort(rng.choice(len(table), 25, replace=False)))
        if train_member:
            members.append(train_member(rows, rng))
            continue
        encoding = fit_encoding(rows, rng.choice(["linear", "sigmoid", "tanh"]))
        encoding = _randomise_encoding(encoding, rng, probability_link)
        shape = len(encoding.get_feature_names()), len(encoding.targets)
        network = reference_implementation.make_random_network(rng.integers(2**32), *shape)
        if encoding.probability_link == "softmax" and rng.random() < 0.5:
            network = with_output_kind(network, SOFTMAX)
        members.append(Member(encoding, network))

    new = [_make_new_rows(rng, column) for column in inputs + targets * bool(lags)]
    lagged = [
        Column(c.name, shift_values(c.values, lag), c.categories, lag) for c in new for lag in range(lags + 1)
    ]
    expected = np.mean([compute_engine_outputs(member, lagged) for member in members], axis=0)
    expected[:lags] = np.nan
    model, data = (
        Model(members, make_provenance(labels.pop())),
        {column.name: _to_cells(column) for column in new},
    )
    if task == "classes":
        return Case(model, data, to_probabilities(expected, model.graph.probability_link), np.ones(1))
    return Case(model, data, expected, np.array([column.values.std() for column in targets]))
