"""Golden fingerprints of `hybrid`, on cases that together reach each branch of its search.

Run as a module, this prints the current fingerprints.
"""

import json

import numpy as np
import pytest

import rasidnet
from rasidnet.engine import ENGINE_VERSION, streams
from rasidnet.engine.elementary import sin_turns


def make_table(row_count, input_count, noise, class_count=0):
    """Return columns x0, x1, ... and y, which depends on at most five of them. The bits are portable."""
    rng = streams.stream(row_count, "test")
    x = streams.uniform(rng, row_count * input_count, -1.5, 1.5).reshape(input_count, row_count)
    a, b, c, d, e = (x[index % input_count] for index in range(5))
    y = sin_turns(a / 3) + 0.6 * b * c + 0.5 * np.abs(d) + 0.3 * e + noise * streams.normal(rng, row_count)
    if class_count:
        edges = np.sort(y)[np.arange(1, class_count) * row_count // class_count]
        y = np.array([f"class {index}" for index in np.searchsorted(edges, y)])
    return {f"x{index}": column for index, column in enumerate(x)} | {"y": y}


# Name: (problem name or arguments of make_table, job options).
CASES = {
    "goal": ("gabor", {}),
    "goal, products": ("gabor", {"settings": {"units": "product"}}),
    "goal, sigmoids": ("gabor", {"settings": {"units": "sigmoid"}}),
    "goal, parity": ("parity-7", {}),
    "goal after restarts": ("hwang-harmonic", {"goal": 1e-4}),
    "unreachable goal": ((200, 3, 0.3), {"goal": 1e-3, "settings": {"effort": 0.02}}),
    "goal, sampled rows": ((1500, 3, 0.02), {"goal": 0.01, "settings": {"sample": 256}}),
    "no goal": ("hwang-complicated", {"goal": "none"}),
    "no goal, products": ((300, 4, 0.05), {"settings": {"units": "product"}}),
    "noisy table": ((400, 5, 0.5), {}),
    "few rows": ((60, 5, 0.2), {}),
    "many rows": ((1500, 6, 0.1), {}),
    "two classes": ((400, 4, 0.2, 2), {}),
    "four classes": ((500, 5, 0.1, 4), {}),
    "16 inputs": ((500, 16, 0.1), {}),
    "40 inputs": ((300, 40, 0.2), {}),
    "sampled rows": ((3000, 4, 0.1), {"settings": {"sample": 512}}),
}

GOLDEN = {
    2: {
        "goal": "9bec8c1f7998d953",
        "goal, products": "c4a9847ca2373088",
        "goal, sigmoids": "b74e0c27ca6cf5d5",
        "goal, parity": "93683f2eea60fe4c",
        "goal after restarts": "575b293d6c633626",
        "unreachable goal": "b3480f180f032d84",
        "goal, sampled rows": "8afe348b8c5612bf",
        "no goal": "9e2451b2ad42013a",
        "no goal, products": "cfbb6946a31c8d88",
        "noisy table": "052abc36b3a36bc3",
        "few rows": "dc10c8348cb199c9",
        "many rows": "0e6c7534a86c9ee8",
        "two classes": "deafbb4060a593b4",
        "four classes": "1bcf422bffd7ee19",
        "16 inputs": "0b7a43281ffbb970",
        "40 inputs": "5b5ed757caab67fa",
        "sampled rows": "4005e6656bd254b4",
    },
}


def compute_fingerprint(name):
    problem, options = CASES[name]
    if not isinstance(problem, str):
        problem, options = make_table(*problem), options | {"target": "y"}
    options = options | {"settings": options.get("settings", {}) | {"laws": False}}
    return rasidnet.train(problem, seed=7, method="hybrid", **options).run.fingerprint


@pytest.mark.parametrize("name", CASES)
def test_hybrid_fingerprint_matches_golden_value(name):
    assert compute_fingerprint(name) == GOLDEN[ENGINE_VERSION][name]


if __name__ == "__main__":
    print(json.dumps({name: compute_fingerprint(name) for name in CASES}, indent=4))
