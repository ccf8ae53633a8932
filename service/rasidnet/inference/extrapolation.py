"""How a network that is not a law continues outside the training range.

Product units explode there and sigmoidal units flatten, so the network itself reads inputs clipped to a
little beyond that range. The prediction then continues from the bound in a straight line, with the slope
that the network has near it: its trend. A linear network therefore extrapolates exactly.
"""

from collections.abc import Container, Iterator, Sequence

import numpy as np

from rasidnet.engine import elementary
from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.kernels.tiled_data import split_into_tiles
from rasidnet.engine.network import Network
from rasidnet.engine.outputs import compute_activations
from rasidnet.inference.decoding import apply_target_link, decode_outputs
from rasidnet.inference.model_data import list_numeric_inputs, restore_indicators
from rasidnet.tabular.encoding import Encoding, NumberInput
from rasidnet.tabular.table import Column, Table

_SECANT_FRACTION = 0.25  # of the training range: the slope is measured from this far inside it to the bound
_EDGE_ROW_COUNT = 31  # the rows nearest to the bound, over which the median slope is taken
_MAX_ROW_COUNT = 4096  # those rows are chosen among this many

type Excess = dict[tuple[int, int], FloatArray]  # by (numeric input, side): the rows' distances past it


def _iter_numeric_features(encoding: Encoding) -> Iterator[tuple[int, NumberInput]]:
    feature_index = 0
    for item in encoding.inputs:
        if isinstance(item, NumberInput):
            yield feature_index, item
        feature_index += len(item.features)


def encode_unscaled(encoding: Encoding, columns: Sequence[Column]) -> FloatArray:
    """Return the features that a law network reads: numbers as they are, and indicators as 0 or 1."""
    features = restore_indicators(encoding.inputs, encoding.encode(columns))
    values = {(c.name, c.lag): c.values for c in columns}
    for feature_index, item in _iter_numeric_features(encoding):
        column = values[item.name, item.lag]
        features[:, feature_index] = np.where(np.isnan(column), item.center, column)
    return features


def fit_trends(
    network: Network, encoding: Encoding, train: Table, sides: Container[tuple[int, int]] | None = None
) -> FloatArray:
    """Return `Member.trends`. With `sides`, only those pairs (numeric input, side) are filled in."""
    rows = train.take(np.arange(0, len(train), 1 + len(train) // _MAX_ROW_COUNT))
    features, used_signals = encoding.encode(rows.inputs), set(network.sources.tolist())
    trends = np.zeros((len(list_numeric_inputs(encoding)), 2, network.outputs))
    for index, (feature_index, item) in enumerate(_iter_numeric_features(encoding)):
        inset = _SECANT_FRACTION * (item.high - item.low)
        secants = zip((item.low + inset, item.high - inset), item.clip_range, strict=True)
        for side, (inner, bound) in enumerate(secants):
            if feature_index not in used_signals or not (sides is None or (index, side) in sides):
                continue
            order = np.argsort(features[:, feature_index] * (1 - 2 * side), kind="stable")[:_EDGE_ROW_COUNT]
            x = features[np.tile(order, 2)]
            x[:, feature_index] = np.repeat((np.array([inner, bound]) - item.center) / item.scale, len(order))
            outputs = compute_activations(network, split_into_tiles(x), network.inputs + network.hidden)
            values = decode_outputs(outputs.T[: len(x)], encoding.targets).reshape(2, len(order), -1)
            trends[index, side] = np.median(values[1] - values[0], axis=0) / abs(bound - inner)
    return np.where(np.isfinite(trends), trends, 0.0)


def measure_excess(encoding: Encoding, table: Table) -> Excess:
    """Return the distances past each bound that some row of `table` exceeds."""
    values, excess = {(c.name, c.lag): c.values for c in table.inputs}, {}
    for index, item in enumerate(list_numeric_inputs(encoding)):
        column, (low, high) = values[item.name, item.lag], item.clip_range
        for side, distances in enumerate((low - column, column - high)):
            if (distances > 0).any():
                excess[index, side] = np.fmax(distances, 0.0)
    return excess


def decode_with_trends(
    outputs: FloatArray, encoding: Encoding, trends: FloatArray, excess: Excess
) -> FloatArray:
    """As `decode_outputs`, adding the trends as `graph.build_graph` does.

    A target that was fitted as a logarithm falls towards 0 on that scale, but rises only linearly.
    """
    columns = []
    for index, target in enumerate(encoding.targets):
        values, rise = target.center + target.scale * outputs[:, index], np.zeros(len(outputs))
        for (input_index, side), distances in excess.items():
            coefficient = trends.item(input_index, side, index)
            if target.link == "identity":
                values += coefficient * distances
            elif coefficient < 0:
                values += coefficient / elementary.exp(target.center) * distances
            else:
                rise += coefficient * distances
        columns.append(apply_target_link(values, target.link, target.minimum) + rise)
    return np.array(columns).T
