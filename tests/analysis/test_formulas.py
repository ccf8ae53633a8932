"""Every formula against SciPy, statsmodels, or a slow and obvious way to the same answer."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from rasidnet.analysis import binomial, bootstrap, rank_tests, running_time
from rasidnet.analysis.quantiles import summarise_distribution
from rasidnet.text_formatting import format_number, format_percent
from rasidnet.variant_names import abbreviate_names

counts = (st.integers(1, 60) | st.integers(1, 20_000)).flatmap(
    lambda n: st.tuples(st.integers(0, n), st.just(n))
)
random_seeds = st.integers(0, 1000)


def test_wilson_interval_matches_published_value():
    assert binomial.compute_wilson_interval(45, 50) == pytest.approx((0.786, 0.957), abs=5e-4)


@given(counts)
def test_binomial_intervals_match_reference(kn):
    assert binomial.compute_wilson_interval(*kn) == pytest.approx(
        proportion_confint(*kn, method="wilson"), abs=1e-12
    )
    exact = stats.binomtest(*kn, alternative="greater").proportion_ci().low
    assert binomial.compute_clopper_pearson_lower_bound(*kn) == pytest.approx(exact, abs=1e-9)


@given(st.integers(0, 300), st.integers(0, 300))
def test_mcnemar_matches_reference(b, c):
    assert binomial.compute_mcnemar_p_value(b, c) == pytest.approx(
        mcnemar([[5, b], [c, 7]], exact=True).pvalue
    )


@given(counts, counts)
def test_unpaired_rate_comparison_matches_reference(a, b):
    table = [[k, n - k] for k, n in (a, b)]
    assert binomial.compute_fisher_p_value(*a, *b) == pytest.approx(
        stats.fisher_exact(table).pvalue, rel=1e-6, abs=1e-200
    )
    newcombe = confint_proportions_2indep(*a, *b, method="newcomb")
    assert binomial.compute_newcombe_interval(*a, *b) == pytest.approx(newcombe, abs=1e-9)


@pytest.mark.parametrize(("only_a", "only_b"), [(0.02, 0.02), (0.1, 0.01), (0.4, 0.2), (0.9, 0.03)])
def test_paired_difference_coverage_by_exact_enumeration(only_a, only_b, n=30):
    def covers_truth(b, c):
        low, high = binomial.compute_bonett_price_interval(b, c, n)
        return low <= only_a - only_b <= high

    cells = [(b, c, n - b - c) for b in range(n + 1) for c in range(n + 1 - b) if covers_truth(b, c)]
    assert stats.multinomial.pmf(cells, n, [only_a, only_b, 1 - only_a - only_b]).sum() > 0.92


@given(st.floats(1e-4, 0.9999))
def test_required_seed_count_is_minimal(rate):
    needed = binomial.compute_required_seed_count(rate)
    assert (1 - rate) ** needed <= 0.01 + 1e-9 and (1 - rate) ** (needed - 1) > 0.01


def test_required_seed_count_at_boundary_rates():
    assert [binomial.compute_required_seed_count(rate) for rate in (0, 0.5, 0.9, 0.99, 1)] == [
        math.inf,
        7,
        2,
        1,
        1,
    ]


@given(random_seeds)
@settings(max_examples=15)
def test_rank_tests_match_exhaustive_permutation_with_ties(seed):
    rng = np.random.default_rng(seed)
    exponents = rng.integers(-3, 4, 8)
    a = rng.uniform(1, 9, 8)
    ranks = stats.rankdata(np.abs(exponents[exponents != 0]))
    rank_sums = np.array(list(itertools.product((0, 1), repeat=len(ranks)))) @ ranks
    observed = ranks[exponents[exponents != 0] > 0].sum()
    statistic, p_value = rank_tests.run_wilcoxon_test(a, a * 3.0**exponents)
    assert statistic == observed - ranks.sum() / 2
    assert p_value == pytest.approx(np.mean(np.abs(rank_sums - ranks.sum() / 2) >= abs(statistic)))

    values = rng.choice([1.0, 2.0, 3.0, 4.0, np.inf], 11)
    ranks = stats.rankdata(values)
    rank_sums = np.array(list(itertools.combinations(ranks, 4))).sum(axis=1)
    tail = min(np.mean(rank_sums <= ranks[7:].sum()), np.mean(rank_sums >= ranks[7:].sum()))
    statistic, p_value = rank_tests.run_mann_whitney_test(values[:7], values[7:])
    assert statistic == ranks[7:].sum() - 4 * 6
    assert p_value == pytest.approx(min(1, 2 * tail))


@pytest.mark.parametrize(("wins", "losses"), [(7, 1), (9, 2), (40, 24), (170, 135)])
def test_wilcoxon_with_equal_differences_is_the_sign_test(wins, losses):
    a = np.repeat([1.0, np.inf, np.inf], [wins, losses, 5])
    b = np.repeat([np.inf, 1.0, np.inf], [wins, losses, 5])
    expected = stats.binomtest(wins, wins + losses).pvalue
    assert rank_tests.run_wilcoxon_test(a, b)[1] == pytest.approx(expected, rel=0.005)


def test_rank_tests_of_large_samples_match_scipy():
    a, b = np.random.default_rng(0).lognormal([[0], [0.1]], size=(2, 500))
    expected = stats.wilcoxon(np.log(b / a), correction=True, method="asymptotic").pvalue
    assert rank_tests.run_wilcoxon_test(a, b)[1] == pytest.approx(expected)
    assert rank_tests.run_mann_whitney_test(a, b[:300])[1] == pytest.approx(
        stats.mannwhitneyu(a, b[:300]).pvalue
    )


def test_rank_tests_on_small_or_constant_samples():
    ones = np.ones(5)
    assert (
        rank_tests.run_wilcoxon_test(ones, ones)[1]
        == rank_tests.run_mann_whitney_test(ones * np.inf, ones * np.inf)[1]
        == 1
    )
    assert rank_tests.run_wilcoxon_test(ones, 2 * ones)[1] == stats.binomtest(5, 5).pvalue
    assert rank_tests.run_mann_whitney_test(ones[:3], 2 * ones[:3])[1] == pytest.approx(2 / math.comb(6, 3))


@pytest.mark.parametrize(
    ("p_values", "untested"), [([0.04], 0), ([0.03, 0.001, 0.03, 0.6, 0.011], 0), ([0.021, 0.02, 1e-9], 7)]
)
def test_holm_correction_matches_reference(p_values, untested):
    family = p_values + [1.0] * untested
    expected = multipletests(family, method="holm")[1][: len(p_values)]
    assert rank_tests.apply_holm_correction(p_values, len(family)) == pytest.approx(expected)


@given(st.lists(st.floats(0, 1e6), min_size=1, max_size=40))
def test_distribution_summary_matches_numpy(values):
    estimate = summarise_distribution(np.array(values))
    assert (estimate.median, *estimate.quartiles) == pytest.approx(np.quantile(values, [0.5, 0.25, 0.75]))
    assert estimate.iqm == pytest.approx(stats.trim_mean(values, 0.25))


def test_infinite_values_rank_last():
    estimate = summarise_distribution(np.array([np.inf, 1, np.inf, 2, 3]))
    assert (estimate.median, estimate.quartiles, estimate.iqm) == (3, (2, np.inf), np.inf)


@pytest.mark.parametrize("n", [20, 21, 250, 777])
def test_bootstrap_medians_match_explicit_resamples(n):
    values = np.random.default_rng(n).lognormal(size=n)
    values[:3] = np.inf
    weights = bootstrap._draw_resample_counts(min(n, bootstrap.MAX_BLOCK_COUNT), 0)[
        np.arange(n) % bootstrap.MAX_BLOCK_COUNT
    ].astype(int)
    expected = [np.median(np.repeat(values, column)) for column in weights.T]
    assert bootstrap.resample_medians(values) == pytest.approx(expected)


@pytest.mark.parametrize("n", [2000, 50_000])
def test_large_sample_intervals_match_scipy_and_delta_method(n):
    rng = np.random.default_rng(n)
    success, other = rng.random(n) < 0.5, rng.lognormal(size=n)
    cost = rng.uniform(1, 3, n) * np.where(success, 1, 4)
    estimate = running_time.estimate_expected_running_time(cost, success)
    half = 1.96 * np.std(cost - estimate.value * success) / success.mean() / math.sqrt(n)
    assert estimate.value == pytest.approx(cost.sum() / success.sum())
    assert np.subtract(estimate.interval, estimate.value) == pytest.approx([-half, half], rel=0.2)
    if n == 2000:
        sides = other, rng.lognormal(1, size=n)

        def compute_ratio(a, b, axis):
            return np.median(a, axis) / np.median(b, axis)

        reference = stats.bootstrap(
            sides, compute_ratio, n_resamples=999, method="percentile", rng=0
        ).confidence_interval
        assert bootstrap.estimate_median_ratio(*sides, paired=False).interval == pytest.approx(
            reference, rel=0.03
        )


def test_resamples_without_successes_are_infinite():
    cost = np.full(30, 10.0)
    for k in 0, 1, 2:
        estimate = running_time.estimate_expected_running_time(cost, np.arange(30) < k)
        assert 0 < estimate.interval[0] < estimate.value and estimate.interval[1] == math.inf
    assert running_time.estimate_expected_running_time(cost, np.arange(30) < 10).interval[1] < math.inf


def test_cost_interval_coverage_exceeds_plain_bootstrap():
    rng, covered = np.random.default_rng(0), []
    truth = (0.97 * math.exp(0.5) + 0.03 * 100) / 0.97
    for _ in range(400):
        success = rng.random(30) < 0.97
        interval = running_time.estimate_expected_running_time(
            np.where(success, rng.lognormal(size=30), 100), success
        ).interval
        assert (interval is None) == success.all()
        covered += [interval[0] <= truth <= interval[1]] if interval else []
    assert np.mean(covered) > 0.93


@given(random_seeds)
def test_optimal_restart_budget_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    cost, success = np.ceil(rng.lognormal(2, rng.uniform(0.1, 2), 40)), rng.random(40) < 0.7
    success_counts = {budget_limit: (success & (cost <= budget_limit)).sum() for budget_limit in cost}
    times = {
        budget_limit: np.minimum(cost, budget_limit).sum() / k
        for budget_limit, k in success_counts.items()
        if k >= running_time.MIN_SELECTION_SUCCESSES
    }
    budget = running_time.find_optimal_restart_budget(cost, success)
    if min(times.values()) <= 0.95 * cost.sum() / success.sum():
        assert times[budget] == min(times.values())
    else:
        assert budget == math.inf


def test_restart_budget_is_evaluated_on_held_out_seeds():
    selection_costs, evaluation_costs = [10] * 10 + [1000] * 10, [10] * 2 + [11] * 18
    estimate = running_time.estimate_restart_strategy(
        np.ravel([selection_costs, evaluation_costs], "F").astype(float), np.ones(40, bool)
    )
    assert (estimate.budget, estimate.seeds) == (10, 20)
    assert (estimate.expected_evaluations.value, estimate.without) == (100, pytest.approx(10.9))


def test_number_and_percent_formatting():
    assert [format_percent(p) for p in (0, 1e-5, 0.9, 0.99999, 1)] == [
        "0%",
        "0.001%",
        "90.0%",
        "99.999%",
        "100%",
    ]
    values = [0, 2.78e-5, 0.0123456, 1234.4, 26_700, 999_999, 2.5e12, math.inf]
    assert list(map(format_number, values)) == [
        "0",
        "2.78e-5",
        "0.0123",
        "1,234",
        "26.7k",
        "1M",
        "2.5e12",
        "∞",
    ]


@given(st.sets(st.text("a=,", min_size=1, max_size=5), min_size=1))
def test_abbreviated_names_are_unique(names):
    short = abbreviate_names(sorted(names)).values()
    assert all(short) and len(set(short)) == len(names)
