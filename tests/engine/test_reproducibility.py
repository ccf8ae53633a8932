"""One seed gives the same bits on any CPU, compiled or not, for as long as ENGINE_VERSION stays the same.

Run as a module, this prints the fingerprints of the machine and settings that it runs under.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rasidnet
from rasidnet.engine import ENGINE_VERSION
from rasidnet.engine.network import compute_fingerprint
from tests.engine import factories

# Short enough for plain NumPy, yet long enough to grow in width and depth. Each is a method and its settings.
GROWTH = {"iterations": 400, "first_trial": 20, "trial": 20, "min_gain": 0.0, "cr_threshold": 1.0}
ON_PROBLEMS = {
    "gabor": ("rasid", GROWTH),
    "parity-5": ("rasid", {"direction": "step", "iterations": 200}),
    "parity-6": ("hybrid", {}),
    "hwang-additive": ("mlp", {"architecture": "2:4:3:1", "iterations": 30}),
    "hwang-complicated": ("correlation", {"max_units": 3, "pool": 2, "epochs": 8}),
}
ON_TWO_OUTPUTS = {
    "mixed layers": ("rasid", GROWTH | {"layers": "sigmoid:product", "scaling": "sensitivity"}),
    "tanh products": ("rasid", GROWTH | {"layers": "tanh:tanh-product", "iterations": 200}),
    "sigmoid mlp": (
        "mlp",
        {"hidden": "sigmoid", "output": "tanh", "architecture": "n:3:n", "iterations": 50},
    ),
    "blend": ("hybrid", {"effort": 0.002, "lean": 1, "laws": False}),
    "s1": ("correlation", {"objective": "s1", "pruning": "stepwise", "output": "tanh", "max_units": 2}),
    "searched": ("correlation", {"optimiser": "rasid", "pruning": "threshold", "max_units": 2, "epochs": 3}),
}

# If these change, stored jobs no longer repeat: raise ENGINE_VERSION, and put the new ones under its number.
GOLDEN = {
    2: {
        "gabor": "8f5d31ec9ebb70f1",
        "parity-5": "c81743ab1dcb885d",
        "parity-6": "e34468e80ebcf028",
        "hwang-additive": "6fe5201d60176e04",
        "hwang-complicated": "22cd9adf1a1d4109",
        "mixed layers": "0330d5773e2d21c6",
        "tanh products": "6ac2c17685505562",
        "sigmoid mlp": "831926037935c082",
        "blend": "5dbbc7cbcfed37eb",
        "classes": "e5ae36bde038cf4b",
        "s1": "43cd218c91dac1fa",
        "searched": "58b0286331dbb98a",
    },
}


def compute_fingerprints():
    fingerprints = {
        problem: rasidnet.train(problem, seed=7, method=method, settings=settings).run.fingerprint
        for problem, (method, settings) in ON_PROBLEMS.items()
    }
    train, validation = (
        factories.make_regression_data(40, outputs=2, noise=0.1, seed=seed, idle_inputs=1) for seed in (0, 1)
    )
    for name, (method, settings) in ON_TWO_OUTPUTS.items():
        fingerprints[name] = compute_fingerprint(
            factories.train_method(
                method, factories.make_problem(*train, validation), 7, **settings
            ).network.to_bytes()
        )
    x, y = train  # discrete inputs and three classes
    task = factories.make_problem(x.round(), np.eye(3)[(y[:, 0] > 0) * (1 + (y[:, 1] > 0))], class_count=3)
    result = factories.train_method("hybrid", task, 7, effort=0.001, output="sigmoid")
    return fingerprints | {"classes": compute_fingerprint(result.network.to_bytes())}


def test_fingerprints_match_golden_values():
    assert compute_fingerprints() == GOLDEN[ENGINE_VERSION]


@pytest.mark.parametrize(
    "environment",
    [
        {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "OPENBLAS_CORETYPE": "Nehalem"},
        {"NUMBA_DISABLE_JIT": "1"},
    ],
    ids=["another CPU", "NumPy alone"],
)
@pytest.mark.integration
def test_fingerprints_are_independent_of_cpu_and_jit(environment):
    command, root = [sys.executable, "-m", "tests.engine.test_reproducibility"], Path(__file__).parents[2]
    process = subprocess.run(command, cwd=root, env=os.environ | environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert json.loads(process.stdout) == GOLDEN[ENGINE_VERSION]


if __name__ == "__main__":
    print(json.dumps(compute_fingerprints(), indent=4))
