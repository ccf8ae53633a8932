"""A model that predicts: one run's network, or the mean of several. `export.model` adds the file formats."""

import contextlib
from collections.abc import Sequence
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rasidnet.engine.arrays import FloatArray
from rasidnet.errors import InputError
from rasidnet.inference.graph import build_graph
from rasidnet.inference.model_data import HeldOutMetrics, IntervalModel, Member, Provenance
from rasidnet.option_names import format_option
from rasidnet.tabular.table import normalise_category
from rasidnet.text_formatting import format_count

if TYPE_CHECKING:
    from rasidnet.inference.evaluator import RowEvaluator
    from rasidnet.inference.predictor import Predictor

_MAX_LISTED_RUNS = 12


def _round_trips_as_number(text: str, number: float) -> bool:
    """Return False for a label such as 007, which must stay text."""
    return normalise_category(text) == normalise_category(repr(number))


class PredictiveModel:
    """Predicts from raw columns, with its own scaling and encoding.

    `data` may be a data frame, a mapping of columns, a list of records, a table's path, or an array with the
    columns of `inputs` or of the training table. Values outside the training range and unseen categories are
    reported to the logger "rasidnet".

    Attributes:
        inputs: The names of the input columns.
        targets: The names of the predicted columns.
        classes: The class names of a classifier, or None.
        lags: How many earlier rows a time series model reads, or 0.
        parameters: The number of weights in all members.
        durations_in_seconds: Whether a duration column is read in seconds, or as counts of its own unit.
    """

    def __init__(
        self, members: Sequence[Member], provenance: Provenance, intervals: IntervalModel | None = None
    ) -> None:
        if intervals:
            intervals.check_shapes(members[0].encoding)
        self.intervals = intervals
        self.members = tuple(members)
        self.provenance = provenance
        self.durations_in_seconds = bool(provenance.protocol.get("durations_in_seconds"))
        self.graph = build_graph(members)
        self.inputs = tuple(self.graph.input_schema.columns)
        self.targets, self.classes, self.lags = self.graph.targets, self.graph.classes, self.graph.lags
        self.parameters = sum(member.network.parameters for member in members)

    def __repr__(self) -> str:
        size = f"{len(self.members)} run(s), {self.parameters} parameters"
        return f"<Model of {', '.join(self.targets)}: {size}>"

    @property
    def held_out(self) -> HeldOutMetrics:
        """The metrics on test rows."""
        return self.provenance.held_out

    def format_summary(self) -> list[str]:
        """Return lines of text that state the model's runs, size and held-out metrics."""
        runs, criterion = self.provenance.runs, self.provenance.chosen_by
        seeds_by_variant: dict[str, list[str]] = {}
        for run in runs[:_MAX_LISTED_RUNS]:
            seeds_by_variant.setdefault(run.variant, []).append(str(run.seed))
        run_list = "; ".join(
            f"{variant}, seed{'s' * (len(seeds) > 1)} {', '.join(seeds)}"
            for variant, seeds in seeds_by_variant.items()
        )
        selection = "the best" if len(runs) == 1 else f"the mean of the best {len(runs)}"
        reason = "" if criterion == "seed" else f": {selection} by {criterion}"
        first_line, *other_lines = self.held_out.format_lines()
        return [
            f"model     {run_list}{', …' * (len(runs) > _MAX_LISTED_RUNS)}{reason}",
            f"size      {format_count(self.parameters, 'parameter')}",
            f"held out  {first_line}",
            *(f"          {line}" for line in other_lines),
            *(
                [f"intervals calibrated on {format_count(self.intervals.rows, 'row')}"]
                if self.intervals
                else []
            ),
        ]

    @cached_property
    def predictor(self) -> Predictor:
        from rasidnet.inference.predictor import Predictor  # imports Numba, which exporting does not need

        return Predictor(self.graph, self.durations_in_seconds)

    @cached_property
    def labels(self) -> NDArray[Any]:
        """The classes as `predict` returns them: numbers or booleans if all of them parse as such."""
        classes = self.classes or ()
        if list(map(normalise_category, classes)) == ["false", "true"]:
            return np.array([False, True])
        for dtype in np.int64, np.float64:
            with contextlib.suppress(ValueError, OverflowError):
                numbers = np.array(classes).astype(dtype)
                round_trips = map(_round_trips_as_number, classes, numbers.tolist(), strict=True)
                if np.isfinite(numbers).all() and all(round_trips):
                    return numbers
        return np.array(classes)

    def predict(self, data: Any, *, ahead: int = 0, warn: bool = True) -> NDArray[Any]:
        """Predict each row's value or class.

        Args:
            data: The rows. In a time series the first `lags` rows have no prediction, and get NaN.
            ahead: The number of rows to forecast past the end of a time series.
            warn: Whether to log missing, out-of-range and unseen values.

        Returns:
            An array of shape (rows,), or (rows, targets) for several targets.

        Raises:
            InputError: `data` lacks an input or has an unreadable value, or `ahead` does not apply.
        """
        outputs = self.predictor.compute_outputs(data, self.predictor.evaluate, ahead, warn)
        if self.classes:
            labels: NDArray[Any] = self.labels[self.compute_probabilities(outputs).argmax(axis=1)]
            return labels
        return outputs[:, 0] if len(self.targets) == 1 else outputs

    def predict_proba(self, data: Any, *, warn: bool = True) -> FloatArray:
        """Predict each class's probability.

        Args:
            data: The rows.
            warn: Whether to log missing, out-of-range and unseen values.

        Returns:
            An array of shape (rows, classes), in the order of `classes`.

        Raises:
            InputError: The model is not a classifier, or `data` lacks an input or has an unreadable value.
        """
        if not self.classes:
            raise InputError("This model predicts numbers, not classes. Use `predict`.")
        return self.compute_probabilities(
            self.predictor.compute_outputs(data, self.predictor.evaluate, 0, warn)
        )

    def predict_interval(
        self, data: Any, coverage: float = 0.9, *, ahead: int = 0, warn: bool = True
    ) -> FloatArray:
        """Predict an interval for each row's target.

        Args:
            data: The rows.
            coverage: The probability that the interval contains the target, for rows like the training rows.
            ahead: The number of rows to forecast past the end of a time series.
            warn: Whether to log missing, out-of-range and unseen values.

        Returns:
            The lower and upper bounds, of shape (rows, 2), or (rows, targets, 2) for several targets.

        Raises:
            InputError: `coverage` is not between 0 and 1, the model has no intervals, or `data` is invalid.
        """
        outputs = self.predictor.compute_outputs(data, self.build_interval_evaluator(coverage), ahead, warn)
        bounds = outputs.reshape(len(outputs), 3, len(self.targets))[:, 1:].transpose(0, 2, 1)
        return bounds[:, 0] if len(self.targets) == 1 else bounds

    def compute_probabilities(self, scores: FloatArray) -> FloatArray:
        """Convert a classifier's graph outputs, of shape (rows, classes), to probabilities."""
        from rasidnet.inference.decoding import compute_probabilities

        return compute_probabilities(scores, self.graph.probability_link)

    def build_interval_evaluator(self, coverage: float, keyword: str = "coverage") -> RowEvaluator:
        """Return the evaluator of predictions and their bounds. An `InputError` names `keyword`."""
        from rasidnet.inference.intervals import IntervalEvaluator

        if not isinstance(coverage, Real) or not 0 < coverage < 1:
            raise InputError(
                f"{format_option(keyword, coverage)} is out of range. Give a probability between 0 and 1, "
                "such as 0.9."
            )
        if self.classes:
            raise InputError("This model predicts classes, which have probabilities instead of intervals.")
        if self.intervals is None:
            raise InputError(
                "This model has no prediction intervals, because it has fewer than 5 held-out rows to "
                "calibrate them, or is from version 0.1.0. Train it again with more rows, or with a "
                f"larger fraction such as {format_option('validation_fraction', 0.25)}."
            )
        encoding = self.members[0].encoding
        return IntervalEvaluator(self.graph, self.predictor.evaluate, encoding, self.intervals, coverage)
