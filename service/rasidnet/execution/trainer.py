"""Trains and scores one run of a job. Workers, local pools and in-process training all use it."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rasidnet import method_registry
from rasidnet.engine.kernels.compilation import get_cpu_seconds
from rasidnet.engine.method import Settings
from rasidnet.engine.network import compute_fingerprint, from_bytes
from rasidnet.engine.trace import TraceRecorder
from rasidnet.engine.training import Training
from rasidnet.execution.classification import fit_probability_encoding, score_classifier
from rasidnet.execution.preprocessing import PreprocessedData, preprocess_split
from rasidnet.execution.skewed_targets import (
    FittedRun,
    bound_targets,
    select_better_run,
    should_try_logarithm,
    take_logarithm,
)
from rasidnet.inference.decoding import decode_outputs
from rasidnet.inference.held_out_predictions import RowPredictions
from rasidnet.problems.job_data import JobData
from rasidnet.store.records import Job, RunOutput, Variant
from rasidnet.tabular.encoding import Encoding


class UnscoredRun(NamedTuple):
    """The result of `Trainer.fit_run`."""

    data: PreprocessedData
    run: FittedRun
    seed: int
    cpu_seconds: float


def _drop_non_finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


@functools.lru_cache  # short runs end with few distinct topologies
def _describe_topology(packed_topology: bytes, parameter_count: int) -> tuple[str, int]:
    """Return the architecture and the number of product units. `packed_topology` lacks the weights."""
    network = from_bytes(packed_topology + bytes(8 * parameter_count))
    return network.format_architecture(), network.product_units


def _fix_constant_targets(data: PreprocessedData, run: FittedRun) -> FittedRun:
    """Make a constant target's prediction independent of the network."""
    if not data.constant_target_indices:
        return run
    targets = list(run.encoding.targets)
    for index in data.constant_target_indices:
        targets[index] = replace(targets[index], center=float(data.actual[0, index]), scale=0.0)
    return FittedRun(run.result, replace(run.encoding, targets=tuple(targets)))


def _pack_held_out_predictions(run: FittedRun) -> bytes | None:
    held_out = run.result.held_out
    if held_out is None or run.encoding.classes:
        return None
    return RowPredictions(
        held_out.row_indices, decode_outputs(held_out.outputs, run.encoding.targets)
    ).to_bytes()


class Trainer:
    def __init__(self, job: Job, data: JobData) -> None:
        method_registry.check_code_version(job)
        self.job, self.data = job, data
        self._settings: dict[str, Settings] = {}
        # Keyed by the output activation, which determines the target scaling, and by the input scaling.
        self._preprocessed_by_scaling: dict[tuple[str, str], PreprocessedData] = {}

    def _get_preprocessed_data(self, settings: Settings, seed: int) -> PreprocessedData:
        key = settings.output, settings.input_scaling
        if key in self._preprocessed_by_scaling:
            return self._preprocessed_by_scaling[key]
        protocol = self.data.protocol
        preprocessed = preprocess_split(
            self.data.get_split(seed),
            settings.output,
            self.job.goal,
            protocol.max_parameters,
            settings.input_scaling,
        )
        if not protocol.resplit:
            self._preprocessed_by_scaling[key] = preprocessed
        return preprocessed

    @np.errstate(all="ignore")  # overflow is a rejected step
    def train(
        self,
        variant: Variant,
        seed: int,
        heartbeat: Callable[[], None] | None = None,
        recorder: TraceRecorder | None = None,
    ) -> tuple[RunOutput, Encoding]:
        """Return the run, and the split's encoding, to which its `encoding_overrides` apply."""
        unscored = self.fit_run(variant, seed, heartbeat, recorder)
        return score_run(unscored), unscored.data.encoding

    def fit_run(
        self,
        variant: Variant,
        seed: int,
        heartbeat: Callable[[], None] | None = None,
        recorder: TraceRecorder | None = None,
    ) -> UnscoredRun:
        """The first half of `train`, whose `np.errstate` the caller must set. `score_run` is the second."""
        method = method_registry.load_method(variant.method)
        if variant.name not in self._settings:
            self._settings[variant.name] = method.settings.model_validate(variant.settings)
        settings = self._settings[variant.name]
        data = self._get_preprocessed_data(settings, seed)

        def train_network(data: PreprocessedData, recorder: TraceRecorder | None) -> FittedRun:
            training = Training(data.task, seed, heartbeat, recorder)
            return FittedRun(training.build_result(*method.train(training, settings)), data.encoding)

        started = get_cpu_seconds()
        run = train_network(data, recorder)
        if data.encoding.classes:
            run = FittedRun(run.result, fit_probability_encoding(data, run.result))
        elif self.data.table is not None:  # a built-in problem is scored as in its paper
            run = bound_targets(data, _fix_constant_targets(data, run))
            if should_try_logarithm(data, run):
                log_data = preprocess_split(
                    take_logarithm(data.split),
                    settings.output,
                    None,
                    data.task.max_parameters,
                    settings.input_scaling,
                )
                # Like the history, the trace covers the fit in the target's own units.
                # A law's outputs are never decoded, so it cannot model the logarithm.
                log_data = replace(log_data, task=replace(log_data.task, get_unscaled_data=None))
                run = select_better_run(data, run, train_network(log_data, None))
        return UnscoredRun(data, run, seed, get_cpu_seconds() - started)


def score_run(unscored: UnscoredRun) -> RunOutput:
    """Compute the run's metrics, and pack it for storage. A non-finite metric becomes None."""
    (data, run, seed, fit_seconds), started = unscored, get_cpu_seconds()
    result, network, train, test = run.result, run.result.network, data.train_scorer, data.test_scorer
    # The ARV of a classifier is that of its scores, before they are calibrated.
    encoding = data.encoding if data.encoding.classes else run.encoding
    if len(train.variances) == 1:
        train_mse = result.train_arv * train.variances[0]
    else:
        train_mse = train.score_network(network, encoding)[1]
    test_arv, test_mse = test.score_network(network, encoding) if test else (None, None)
    packed, parameter_count = network.to_bytes(), network.parameters
    architecture, product_units = _describe_topology(packed[: -8 * parameter_count], parameter_count)
    class_scores = score_classifier(data, result, run.encoding) if encoding.classes else {}
    output = RunOutput(
        outcome=result.outcome.value,
        seed=seed,
        train_arv=_drop_non_finite(result.train_arv),
        train_mse=_drop_non_finite(train_mse),
        validation_arv=_drop_non_finite(result.validation_arv),
        test_arv=_drop_non_finite(test_arv),
        test_mse=_drop_non_finite(test_mse),
        test_accuracy=None,
        parameters=parameter_count,
        architecture=architecture,
        product_units=product_units,
        iterations=result.iterations,
        evaluations=result.evaluations,
        fingerprint=compute_fingerprint(packed),
        network=packed,
        history=result.history.tobytes(),
        encoding_overrides=data.encoding.format_overrides(run.encoding),
        held_out_predictions=_pack_held_out_predictions(run),
        cpu_seconds=fit_seconds + get_cpu_seconds() - started,
    )
    scores: dict[str, Any] = {name: _drop_non_finite(value) for name, value in class_scores.items()}
    return output._replace(**scores) if scores else output
