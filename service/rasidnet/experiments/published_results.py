"""Tables 1 and 2 of Li et al. (2003), and the job that repeats each of their entries."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rasidnet.problems.catalogue import TABLE_1_EPOCHS, TABLE_1_MSE, TABLE_2_MSE

# The paper reports the error after a number of epochs, with every row used for training.
NO_EARLY_STOPPING_OPTIONS = {"goal": "none", "validation_fraction": 0.0}
PAPER_SHAPE_PARAMETERS = 43  # 2:6:2:1, counting every trained number
TABLE_2_ITERATIONS = 200_000
# The readings of the paper's hidden units, as values of the setting `layers`. The first is eq. 5 as printed.
READINGS = ("product", "tanh-product", "tanh:product")


@dataclass(frozen=True, kw_only=True)
class PaperExperiment:
    table: int
    key: str  # names the job
    label: str
    problem: str
    method: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)  # the job's other options
    # As published:
    architecture: str
    mse: float
    weights: int | None = None


def _make_parity_entry(bits: int, method: str, units: int, epochs: int, mse: float) -> PaperExperiment:
    network, shape = "CNN" if method == "rasid" else "MLP", f"{bits}:{units}:1"
    return PaperExperiment(
        table=1,
        key=f"parity-{bits}-{network.lower()}",
        label=f"parity {bits}, {network}",
        problem=f"parity-{bits}",
        method=method,
        settings={"architecture": shape, "iterations": epochs},
        options=NO_EARLY_STOPPING_OPTIONS,
        architecture=shape,
        mse=mse,
    )


def _make_cnn_entry(key: str, label: str, **job: Any) -> PaperExperiment:
    return PaperExperiment(
        table=2,
        key=f"gabor-cnn-{key}",
        label=f"CNN, {label}",
        problem="gabor",
        method="rasid",
        architecture="2:6:2:1",
        mse=TABLE_2_MSE,
        weights=35,
        **job,
    )


def _make_reading_entries(layers: str) -> tuple[PaperExperiment, PaperExperiment]:
    """Return the fixed and the grown entry of one reading."""
    key, label = ("", "") if layers == READINGS[0] else (f"-{layers.replace(':', '-then-')}", f", {layers}")
    fixed_settings = {"layers": layers, "architecture": "2:6:2:1", "iterations": TABLE_2_ITERATIONS}
    return (
        _make_cnn_entry(
            f"fixed{key}", f"fixed{label}", settings=fixed_settings, options=NO_EARLY_STOPPING_OPTIONS
        ),
        _make_cnn_entry(f"grown{key}", f"grown{label}", settings={"layers": layers}),
    )


def _make_ffnn_entry(label: str, shape: str, weights: int, mse: float) -> PaperExperiment:
    return PaperExperiment(
        table=2,
        key=f"gabor-{label.lower()}",
        label=label,
        problem="gabor",
        method="mlp",
        settings={"architecture": shape, "iterations": TABLE_2_ITERATIONS, "output": "linear"},
        options=NO_EARLY_STOPPING_OPTIONS,
        architecture=shape,
        mse=mse,
        weights=weights,
    )


PAPER_EXPERIMENTS = (
    *(_make_parity_entry(bits, "rasid", 1, TABLE_1_EPOCHS[bits], mse) for bits, mse in TABLE_1_MSE.items()),
    _make_parity_entry(5, "mlp", 3, 2000, 0.023),
    _make_parity_entry(6, "mlp", 4, 6000, 0.018),
    _make_parity_entry(7, "mlp", 4, 14000, 0.021),
    *(entry for layers in READINGS for entry in _make_reading_entries(layers)),
    _make_cnn_entry("small", "grown, kept small", options={"max_parameters": PAPER_SHAPE_PARAMETERS}),
    _make_cnn_entry("scaled", "grown, scaled steps", settings={"scaling": "sensitivity"}),
    _make_ffnn_entry("FFNN1", "2:20:1", 81, 3.96e-4),
    _make_ffnn_entry("FFNN2", "2:50:1", 201, 2.27e-4),
)
