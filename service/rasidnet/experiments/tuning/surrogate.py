"""A Gaussian process that predicts a candidate's mean loss from the runs of all candidates."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern

from rasidnet.engine.arrays import FloatArray
from rasidnet.experiments.tuning.objectives import Objective, RoundResults, compute_losses
from rasidnet.experiments.tuning.search_space import Candidate, Dimension

# Variances are relative to that of the losses of all runs.
PRIOR_LENGTH_SCALE, PRIOR_SIGNAL_VARIANCE = 0.5, 0.7  # medians of log-normal priors
PRIOR_LOG_DEVIATION = 0.7
CANDIDATE_VARIANCE = 0.02  # what a smooth function cannot explain
# If this were fitted, bad seeds could explain a round of bad candidates, and the search would stay there.
ROUND_VARIANCE = 0.01
UNCERTAINTY_PENALTY = 1.0
DRAW_SCALE = 0.6  # below 1, Thompson sampling explores less, which suits a search of few rounds
DECIMALS = 6  # of predictions, so that the last bits of BLAS, which differ between CPUs, break no tie
_IGNORED_FEATURE_SCALE = 1e9


def _maximise_posterior(
    compute_negative_log_likelihood: Callable[[FloatArray], tuple[float, FloatArray]],
    prior_mean: FloatArray,
    bounds: FloatArray,
) -> tuple[FloatArray, float]:
    """Return the most probable log hyperparameters. Without a prior, a few noisy runs are overfitted."""

    def compute_loss(theta: FloatArray) -> tuple[float, FloatArray]:
        loss, gradient = compute_negative_log_likelihood(theta)
        z = (theta - prior_mean) / PRIOR_LOG_DEVIATION
        return loss + float(z @ z) / 2, gradient + z / PRIOR_LOG_DEVIATION

    result = minimize(compute_loss, prior_mean, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-3)
    return np.round(result.x, 2), result.fun


class Surrogate:
    """One observation per candidate and round. A round's seeds add an offset that its candidates share."""

    def __init__(
        self, dimensions: Sequence[Dimension], objective: Objective, rounds: Sequence[RoundResults]
    ) -> None:
        self._dimensions = dimensions
        losses = compute_losses(objective, rounds)
        all_losses = np.concatenate([loss.ravel() for loss in losses])
        scale = all_losses.std() if np.ptp(all_losses) else 1.0
        losses = [(loss - all_losses.mean()) / scale for loss in losses]
        features = np.vstack(
            [self._encode_candidates(results.candidates, index) for index, results in enumerate(rounds)]
        )
        means = np.concatenate([loss.mean(axis=1) for loss in losses])
        seed_counts = np.concatenate([np.full(len(loss), loss.shape[1]) for loss in losses])
        residual_sum = sum(np.square(loss - loss.mean(axis=1, keepdims=True)).sum() for loss in losses)
        run_variance = residual_sum / max(1, (seed_counts - 1).sum())

        feature_count, ignored = features.shape[1] - 1, _IGNORED_FEATURE_SCALE
        settings_kernel = Matern(
            [PRIOR_LENGTH_SCALE] * feature_count + [ignored], (1e-3, 1e3 * ignored), nu=2.5
        )
        round_kernel = RBF([ignored] * feature_count + [0.01], "fixed")
        kernel = (
            ConstantKernel(PRIOR_SIGNAL_VARIANCE) * settings_kernel
            + ConstantKernel(ROUND_VARIANCE, "fixed") * round_kernel
            + ConstantKernel(
                1.0, "fixed"
            )  # the mean of the whole space, which is worse than that of the runs
        )
        self._process = GaussianProcessRegressor(
            kernel, alpha=run_variance / seed_counts + CANDIDATE_VARIANCE, optimizer=_maximise_posterior
        ).fit(features, means)

    def _encode_candidates(self, candidates: Sequence[Candidate], round_index: int = -1) -> FloatArray:
        """The last feature is the round; −1 stands for seeds that have not been used."""
        return np.array(
            [
                [
                    x
                    for dimension, value in zip(self._dimensions, row, strict=True)
                    for x in dimension.encode_value(value)
                ]
                + [round_index]
                for row in candidates
            ]
        )

    def predict_losses(self, candidates: Sequence[Candidate]) -> FloatArray:
        """Return the posterior mean loss of each candidate."""
        return np.asarray(self._process.predict(self._encode_candidates(candidates))).round(DECIMALS)

    def predict_upper_bounds(self, candidates: Sequence[Candidate]) -> FloatArray:
        """Return each candidate's posterior mean loss plus `UNCERTAINTY_PENALTY` standard deviations."""
        mean, deviation = self._process.predict(self._encode_candidates(candidates), return_std=True)
        return np.asarray(mean + UNCERTAINTY_PENALTY * deviation).round(DECIMALS)

    def sample_losses(
        self, candidates: Sequence[Candidate], count: int, rng: np.random.Generator
    ) -> FloatArray:
        """Return `count` joint posterior draws, as (count, candidates)."""
        mean, covariance = self._process.predict(self._encode_candidates(candidates), return_cov=True)
        covariance = DRAW_SCALE**2 * covariance + 1e-5 * np.eye(len(mean))  # which keeps it well conditioned
        return np.round(rng.multivariate_normal(mean, covariance, count, method="cholesky"), DECIMALS)

    def compute_importances(self, background: Sequence[Candidate]) -> dict[str, float]:
        """Return each setting's fraction of the summed total effects (Jansen's estimator) on the loss."""
        losses, effects = self.predict_losses(background), {}
        donors = [background[index] for index in np.random.default_rng(0).permutation(len(background))]
        for index, dimension in enumerate(self._dimensions):
            changed = [
                (*row[:index], donor[index], *row[index + 1 :])
                for row, donor in zip(background, donors, strict=True)
            ]
            effects[dimension.key] = float(np.square(self.predict_losses(changed) - losses).mean())
        total = sum(effects.values()) or 1.0
        return {key: effect / total for key, effect in sorted(effects.items(), key=lambda item: -item[1])}
