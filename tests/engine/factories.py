"""Small training problems, and a function that runs a method on one."""

import importlib

import numpy as np

from rasidnet.engine import streams
from rasidnet.engine.elementary import sin_turns
from rasidnet.engine.kernels.tiled_data import make_tiled_data
from rasidnet.engine.methods import BUILT_IN
from rasidnet.engine.task import TrainingProblem
from rasidnet.engine.training import Training


def make_regression_data(rows=100, outputs=1, noise=0.0, seed=0, idle_inputs=0):
    """Smooth targets of the first two inputs, roughly standardised, and bit-identical on every machine."""
    rng = streams.stream(seed, "test")
    x = streams.uniform(rng, rows * (2 + idle_inputs), -1.5, 1.5).reshape(rows, -1)
    a, b = x.T[:2]
    y = np.column_stack([sin_turns(a / 4) + 0.6 * a * b, b * b - 0.75 + 0.8 * a][:outputs])
    return x, y + noise * streams.normal(rng, y.size).reshape(y.shape)


def make_problem(x, y, validation=None, **limits):
    return TrainingProblem(
        train=make_tiled_data(x, y), validation=validation and make_tiled_data(*validation), **limits
    )


def load_method(name):
    return importlib.import_module(BUILT_IN[name]).METHOD


def train_method(name, task, seed=0, heartbeat=None, **settings):
    method, training = load_method(name), Training(task, seed, heartbeat)
    with np.errstate(all="ignore"):
        return training.build_result(*method.train(training, method.settings(**settings)))
