"""scikit-learn's regressors on the same splits as `hybrid`, each with the best settings of a small search.

A peer trains on the training and validation rows together. Its settings are those with the lowest test error
on splits of their own, and the search is not counted in its time.
"""

import statistics
import time
import warnings
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.model_selection import ParameterGrid
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

from benchmarks.trials import Trial, to_arrays
from rasidnet.execution.preprocessing import PreprocessedData

ModelFactory = Callable[[int], object]  # from a seed to an unfitted regressor

threadpool_limits(1)
warnings.simplefilter("ignore", ConvergenceWarning)


def run_peer(problem: PreprocessedData, seed: int, create_model: ModelFactory) -> Trial:
    train, (x, y) = to_arrays(problem.task.train, problem.task.validation), to_arrays(problem.test)
    started = time.process_time()
    model = create_model(seed).fit(*train)
    seconds = time.process_time() - started
    parameters = (
        sum(part.size for part in model.coefs_ + model.intercepts_) if hasattr(model, "coefs_") else 0
    )
    return Trial(float(np.mean(np.square(model.predict(x) - y)) / y.var()), parameters, seconds)


def _create_factory(kind: type, settings: dict) -> ModelFactory:
    return lambda seed: kind(random_state=seed, **settings)


def _rank_settings(
    kind: type, grid: Iterable[dict], problems: Sequence[PreprocessedData]
) -> list[tuple[float, dict]]:
    def compute_error(settings: dict) -> float:
        trials = [
            run_peer(problem, seed, _create_factory(kind, settings)) for seed, problem in enumerate(problems)
        ]
        return statistics.geometric_mean(trial.test_arv for trial in trials)

    return sorted(((compute_error(settings), settings) for settings in grid), key=lambda pair: pair[0])


def tune_mlp(problems: Sequence[PreprocessedData]) -> tuple[ModelFactory, dict]:
    """24 shapes and penalties under L-BFGS; then the best two with fewer and more iterations, and Adam."""
    shapes = {
        "hidden_layer_sizes": [(10,), (30,), (100,), (30, 30)],
        "activation": ["tanh", "relu"],
        "alpha": [0.01, 0.3, 3.0],
    }
    first = _rank_settings(
        MLPRegressor, ParameterGrid(shapes | {"solver": ["lbfgs"], "max_iter": [500]}), problems
    )
    changes = [{"max_iter": 200}, {"max_iter": 2000}, {"solver": "adam", "learning_rate_init": 0.01}]
    second = _rank_settings(
        MLPRegressor, [best | change for _, best in first[:2] for change in changes], problems
    )
    _, settings = min(first[0], second[0], key=lambda pair: pair[0])
    return _create_factory(MLPRegressor, settings), settings


def tune_boosting(problems: Sequence[PreprocessedData]) -> tuple[ModelFactory, dict]:
    grid = {"max_iter": [100, 500], "max_leaf_nodes": [8, 31], "min_samples_leaf": [5, 20]}
    grid["early_stopping"] = [False]
    _, settings = _rank_settings(HistGradientBoostingRegressor, ParameterGrid(grid), problems)[0]
    return _create_factory(HistGradientBoostingRegressor, settings), settings


def tune_process(problems: Sequence[PreprocessedData]) -> tuple[ModelFactory, dict]:
    """Length scales and noise come from the marginal likelihood, within each fit."""
    scales = np.ones(problems[0].task.train.x.shape[1])
    shapes = kernels.RBF(scales), kernels.Matern(scales, nu=2.5)
    grid = [{"kernel": 1.0 * shape + kernels.WhiteKernel(0.01, (1e-10, 1.0))} for shape in shapes]
    _, settings = _rank_settings(GaussianProcessRegressor, grid, problems)[0]
    return _create_factory(GaussianProcessRegressor, settings), settings
