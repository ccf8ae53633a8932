import numpy as np
import pytest
from numpy import cos, exp, pi, sin

from rasidnet.problems.catalogue import BUILTINS, generate


def evaluate_harmonic(x, y):
    """Hwang et al. write it as the real part of a fifth power."""
    z = complex(-0.5, -0.5) + x + 1j * y
    return 42.659 * ((2 + x - 0.5) / 20 + (z**5).real)


HWANG = {
    "simple": (0.9642, lambda x, y: 10.391 * ((x - 0.4) * (y - 0.6) + 0.36)),
    "radial": (0.9939, lambda x, y: 24.234 * (r := np.hypot(x - 0.5, y - 0.5) ** 2) * (0.75 - r)),
    "harmonic": (0.9137, evaluate_harmonic),
    "additive": (
        0.9886,
        lambda x, y: (
            1.3356 * 1.5 * (1 - x)
            + 1.3356 * exp(2 * x - 1) * sin(3 * pi * (x - 0.6) ** 2)
            + 1.3356 * exp(3 * (y - 0.5)) * sin(4 * pi * (y - 0.9) ** 2)
        ),
    ),
    "complicated": (
        0.9939,
        lambda x, y: 1.9 * (1.35 + exp(x) * sin(13 * (x - 0.6) ** 2) * exp(-y) * sin(7 * y)),
    ),
}


def get_column_values(table):
    return [column.values for column in table.inputs + table.targets]


def test_gabor_is_eq_13_on_two_grids_that_share_36_points():
    grids = []
    for table, axis_length in zip(generate("gabor", 0.0, "0"), (16, 21), strict=True):
        x, y, target = get_column_values(table)
        expected = 1 / (2 * pi * 0.5**2) * exp(-(x**2 + y**2) / (2 * 0.5**2)) * cos(2 * pi * (x + y))
        np.testing.assert_allclose(target, expected, atol=1e-14)
        for axis in x, y:
            np.testing.assert_allclose(np.unique(axis), np.linspace(-0.5, 0.5, axis_length), atol=1e-15)
        grids.append(set(zip(x.round(9), y.round(9), strict=True)))
    assert [len(grids[0]), len(grids[1]), len(grids[0] & grids[1])] == [256, 441, 36]


@pytest.mark.parametrize("name", HWANG)
def test_hwang_functions_match_definitions(name):
    deviation, formula = HWANG[name]
    train, test = generate(f"hwang-{name}", 0.0, "0")
    assert (len(train), len(test)) == (225, 10_000)
    for table in train, test:
        x, y, target = get_column_values(table)
        assert 0 < min(x.min(), y.min()) < max(x.max(), y.max()) < 1
        np.testing.assert_allclose(target, formula(x, y), atol=1e-13)
    assert test.targets[0].values.std() == pytest.approx(deviation, abs=1e-4)


def test_noise_changes_only_the_training_targets():
    (exact, test), (noisy, noisy_test) = (generate("hwang-radial", noise, "0") for noise in (0.0, 0.25))
    *input_differences, noise_values = np.subtract(get_column_values(noisy), get_column_values(exact))
    assert not np.any(input_differences)
    assert (noise_values.mean(), noise_values.std()) == pytest.approx((0, 0.25), abs=0.04)
    assert noisy_test.hash == test.hash


def test_sample_key_determines_the_sample():
    first, repeated, other = (generate("hwang-simple", 0.0, draw)[0].hash for draw in "001")
    assert first == repeated != other


@pytest.mark.parametrize("bits", [2, 5, 11])
def test_parity_contains_every_pattern(bits):
    train, test = generate(f"parity-{bits}", 0.0, "0")
    *inputs, target = get_column_values(train)
    assert len(set(zip(*inputs, strict=True))) == len(train) == 2**bits
    np.testing.assert_array_equal(target, sum(inputs) % 2)
    assert test.hash == train.hash


def test_every_problem_in_the_catalogue_has_data_and_one_goal():
    for name, builtin in BUILTINS.items():
        assert np.ptp(generate(name, 0.0, "0")[0].targets[0].values) > 0
        assert (builtin.goal_mse is None) != (builtin.goal_arv is None)
