"""The stages that use the structure search."""

import itertools
import math
from dataclasses import replace
from functools import cache

import numpy as np

from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.hybrid.config import GrowthConfig, Model
from rasidnet.engine.hybrid.cross_validation import StageContext, StageResult
from rasidnet.engine.hybrid.dataset import Dataset, compute_deviance, compute_log
from rasidnet.engine.hybrid.fitting import Fit, Fitter
from rasidnet.engine.hybrid.structure_search import StructureSearch
from rasidnet.engine.network import Network
from rasidnet.engine.optimisers.levenberg import MIN_HESSIAN_ROWS
from rasidnet.engine.streams import Stream


def _refit_on_rows(fitter: Fitter, fit: Fit, previous_rows: Dataset, growth: GrowthConfig) -> Fit:
    """Return a copy of `fit` that is refitted to the rows of `fitter`, or `fit` if that overflows."""
    network = fit.network.with_weights(fit.network.weights.copy())
    decay = fit.decay * len(previous_rows) / len(fitter.dataset)
    refit = fitter.fit_network(network, fit.loss, decay, (growth.iterations, growth.tolerance / 2))
    return refit if refit.loss < math.inf else fit


def search_for_goal(context: StageContext, growth: GrowthConfig, rng: Stream) -> None:
    """Grow unregularised networks on the training rows. The run ends as soon as one reaches the goal."""
    run, dataset = context.run, context.dataset.without_validation_rows()
    if run.training.task.goal is None or dataset.center is not None:
        return
    if run.settings.units == "product" and not growth.is_deep:
        return  # one layer of products is a long sum of monomials
    rows = None if dataset.is_softmax else run.training.rows
    fitter = full_fitter = Fitter(run, dataset, is_regularised=False, rows=rows)
    if len(dataset) > run.settings.sample:
        fitter = Fitter(run, context.sample.without_validation_rows(), is_regularised=False)
    start = fitter.fit_constant()
    for _ in range(1 + run.settings.restarts):
        fit = StructureSearch(fitter, growth, rng).find_best_fit(start)
        if fitter is not full_fitter and fit.loss <= fitter.target_loss:
            fit = _refit_on_rows(full_fitter, fit, fitter.dataset, growth)
            StructureSearch(full_fitter, growth, rng).find_best_fit(fit)


def _estimate_averaging_gain(context: StageContext, fits: list[Fit], sums: FloatArray) -> float:
    """Return the deviance that the mean of `fits` saves, which `sums`, from one fit per row, omit."""
    rows, member_count = context.folds.held_out, min(len(fits), context.run.settings.members)
    training_loss, held_out_loss = math.fsum(fit.loss for fit in fits) / len(fits), rows.compute_loss(sums)
    if rows.is_softmax or not training_loss < held_out_loss:
        return 0.0
    variance = context.run.config.variance_fraction * (1.0 - training_loss / held_out_loss)
    return -rows.observation_count * compute_log(1.0 - variance * (1.0 - 1.0 / member_count))


def cross_validate_growth(context: StageContext, growth: GrowthConfig, rng: Stream) -> StageResult:
    """Grow a network on each fold. Their mean, after a refit on all rows, is the stage's model."""
    run, scored_fits = context.run, []
    if len(context.folds.training_sets) == 1:  # no other network makes up for a search that stalls early
        factor = run.config.iteration_factor
        growth = replace(
            growth,
            iterations=factor * growth.iterations,
            tolerance=growth.tolerance / factor,
            stall_limit=2 * growth.stall_limit,
        )
    for dataset in context.folds.training_sets:
        fitter = Fitter(run, dataset)
        search = StructureSearch(fitter, growth, rng)
        fit = search.find_best_fit(fitter.fit_constant())
        run.is_budget_exhausted = search.is_budget_exhausted
        scored_fits.append((search.compute_score(fit) / len(dataset), fit, dataset))
    networks = [fit.network for _, fit, _ in scored_fits]
    scored_fits.sort(key=lambda item: item[0])
    create_final_fitter = cache(lambda: Fitter(run, context.dataset))

    def build_networks(max_parameters: int) -> list[Network]:
        members = scored_fits[: run.settings.members]
        sizes = itertools.accumulate(fit.parameter_count for _, fit, _ in members)
        return [
            _refit_on_rows(create_final_fitter(), fit, dataset, growth).network
            for (_, fit, dataset), size in zip(members, sizes, strict=True)
            if size <= max_parameters
        ]

    sums, size = context.folds.predict_held_out(networks), scored_fits[0][1].parameter_count
    gain = _estimate_averaging_gain(context, [fit for _, fit, _ in scored_fits], sums)
    return StageResult(sums, size, build_networks, networks, -gain)


def _is_linear_model_useless(context: StageContext) -> bool:
    """Return whether no linear model explains the targets, as with a pure interaction of the inputs."""
    loss = context.compute_loss(context.results.get(Model.LINEAR, context.constant))
    return loss > context.run.config.unexplained_fraction * context.compute_loss(context.constant)


def _find_formula(context: StageContext, rows: Dataset, growth: GrowthConfig, rng: Stream) -> Fit | None:
    """Return the best of several searches, or None if it is behind the other stages."""
    fitter, rival_loss = Fitter(context.run, rows), context.find_lowest_loss()
    start, best, best_score = fitter.fit_constant(), None, math.inf
    for attempt in range(context.run.settings.lean):
        search = StructureSearch(fitter, growth, rng)
        fit = search.find_best_fit(start)
        score = search.compute_score(fit)
        is_stalled = score > best_score - growth.parameter_price
        if best is None or score < best_score:
            best, best_score = fit, score
        max_loss = rival_loss * (1.0 if attempt else context.run.config.poor_loss_ratio)
        is_behind = best_score > compute_deviance(max_loss, rows.observation_count, rows.is_softmax)
        if is_behind and (attempt or not _is_linear_model_useless(context)):
            return None
        if is_stalled or best.loss <= fitter.target_loss:
            break
    return best


def search_formula(context: StageContext, growth: GrowthConfig, rng: Stream) -> StageResult | None:
    """Find one small network, and refit its weights on each fold.

    The refits expose a product that depends on a few extreme rows. The structure has seen the held-out rows,
    which the optimism allows for.
    """
    run, folds, rows = context.run, context.folds, context.sample.without_validation_rows()
    if len(rows) > MIN_HESSIAN_ROWS:  # so few parameters need no more rows, and the sample is shuffled
        rows = rows.select_rows(np.arange(MIN_HESSIAN_ROWS))
    if rows.is_softmax and run.training.outputs > 1:
        return None
    if not (context.is_linear_model_poor() or _is_linear_model_useless(context)):
        return None
    if (fit := _find_formula(context, rows, growth, rng)) is None:
        return None

    def refit_network(dataset: Dataset) -> Network:
        return _refit_on_rows(Fitter(run, dataset), fit, rows, growth).network

    networks = list(map(refit_network, folds.training_sets))
    seen_fraction = np.count_nonzero(np.isin(rows.row_indices, folds.held_out.row_indices)) / len(rows)
    # Each parameter was the best of many candidates, and more of them with more inputs.
    optimism = (1.0 + compute_log(max(1.0, run.training.inputs / 2))) * fit.parameter_count * seen_fraction
    sums = folds.predict_held_out(networks)
    if (is_unseen := ~np.isin(folds.held_out.row_indices, rows.row_indices)).any():
        # Heavy-tailed noise raises the optimism. It then shows as a smaller lead on the unseen rows.
        rival, unseen = (
            min(context.results.values(), key=context.compute_loss).sums,
            folds.held_out.select_rows(is_unseen),
        )
        lead = folds.held_out.compute_deviance(rival) - folds.held_out.compute_deviance(sums)
        unseen_lead = unseen.compute_deviance(rival[is_unseen]) - unseen.compute_deviance(sums[is_unseen])
        optimism = max(optimism, (optimism + lead - unseen_lead * len(is_unseen) / len(unseen)) / 2)
    return StageResult(
        sums, fit.parameter_count, lambda limit: [refit_network(context.dataset)], networks, optimism
    )
