import numpy as np
import pandas as pd
import pytest

import rasidnet

NO_LAWS = {"laws": False, "effort": 0.3}
QUICK = {"method": "correlation", "max_parameters": 30}


def make_price_rows(seed, row_count):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, 3))
    median = np.exp(x @ [0.9, 0.6, -0.4] + 10)
    return x, median * rng.lognormal(0, 0.3, row_count), median


@pytest.mark.parametrize("options", [{"settings": NO_LAWS}, QUICK], ids=["hybrid", "correlation"])
def test_skewed_target_is_never_predicted_negative(options):
    result = rasidnet.train(*make_price_rows(0, 400)[:2], **options)
    x = 3 * make_price_rows(1, 5000)[0]
    assert result.predict(x, warn=False).min() > 0
    assert result.predict_interval(x, warn=False).min() >= 0
    assert result.held_out.targets[0].arv == pytest.approx(result.run.test_arv, rel=1e-9)


def test_multiplicative_noise_is_fitted_on_the_logarithm():
    result = rasidnet.train(*make_price_rows(0, 400)[:2], settings=NO_LAWS)
    x, _, median = make_price_rows(1, 2000)
    assert np.quantile(np.abs(np.log(result.predict(x, warn=False) / median)), 0.9) < 0.2
    train = result.get_split(0).train
    errors = (
        result.predict(np.column_stack([column.values for column in train.inputs])) - train.targets[0].values
    )
    assert result.run.train_mse == pytest.approx(np.mean(errors**2))
    assert (result.history["arv"][-1], result.history["evaluations"][-1]) == (
        result.run.train_arv,
        result.run.evaluations,
    )


@pytest.mark.parametrize(
    "law", [lambda x, y, z: 2 * x + 3, lambda x, y, z: x * y / z], ids=["linear", "ratio"]
)
def test_exact_law_on_skewed_inputs_keeps_its_form(law):
    x = np.random.default_rng(0).lognormal(0, 0.7, (200, 3))
    result = rasidnet.train(x, law(*x.T))
    assert result.run.test_arv < 1e-20
    assert result.predict([-5.0, 1.0, 2.0], warn=False) == pytest.approx(law(-5.0, 1.0, 2.0))


@pytest.mark.parametrize("column", ["dose", "site"])
def test_informative_missing_values_get_an_indicator(column):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"dose": rng.normal(size=300), "site": rng.choice(["a", "b", "c"], 300)})
    frame.loc[rng.random(300) < 0.25, column] = None
    frame["y"] = (
        frame.dose.fillna(0) + (frame.site == "a") + 0.5 * frame[column].isna() + rng.normal(0, 0.01, 300)
    )
    result = rasidnet.train(frame, target="y", settings=NO_LAWS)
    assert [name for name in result.encoding.get_feature_names() if "missing" in name] == [
        f"{column} missing"
    ]
    assert result.held_out.targets[0].rmse < 0.014


def test_weights_apply_to_the_loss_and_the_metrics():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.uniform(-1, 1, 400), "w": rng.choice([1.0, 1e-6], 400)})
    frame["y"] = np.where(frame.w == 1, frame.x, -frame.x) + rng.normal(0, 0.02, 400)
    result = rasidnet.train(frame, target="y", weight="w", **QUICK)
    assert result.model.inputs == ("x",) and result.predict([0.8]) == pytest.approx(0.8, abs=0.03)
    assert result.held_out.targets[0].rmse == pytest.approx(result.run.test_mse**0.5)
    assert result.run.test_mse**0.5 < 0.04 and np.diff(result.predict_interval([0.5])) < 0.2
