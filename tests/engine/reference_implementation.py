"""The network equations in plain NumPy, and random networks for comparing the engine with them."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

from rasidnet.engine.network import (
    BARE_PRODUCT,
    KIND_NAMES,
    LINEAR,
    PRODUCT,
    PRODUCT_KINDS,
    SIGMOID,
    TANH,
    TANH_PRODUCT,
    Unit,
    assemble,
)

seeds = st.integers(0, 2**32 - 1)
quick = settings(derandomize=True, deadline=None, database=None, max_examples=60)


def predict(network, x, weights=None):
    """(rows, outputs) for x (rows, inputs). Complex weights work too."""
    weights = network.weights if weights is None else weights
    h = list(x.T)
    for kind, start, end in zip(network.kinds, network.starts, network.starts[1:], strict=False):
        sources = [source for source in network.sources[start:end] if source >= 0]
        w, extra = np.split(weights[start:end], [len(sources)])
        source_values = np.reshape([h[source] for source in sources], (len(sources), len(x))).T
        match KIND_NAMES[kind]:
            case "linear":
                h.append(source_values @ w + extra[0])
            case "sigmoid":
                h.append(1 / (1 + np.exp(-(source_values @ w + extra[0]))))
            case "tanh":
                h.append(np.tanh(source_values @ w + extra[0]))
            case "product":
                h.append(extra[0] * np.prod(source_values - w, axis=1) + extra[1])
            case "tanh_product":
                h.append(np.tanh(extra[0] * np.prod(source_values - w, axis=1) + extra[1]))
            case "bare_product":
                h.append(np.prod(source_values - w, axis=1))
    return np.column_stack(h[-network.outputs :])


def arv(network, x, y, weights=None):
    """Eq. 11, averaged over the targets."""
    squares = ((predict(network, x, weights) - y) ** 2).mean(axis=0)
    return (squares / np.where(y.var(axis=0) > 0, y.var(axis=0), 1)).mean()


def gradient(network, x, y):
    """Of the ARV, by complex-step differences, which are exact to rounding."""
    perturbations = 1e-30j * np.eye(network.parameters)
    return np.array(
        [arv(network, x, y, network.weights + perturbation).imag / 1e-30 for perturbation in perturbations]
    )


def make_random_network(seed, inputs=None, outputs=None):
    """Every kind of unit, with sparse fan-in (sometimes none), skipped layers and up to three outputs."""
    rng = np.random.default_rng(seed)
    inputs, outputs, hidden = inputs or rng.integers(1, 6), outputs or rng.integers(1, 4), rng.integers(0, 8)
    units = []
    for u in range(hidden + outputs):
        kinds = [LINEAR, SIGMOID, TANH, *PRODUCT_KINDS] if u < hidden else [LINEAR, SIGMOID, TANH]
        kind, signal_count = int(rng.choice(kinds)), inputs + min(u, hidden)
        max_fan_in = min(signal_count, 3) if kind in PRODUCT_KINDS else signal_count
        sources = rng.permutation(signal_count)[
            : rng.integers(1, max_fan_in + 1) if rng.random() < 0.95 else 0
        ]
        extra = {PRODUCT: 2, TANH_PRODUCT: 2, BARE_PRODUCT: 0}.get(kind, 1)
        units.append(Unit(kind, sources.tolist(), rng.uniform(-0.8, 0.8, len(sources) + extra).tolist()))
    return assemble(int(inputs), int(outputs), units)


def make_random_case(seed):
    """(network, x, y), with a row count on either side of a tile boundary."""
    network, rng = make_random_network(seed), np.random.default_rng([seed, 1])
    rows = rng.choice([2, 5, 31, 32, 33, 64, 100])
    return network, rng.uniform(-1, 1, (rows, network.inputs)), rng.normal(size=(rows, network.outputs))
