"""A built-in problem's own settings, and switching off input scaling."""

import logging

import numpy as np
import pytest

import rasidnet
from rasidnet.planning.data_summary import log_plan
from rasidnet.planning.planner import plan_job
from rasidnet.planning.stored_spec import build_spec


def get_outputs(job):
    return {variant.name: variant.settings["output"] for variant in job.variants}


@pytest.mark.usefixtures("paced")
def test_problem_output_applies_to_plugins_and_is_logged(caplog):
    plan = plan_job("gabor", {"method": ["rasid", "paced", "correlation"]})
    assert get_outputs(plan.job) == {"rasid": "tanh", "paced": "tanh", "correlation": "linear"}
    with caplog.at_level(logging.INFO, "rasidnet"):
        log_plan(plan)
    assert "gabor sets rasid.output=tanh, paced.output=tanh, correlation.output=linear" in caplog.text


@pytest.mark.parametrize(
    ("options", "expected_settings"),
    [
        ({}, {"rasid.output": ["tanh"]}),
        ({"settings": {"alpha": [0.9, 0.8]}}, {"rasid.output": ["tanh"], "alpha": [0.9, 0.8]}),
        ({"settings": {"output": "linear"}}, {"output": ["linear"]}),
        ({"variant": ["rasid,output=linear"]}, None),
    ],
)
def test_spec_shows_problem_defaults_and_repeats_variants(options, expected_settings):
    job = plan_job("gabor", options).job
    spec = build_spec(job)
    assert spec.get("settings") == expected_settings
    assert plan_job(spec.pop("problem"), spec).job.variants == job.variants


def test_input_scaling_none_trains_on_raw_inputs():
    x = np.random.default_rng(0).uniform(3, 4, (60, 2))
    settings = {"iterations": 50, "architecture": "2:1:1", "input_scaling": "none"}
    result = rasidnet.train(x, x.prod(axis=1), method="rasid", settings=settings)
    assert [(item.center, item.scale) for item in result.encoding.inputs] == [(0, 1), (0, 1)]
    (w0, w1, z, theta), (v, bias) = (unit.weights for unit in result.network.units())
    (target,) = result.encoding.targets
    output = v * (z * (x[:, 0] - w0) * (x[:, 1] - w1) + theta) + bias
    np.testing.assert_allclose(result.model.predict(x), target.center + target.scale * output)
