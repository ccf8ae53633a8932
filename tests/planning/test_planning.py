import re
import shlex

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rasidnet
from rasidnet.cluster.broker_url import parse_broker_url
from rasidnet.cluster.queue_balancer import allocate_slots
from rasidnet.planning.planner import plan_job
from rasidnet.text_formatting import escape_control_characters


def make_plan(problem="gabor", **options):
    return plan_job(problem, options)


def test_bare_setting_applies_to_every_method_and_qualified_setting_overrides_it():
    settings = {"mlp.iterations": 5, "iterations": ["1e3", "2000"], "alpha": np.array([0.5])}
    names = [variant.name for variant in make_plan(method=["rasid", "MLP"], settings=settings).job.variants]
    assert names == ["rasid,iterations=1000,alpha=0.5", "rasid,iterations=2000,alpha=0.5", "mlp,iterations=5"]
    assert all(shlex.quote(name) == name for name in names)


def test_gabor_defaults_to_published_goal_and_output():
    plan = make_plan()
    assert plan.job.goal * np.var(plan.split.train.targets[0].values) == pytest.approx(2.78e-4)
    assert plan.job.variants[0].settings["output"] == "tanh"
    assert plan.split.validation is None


@pytest.mark.parametrize("options", [{"goal": "none"}, {"noise": 0.25}])
def test_job_without_goal_has_validation_rows(options):
    plan = make_plan("hwang-radial", **options)
    assert (plan.job.goal, len(plan.split.validation)) == (None, 34)


def test_goal_rmse_is_converted_to_arv():
    run = rasidnet.train("hwang-simple", goal_rmse=0.2, seed=1).run
    assert run.outcome == "goal"
    assert 0.1 < run.train_mse**0.5 <= 0.2


def test_train_is_bit_identical_to_job_run():
    client, options = rasidnet.Client(), {"settings": {"iterations": 500}, "resplit": True, "noise": 0.1}
    job = client.run("hwang-simple", seeds=3, processes=1, **options).job
    in_process, stored = rasidnet.train("hwang-simple", seed=2, **options), client.show(job, 2)
    assert in_process.run._replace(cpu_seconds=0) == stored.run._replace(cpu_seconds=0)
    assert in_process.encoding == stored.encoding != client.show(job, 1).encoding


@given(st.dictionaries(st.text(max_size=3), st.integers(1, 50), max_size=8), st.integers(0, 100))
def test_allocation_uses_all_slots_and_starves_no_job(demands, slots):
    allocation = allocate_slots(demands, slots)
    assert all(1 <= allocation[job] <= demand for job, demand in demands.items())
    assert min(slots, sum(demands.values())) <= sum(allocation.values()) <= slots + len(demands)
    assert all(
        allocation[job] >= max(allocation.values()) - 1 for job in demands if allocation[job] < demands[job]
    )


@given(st.text(st.characters(codec="utf-8"), min_size=1))
def test_broker_password_round_trips_and_is_not_printed(password):
    from urllib.parse import quote

    address = parse_broker_url(f"redis://:{quote(password, safe='')}@localhost:7000/3")
    assert parse_broker_url(address.url_with_password).password == password
    assert str(address) == "redis://localhost:7000/3"


@given(st.text(st.characters()))
def test_printable_text_has_no_control_characters(text):
    assert not re.search("[\x00-\x1f\x7f-\x9f]", escape_control_characters(text).encode().decode())


def test_named_variants_combine_with_the_settings_grid():
    variant = ["rasid", "rasid,alpha=0.5,spread=1"]
    job = make_plan(variant=variant, method="mlp", settings={"iterations": 5}).job
    expected = ["mlp,iterations=5", "rasid,iterations=5", "rasid,iterations=5,alpha=0.5,spread=1"]
    assert [variant.name for variant in job.variants] == expected
    assert plan_job(job.spec["problem"], job.spec).job.variants == job.variants


@pytest.mark.parametrize("value", [None, []])
def test_invalid_setting_value_error_names_its_key(value):
    with pytest.raises(rasidnet.InputError, match="The setting alpha cannot be"):
        plan_job("gabor", {"settings": {"spread": 1, "alpha": value}})


def test_url_given_as_name_is_stored_without_its_password():
    job = plan_job("parity-3", {"name": "postgresql://lab:secret@db/jobs"}).job
    assert job.name == "postgresql://lab:***@db/jobs" and "secret" not in repr(job)
