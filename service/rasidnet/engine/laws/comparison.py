"""Comparing a law with an ordinary network, row by row, on rows that the network did not train on."""

import math

import numpy as np

from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.engine.elementary import mean, variance
from rasidnet.engine.kernels.tiled_data import TiledData
from rasidnet.engine.network import Network
from rasidnet.engine.outputs import compute_outputs, merge_tiles, sum_last_axis
from rasidnet.engine.task import TrainingProblem, UnscaledData
from rasidnet.engine.training import Training

# The law is the smaller model, so it wins unless the network is better by more than chance explains:
# the one-standard-error rule (Breiman et al., 1984), limited because a few large errors inflate that error.
STANDARD_ERROR_COUNT = 1.0
# The same rows selected the network, so its error is optimistic, the more so the fewer they are. In trials it
# was up to 7% below that of a true law on several hundred rows, and 22% on 80.
MIN_TOLERANCE, MAX_TOLERANCE = 0.1, 0.5  # as fractions of the network's error
SELECTION_ROW_COUNT = 16.0  # both tolerances rise by this number divided by the number of rows


def _list_parts(data: TrainingProblem | UnscaledData) -> list[TiledData]:
    return [data.train] if data.validation is None else [data.train, data.validation]


def _compute_row_errors(parts: list[TiledData], row_indices: IntArray, outputs: FloatArray) -> FloatArray:
    """Return each row's squared error, scaled so that the mean over one part is its ARV."""
    y = np.vstack([merge_tiles(part.y, part.row_count) for part in parts])
    weights = np.vstack([merge_tiles(p.weight, p.row_count) * math.sqrt(p.row_count) for p in parts])
    return sum_last_axis(np.square((outputs - y[row_indices]) * weights[row_indices]))


def compute_network_errors(training: Training, network: Network) -> tuple[IntArray, FloatArray]:
    """Return indices into the training rows followed by the validation rows, and the errors on them.

    These are the out-of-fold errors, or else those on the validation rows, or else the training errors.
    """
    parts = _list_parts(training.task)
    row_indices, outputs = training.held_out or (
        np.arange(parts[-1].row_count) + sum(part.row_count for part in parts[:-1]),
        compute_outputs(network, parts[-1]),
    )
    return row_indices, _compute_row_errors(parts, row_indices, outputs)


def compute_law_errors(data: UnscaledData, law: Network, description_length: float) -> FloatArray:
    """Return the errors on all rows. Generalised cross-validation corrects those on the training rows."""
    parts, train_count = _list_parts(data), data.train.row_count
    outputs = np.vstack([compute_outputs(law, part) for part in parts])
    errors = _compute_row_errors(parts, np.arange(len(outputs)), outputs)
    shrinkage = max(1.0 - description_length / train_count, 0.1)
    errors[:train_count] /= shrinkage * shrinkage
    return errors


def is_as_accurate(law_errors: FloatArray, network_errors: FloatArray) -> bool:
    """Return whether the law should replace the network, given their errors on the same rows."""
    differences, network_arv = law_errors - network_errors, mean(network_errors)
    tolerance = STANDARD_ERROR_COUNT * math.sqrt(variance(differences) / len(differences))
    tolerance = min(tolerance + MIN_TOLERANCE * network_arv, MAX_TOLERANCE * network_arv)
    return mean(differences) <= tolerance + network_arv * SELECTION_ROW_COUNT / len(differences)
