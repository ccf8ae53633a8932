"""Other trainers of small networks, each stopping as soon as its training ARV reaches the goal.

A trainer takes x, y, the goal's mean squared error, a seed and its settings. It returns its number of
parameters and a function that predicts.
"""

import contextlib
import ctypes
import ctypes.util
import warnings
from collections.abc import Callable

import numpy as np
from scipy.optimize import least_squares
from sklearn.model_selection import ParameterGrid
from sklearn.neural_network import MLPRegressor

with warnings.catch_warnings(action="ignore"):
    import cma

Trained = tuple[int, Callable[[np.ndarray], np.ndarray]]


class _GoalReached(Exception):
    pass


class _Mlp:
    """One layer of tanh units and a linear output. `compute_errors` raises once the goal is met."""

    def __init__(self, x: np.ndarray, y: np.ndarray, goal: float, seed: int, hidden: int, spread: float):
        self.x, self.y, self.hidden = np.column_stack((x, np.ones(len(x)))), y, hidden
        self.squares, self.inner = goal * len(y), hidden * self.x.shape[1]
        self.w = np.random.default_rng(seed).normal(0.0, spread, self.inner + hidden + 1)
        self.w[self.inner :] *= 0.1
        self.derivatives = np.ones((len(self.w), len(x)))

    def compute_errors(self, w: np.ndarray) -> np.ndarray:
        self.w = w.copy()
        self.h = np.tanh(w[: self.inner].reshape(self.hidden, -1) @ self.x.T)
        errors = w[self.inner : -1] @ self.h + w[-1] - self.y
        if errors @ errors <= self.squares:
            raise _GoalReached
        return errors

    def compute_jacobian(self, w: np.ndarray) -> np.ndarray:
        if not np.array_equal(w, self.w):
            self.compute_errors(w)
        delta = (1.0 - self.h * self.h) * w[self.inner : -1, None]
        np.multiply(
            delta[:, None], self.x.T, out=self.derivatives[: self.inner].reshape(self.hidden, -1, len(self.x))
        )
        self.derivatives[self.inner : -1] = self.h
        return self.derivatives.T.copy()

    def get_result(self) -> Trained:
        inner, outer = self.w[: self.inner].reshape(self.hidden, -1), self.w[self.inner :]
        return len(self.w), lambda x: np.tanh(x @ inner[:, :-1].T + inner[:, -1]) @ outer[:-1] + outer[-1]


def train_with_scipy(x, y, goal, seed, hidden, spread, method, budget) -> Trained:
    mlp = _Mlp(x, y, goal, seed, hidden, spread)
    with contextlib.suppress(_GoalReached):
        least_squares(
            mlp.compute_errors, mlp.w, mlp.compute_jacobian, method=method, max_nfev=budget, x_scale=1.0
        )
    return mlp.get_result()


def train_with_cma_es(x, y, goal, seed, hidden, sigma, budget) -> Trained:
    mlp = _Mlp(x, y, goal, seed, hidden, 1.0)
    search = cma.CMAEvolutionStrategy(mlp.w, sigma, {"seed": seed + 1, "verbose": -9, "maxfevals": budget})
    with contextlib.suppress(_GoalReached):
        search.optimize(lambda w: float(np.square(mlp.compute_errors(w)).sum()))
    return mlp.get_result()


def train_with_sklearn(x, y, goal, seed, hidden, budget) -> Trained:
    class Stopping(MLPRegressor):
        def _loss_grad_lbfgs(self, *arguments):
            loss, gradient = super()._loss_grad_lbfgs(*arguments)
            if 2.0 * loss <= goal:  # its loss is half the mean squared error
                raise _GoalReached
            return loss, gradient

    model = Stopping(hidden_layer_sizes=(hidden,), activation="tanh", solver="lbfgs", random_state=seed)
    with contextlib.suppress(_GoalReached):
        model.set_params(alpha=0.0, tol=0.0, max_iter=budget).fit(x, y)
    return sum(part.size for part in model.coefs_ + model.intercepts_), model.predict


def train_with_fann(x, y, goal, seed, hidden, groups) -> Trained:
    """Cascade-correlation from FANN's C library, which seeds itself."""
    fann, pointer = ctypes.CDLL(ctypes.util.find_library("doublefann")), ctypes.c_void_p
    fann.fann_create_shortcut_array.restype = fann.fann_create_train.restype = pointer
    fann.fann_run.restype = ctypes.POINTER(ctypes.c_double)

    class Data(ctypes.Structure):  # struct fann_train_data
        _fields_ = (
            *(("errno", ctypes.c_int), ("log", pointer), ("message", pointer), ("sizes", ctypes.c_uint * 3)),
            *(("input", ctypes.POINTER(pointer)), ("output", ctypes.POINTER(pointer))),
        )

    net = pointer(fann.fann_create_shortcut_array(2, (ctypes.c_uint * 2)(x.shape[1], 1)))
    data = pointer(fann.fann_create_train(len(x), x.shape[1], 1))
    fields = ctypes.cast(data, ctypes.POINTER(Data)).contents
    for rows, values in (fields.input, x), (fields.output, y):
        ctypes.memmove(rows[0], values.tobytes(), values.nbytes)
    fann.fann_set_activation_function_output(net, 0)  # linear
    fann.fann_set_train_error_function(net, 0)  # linear
    fann.fann_set_cascade_num_candidate_groups(net, groups)
    fann.fann_cascadetrain_on_data(net, data, hidden, 0, ctypes.c_float(goal))
    fann.fann_destroy_train(data)

    def predict_rows(rows: np.ndarray) -> np.ndarray:
        return np.array([fann.fann_run(net, row.tobytes())[0] for row in rows])

    return fann.fann_get_total_connections(net), predict_rows


def _build_grid(**values: list) -> list[dict]:
    return list(ParameterGrid(values))


# Each trainer with the settings to search. On two inputs, 8 units are the most that 35 parameters allow.
PEERS = {
    "SciPy least_squares": (
        train_with_scipy,
        _build_grid(hidden=[6, 7, 8], spread=[0.5, 1.0, 1.5], method=["lm", "trf"], budget=[50, 200]),
    ),
    "scikit-learn L-BFGS": (train_with_sklearn, _build_grid(hidden=[6, 8], budget=[500, 2000])),
    "CMA-ES": (train_with_cma_es, _build_grid(hidden=[8], sigma=[0.1, 0.5], budget=[50_000])),
}
if ctypes.util.find_library("doublefann"):
    PEERS["FANN cascade"] = train_with_fann, _build_grid(hidden=[5, 40], groups=[1, 2])
