"""A small run with a known fingerprint, which shows that this process computes what other machines do."""

import numpy as np

from rasidnet.engine import network as networks
from rasidnet.engine.kernels import propagation
from rasidnet.engine.kernels.tiled_data import make_tiled_data

# tests/execution/test_self_test.py fails when a change to the forward pass makes this value obsolete.
EXPECTED_FINGERPRINT = "639c55834a57c2d7"
_ITERATION_COUNT = 40


def compute_self_test_fingerprint() -> str:
    """Train a fixed network by coordinate search, which needs only the kernel that every run uses."""
    x = np.array([[row % 7 / 3 - 1, row % 5 / 2 - 1] for row in range(35)])
    rows = make_tiled_data(x, x[:, :1] * x[:, 1:])
    units = [
        networks.Unit(networks.SIGMOID, [0, 1], [0.7, -1.3, 0.1]),
        networks.Unit(networks.TANH, [0, 1], [-0.4, 0.9, 0.3]),
        networks.Unit(networks.PRODUCT, [2, 3], [0.2, -0.1, 1.1, 0.05]),
        networks.Unit(networks.LINEAR, [2, 3, 4], [0.3, -0.2, 0.6, 0.1]),
    ]
    network = networks.assemble(2, 1, units)
    arv = propagation.compute_arv(network, rows)
    for iteration in range(_ITERATION_COUNT):
        weights = network.weights.copy()
        # The step depends on the ARV, so an error in any bit of it changes the weights.
        weights[iteration % len(weights)] += arv / (-8 if iteration % 3 else 8)
        candidate = network._replace(weights=weights)
        if (candidate_arv := propagation.compute_arv(candidate, rows)) < arv:
            network, arv = candidate, candidate_arv
    return networks.compute_fingerprint(network.to_bytes())


def run_self_test() -> str | None:
    """Return None if the self-test passes, and otherwise a message with the cause and the remedy."""
    try:
        fingerprint = compute_self_test_fingerprint()
    except Exception as error:
        cause = f"it raised {type(error).__name__}: {error}"
    else:
        if fingerprint == EXPECTED_FINGERPRINT:
            return None
        cause = f"its fingerprint is {fingerprint}, expected {EXPECTED_FINGERPRINT}"
    return f"The self-test failed on this machine: {cause}. Reinstall rasidnet and delete its kernel cache."
