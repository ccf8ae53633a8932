"""Regressions that indicate a law, in plain NumPy so that a table without a law compiles no kernel."""

import math
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from rasidnet.engine import streams
from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.engine.elementary import exp, mean, variance
from rasidnet.engine.kernels.law_functions import compute_log_magnitude
from rasidnet.engine.laws.mutations import InputDomains
from rasidnet.engine.outputs import merge_tiles, sum_last_axis
from rasidnet.engine.task import UnscaledData

RIDGE = 1e-13  # relative to the diagonal, so that columns may be collinear
ROWS_PER_INPUT, MIN_ROWS = 4, 256
MAX_INPUTS = 256  # a fit costs the square of their number
MAX_TARGETS = 8
MIN_DISTINCT_TARGET_VALUES, MAX_COUNTED_ROWS = 4, 100_000
POWER_ITERATION_COUNT, QUADRATIC_ROWS_PER_INPUT = 10, 20
UNEXPLAINED_ARV = 0.6  # a linear fit that is this bad may mean a product of centred linear forms
MAX_QUADRATIC_ARV = 0.6  # that regression explains at least half of such a product's variance


class Screening(NamedTuple):
    baseline_arv: float  # of the better of a linear and a log-log regression, on the worst target
    numeric_input_count: int  # without the inputs that are 0 or 1
    is_quadratic: bool  # whether those regressions fail, and yet a product of two linear forms explains much


_screenings: WeakKeyDictionary[UnscaledData, Screening | None] = WeakKeyDictionary()


def _sample_rows(rows: IntArray, input_count: int) -> IntArray:
    """Return a subset whose spacing is irregular, so that it spans every axis of a grid."""
    count = max(MIN_ROWS, ROWS_PER_INPUT * input_count)
    if len(rows) <= 4 * count:
        return rows
    return rows[(streams.uniform(streams.stream(0, "screening"), count) * len(rows)).astype(np.int64)]


def fit_linear(
    x: FloatArray, y: FloatArray, row_weights: FloatArray | None = None
) -> tuple[FloatArray, float]:
    """Regress y on x (rows, inputs) and a constant, on a sample of the rows.

    Returns:
        The slopes, and the ARV corrected for their number.
    """
    input_count = x.shape[1]
    rows = _sample_rows(np.arange(len(y)), input_count)
    columns = np.vstack((x[rows].T, y[rows]))
    row_count = columns.shape[1]
    weights = np.ones(row_count) if row_weights is None else row_weights[rows]
    squares = weights * weights
    columns = (columns - sum_last_axis(columns * squares)[:, None] / sum_last_axis(squares)) * weights
    gram = np.empty((len(columns), len(columns)))
    for k, column in enumerate(columns):
        gram[k, k:] = gram[k:, k] = sum_last_axis(columns[k:] * column)
    total = gram.item(-1, -1)
    ridge = RIDGE * gram.diagonal()
    for k in range(input_count):  # Gauss–Jordan elimination
        row = gram[k] / (gram[k, k] + ridge[k] or 1.0)
        gram -= gram[:, k, None] * row
        gram[k] = row
    degrees_of_freedom = row_count - input_count - 1
    if not total or degrees_of_freedom < 1:
        return gram[:-1, -1], np.inf
    return gram[:-1, -1], gram.item(-1, -1) / total * (row_count - 1) / degrees_of_freedom


def compute_logarithm_weights(magnitudes: FloatArray) -> FloatArray:
    """Return row weights for log(`magnitudes`), whose small values are dominated by additive noise."""
    return (magnitudes + RIDGE) / (magnitudes + mean(magnitudes) + RIDGE)


def fit_log_linear(x: FloatArray, y: FloatArray) -> tuple[FloatArray, float]:
    """Regress log |y| on log |x|, without the rows where y is 0.

    Returns:
        The exponents, and the monomial's ARV on |y|, corrected for their number.
    """
    rows = _sample_rows(np.flatnonzero(y) if y.any() else np.arange(len(y)), x.shape[1])
    log_x, magnitudes = compute_log_magnitude(x[rows]), np.abs(y[rows])
    magnitudes /= magnitudes.max() or 1.0
    exponents, arv = fit_linear(
        log_x, compute_log_magnitude(magnitudes), compute_logarithm_weights(magnitudes)
    )
    logarithms = sum_last_axis(log_x * exponents)
    monomial = exp(logarithms - logarithms.max())
    errors = magnitudes - monomial * (mean(monomial * magnitudes) / mean(monomial * monomial))
    total = variance(magnitudes) * (len(rows) - x.shape[1] - 1) / len(rows)
    return exponents, mean(errors * errors) / total if arv < math.inf and total > 0.0 else math.inf


def _compute_quadratic_arv(x: FloatArray, y: FloatArray) -> float:
    """Regress y on a product of its principal Hessian directions (Li, 1992), found by power iteration."""
    step = 1 + len(y) // (MIN_ROWS + 2 * QUADRATIC_ROWS_PER_INPUT * x.shape[1])
    centred = [column - mean(column) for column in np.vstack((x[::step].T, y[::step]))]
    *inputs, target = (column / (math.sqrt(variance(column)) or 1.0) for column in centred)
    columns, projection = np.array(inputs), target
    for _ in range(POWER_ITERATION_COUNT):
        direction = sum_last_axis(columns * (target * projection)) / len(target)
        previous, projection = projection, np.add.accumulate(columns * direction[:, None])[-1]
    # With two opposite eigenvalues the direction alternates, and only this product explains y.
    return fit_linear((previous * projection)[:, None], target)[1]


def _screen_data(data: UnscaledData) -> Screening | None:
    rows = data.train
    if rows.x.shape[1] > MAX_INPUTS or rows.y.shape[1] > MAX_TARGETS:
        return None
    x, targets = merge_tiles(rows.x, rows.row_count), merge_tiles(rows.y, rows.row_count).T
    if min(len(np.unique(y[:MAX_COUNTED_ROWS])) for y in targets) < MIN_DISTINCT_TARGET_VALUES:
        return None
    arvs = [min(fit_linear(x, y)[1], fit_log_linear(x, y)[1]) for y in targets]
    arv, worst_target = max(arvs), targets[np.argmax(arvs)]
    is_quadratic = (
        UNEXPLAINED_ARV <= arv < math.inf and _compute_quadratic_arv(x, worst_target) <= MAX_QUADRATIC_ARV
    )
    return Screening(arv, x.shape[1] - len(InputDomains.from_rows(x).indicators), is_quadratic)


def get_screening(data: UnscaledData) -> Screening | None:
    """Return the regressions' results, which are computed once for `data`.

    Returns None if the table is too wide for a law search, or a target has too few values to identify a law.
    """
    if data not in _screenings:
        _screenings[data] = _screen_data(data)
    return _screenings[data]
