"""Encodes a split's raw tables as the scaled rows that the engine trains on and is scored on."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.engine.kernels.tiled_data import TiledData
from rasidnet.engine.task import TrainingProblem, UnscaledData
from rasidnet.execution.scoring import Scorer
from rasidnet.inference import metrics
from rasidnet.inference.model_data import ClassMetrics
from rasidnet.tabular.encoding import Encoding, NumberInput
from rasidnet.tabular.encoding_fit import fit_encoding, is_positive_and_skewed
from rasidnet.tabular.row_keys import compute_unit_keys, hash_rows
from rasidnet.tabular.splits import Split
from rasidnet.tabular.table import Table

_TIME_SERIES_BLOCK_COUNT = 20


@dataclass(frozen=True, kw_only=True)
class PreprocessedData:
    """Everything that the runs on one split share."""

    split: Split
    task: TrainingProblem
    encoding: Encoding
    train_scorer: Scorer
    validation_scorer: Scorer | None
    test_scorer: Scorer | None

    @property
    def test(self) -> TiledData | None:
        return self.test_scorer.rows if self.test_scorer else None

    @property
    def _fitting_scorers(self) -> list[Scorer]:
        return list(filter(None, (self.train_scorer, self.validation_scorer)))

    @functools.cached_property
    def actual(self) -> FloatArray:
        """The targets of the training rows, followed by those of the validation rows."""
        return np.concatenate([scorer.actual for scorer in self._fitting_scorers])

    @functools.cached_property
    def weights(self) -> FloatArray | None:
        """The weights of the rows of `actual`."""
        parts = [scorer.weights for scorer in self._fitting_scorers if scorer.weights is not None]
        return np.concatenate(parts) if parts else None

    @functools.cached_property
    def skewed_target_minima(self) -> dict[int, float]:
        """The least value of each numeric target that is non-negative and skewed, by its index."""
        columns = () if self.encoding.classes else self.actual.T
        return {i: float(values.min()) for i, values in enumerate(columns) if is_positive_and_skewed(values)}

    @functools.cached_property
    def constant_target_indices(self) -> list[int]:
        return [] if self.encoding.classes else np.flatnonzero(np.ptp(self.actual, axis=0) == 0).tolist()

    @functools.cached_property
    def class_frequencies(self) -> FloatArray:
        train, class_count = self.train_scorer, self.task.class_count
        return metrics.compute_class_frequencies(train.class_indices, class_count, train.weights)

    @functools.cached_property
    def baseline(self) -> ClassMetrics | None:
        """The test metrics of predicting `class_frequencies` for every row."""
        if (test := self.test_scorer) is None:
            return None
        return metrics.compute_baseline_metrics(self.class_frequencies, test.class_indices, test.weights)


def _find_row_groups(table: Table) -> IntArray | None:
    """Return equal codes for the rows that cross-validation must keep together, or None if there are none."""
    if table.lags:
        return np.arange(len(table)) * min(len(table), _TIME_SERIES_BLOCK_COUNT) // len(table)
    input_keys = hash_rows((column.values for column in table.inputs), len(table), "")
    unit_keys, codes = np.unique(compute_unit_keys(table, input_keys, ""), return_inverse=True)
    return codes.astype(np.int64) if len(unit_keys) < len(table) else None


def preprocess_split(
    split: Split, output: str, goal: float | None, max_parameters: int | None, input_scaling: str = "standard"
) -> PreprocessedData:
    """Fit the encoding for the output activation `output`, and apply it to each partition."""
    encoding = fit_encoding(split.train, output)
    if input_scaling == "none":
        inputs = (
            replace(item, center=0.0, scale=1.0) if isinstance(item, NumberInput) else item
            for item in encoding.inputs
        )
        encoding = replace(encoding, inputs=tuple(inputs))
    train = Scorer(split.train, encoding)
    validation = Scorer(split.validation, encoding) if split.validation else None

    @functools.cache
    def get_unscaled_data() -> UnscaledData:
        return UnscaledData(train.unscaled_rows, validation.unscaled_rows if validation else None)

    task = TrainingProblem(
        train=train.rows,
        validation=validation.rows if validation else None,
        goal=goal,
        max_parameters=max_parameters,
        class_count=len(encoding.classes or ()),
        train_weights=train.weights,
        validation_weights=validation.weights if validation else None,
        train_groups=_find_row_groups(split.train),
        get_unscaled_data=get_unscaled_data if output == "linear" and not encoding.classes else None,
    )
    return PreprocessedData(
        split=split,
        task=task,
        encoding=encoding,
        train_scorer=train,
        validation_scorer=validation,
        test_scorer=Scorer(split.test, encoding, split.train) if split.test else None,
    )
