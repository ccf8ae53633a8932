"""Exact coverage, from the probability of every path of successes and failures."""

import numpy as np
import pytest
from scipy import stats

from rasidnet import Client
from rasidnet.analysis import sequential
from tests.analysis.factories import insert_fake_experiment

RATES = np.array([0.003, 0.008, 0.05, 0.2, 0.33, 0.5, 0.9])


def add_run(probabilities):
    """`probabilities` has shape (success counts, rates)."""
    return np.pad(probabilities * (1 - RATES), ((0, 1), (0, 0))) + np.pad(
        probabilities * RATES, ((1, 0), (0, 0))
    )


def contains_rates(intervals):
    low, high = np.array(intervals).T[:, :, None]
    return (low <= RATES) & (high >= RATES)


def test_confidence_sequence_has_simultaneous_coverage():
    probabilities = np.ones((1, len(RATES)))
    for n in range(1, 101):
        intervals = [sequential.compute_confidence_sequence(k, n) for k in range(n + 1)]
        probabilities = add_run(probabilities) * contains_rates(intervals)
    assert (probabilities.sum(axis=0) >= 0.95).all()


def test_confidence_sequence_limits_have_mixture_ratio_20():
    limits = sequential.compute_confidence_sequence(30, 100)
    assert stats.betabinom.pmf(30, 100, 0.5, 0.5) / stats.binom.pmf(30, 100, limits) == pytest.approx(20)


@pytest.mark.parametrize("width", [0.4, 0.2, 0.1])
def test_stopping_rule_has_nominal_coverage(width):
    probabilities, coverage, n = np.ones((1, len(RATES))), 0, 0
    while probabilities.any():
        probabilities, n = add_run(probabilities), n + 1
        stops = np.array([[sequential.is_precise_enough(k, n, width)] for k in range(n + 1)])
        intervals = [sequential.compute_stopping_interval(k, n) for k in range(n + 1)]
        coverage += (probabilities * stops * contains_rates(intervals)).sum(axis=0)
        probabilities *= ~stops
    assert (coverage >= 0.94).all()


@pytest.mark.parametrize(("width", "max_run_count"), [(0.6, 99), (0.4, 99), (0.2, 999), (0.2, 40)])
def test_stopped_rate_is_unbiased_and_its_lower_bound_holds(width, max_run_count):
    probabilities, moments, bound_violations = np.ones((1, len(RATES))), 0, 0
    for n in range(1, max_run_count + 1):
        probabilities = add_run(probabilities)
        for k in np.flatnonzero(probabilities.any(axis=1)).tolist():
            if n == max_run_count or sequential.is_precise_enough(k, n, width):
                rate, variance = sequential.estimate_stopped_rate(k, n, width) or (k / n, 0)
                moments += np.outer([rate, rate**2 - variance], probabilities[k])
                bound_violations += probabilities[k] * (sequential.compute_stopping_interval(k, n)[0] > RATES)
                probabilities[k] = 0
    assert moments == pytest.approx(np.array([RATES, RATES**2]), abs=1e-9)
    assert bound_violations.max() <= 0.05


def test_experiment_averages_unbiased_rates_of_stopped_variants():
    # Any one failure among the first 13 seeds ends here, and 1 of those 13 orders starts with it.
    run_count = next(n for n in range(14, 99) if sequential.is_precise_enough(n - 1, n, 0.3))
    pattern = "-" + "+" * (run_count - 1)
    insert_fake_experiment("a.db", [pattern], [pattern], until_width=0.3)
    result = Client("a.db").stats("study", require=0.5)
    assert result.summary[0].mean_success_rate == pytest.approx(12 / 13)
    assert "Mean rates are corrected" in str(result)
    assert result.jobs[0].variants[0].lower_bound == result.jobs[0].variants[0].interval[0]


def test_stopped_variants_are_complete_and_paired_on_shared_seeds():
    with Client() as client:
        result = client.run(
            "parity-4", settings={"iterations": [1, 250]}, seeds=500, until_width=0.3, processes=1
        )
        (pair,) = client.compare(result.job).pairs
    never, sometimes = result.variants
    assert never.runs == 13 <= sometimes.runs < 500
    assert sometimes.interval == sequential.compute_stopping_interval(sometimes.successes, sometimes.runs)
    assert pair.paired and pair.runs == {"a": 13, "b": 13}
