import numpy as np
import pandas as pd
import pytest
from joblib.externals.loky import get_reusable_executor
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import rasidnet
from rasidnet.sklearn import RasidClassifier, RasidRegressor


@pytest.fixture
def surface():
    x = np.random.default_rng(0).uniform(-1, 1, (150, 2))
    return x, x[:, 0] * x[:, 1] + np.sin(2 * x[:, 0])


@pytest.mark.integration
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [RasidRegressor, RasidClassifier])
def test_default_estimators_pass_check_estimator(estimator):
    check_estimator(estimator())


@pytest.mark.integration
def test_grid_search_over_pipeline_selects_larger_network(surface):
    pipeline = make_pipeline(StandardScaler(), RasidRegressor())
    search = GridSearchCV(pipeline, {"rasidregressor__max_parameters": [3, 40]}, cv=3).fit(*surface)
    assert search.best_params_ == {"rasidregressor__max_parameters": 40}
    assert search.best_score_ > 0.99


def test_classifier_accepts_string_labels():
    iris = load_iris()
    assert cross_val_score(RasidClassifier(), iris.data, iris.target_names[iris.target], cv=3).mean() > 0.9


def test_class_labels_are_case_sensitive(surface):
    x, _ = surface
    y = np.where(x[:, 0] > 0, "a", "A")
    assert RasidClassifier().fit(x, y).score(x, y) > 0.95


def test_ensemble_matches_export_selection(surface):
    fitted = RasidRegressor("correlation", n_runs=5, ensemble=2, max_parameters=30, random_state=7).fit(
        *surface
    )
    with rasidnet.Client() as client:
        options = {"seeds": 5, "first_seed": 7, "max_parameters": 30, "test_fraction": 0, "processes": 1}
        stored = client.model(client.run(surface, method="correlation", **options).job, ensemble=2)
    assert fitted.model_.provenance.runs == stored.provenance.runs
    np.testing.assert_array_equal(fitted.predict(surface[0]), stored.predict(surface[0]))


@pytest.mark.integration
def test_fitted_model_keeps_dataframe_column_names(surface):
    frame = pd.DataFrame(surface[0], columns=["width", "height"]).assign(unit=1.0)
    fitted = RasidRegressor().fit(frame, surface[1])
    fitted.model_.save("model.json")
    loaded = rasidnet.load("model.json")
    np.testing.assert_array_equal(loaded.predict(frame[["height", "width"]]), fitted.predict(frame))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"method": "hybird"}, "hybrid"), ({"ensemble": 0}, "ensemble"), ({"settings": {"nope": 1}}, "nope")],
)
def test_fit_rejects_invalid_parameters(surface, parameters, message):
    with pytest.raises(ValueError, match=message):
        RasidRegressor(**parameters).fit(*surface)


def test_text_and_category_columns_are_inputs():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "size": rng.uniform(size=120),
            "finish": rng.choice(["matt", "gloss", "satin"], 120),
            "line": pd.Categorical(rng.choice([1, 2, 3], 120)),
            "count": pd.array(rng.choice([1, 2, None], 120), "Int64"),
            "comment": [f"row {index}" for index in range(120)],  # too many categories to be an input
        }
    )
    y = frame["size"] + 2.0 * (frame.finish == "gloss") + 3.0 * (frame.line == 2)
    fitted = RasidRegressor().fit(frame, y)
    assert [item.kind for item in fitted.model_.members[0].encoding.inputs] == [
        *("number", "category", "category", "number")
    ]
    np.testing.assert_allclose(fitted.predict(frame), y, atol=1e-3)
    np.testing.assert_array_equal(fitted.model_.predict(frame, warn=False), fitted.predict(frame))
    assert np.isfinite(fitted.predict(frame[:3].assign(finish=["chrome", None, None]))).all()
    rows = frame[["size", "finish"]].to_numpy().tolist()
    assert RasidClassifier().fit(rows, frame.finish == "gloss").score(rows, frame.finish == "gloss") == 1


def test_durations_are_seconds_and_dates_are_left_out(caplog):
    seconds = np.arange(60) * 7 % 61
    frame = pd.DataFrame(
        {"size": seconds % 5, "wait": pd.to_timedelta(seconds, "s"), "day": pd.date_range("2020", periods=60)}
    )
    fitted = RasidRegressor().fit(frame, 2.0 * seconds)
    assert fitted.model_.inputs == ("size", "wait")
    frame["wait"] = frame.wait.dt.as_unit("ms") * 3
    np.testing.assert_allclose(fitted.predict(frame), 6 * seconds, atol=0.01)
    assert "'wait' outside the training range" in caplog.text


@pytest.mark.parametrize("method", ["hybrid", "mlp"])
def test_constant_target_is_predicted_exactly(surface, method):
    x, y = surface
    settings = {"iterations": 50} if method == "mlp" else None
    assert set(RasidRegressor(method, settings=settings).fit(x, np.full(len(x), 0.1)).predict(x + 5)) == {0.1}
    fitted = RasidRegressor(method, settings=settings).fit(x, np.column_stack([y, 0 * y - 7]))
    assert set(fitted.predict(x)[:, 1]) == {-7}
    assert set(RasidClassifier(method).fit(x, ["only"] * len(x)).predict(x)) == {"only"}


@pytest.mark.parametrize("method", ["hybrid", "correlation"])
def test_sample_weight_gives_the_weighted_mean(method):
    rng = np.random.default_rng(0)
    x, is_heavy = rng.uniform(-1, 1, (600, 1)), np.arange(600) % 2
    y = 2 * x[:, 0] + is_heavy + rng.normal(0, 0.5, 600)
    fitted = RasidRegressor(method, max_parameters=10).fit(x, y, sample_weight=1 + 8.5 * is_heavy)
    assert np.mean(fitted.predict(x) - 2 * x[:, 0]) == pytest.approx(9.5 / 10.5, abs=0.1)


@pytest.mark.integration
def test_n_jobs_does_not_change_the_result(surface):
    serial, parallel = (
        RasidRegressor("correlation", n_runs=3, ensemble=2, max_parameters=20, n_jobs=n).fit(*surface)
        for n in (1, 2)
    )
    get_reusable_executor().shutdown()
    assert [run.fingerprint for run in serial.runs_] == [run.fingerprint for run in parallel.runs_]
    np.testing.assert_array_equal(serial.predict_interval(surface[0]), parallel.predict_interval(surface[0]))
    assert serial.predict_interval(surface[0]).shape == (150, 2)
