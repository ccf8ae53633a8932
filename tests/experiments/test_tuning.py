import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from rasidnet import Client, InputError
from rasidnet.experiments.tuning.objectives import RoundResults
from rasidnet.experiments.tuning.result import determine_direction
from rasidnet.experiments.tuning.search import ROUND_COUNT, Search
from rasidnet.experiments.tuning.search_space import parse_dimension
from tests.analysis.factories import insert_fake_job, make_run

DIMENSIONS = [
    parse_dimension("x", "0.001:1000:log", float),
    parse_dimension("kind", "a,b", str),
    parse_dimension("unused", "1:9", int),
]


def simulate_round(candidates, seed_count, rng):
    """The best candidates have x = 10 and kind b. Those with a small x fail at almost no cost."""
    distance = np.array([[abs(np.log10(x) - 1) + (kind == "a")] for x, kind, _ in candidates])
    shape = len(candidates), seed_count
    evaluations = np.array([[1.0 if x < 0.01 else 100.0] for x, _, _ in candidates]) * rng.uniform(
        1, 2, shape
    )
    return RoundResults(
        candidates=candidates,
        success=rng.random(shape) < 0.9 * np.exp(-(distance**2)),
        evaluations=evaluations,
        error=np.exp(distance + rng.normal(0, 0.5, shape)),
    )


def run_simulated_search(objective, budget):
    search = Search(DIMENSIONS, objective, budget, 0, lambda row: row[2] != 5)
    rng, rounds = np.random.default_rng(1), []
    for _ in range(ROUND_COUNT):
        plan = search.plan_round(rounds)
        rounds.append(simulate_round(plan.candidates, plan.seed_count, rng))
    return rounds, *search.conclude_search(rounds)


@pytest.mark.integration
@pytest.mark.parametrize("objective", ["rate", "cost", "error"])
def test_search_finds_the_optimum_within_its_budget(objective):
    rounds, (x, kind, _), importance = run_simulated_search(objective, 300)
    assert (kind, 3 < x < 30) == ("b", True)
    assert importance["x"] > importance["unused"] < 0.05
    assert 290 <= sum(results.success.size for results in rounds) <= 300
    assert {row[2] for results in rounds for row in results.candidates} <= {1, 2, 3, 4, 6, 7, 8, 9}


@pytest.mark.integration
def test_search_is_independent_of_the_blas_kernel():
    code = f"from {__name__} import *; print(run_simulated_search('rate', 120)[1:])"
    environment = os.environ | {"OPENBLAS_CORETYPE": "Nehalem", "PYTHONPATH": str(Path(__file__).parents[2])}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.strip() == str(run_simulated_search("rate", 120)[1:])


@pytest.mark.integration
def test_cost_objective_finds_the_cheapest_pool(in_process_pool):
    result = Client().tune(
        "parity-2", method="correlation", search={"pool": (1, 16, "log")}, objective="cost", budget=100
    )
    default, best = Client().stats(result.experiment).variants
    assert result.gain and result.best["pool"] <= 2
    assert best.expected_evaluations.value < default.expected_evaluations.value / 2


def test_cheap_failures_of_the_defaults_give_no_gain_in_cost():
    defaults = [make_run(evaluations=60) if seed % 3 == 0 else make_run("stalled", 2) for seed in range(30)]
    job = insert_fake_job("a.db", defaults, [make_run(evaluations=100)] * 30)
    confirmation = Client("a.db").compare(job, by="cost", baseline="window=1")
    assert confirmation.pairs[0].better == "rasid,window=2"
    assert determine_direction("cost", confirmation) == 0


@pytest.mark.integration
def test_interrupted_study_resumes_to_the_same_result(cli):
    arguments = {
        "search": {"rate": (0.001, 1, "log")},
        "method": "mlp",
        "goal": "none",
        "settings": {"iterations": 20},
        "budget": 150,
    }

    def interrupt_study(study, finished_count, total):
        if finished_count > 50:
            raise KeyboardInterrupt

    client = Client("interrupted.db")
    with pytest.raises(KeyboardInterrupt):
        client.tune("hwang-simple", name="study", processes=2, progress=interrupt_study, **arguments)
    assert not client.status("study").finished
    with pytest.raises(InputError, match="Delete the whole study"):
        client.delete("study/1")
    with pytest.raises(InputError, match="is unfinished"):
        client.model("study")
    client.copy("study", "fork.db")
    assert client.resume("study", processes=1).state == "done"
    Client("fork.db").resume("study", processes=1)
    assert client.copy("study", "fork.db").added == 0
    resumed = client.tune("hwang-simple", name="study", **arguments)
    assert len(client.experiments()) == 1

    command = [
        "tune",
        "hwang-simple",
        "--search",
        "rate=0.001:1:log",
        "--set",
        "iterations=20",
        "--budget",
        150,
    ]
    result = cli(*command, "--method", "mlp", "--goal", "none", "--processes", 1, "--json").json()
    assert (result["best"], result["runs"]) == (resumed.best, client.status("study").done)
    assert result["gain"] and result["runs"] <= 150
    assert (
        result["confirmation"]
        == cli("compare", result["experiment"], "--baseline", "mlp,iterations=20", "--json").json()
    )
    *search_rounds, confirmation = client.status("study").jobs
    search_seeds = {run.seed for job in search_rounds for run in client.runs(job.job)}
    assert search_seeds.isdisjoint(run.seed for run in client.runs(confirmation.job))


@pytest.mark.integration
def test_study_of_a_classifier_adopts_the_rounds_of_another_process(in_process_pool, monkeypatch):
    x = np.random.default_rng(0).normal(size=(80, 2))
    arguments = {"search": {"hidden": ["tanh", "sigmoid"]}, "method": "mlp", "settings": {"iterations": 20}}
    plan_round = Search.plan_round

    def finish_study_elsewhere(search, rounds):
        if len(rounds) == 2:
            monkeypatch.setattr(Search, "plan_round", plan_round)
            Client().resume("study")
        return plan_round(search, rounds)

    monkeypatch.setattr(Search, "plan_round", finish_study_elsewhere)
    result = Client().tune((x, x.sum(axis=1) > 0), budget=100, name="study", **arguments)
    assert result.runs == Client().status("study").done == 100
    assert (result.best, result.gain) == ({"hidden": "tanh"}, False)  # the default
    assert result.confirmation.measure == "test_log_loss"


@pytest.mark.integration
def test_study_without_successes_gives_no_gain(in_process_pool):
    result = Client().tune("parity-3", search={"patience": [5, 50]}, settings={"iterations": 2}, budget=100)
    assert not result.gain
    assert [(job.job, job.done) for job in Client().jobs()] == [(result.experiment, result.runs)]
    assert len(Client().jobs(rounds=True)) == ROUND_COUNT + 1
    assert str(result).startswith("No gain: no run of the study reached the goal")


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--search", "alpa=0:1"], "Did you mean 'alpha'"),
        (["--search", "alpha=0:5"], "rasid.alpha cannot be"),
        (["--search", "alpha=0:1:log"], "above 0"),
        (["--search", "alpha=0.9:0.1"], "LOW below HIGH"),
        (["--search", "alpha"], "KEY=LOW:HIGH"),
        (["--search", "output=0:1"], "not a number"),
        (["--search", "output=tanh,tan"], "rasid.output cannot be 'tan'"),
        (["--search", "window=1.5:9"], "integer bounds"),
        (["--search", "alpha=0:1", "--set", "alpha=0.5"], "given twice"),
        (["--search", "alpha=0:1", "--set", "window=5,6"], "one value per setting"),
        (["--search", "alpha=0:1", "--budget", 5], "--budget must be"),
        (["--search", "alpha=0:1", "--goal", "none", "--objective", "rate"], "needs a goal"),
        (["--search", "beta_min=1e5:1e6"], "rejects every combination"),
    ],
)
def test_invalid_study_stores_nothing(cli, in_process_pool, tmp_path, arguments, expected_message):
    assert expected_message in cli("tune", "parity-5", *arguments, status=2).err
    assert not list(tmp_path.iterdir())
