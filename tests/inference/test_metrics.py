import numpy as np
import pytest
import scipy.optimize
import scipy.special
from sklearn import metrics as reference

import rasidnet
from rasidnet.execution.calibration import fit_platt_scaling
from rasidnet.inference import diagnostics, metrics


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("class_count", [2, 4])
def test_class_metrics_equal_those_of_scikit_learn(class_count, is_weighted):
    rng = np.random.default_rng(class_count)
    classes, weights = rng.integers(class_count, size=200), rng.uniform(0.1, 3, 200) if is_weighted else None
    logits = rng.integers(3, size=(200, class_count)) + np.eye(class_count)[classes]  # with many ties
    probabilities = scipy.special.softmax(logits, axis=1)
    predicted, scores = (
        probabilities.argmax(axis=1),
        probabilities[:, 1] if class_count == 2 else probabilities,
    )
    assert vars(metrics.compute_class_metrics(probabilities, classes, weights)) == pytest.approx(
        {
            "log_loss": reference.log_loss(classes, probabilities, sample_weight=weights),
            "auc": reference.roc_auc_score(classes, scores, multi_class="ovr", sample_weight=weights),
            "accuracy": reference.accuracy_score(classes, predicted, sample_weight=weights),
            "balanced_accuracy": reference.balanced_accuracy_score(classes, predicted, sample_weight=weights),
        },
        rel=1e-12,
    )


def test_auc_is_undefined_for_one_class():
    assert metrics.compute_class_metrics(np.array([[0.4, 0.6]] * 3), np.ones(3, int), None).auc is None


def test_platt_scaling_recovers_the_gain_and_biases():
    rng = np.random.default_rng(0)
    scores = rng.uniform(size=(20_000, 3))
    classes = (4 * scores + [0, 1, -1] + rng.gumbel(size=scores.shape)).argmax(axis=1)
    gain, biases = fit_platt_scaling(scores, classes, None, np.bincount(classes) / len(classes))
    np.testing.assert_allclose([gain, *(biases - biases[0])], [4, 0, 1, -1], atol=0.1)


def make_rare_class_rows(seed, row_count):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, 3))
    probabilities = scipy.special.expit(x @ [1.4, -0.8, 0] - 5)
    return x, np.where(rng.random(row_count) < probabilities, "yes", "no"), probabilities


@pytest.mark.parametrize(
    ("method", "settings", "max_ratio"), [("hybrid", {}, 1.06), ("mlp", {"iterations": 300}, 1.25)]
)
def test_probabilities_of_a_rare_class_are_calibrated(method, settings, max_ratio):
    result = rasidnet.train(*make_rare_class_rows(0, 3000)[:2], method=method, settings=settings)
    x, y, true_probabilities = make_rare_class_rows(1, 30_000)
    probabilities = result.predict_proba(x, warn=False)[:, 1]
    assert reference.log_loss(y, probabilities) < max_ratio * reference.log_loss(y, true_probabilities)
    assert probabilities.mean() == pytest.approx(true_probabilities.mean(), rel=0.3)
    held_out, run = result.held_out, result.run
    assert (held_out.log_loss, held_out.auc, held_out.baseline.log_loss) == pytest.approx(
        (run.test_log_loss, run.test_auc, run.baseline_log_loss), rel=1e-9
    )
    bins = diagnostics.compute_calibration_bins(result.model, result.get_split(0).test)
    assert bins.row_counts.sum() == held_out.rows
    assert bins.observed @ bins.row_counts == pytest.approx((1 - run.baseline_accuracy) * held_out.rows)


def test_linear_term_importance_is_twice_its_variance_fraction():
    x = np.random.default_rng(0).normal(size=(2000, 3))
    result = rasidnet.train(x, x @ [1.0, 0.0, 2.0], goal=1e-12)
    importances = diagnostics.compute_input_importances(result.model, result.get_split(0).test)
    assert [item.name for item in importances] == [result.model.inputs[index] for index in (2, 0, 1)]
    np.testing.assert_allclose([item.increase for item in importances], [1.6, 0.4, 0], atol=0.12)


def test_sigmoid_network_is_calibrated_on_rare_positives():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(12_000, 2))
    probabilities = 1 / (1 + np.exp(5.3 - x @ [1.5, -1.0]))
    y = rng.random(len(x)) < probabilities
    model = rasidnet.train((x[:2000], y[:2000]), method="mlp", test_fraction=0, validation_fraction=0.4).model
    log_loss = reference.log_loss(y[2000:], model.predict_proba(x[2000:], warn=False))
    assert log_loss < 1.1 * reference.log_loss(y[2000:], probabilities[2000:])
