"""Turns a trained network's outputs into class probabilities, and scores them."""

from dataclasses import replace

import numpy as np

from rasidnet.engine import elementary
from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.network import SIGMOID, TANH
from rasidnet.engine.outputs import compute_outputs
from rasidnet.engine.task import TrainingResult
from rasidnet.execution.calibration import fit_platt_scaling
from rasidnet.execution.preprocessing import PreprocessedData
from rasidnet.execution.scoring import Scorer
from rasidnet.inference import metrics
from rasidnet.inference.decoding import compute_probabilities, decode_outputs, to_logit_network
from rasidnet.tabular.encoding import Encoding

_MIN_OUTPUT = 1e-15
_MAX_SCORE = 1e6  # keeps the calibration of a diverged network finite


def _add_first_class(values: FloatArray, first: FloatArray) -> FloatArray:
    """Return one column per class. Of two classes, `values` has only the second."""
    return np.hstack([first, values]) if values.shape[1] == 1 else values


def _invert_output_activation(outputs: FloatArray, kind: int) -> FloatArray:
    if kind not in (SIGMOID, TANH) or outputs.shape[1] > 1:
        return outputs
    p = (outputs if kind == SIGMOID else 0.5 + 0.5 * outputs).clip(_MIN_OUTPUT, 1.0 - _MIN_OUTPUT)
    net_inputs: FloatArray = elementary.log(p / (1.0 - p)) * (1.0 if kind == SIGMOID else 0.5)
    return net_inputs


def _compute_scores(result: TrainingResult, scorer: Scorer, is_validation: bool) -> FloatArray:
    """Return the outputs of `to_logit_network`; for validation rows, without having trained on them."""
    if is_validation and result.held_out:
        outputs = result.held_out.outputs[-scorer.rows.row_count :]
        return _invert_output_activation(outputs, result.network.kinds[-1])
    return compute_outputs(to_logit_network(result.network), scorer.rows)


def fit_probability_encoding(data: PreprocessedData, result: TrainingResult) -> Encoding:
    """Return the encoding that decodes the outputs of `to_logit_network` to logits.

    A network that was trained on ARV is calibrated on the validation rows or, without any, the training rows.
    """
    gain, biases = 1.0, np.zeros(result.network.outputs)
    if not result.network.outputs_probabilities:
        scorer = data.validation_scorer or data.train_scorer
        scores = _compute_scores(result, scorer, scorer is data.validation_scorer)
        scores = np.nan_to_num(scores).clip(-_MAX_SCORE, _MAX_SCORE)
        scores = _add_first_class(scores, -scores)
        gain, biases = fit_platt_scaling(scores, scorer.class_indices, scorer.weights, data.class_frequencies)
        if result.network.outputs == 1:  # the second class's logit, less the first's
            gain, biases = 2.0 * gain, biases[1:] - biases[:1]
    pairs = zip(data.encoding.targets, biases.tolist(), strict=True)
    targets = tuple(replace(target, center=bias, scale=gain) for target, bias in pairs)
    return replace(data.encoding, targets=targets, probability_link="softmax")


def _convert_to_probabilities(logits: FloatArray) -> FloatArray:
    return compute_probabilities(_add_first_class(logits, np.zeros_like(logits)), "softmax")


def score_classifier(
    data: PreprocessedData, result: TrainingResult, encoding: Encoding
) -> dict[str, float | None]:
    """Return the run's classification metrics, keyed by the fields of `RunOutput`."""
    network, test = to_logit_network(result.network), data.test_scorer
    train, validation = data.train_scorer, data.validation_scorer
    probabilities = _convert_to_probabilities(train.predict_values(network, encoding))
    scores: dict[str, float | None] = {
        "train_log_loss": metrics.compute_log_loss(probabilities, train.class_indices, train.weights)
    }
    if validation:
        if result.held_out and result.network.outputs_probabilities:
            outputs = result.held_out.outputs[-validation.rows.row_count :]
            probabilities = _add_first_class(outputs, 1.0 - outputs)
        else:
            logits = decode_outputs(_compute_scores(result, validation, True), encoding.targets)
            probabilities = _convert_to_probabilities(logits)
        scores["validation_log_loss"] = metrics.compute_log_loss(
            probabilities, validation.class_indices, validation.weights
        )
    if test and data.baseline:
        probabilities = _convert_to_probabilities(test.predict_values(network, encoding))
        if np.isfinite(probabilities).all():
            test_metrics = metrics.compute_class_metrics(probabilities, test.class_indices, test.weights)
            scores |= {f"test_{name}": value for name, value in vars(test_metrics).items()}
        scores |= {f"baseline_{name}": value for name, value in vars(data.baseline).items() if name != "auc"}
    return scores
