"""Rounding an expression's weights to simple values, where the data allow it.

The criterion is log(loss) + price × description length. The loss after fixing a weight and refitting the
others is predicted from their covariance, as in Optimal Brain Surgeon (Hassibi and Stork, 1993); a real
fit then checks each batch of roundings.
"""

import math
from typing import NamedTuple

import numpy as np

from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.elementary import log
from rasidnet.engine.laws.algebra import simplify_expression
from rasidnet.engine.laws.expression import (
    FRACTION_COST,
    INTEGER_COST,
    MAX_SIMPLE_EXPONENT,
    TERM_COST,
    Factor,
    Parameter,
    Sum,
    compute_cost,
    pack_expressions,
)
from rasidnet.engine.laws.fitter import Fit, Fitter, Round
from rasidnet.engine.laws.levenberg import Schedule
from rasidnet.engine.network import SINE

LOSS_FLOOR = 1e-25  # differences below this are rounding errors of the arithmetic
# `levenberg.COVARIANCE_RIDGE` predicts up to this increase for a redundant weight, whose rounding is free.
PLANNING_FLOOR = 1e-12
MAX_FAILED_CHECKS = 3
STEP_WORK = 25_000  # see `fitter.CALL_WORK`
MAX_DECIMAL_DIGITS = 8
DECIMAL_TOLERANCE = 0.1  # the squared change that dropping digits may make, in the weight's own variance
# Each denominator, with the description length that it saves. Scaled exponents use the first two only.
_FRACTIONS = [(1.0, 1.0 - INTEGER_COST), (2.0, 1.0 - FRACTION_COST), (3.0, 0.25), (4.0, 0.25)]


class Candidate(NamedTuple):
    root: Sum
    loss: float
    cost: float  # the description length
    score: float  # the criterion; lower is better


def make_candidate(root: Sum, loss: float, price: float) -> Candidate:
    cost = compute_cost(root)
    score = float(log(np.float64(loss + LOSS_FLOOR))) + price * cost if loss < math.inf else math.inf
    return Candidate(root, loss, cost, score)


class _Rounding(NamedTuple):
    weight_index: int  # into `Fit.parameters`
    alternative: int
    weights: FloatArray  # all free weights after this rounding


def _fix_weight(weights: FloatArray, covariance: FloatArray, index: int, value: float) -> FloatArray:
    """Return the best weights given that one equals `value`, and condition `covariance` on that in place."""
    coefficients = covariance[index] / covariance[index, index]
    new_weights: FloatArray = weights + coefficients * (value - weights[index])
    new_weights[index] = value
    covariance -= coefficients[:, None] * covariance[index]
    covariance[index] = covariance[:, index] = 0.0
    return new_weights


class Rounder:
    """Rounds exponents and phases and removes terms; with `is_unscaled`, rounds coefficients too."""

    def __init__(self, fitter: Fitter, price: float, *, is_unscaled: bool = False) -> None:
        self._fitter, self._price, self._is_unscaled = fitter, price, is_unscaled
        self._rounds = [Round(1, Schedule(30, 0.1 * price, 1e-7, is_unscaled))]

    def _list_alternatives(self, root: Sum, fit: Fit) -> tuple[FloatArray, FloatArray]:
        """Return each weight's denominators, where 0 stands for the value 0, and the cost that each saves."""
        phases = {node.get_constant() for node in root.iter_sums() if node.kind == SINE}
        rows = []
        for parameter in fit.parameters:
            if isinstance(parameter, Factor):
                usable_count, removal_saving = (4 if self._is_unscaled else 2), 1.0
                usable_count *= abs(parameter.weight) < MAX_SIMPLE_EXPONENT + 0.5
            else:
                usable_count = 4 if self._is_unscaled else 0
                removal_saving = 1.0 + TERM_COST + INTEGER_COST * len(parameter.factors)
            fractions = [(2.0 / math.pi, 1.0)] if parameter in phases else _FRACTIONS[:usable_count]
            rows.append(
                [(0.0, removal_saving), *fractions, *[(0.0, 0.0)] * (len(_FRACTIONS) - len(fractions))]
            )
        table = np.array(rows)
        return table[..., 0], table[..., 1]

    def _plan_roundings(self, root: Sum, fit: Fit, excluded: list[tuple[int, int]]) -> list[_Rounding]:
        """Return the roundings that the covariance predicts to pay, in order, except `excluded` ones."""
        denominators, savings = self._list_alternatives(root, fit)
        divisors = np.where(denominators > 0.0, denominators, 1.0)
        weights, covariance = np.array([p.weight for p in fit.parameters]), fit.covariance.copy()
        allowances = self._price * savings * (1.0 + 0.5 * self._price * savings)  # eˣ − 1, to second order
        for pair in excluded:
            allowances[pair] = 0.0
        loss, plan = fit.loss + LOSS_FLOOR, []
        for _ in range(len(weights)):
            self._fitter.work += STEP_WORK + len(weights) * len(weights)
            targets = np.rint(weights[:, None] * denominators) / divisors
            changes = targets - weights[:, None]
            increases = changes * changes / np.abs(covariance.diagonal())[:, None]
            ratios = increases / (loss * allowances + PLANNING_FLOOR * (allowances > 0.0))
            # A weight takes the simplest value that is allowed; the most certain weight goes first.
            alternatives = np.argmax(ratios < 1.0, axis=1)
            best_ratios = ratios[np.arange(len(weights)), alternatives]
            index = int(np.argmin(np.where(best_ratios < 1.0, best_ratios, np.inf)))
            if not best_ratios[index] < 1.0:
                break
            alternative = alternatives.item(index)
            weights = _fix_weight(weights, covariance, index, targets[index, alternative])
            loss += increases[index, alternative]
            allowances[index] = 0.0
            plan.append(_Rounding(index, alternative, weights))
        return plan

    def _copy_with_weights(self, root: Sum, weights: FloatArray) -> tuple[Sum, list[Parameter]]:
        """Return a copy of `root` whose free weights are `weights`, and their owners."""
        copy = root.copy()
        parameters = [p for p in pack_expressions([copy], self._fitter.input_count)[1] if p.is_free]
        for parameter, weight in zip(parameters, weights.tolist(), strict=True):
            parameter.weight = weight + 0.0
        return copy, parameters

    def _apply_roundings(self, root: Sum, plan: list[_Rounding]) -> Sum:
        rounded, parameters = self._copy_with_weights(root, plan[-1].weights)
        for rounding in plan:
            parameters[rounding.weight_index].is_free = False
        simplify_expression(rounded)
        return rounded

    def shorten_decimals(self, candidate: Candidate) -> Candidate:
        """Drop the digits of free weights that the data do not determine, so that 9.81 prints as 9.81."""
        evaluation = [Round(1, Schedule(0, 0.0, 1.0, True))]
        fit = self._fitter.fit_weights(candidate.root, evaluation, with_covariance=True)
        weights, covariance = np.array([p.weight for p in fit.parameters]), fit.covariance
        allowance = DECIMAL_TOLERANCE * fit.loss / self._fitter.row_count + LOSS_FLOOR
        for index in range(len(weights)):
            for digit_count in range(1, MAX_DECIMAL_DIGITS + 1):
                target = float(f"{weights[index]:.{digit_count}g}")
                if np.square(target - weights[index]) < allowance * covariance[index, index]:
                    weights = _fix_weight(weights, covariance, index, target)
                    break
        root, parameters = self._copy_with_weights(candidate.root, weights)
        for parameter in parameters:
            parameter.is_free = False
        loss = self._fitter.fit_weights(root, evaluation).loss
        is_accurate = loss <= fit.loss + 2.0 * len(weights) * allowance
        return candidate._replace(root=root, loss=loss) if is_accurate else candidate

    def round_weights(self, root: Sum) -> Candidate:
        """Return the best simplification of `root` that was found. `root` itself is refitted."""
        simplify_expression(root)
        fit = self._fitter.fit_weights(root, self._rounds, with_covariance=True)
        best = make_candidate(root, fit.loss, self._price)
        excluded: list[tuple[int, int]] = []
        failure_count = 0
        while fit.parameters and failure_count < MAX_FAILED_CHECKS and best.loss < math.inf:
            if not (plan := self._plan_roundings(best.root, fit, excluded)):
                break
            while plan:
                rounded = self._apply_roundings(best.root, plan)
                trial_fit = self._fitter.fit_weights(rounded, self._rounds, with_covariance=True)
                trial = make_candidate(rounded, trial_fit.loss, self._price)
                if trial.score < best.score and trial.cost < best.cost:
                    best, fit, excluded = trial, trial_fit, []
                    break
                if len(plan) == 1:
                    excluded.append((plan[0].weight_index, plan[0].alternative))
                    failure_count += 1
                plan = plan[: len(plan) // 2]
        return best
