import numpy as np
import pytest
from scipy import stats

from rasidnet.engine import elementary, streams

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("function", "reference", "x", "atol"),
    [
        (elementary.exp, np.exp, RNG.uniform(-700, 700, 10_000), 0),
        (elementary.log, np.log, np.exp(RNG.uniform(-700, 700, 10_000)), 0),
        (elementary.log, np.log, 1 + RNG.uniform(-0.5, 0.5, 10_000) ** 5, 0),
        (elementary.tanh, np.tanh, RNG.uniform(-3, 3, 10_000) ** 5, 0),
        (elementary.sin_turns, lambda t: np.sin(2 * np.pi * t), RNG.uniform(-2, 2, 10_000), 2e-15),
        (elementary.cos_turns, lambda t: np.cos(2 * np.pi * t), RNG.uniform(-2, 2, 10_000), 4e-15),
    ],
)
def test_functions_agree_with_numpy(function, reference, x, atol):
    np.testing.assert_allclose(function(x), reference(x), rtol=4e-15, atol=atol)


def test_single_precision_functions_agree_with_numpy():
    x = (RNG.uniform(-2, 2, 10_000) ** 5).astype(np.float32)
    assert elementary.tanh(x).dtype == elementary.log(abs(x)).dtype == np.float32
    np.testing.assert_allclose(elementary.tanh(x), np.tanh(x.astype(float)), rtol=6e-6)
    np.testing.assert_allclose(elementary.log(abs(x)), np.log(abs(x).astype(float)), rtol=1e-6)


def test_tanh_saturates_and_propagates_nan():
    actual = elementary.tanh(np.array([-np.inf, -1e300, 0.0, 25.0, np.inf, np.nan]))
    np.testing.assert_array_equal(actual, [-1, -1, 0, 1, 1, np.nan])


def test_variance_is_accurate_for_large_mean():
    values = 1e8 + RNG.normal(size=1000)
    assert elementary.mean(values) == pytest.approx(values.mean(), rel=1e-14)
    assert elementary.variance(values) == pytest.approx(values.var(), rel=1e-9)


def test_streams_are_splitmix64():
    """The reference generator's first outputs from the state 1234567."""
    outputs = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    actual = streams.uniform(np.array([1234567], np.uint64), 3)
    assert actual.tolist() == [((bits >> 12) + 0.5) / 2**52 for bits in outputs]


def test_scalar_and_block_draws_are_identical():
    rng, block = streams.stream(3, "search"), np.empty(7)
    with np.errstate(over="ignore"):
        streams.draw_into(rng, block)
        actual = [*block, streams.draw(rng), *streams.uniform(rng, 2)]
    assert actual == streams.uniform(streams.stream(3, "search"), 10).tolist()


def test_draws_follow_their_distributions():
    assert (
        stats.kstest(streams.uniform(streams.stream(0, "a"), 50_000, -1, 3), "uniform", (-1, 4)).pvalue > 0.01
    )
    assert stats.kstest(streams.normal(streams.stream(0, "a"), 50_000), "norm").pvalue > 0.01
    assert sorted(streams.permutation(streams.stream(0, "a"), 50)) == list(range(50))


def test_streams_are_uncorrelated_across_seeds_and_purposes():
    draws = [streams.uniform(streams.stream(seed, purpose), 20_000) for seed in (0, 1) for purpose in "ab"]
    assert np.abs(np.corrcoef(draws) - np.eye(4)).max() < 0.03
