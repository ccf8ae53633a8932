"""Scores a network on the rows of one partition, in the targets' own units."""

import functools
import math

import numpy as np

from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.kernels.tiled_data import TiledData, make_tiled_data
from rasidnet.engine.network import Network
from rasidnet.engine.outputs import compute_arv, compute_outputs
from rasidnet.inference import extrapolation, metrics
from rasidnet.inference.decoding import decode_outputs
from rasidnet.tabular.encoding import Encoding
from rasidnet.tabular.table import Table, recode_categories


class Scorer:
    """One partition's rows, encoded for the engine, with the raw targets that predictions are compared to.

    Attributes:
        rows: The scaled rows.
        weights: Each row's weight, or None.
        actual: The targets, of shape (rows, outputs). A class score's target is 0 or 1.
        class_indices: Each row's class. It is empty if the targets are numbers.
        variances: The variance of each column of `actual`, or that of the training rows if it is constant.
    """

    def __init__(self, table: Table, encoding: Encoding, train: Table | None = None) -> None:
        """With the training rows `train`, predictions outside their range follow the network's trends."""
        self._table, self._encoding, self._train = table, encoding, train
        self._excess = extrapolation.measure_excess(encoding, table) if train else {}
        self.weights = table.weight_values
        self.rows = make_tiled_data(
            encoding.encode(table.inputs), encoding.encode_targets(table.targets), self.weights
        )
        self.actual = np.array(encoding.list_target_values(table.targets)).T
        codes = recode_categories(table.targets[0], encoding.classes) if encoding.classes else np.empty(0)
        self.class_indices = codes.astype(np.int64)
        self.variances = [
            metrics.compute_variance(column, self.weights) or target.scale * target.scale
            for column, target in zip(self.actual.T, encoding.targets, strict=True)
        ]
        is_plain_target = [(t.link, t.minimum) for t in encoding.targets] == [("identity", None)]
        # If so, decoding is affine and leaves the ARV unchanged.
        self._is_affine = (
            is_plain_target and not (encoding.classes or self._excess) and np.ptp(self.actual) > 0
        )

    @functools.cached_property
    def unscaled_rows(self) -> TiledData:
        """The rows as a law network reads them."""
        return make_tiled_data(
            extrapolation.encode_unscaled(self._encoding, self._table.inputs), self.actual, self.weights
        )

    def predict_values(self, network: Network, encoding: Encoding) -> FloatArray:
        """Return the predicted targets or class scores, of shape (rows, outputs)."""
        if network.is_law:
            targets = [target.remove_scaling() for target in encoding.targets]
            return decode_outputs(compute_outputs(network, self.unscaled_rows), targets)
        outputs = compute_outputs(network, self.rows)
        is_uncalibrated = encoding.classes and encoding.probability_link != "softmax"
        if self._train and self._excess and not is_uncalibrated:
            trends = extrapolation.fit_trends(network, encoding, self._train, self._excess)
            return extrapolation.decode_with_trends(outputs, encoding, trends, self._excess)
        return decode_outputs(outputs, encoding.targets)

    def score_network(self, network: Network, encoding: Encoding) -> tuple[float, float]:
        """Return `compute_errors` of the network's predictions."""
        if self._is_affine and encoding is self._encoding and not network.is_law:
            arv = compute_arv(network, self.rows)
            return arv, arv * self.variances[0]
        return self.compute_errors(self.predict_values(network, encoding))

    def compute_errors(self, predicted: FloatArray) -> tuple[float, float]:
        """Return the ARV and the MSE of `predicted`. Each is a mean over the outputs."""
        arv = mse = 0.0
        for index, variance in enumerate(self.variances):
            output_mse = metrics.compute_mse(predicted[:, index], self.actual[:, index], self.weights)
            arv, mse = arv + (output_mse / variance if variance else math.inf), mse + output_mse
        return arv / len(self.variances), mse / len(self.variances)
