"""From a model's linear outputs to predicted values and class probabilities.

Exponentials come from the engine, so that the results have the same bits on every CPU.
"""

from collections.abc import Sequence

import numpy as np

from rasidnet.engine import elementary
from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.network import LINEAR, SIGMOID, SOFTMAX, TANH, Network
from rasidnet.engine.outputs import with_output_kind
from rasidnet.tabular.encoding import SCORE_FLOOR, ProbabilityLink, Target, TargetLink


def apply_target_link(values: FloatArray, link: TargetLink, minimum: float | None) -> FloatArray:
    """Return `values`, exponentiated if `link` is "exp", and raised to `minimum` if there is one."""
    linked: FloatArray = elementary.exp(values) if link == "exp" else values
    return linked if minimum is None else np.maximum(linked, minimum)


def decode_outputs(outputs: FloatArray, targets: Sequence[Target]) -> FloatArray:
    """Return one network's `outputs`, of shape (rows, targets), in the units of `targets`."""
    pairs = zip(targets, outputs.T, strict=True)
    return np.array(
        [apply_target_link(t.center + t.scale * output, t.link, t.minimum) for t, output in pairs]
    ).T


def to_logit_network(network: Network) -> Network:
    """Return the part of a classifier's `network` whose outputs the logits are linear in.

    The output activation is removed, except from several sigmoidal outputs. Each of those was trained against
    all other classes, so their net inputs are not on one scale.
    """
    is_single_sigmoid = network.outputs == 1 and network.kinds[-1] in (SIGMOID, TANH)
    return with_output_kind(network, LINEAR) if is_single_sigmoid or network.kinds[-1] == SOFTMAX else network


def compute_probabilities(scores: FloatArray, link: ProbabilityLink) -> FloatArray:
    """Return the probabilities for `scores`. Both have the shape (rows, classes)."""
    if link == "softmax":
        by_class = np.ascontiguousarray(scores.T)
        weights = elementary.exp(by_class - by_class.max(axis=0))
        return np.asarray(weights / np.add.accumulate(weights)[-1]).T
    weights = np.maximum(scores, 0.0) + SCORE_FLOOR
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
