import subprocess
import sys

import numpy as np
import pytest

from rasidnet import Client, InputError
from rasidnet.store import run_arrays
from tests.analysis.factories import (
    GOAL,
    compute_fake_stats,
    insert_fake_job,
    make_history,
    make_run,
    parse_run_pattern,
)

RATED = ("success_rate", "interval", "seeds_for_99", "expected_evaluations", "restart", "lower_bound")


def test_stats_of_finished_job(cli):
    job = insert_fake_job("rasidnet.db", "+" * 45 + "----d")
    (variant,) = cli("stats", job, "--json").json()["variants"]
    assert (variant["runs"], variant["finished"], variant["successes"], variant["success_rate"]) == (
        50,
        50,
        45,
        0.9,
    )
    assert variant["expected_evaluations"]["value"] == pytest.approx((45 * 100 + 4 * 1000 + 5) / 45)
    assert variant["expected_cpu_seconds"]["value"] == pytest.approx(
        variant["expected_evaluations"]["value"] / 1000
    )
    assert variant["seeds_for_99"] == {"value": 2, "interval": [2, 3]}
    assert variant["outcomes"] == {"goal": 45, "budget": 4, "diverged": 1}
    assert variant["architectures"] == {"1:1": 50}
    assert variant["measures"]["test_arv"] == {
        "median": 0.005,
        "quartiles": [0.005] * 2,
        "iqm": pytest.approx(0.005),
    }
    lines = cli("stats", job).out.splitlines()
    assert lines[3].split() == ["rasid", "45/50", "90.0%", "78.6–95.7%"]
    assert max(map(len, lines)) <= 100


def test_output_is_independent_of_database_and_page_size(cli, postgres, monkeypatch):
    rng = np.random.default_rng(0)
    variants = [
        [make_run(rng.choice(["goal", "budget"]).item(), int(rng.integers(2, 999))) for _ in range(60)]
        for _ in range(3)
    ]
    outputs = []
    for url in "a.db", postgres.new_database():
        job = insert_fake_job(url, *variants, first_seed=2**63 - 60)
        for page in 5000, 130, 7:
            monkeypatch.setattr(run_arrays, "PAGE_SIZE", page)
            monkeypatch.setattr(run_arrays, "HISTORY_PAGE_SIZE", page)
            limits = ["stats"], ["stats", "--goal", 0.1], ["compare"]
            outputs.append(
                [cli(*arguments, job, "--db", url, "--json").out.replace(job, "") for arguments in limits]
            )
    assert all(output == outputs[0] for output in outputs)


@pytest.mark.parametrize(("mark", "state"), [("q", "running"), ("c", "cancelled"), ("e", "error")])
def test_incomplete_job_has_only_counts_and_bounds(cli, mark, state):
    job = insert_fake_job("rasidnet.db", "+" * 30 + "-" * 10 + mark * 10)
    stats = cli("stats", job, "--json", "--require", 0.1, status=1).json()
    (variant,) = stats["variants"]
    assert (stats["state"], variant["finished"], variant["successes"], variant["bounds"]) == (
        state,
        40,
        30,
        [0.6, 0.8],
    )
    assert (variant["errors"], variant["cancelled"]) == (10 * (mark == "e"), 10 * (mark == "c"))
    assert not any(variant[key] for key in (*RATED, "measures", "ladder"))
    output = cli("stats", job).out
    assert "interim successes" in output and "30/40" in output and "per success" not in output


def test_interim_rate_counts_only_contiguous_seed_prefix(cli):
    job = insert_fake_job("rasidnet.db", "+-" * 500 + "c" + "+" * 99 + "c" * 2000, first_seed=7)
    (variant,) = cli("stats", job, "--json").json()["variants"]
    assert (variant["success_rate"], variant["successes"]) == (None, 599)
    assert variant["interim"] == {
        "runs": 1000,
        "successes": 500,
        "interval": pytest.approx([0.4425, 0.5575], abs=1e-3),
    }


def test_cost_per_success_uses_first_hitting_time():
    pruned = make_run("goal", 2039, history=make_history((1, 1, 5), (283, 0.009, 30), (2039, 0.005, 10)))
    for limits, cost in ({}, 283), ({"max_parameters": 10}, 2039):
        for goal in None, GOAL, GOAL * 1.0001:
            (variant,) = compute_fake_stats([pruned] * 3, goal=goal, **limits).variants
            assert variant.expected_evaluations.value == variant.measures["evaluations"].median == cost
            assert variant.expected_cpu_seconds.value == pytest.approx(cost / 1000)


def test_main_effects_of_three_settings(cli):
    settings = {"window": [1, 2], "trial": [9, 10], "spread": [1, 0.2]}
    patterns = ["+" * k + "-" * (40 - k) for k in (4, 4, 8, 8, 28, 28, 32, 32)]
    job = insert_fake_job("rasidnet.db", *patterns, settings=settings)
    effects = cli("stats", job, "--json").json()["main_effects"]
    assert {effect["setting"]: effect["range"] for effect in effects} == pytest.approx(
        {"window": 0.6, "trial": 0.1, "spread": 0}
    )
    low, high = effects[0]["levels"]
    assert (low["value"], low["mean"], high["effect"]["value"]) == pytest.approx((1, 0.15, 0.3))
    assert 0.2 < high["effect"]["interval"][0] < 0.3 < high["effect"]["interval"][1] < 0.4
    assert "window   1" in cli("stats", job).out

    errors = np.geomspace(0.01, 0.1, 10)
    variants = [[make_run("stalled", arv=scale * error) for error in errors] for scale in (1, 1, 4, 4) * 2]
    job = insert_fake_job("rasidnet.db", *variants, settings=settings, goal="none")
    effect = cli("stats", job, "--json").json()["main_effects"][0]
    assert (effect["setting"], effect["metric"], effect["range"]) == ("trial", "test_arv", pytest.approx(4))
    assert effect["levels"][1]["effect"]["interval"] == pytest.approx([2, 2])


def test_stats_of_queued_job():
    stats = compute_fake_stats("qqq", "qqq", stopped_at="none")
    assert [(variant.finished, variant.successes, variant.bounds) for variant in stats.variants] == [
        (0, None, None)
    ] * 2
    assert "0/3" in str(stats)


def test_diverged_runs_count_and_rank_last(cli):
    (variant,) = cli("stats", insert_fake_job("rasidnet.db", "+ddd"), "--test-goal", 1e9, "--json").json()[
        "variants"
    ]
    assert variant["success_rate"] == 0.25
    assert variant["measures"]["test_arv"]["median"] is None


def test_expected_cost_is_infinite_without_successes(cli):
    job = insert_fake_job("rasidnet.db", "-" * 30)
    cost = cli("stats", job, "--json").json()["variants"][0]["expected_evaluations"]
    assert cost["value"] is None and cost["interval"][0] > 1000 and cost["interval"][1] is None
    assert "∞" in cli("stats", job).out


HISTORY_RUNS = [
    make_run("goal", 900, parameters=30, history=make_history((1, 1, 5), (50, 0.1, 12), (900, 0.005, 30))),
    make_run(
        "budget",
        1000,
        0.08,
        parameters=40,
        history=make_history((1, 1, 5), (200, 0.09, 25), (1000, 0.08, 40)),
    ),
    make_run("budget", 1000, 0.5, parameters=8),
    make_run("diverged", 5),
]


@pytest.mark.parametrize(
    ("limits", "successes", "total_cost"),
    [
        ({}, 1, 2905),
        ({"goal": GOAL}, 1, 2905),
        ({"goal": 0.1}, 2, 50 + 200 + 1005),
        ({"goal": 0.1, "max_parameters": 12}, 1, 50 + 2005),
        ({"max_parameters": 29}, 0, 2905),
        ({"test_goal": 0.5}, 3, 2905),
        ({"test_goal": 0.5, "max_parameters": 30}, 2, 2905),
        ({"test_goal": 0.5, "goal": 0.1, "max_parameters": 30}, 1, 2905),
    ],
)
def test_criterion_reevaluates_stored_runs(limits, successes, total_cost):
    (variant,) = compute_fake_stats(HISTORY_RUNS, **limits).variants
    assert variant.successes == successes
    assert variant.expected_evaluations.value == (total_cost / successes if successes else np.inf)


def test_larger_goal_matches_job_trained_to_that_goal():
    with Client() as client:
        options = {"seeds": 40, "processes": 1, "settings": {"iterations": 110, "architecture": "6:1:1"}}
        strict, loose = (client.run("parity-6", goal=goal, **options) for goal in (0.01, 0.25))
        (reevaluated,), (trained,) = client.stats(strict.job, goal=0.25).variants, loose.variants
    assert strict.variants[0].successes < reevaluated.successes == trained.successes < 40
    assert reevaluated.expected_evaluations.value == pytest.approx(
        trained.expected_evaluations.value, rel=0.02
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--goal", 0.001], "stopped training at ARV 0.01"),
        (["--goal", "nan"], "--goal must be"),
        (["--test-goal", -1], "--test-goal must be"),
        (["--max-parameters", 0], "--max-parameters must be"),
        (["--require", 90], "such as 0.9"),
        (["--json", "--format", "csv"], "not both"),
    ],
)
def test_invalid_arguments_exit_with_2(cli, arguments, message):
    assert message in cli("stats", insert_fake_job("rasidnet.db", "+-"), *arguments, status=2).err


def test_job_without_goal_has_threshold_rates():
    errors = np.geomspace(0.002, 0.3, 39)
    stats = compute_fake_stats(
        [make_run("stalled", test_arv=e, test_accuracy=0.9) for e in errors] + parse_run_pattern("d"),
        stopped_at="none",
    )
    (variant,) = stats.variants
    assert variant.successes is variant.success_rate is None
    assert (
        len(variant.ladder) >= 5
        and variant.ladder[0].success_rate > 0.9
        and variant.ladder[-1].success_rate < 0.2
    )
    assert all(threshold.success_rate == (errors <= threshold.arv).sum() / 40 for threshold in variant.ladder)
    assert "median test accuracy" in str(stats) and "90.0%" in str(stats)
    with pytest.raises(InputError, match="no goal"):
        compute_fake_stats("--", stopped_at="none", require=0.5)


def test_stats_of_job_without_test_rows():
    table = {"x": np.arange(30.0), "y": np.arange(30.0) ** 2}
    job = insert_fake_job("rasidnet.db", "--", problem=table, target="y", goal="none", test_fraction=0)
    with Client() as client:
        assert client.stats(job).error == "validation_arv"
        with pytest.raises(InputError, match="no test rows"):
            client.stats(job, test_goal=0.1)


@pytest.mark.parametrize(
    ("patterns", "status"), [(["+" * 29], 0), (["+" * 28], 1), (["+" * 29, "+" * 28 + "-"], 1)]
)
def test_require_needs_the_lower_bound_of_every_variant(cli, patterns, status):
    """29 successes in a row are the fewest that show 90%: 0.9²⁹ < 0.05 < 0.9²⁸."""
    output = cli("stats", insert_fake_job("rasidnet.db", *patterns), "--require", 0.9, status=status).out
    assert ("is not shown" if status else "is met") in output


def test_stats_avoids_slow_imports():
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "rasidnet_cli",
        "stats",
        insert_fake_job("rasidnet.db", "+-" * 20),
    ]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "numpy" in imported and not imported & {"scipy", "numba", "pandas", "matplotlib", "pyarrow"}


def test_runs_and_histories_frames():
    job = insert_fake_job("rasidnet.db", "+-e", "dq+")
    with Client() as client:
        table, points = client.runs_frame(job), client.histories_frame(job)
        assert len(client.histories_frame(insert_fake_job("rasidnet.db", "q"))) == 0
        assert set(client.histories_frame(job, variant="rasid,window=2").seed) == {0, 2}
    assert table.state.tolist() == ["done", "done", "error", "done", "queued", "done"]
    assert (table.evaluations.sum(), table.test_arv.count(), table.test_accuracy.dtype) == (1205, 3, float)
    ends = points[points.event == "end"].merge(table, on=["variant", "seed"])
    assert len(points) == 8 and ends.evaluations_x.tolist() == ends.evaluations_y.tolist() == [
        100,
        1000,
        5,
        100,
    ]
