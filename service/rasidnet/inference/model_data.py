"""The records of a model: its members, provenance, held-out metrics and prediction intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.network import LAW_HIDDEN_KINDS, LAW_OUTPUT, POWER, Network
from rasidnet.tabular.encoding import CategoryInput, Encoding, NumberInput
from rasidnet.text_formatting import format_count

_CLASS_METRIC_FORMATS = (
    ("log_loss", "log loss", ".4g"),
    ("auc", "AUC", ".4f"),
    ("accuracy", "accuracy", ".2%"),
    ("balanced_accuracy", "balanced accuracy", ".2%"),
)


def list_numeric_inputs(encoding: Encoding) -> list[NumberInput]:
    return [item for item in encoding.inputs if isinstance(item, NumberInput)]


@dataclass(frozen=True, eq=False)
class Member:
    """One run's network, with the scaling and encoding it was trained under."""

    encoding: Encoding
    network: Network
    # (numeric inputs, 2, targets) how each target changes per unit of distance below and above an input's
    # clip range; see `extrapolation`. None if it stays constant there, and for a law, which is not clipped.
    trends: FloatArray | None = None

    def __post_init__(self) -> None:
        encoded = len(self.encoding.get_feature_names()), len(self.encoding.targets)
        if encoded != (self.network.inputs, self.network.outputs):
            raise ValueError(f"the network must have the (input, output) counts of its encoding, {encoded}")
        kinds, hidden = self.network.kinds.tolist(), self.network.hidden
        if max(kinds) >= POWER and not (
            set(kinds[:hidden]) <= set(LAW_HIDDEN_KINDS)
            and set(kinds[hidden:]) == {LAW_OUTPUT}
            and not self.encoding.classes
        ):
            raise ValueError("a law network must have only law units, law outputs and numeric targets")
        shape = len(list_numeric_inputs(self.encoding)), 2, self.network.outputs
        if self.trends is not None and self.trends.shape != shape:
            raise ValueError(f"trends must have the shape {shape}, got {self.trends.shape}")


@dataclass(frozen=True, kw_only=True)
class TargetMetrics:
    """Errors on one numeric target. `rmse` and `worst_error` are in the target's units."""

    name: str
    rmse: float
    worst_error: float
    arv: float | None  # None if the target is constant over these rows


@dataclass(frozen=True, kw_only=True)
class ClassMetrics:
    """Scores of predicted class probabilities."""

    log_loss: float
    auc: float | None  # None if the rows have only one class
    accuracy: float
    balanced_accuracy: float


@dataclass(frozen=True, kw_only=True)
class FoldMean:
    """The mean of a test metric over the folds of a cross-validation."""

    mean: float
    standard_error: float


@dataclass(frozen=True, kw_only=True)
class HeldOutMetrics:
    """Metrics on rows that neither trained nor selected a member."""

    rows: int = 0
    targets: tuple[TargetMetrics, ...] = ()
    accuracy: float | None = None
    log_loss: float | None = None
    auc: float | None = None
    balanced_accuracy: float | None = None
    baseline: ClassMetrics | None = None  # of predicting the training rows' class frequencies for every row
    # By metric, such as test_rmse: for the variant of a run that has no test rows of its own.
    cross_validation: dict[str, FoldMean] | None = None
    note: str | None = None  # why there are no such rows, or fewer than the test rows

    def format_lines(self) -> list[str]:
        if self.cross_validation:
            lines = [
                f"{label} {error.mean:{style}}, standard error {error.standard_error:{style}}"
                for name, label, style in (("rmse", "RMSE", ".4g"), *_CLASS_METRIC_FORMATS)
                if (error := self.cross_validation.get(f"test_{name}"))
            ]
            return [*lines, str(self.note)]
        if not self.rows:
            return [f"none: {self.note}"]
        lines = [f"{t.name}: RMSE {t.rmse:.4g}, worst error {t.worst_error:.4g}" for t in self.targets]
        for name, label, style in _CLASS_METRIC_FORMATS:
            value, baseline = getattr(self, name), getattr(self.baseline, name, None)
            if value is not None:
                comparison = "" if baseline is None else f" (constant baseline {baseline:{style}})"
                lines.append(f"{label} {value:{style}}{comparison}")
        return [*lines, f"on {format_count(self.rows, 'test row')}" + (f"; {self.note}" if self.note else "")]


@dataclass(frozen=True, kw_only=True)
class TargetInterval:
    """One target's noise model and conformal quantiles, as defined in `intervals`."""

    center: float
    scale: float  # the target's standard deviation, and the unit of the noise
    noise_weights: tuple[float, ...]
    noise_bias: float
    noise_range: tuple[float, float]  # bounds on the logarithm of the noise
    coverages: tuple[float, ...]
    multipliers: tuple[float, ...]

    def __post_init__(self) -> None:
        if not self.scale > 0:
            raise ValueError(f"scale must be > 0, got {self.scale}")
        if not self.coverages or not all(a < b for a, b in pairwise([0.0, *self.coverages, 1.0])):
            raise ValueError("coverages must increase, and be between 0 and 1")
        if len(self.multipliers) != len(self.coverages) or min(self.multipliers) < 0:
            raise ValueError("multipliers must have one value >= 0 per coverage")


@dataclass(frozen=True, kw_only=True)
class IntervalModel:
    """What prediction intervals are computed from. Its features are those of the first member."""

    rows: int  # the number of calibration rows
    centroids: tuple[tuple[float, ...], ...]  # of clusters of training rows
    radii: tuple[float, ...]
    targets: tuple[TargetInterval, ...]

    def check_shapes(self, encoding: Encoding) -> None:
        """Raise `ValueError` unless the arrays fit the features and targets of `encoding`."""
        count = len(encoding.get_feature_names())
        if encoding.classes or [len(t.noise_weights) for t in self.targets] != [2 * count + 2] * len(
            encoding.targets
        ):
            raise ValueError(f"intervals must have {2 * count + 2} noise weights for each numeric target")
        if not self.radii or list(map(len, self.centroids)) != [count] * len(self.radii):
            raise ValueError(f"intervals must have one centroid of {count} values per radius")


@dataclass(frozen=True, kw_only=True)
class RunProvenance:
    """The run that a member came from."""

    variant: str
    method: str
    settings: dict[str, Any]
    seed: int
    fingerprint: str
    train_arv: float | None
    validation_arv: float | None


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """The job, data and code that produced a model."""

    job: str | None  # None for a run that was never stored
    problem: str
    data_hash: str | None  # None for a built-in problem
    test_data_hash: str | None
    goal: float | None
    protocol: dict[str, Any]
    release: str  # of rasidnet, when it trained the runs
    engine_version: int
    plugins: dict[str, str]
    chosen_by: str
    runs: tuple[RunProvenance, ...]
    held_out: HeldOutMetrics


def restore_indicators(items: Sequence[NumberInput | CategoryInput], features: FloatArray) -> FloatArray:
    """Undo `encode_indicator` on the (rows, features) of `items`, because a law reads indicators as 0 or 1.

    A missing category gives its training frequency. The caller must replace the features of numbers.
    """
    frequencies: list[float] = []
    for item in items:
        frequencies += [0.0] if isinstance(item, NumberInput) else item.shares
        frequencies += [] if item.missing_share is None else [item.missing_share]
    return 0.5 * features + frequencies
