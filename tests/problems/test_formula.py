import math

import numpy as np
import pytest

import rasidnet
from rasidnet.planning.planner import plan_job
from rasidnet.problems.formula_functions import FUNCTIONS, compute_power
from rasidnet.reporting.command_line import build_rerun_command


def plan_formula(formula, **options):
    return plan_job(
        None, {"formula": formula, "range": {"x": (1, 2), "y": (-1, 1)}, "method": "mlp"} | options
    )


def get_columns(table):
    return [column.values for column in table.inputs + table.targets]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_matches_numpy(name):
    x = np.concatenate([np.linspace(-30, 30, 1200), np.linspace(-1, 1, 200), [np.nan, 1e-9]])
    with np.errstate(all="ignore"):
        expected = getattr(np, {"ln": "log"}.get(name, name))(x)
        np.testing.assert_allclose(FUNCTIONS[name](x), expected, rtol=1e-11, atol=1e-14)


@pytest.mark.parametrize("exponent", [0, 3, -2, 0.5, -1.5, 101, 1e6])
def test_power_matches_numpy(exponent):
    base = np.array([-3, -0.5, 0, 0.25, 1, 7])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(
            compute_power(base, np.full(6, float(exponent))), base**exponent, rtol=1e-12
        )


def test_rows_follow_the_formula_and_ranges_and_only_training_rows_have_noise():
    source = plan_formula("z = -x^2*sin(pi*y) + 2**-x/e", test_range="x=2:5", rows=2000, noise=0.1).source

    def compute_residual(x, y, z):
        return z - (-(x**2) * np.sin(math.pi * y) + 2**-x / math.e)

    (x, y, z), (test_x, test_y, test_z) = get_columns(source.table), get_columns(source.test)
    assert (len(x), source.table.targets[0].name) == (2000, "z")
    assert 1 < x.min() < x.max() < 2 < test_x.min() < 4.9 < test_x.max() < 5
    assert -1 < test_y.min() < test_y.max() < 1
    assert compute_residual(x, y, z).std() == pytest.approx(0.1, rel=0.1)
    assert np.abs(compute_residual(test_x, test_y, test_z)).max() < 1e-12


@pytest.mark.parametrize(
    ("formula", "options", "expected_message"),
    [
        ("__import__('os')", {}, "Unknown function"),
        ("x.real", {}, "Attribute"),
        ("(lambda: x)()", {}, "unsupported"),
        ("[x for x in y]", {}, "unsupported"),
        ("x % 2", {}, "Mod"),
        ("'a' * x", {}, "unsupported"),
        ("sin(x, y)", {}, "one argument"),
        ("sine(x)", {}, "Did you mean 'sin'"),
        ("2x", {}, "cannot be parsed"),
        ("", {}, "cannot be parsed"),
        ("x\0", {}, "cannot be parsed"),
        ("x²", {}, "x\\^2"),
        ("x * w", {}, "'w', which has no range"),
        ("log(y)", {}, "gives nan at x="),
        ("sqrt(x)", {"test_range": "x=-1:1"}, "Narrow `test_range`"),
        ("9^9^9^9 * x", {}, "gives inf"),
        ("0x" + "f" * 500 + "*x", {}, "gives inf"),
        ("3", {}, "constant"),
        ("x = 2*x", {}, "both its target"),
        ("-" * 1500 + "x", {}, "nests more than|cannot be parsed"),
        ("(" * 900 + "x" + ")" * 900, {}, "cannot be parsed"),
        ("x+" * 5000 + "x", {}, "the limit is 2,000"),
        ("x", {"range": None}, "for each input"),
        ("x", {"range": "x=2:1"}, "LOW below HIGH"),
        ("x", {"range": "x=0-1"}, "NAME=LOW:HIGH"),
        ("x", {"test_range": "w=0:1"}, "Unknown input"),
        ("x", {"target": "y"}, "does not apply"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_formula_is_rejected(formula, options, expected_message):
    with pytest.raises(rasidnet.InputError, match=expected_message):
        plan_formula(formula, **options)


def test_stored_spec_and_rerun_command_give_the_same_rows():
    job = plan_formula("x*y", split_seed=3).job
    assert plan_job(None, job.spec).job.dataset == job.dataset != plan_formula("x*y").job.dataset
    assert " --formula 'x*y' --range x=1:2 --range y=-1:1 " in build_rerun_command(job)
