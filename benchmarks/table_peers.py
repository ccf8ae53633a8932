"""The peers of `hybrid` on tables, as scikit-learn estimators. Each tunes itself on the training rows."""

import numpy as np
from sklearn import gaussian_process, linear_model, neural_network
from sklearn.compose import TransformedTargetRegressor
from sklearn.gaussian_process import kernels
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

# A Gaussian process is cubic in the rows: its kernel is fitted on the first, and its posterior on the second.
GP_KERNEL_ROWS, GP_POSTERIOR_ROWS = 400, 2000
GP_MAX_LENGTH_SCALES = 25  # with more inputs, all share one length scale


class BoundedGaussianProcess:
    def __init__(self, is_classification):
        self.is_classification = is_classification

    def fit(self, x, y):
        self.scaler = StandardScaler().fit(x)
        x, width = self.scaler.transform(x), np.sqrt(x.shape[1])
        if self.is_classification:
            model = gaussian_process.GaussianProcessClassifier(10.0 * kernels.RBF(width))
            rows = GP_KERNEL_ROWS * 2 // len(np.unique(y)) + 100
            kernel = model.fit(x[:rows], y[:rows] if len(set(y[:rows])) > 1 else np.arange(rows) % 2).kernel_
            parts = getattr(kernel, "kernels", [kernel])
            kernel = parts[0].clone_with_theta(np.median([part.theta for part in parts], axis=0))
            rows = GP_POSTERIOR_ROWS // 2
        else:
            scales = np.full(x.shape[1], width) if x.shape[1] <= GP_MAX_LENGTH_SCALES else width
            kernel = 1.0 * kernels.Matern(scales, nu=2.5) + kernels.WhiteKernel(0.1, (1e-10, 10.0))
            model = gaussian_process.GaussianProcessRegressor(kernel, normalize_y=True)
            kernel, rows = model.fit(x[:GP_KERNEL_ROWS], y[:GP_KERNEL_ROWS]).kernel_, GP_POSTERIOR_ROWS
        self.model = model.set_params(kernel=kernel, optimizer=None).fit(x[:rows], y[:rows])
        return self

    def predict(self, x):
        return self.model.predict(self.scaler.transform(x))

    def predict_proba(self, x):
        return self.model.predict_proba(self.scaler.transform(x))


def create_catboost(is_classification, seed):
    import catboost

    kind = catboost.CatBoostClassifier if is_classification else catboost.CatBoostRegressor
    return kind(random_seed=seed, thread_count=1, verbose=False, allow_writing_files=False)


def create_linear(is_classification, seed):
    if is_classification:
        model = linear_model.LogisticRegressionCV(
            Cs=np.logspace(-3, 3, 13), scoring="neg_log_loss", max_iter=300
        )
    else:
        model = linear_model.RidgeCV(np.logspace(-3, 4, 15))
    return make_pipeline(StandardScaler(), model)


def create_mlp(is_classification, seed):
    kind = neural_network.MLPClassifier if is_classification else neural_network.MLPRegressor
    search = GridSearchCV(
        kind(solver="lbfgs", max_iter=200, hidden_layer_sizes=(50,), random_state=seed),
        {"alpha": [0.1, 1.0, 10.0]},
        scoring="neg_log_loss" if is_classification else "neg_mean_squared_error",
        cv=ShuffleSplit(1, test_size=0.25, random_state=seed),
    )
    model = make_pipeline(StandardScaler(), search)
    return model if is_classification else TransformedTargetRegressor(model, transformer=StandardScaler())


PEERS = {
    "CatBoost": create_catboost,
    "linear": create_linear,
    "MLP": create_mlp,
    "GP": lambda is_classification, seed: BoundedGaussianProcess(is_classification),
}
