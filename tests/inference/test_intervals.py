import io

import numpy as np
import pandas as pd
import pytest

import rasidnet
from rasidnet.errors import InputError
from tests.tabular.factories import make_blob_frame, make_henon_series, write_file

QUICK = {"method": "correlation", "max_parameters": 25}


def make_frame(seed, row_count):
    """Noise that grows with x, which avoids (−0.6, 0.6)."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(0.6, 2, row_count) * rng.choice([-1, 1], row_count)
    return pd.DataFrame({"x": x, "y": np.sin(x) + rng.normal(size=row_count) * 0.05 * np.exp(0.5 * x)})


@pytest.fixture(
    scope="module", params=[{}, QUICK | {"validation_fraction": 0.6}], ids=["hybrid", "correlation"]
)
def model(request):
    return rasidnet.train(make_frame(0, 1000), target="y", test_fraction=0, **request.param).model


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.98])
def test_intervals_cover_new_rows(model, coverage):
    frame = make_frame(1, 20_000)
    lower, upper = model.predict_interval(frame, coverage, warn=False).T
    is_covered = (lower <= frame.y) & (frame.y <= upper)
    tolerance = 3 * np.sqrt(coverage * (1 - coverage) / model.intervals.rows)
    assert is_covered.mean() == pytest.approx(coverage, abs=tolerance)
    assert is_covered[frame.x > 0].mean() == pytest.approx(coverage, abs=2 * tolerance)


def test_intervals_follow_the_noise_and_widen_away_from_the_data(model):
    points = [-1.3, 1.3, 0.0, 3.0, 6.0, 1e300]
    quiet, noisy, between, near, far, _ = np.diff(model.predict_interval(points, warn=False))[:, 0]
    assert 2 * quiet < noisy < near < far and between > 1.5 * np.sqrt(quiet * noisy)


def test_intervals_of_an_exact_fit_widen_away_from_the_data():
    x = np.arange(100.0)
    bounds = rasidnet.train({"x": x, "y": 2 * x + 3}, target="y").predict_interval([50, 500], warn=False)
    inside, outside = np.diff(bounds)[:, 0]
    assert inside < 1e-6 and outside > 10


def test_model_file_and_command_line_give_the_same_intervals(cli, model):
    model.save("model.json")
    frame = make_frame(2, 50)
    table = pd.read_csv(
        io.StringIO(cli("predict", "model.json", write_file(frame), "--interval", 0.8).out),
    )
    assert list(table) == ["x", "y", "predicted_y", "lower_y", "upper_y"]
    np.testing.assert_allclose(table[["lower_y", "upper_y"]], model.predict_interval(frame, 0.8), rtol=1e-12)
    assert (
        "--interval 90.0 is out of range"
        in cli("predict", "model.json", "table.csv", "--interval", 90, status=2).err
    )


def test_test_rows_do_not_affect_the_intervals():
    first, second = (
        rasidnet.train(make_frame(0, 200), target="y", test=make_frame(seed, 50), **QUICK).model
        for seed in (1, 2)
    )
    assert first.intervals == second.intervals and first.intervals.rows == 30


def test_several_targets_and_forecasts_have_intervals():
    frame = make_frame(0, 200).assign(z=lambda frame: 100 * frame.y)
    bounds = rasidnet.train(frame, target=["y", "z"], **QUICK).predict_interval(frame[:7])
    assert bounds.shape == (7, 2, 2) and (np.diff(bounds)[:, 1] > 30 * np.diff(bounds)[:, 0]).all()
    series = make_henon_series(200)
    result = rasidnet.train(series, target="level", lags=2, **QUICK)
    bounds = result.predict_interval(series, ahead=9, warn=False)
    assert np.isnan(bounds[:2]).all() and np.diff(bounds[-1]) > np.diff(bounds[-9])
    np.testing.assert_allclose(bounds.mean(axis=1), result.predict(series, ahead=9, warn=False), atol=1e-12)


def test_model_without_intervals_raises_with_cause():
    with pytest.raises(InputError, match=r"validation_fraction=0\.25"):
        rasidnet.train(make_frame(0, 40), target="y", validation_fraction=0, **QUICK).predict_interval([1.0])
    with pytest.raises(InputError, match="predicts classes"):
        rasidnet.train(make_blob_frame({"a": 20, "b": 20}), target="kind", **QUICK).predict_interval([0, 0])
