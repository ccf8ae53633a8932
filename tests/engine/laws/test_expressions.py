"""The law kernels and the algebra, against NumPy."""

import numpy as np
import pytest

from rasidnet.engine import streams
from rasidnet.engine.kernels.law_functions import asin, sin
from rasidnet.engine.kernels.tiled_data import make_tiled_data, split_into_tiles
from rasidnet.engine.laws.algebra import (
    extract_common_powers,
    make_bases_positive,
    rescale_expression,
    simplify_expression,
)
from rasidnet.engine.laws.arguments import ArgumentPool
from rasidnet.engine.laws.expression import Factor, Sum, Term, build_network
from rasidnet.engine.laws.fitter import Fitter, Round
from rasidnet.engine.laws.levenberg import Schedule
from rasidnet.engine.laws.mutations import InputDomains, Mutator
from rasidnet.engine.laws.screening import fit_linear, get_screening
from rasidnet.engine.network import ARCSINE, EXP, LINEAR, LOG, SINE, TANH
from rasidnet.engine.outputs import compute_activations
from rasidnet.engine.task import UnscaledData

FUNCTIONS = {
    LINEAR: np.positive,
    EXP: np.exp,
    LOG: lambda h: np.log(np.abs(h)),
    SINE: np.sin,
    TANH: np.tanh,
    ARCSINE: lambda h: np.arcsin(np.clip(h, -1, 1)),
}
X = np.random.default_rng(0).uniform([0.8, 0.8, -1.0], [1.3, 1.3, 1.0], (40, 3))
SEEDS = range(60)


@np.errstate(over="ignore")
def evaluate_reference(node, x):
    if isinstance(node, int):
        return x[:, node]
    total = np.zeros(len(x))
    for term in node.terms:
        product = term.weight
        for factor in term.factors:
            base = evaluate_reference(factor.base, x)
            product = product * np.abs(base) ** factor.weight * (np.sign(base) if factor.weight % 2 else 1)
        total += product
    return FUNCTIONS[node.kind](total)


def make_random_expression(seed):
    """Apply two edits to a monomial, keeping the first starting point of each."""
    mutator = Mutator(streams.stream(seed, "test"), InputDomains.from_rows(X))
    root = Sum([Term([Factor(0, 1.0, False), Factor(1, -0.5, False)], 1.5)])
    for _ in range(2):
        root = mutator.mutate_expression(root)
        for parameter in [*root.list_terms(), *root.list_factors()]:
            parameter.weight = float(np.ravel(parameter.weight)[0])
    return root


def negate_all_bases(root):
    make_bases_positive(root, lambda node: True)


def assert_same_values(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-8, atol=1e-10)


def test_sin_matches_numpy():
    x = np.linspace(-1000, 1000, 20_001)
    np.testing.assert_allclose(sin(x), np.sin(x), rtol=0, atol=1e-15)


def test_asin_matches_numpy_and_clips_its_argument():
    x = np.linspace(-1.25, 1.25, 10_001)
    np.testing.assert_allclose(asin(x), FUNCTIONS[ARCSINE](x), rtol=3e-15)


def test_kernel_matches_the_reference():
    for seed in SEEDS:
        root = make_random_expression(seed)
        network = build_network([root], 3)
        values = compute_activations(network, split_into_tiles(X), network.inputs + network.hidden)
        assert_same_values(values[0, : len(X)], evaluate_reference(root, X))


def test_rewrites_preserve_value():
    for seed in SEEDS:
        root = make_random_expression(seed)
        expected = evaluate_reference(root, X)
        for rewrite in simplify_expression, extract_common_powers, negate_all_bases:
            rewrite(root)
            assert_same_values(evaluate_reference(root, X), expected)
        rescale_expression(root, [2.0, 0.01, 30.0], 5.0)
        assert_same_values(evaluate_reference(root, X * [2.0, 0.01, 30.0]), 5.0 * expected)


@pytest.mark.parametrize("kind", FUNCTIONS)
def test_covariance_matches_a_finite_difference_jacobian(kind):
    argument = Sum([Term([Factor(0, 1.3), Factor(2, 1.0, False)], 0.4), Term([], 1.2, False)], kind)
    root = Sum([Term([Factor(1, -0.7), Factor(argument, 1.0 if kind == EXP else 1.5, kind != EXP)], 2.0)])
    fitter = Fitter(X, evaluate_reference(root, X), np.ones(len(X)))
    fit = fitter.fit_weights(root, [Round(1, Schedule(0, 0.0, 1.0, False))], with_covariance=True)
    columns = []
    for parameter in fit.parameters:
        values = []
        for step in 1e-6, -2e-6, 1e-6:
            parameter.weight += step
            values.append(evaluate_reference(root, X))
        columns.append((values[0] - values[1]) / 2e-6)
    jacobian = np.array(columns)
    np.testing.assert_allclose(np.linalg.inv(fit.covariance), jacobian @ jacobian.T, rtol=1e-5, atol=1e-7)


def test_linear_screening_matches_lstsq():
    y = X @ [1.0, -2.0, 3.0] + np.random.default_rng(1).normal(size=len(X))
    solution, (residual,), _, _ = np.linalg.lstsq(np.column_stack((X, np.ones(len(X)))), y)
    coefficients, arv = fit_linear(X, y)
    np.testing.assert_allclose(coefficients, solution[:3], rtol=1e-9)
    assert arv == pytest.approx(residual / (len(X) - 4) / y.var(ddof=1))


def test_argument_is_ratio_of_approximation_terms():
    terms = [Term([Factor(0, 1.0), Factor(1, 0.7 * k), Factor(2, -1.38 * k)], 1.0) for k in (1, 2)]
    pool = ArgumentPool()
    pool.add_arguments(Sum(terms))
    assert pool.arguments == [((((1, 1.0), (2, -2.0)), 1.0),)]


def test_screening_distinguishes_product_of_centred_sums_from_noise():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (1500, 60))
    targets = x[:, :20].sum(axis=1) * x[:, 20:40].sum(axis=1), rng.normal(size=1500)
    screenings = [get_screening(UnscaledData(make_tiled_data(x, y[:, None]), None)) for y in targets]
    assert [screening.is_quadratic for screening in screenings] == [True, False]
