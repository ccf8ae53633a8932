import csv
import io
import re

import numpy as np
import pytest
from markdown_it import MarkdownIt
from scipy import stats

from rasidnet import Client
from tests.analysis.factories import insert_fake_job, make_history, make_run

DB = "rasidnet.db"
A, B = "+" * 20 + "+" * 12 + "--" + "-" * 6, "+" * 20 + "-" * 12 + "++" + "-" * 6


def test_variants_of_one_job_are_paired_by_seed(cli):
    comparison = cli("compare", insert_fake_job(DB, B, A), "--json").json()
    (pair,) = comparison["pairs"]
    assert (pair["a"], pair["b"], pair["paired"]) == ("rasid,window=2", "rasid,window=1", True)
    assert pair["p_value"] == pair["p_holm"] == pytest.approx(stats.binomtest(2, 14).pvalue)
    assert pair["rate_difference"]["value"] == pytest.approx(0.25)
    assert 0 < pair["rate_difference"]["interval"][0] < 0.25
    ratio = pair["ratios"]["expected_evaluations"]
    assert ratio["value"] == pytest.approx((11_200 / 32) / (20_200 / 22))
    assert ratio["interval"][0] < ratio["value"] < ratio["interval"][1]
    assert comparison["verdict"] == (
        "rasid,window=2 succeeds more often than rasid,window=1 (80.0% against 55.0%, p = 0.013)."
    )


def test_jobs_are_paired_only_with_shared_seeds(cli):
    first = insert_fake_job(DB, A, name="first")
    (paired,) = cli("compare", first, insert_fake_job(DB, B), "--json").json()["pairs"]
    (unpaired,) = cli("compare", first, insert_fake_job(DB, B, first_seed=40), "--json").json()["pairs"]
    assert paired["paired"] and not unpaired["paired"] and unpaired["a"] == "first/rasid"
    assert unpaired["p_value"] == pytest.approx(stats.fisher_exact([[32, 8], [22, 18]]).pvalue)


def test_verdict_never_claims_equality(cli):
    output = cli("compare", insert_fake_job(DB, A, A)).out
    assert output.startswith("There is no clear difference") and "equal" not in output
    assert max(map(len, output.splitlines())) <= 100


def test_holm_family_includes_unlisted_pairs(cli):
    job = insert_fake_job(DB, B, A, B, B, "-" * 40)
    comparison = cli("compare", job, "--json").json()
    assert comparison["tests"] == 10 and [pair["a"] for pair in comparison["pairs"]] == ["rasid,window=2"] * 4
    assert comparison["pairs"][0]["p_holm"] == pytest.approx(9 * comparison["pairs"][0]["p_value"])
    assert "more often than rasid,window=5, with no clear difference from" in comparison["verdict"]
    with_baseline = cli("compare", job, "--baseline", "rasid,window=1", "--json").json()
    assert with_baseline["tests"] == 4 and {pair["b"] for pair in with_baseline["pairs"]} == {
        "rasid,window=1"
    }
    assert (
        "more often than rasid,window=5, but succeeds less often than rasid,window=2"
        in with_baseline["verdict"]
    )


@pytest.mark.integration
def test_grid_verdict_counts_other_variants(cli):
    grid = "--set", "iterations=1,2000", "--set", "alpha=0.8,0.9"
    verdict = cli("compare", cli("run", "parity-5", *grid, "--json").json()["job"], "--json").json()[
        "verdict"
    ]
    assert "more often than 2 of the others, with no clear difference from rasid," in verdict


def test_unfinished_jobs_get_no_p_value_or_order(cli):
    job = insert_fake_job(DB, "-" * 40, A[:-1] + "q")
    comparison = cli("compare", job, "--json").json()
    assert (
        comparison["pairs"] == []
        and comparison["standings"] == {}
        and comparison["verdict"].startswith("No verdict")
    )
    assert "39/40" in cli("compare", job).out


def test_without_goal_compares_errors_and_ranks_diverged_runs_last(cli):
    errors = np.geomspace(0.1, 0.2, 30)
    high_errors, low_errors = ([make_run("stalled", arv=scale * e) for e in errors] for scale in (1, 0.5))
    comparison = cli(
        "compare",
        insert_fake_job(DB, low_errors[:6] + [make_run("diverged")] * 24, high_errors, goal="none"),
        "--json",
    ).json()
    assert comparison["verdict"].startswith("rasid,window=2 has a lower test ARV than")
    job = insert_fake_job(DB, high_errors, low_errors, goal="none")
    (pair,) = cli("compare", job, "--json").json()["pairs"]
    assert pair["rate_difference"] is None
    assert pair["ratios"]["median_test_arv"] == {"value": 0.5, "interval": [0.5, 0.5]}
    assert "no goal" in cli("compare", job, "--by", "rate", status=2).err


@pytest.mark.parametrize("by", ["evaluations", "cpu-seconds", "parameters"])
def test_failed_runs_have_infinite_cost(cli, by):
    job = insert_fake_job(DB, [make_run("diverged", 5, parameters=2)] * 20, [make_run("goal", 500)] * 20)
    assert cli("compare", job, "--by", by).out.startswith("rasid,window=2 needs fewer")


@pytest.mark.parametrize(
    ("options", "mismatch"),
    [({"goal": 0.1}, "goals"), ({"problem": "parity-4"}, "data"), ({"split_seed": 1}, "splits")],
)
def test_mismatched_jobs_require_force(cli, options, mismatch):
    jobs = insert_fake_job(DB, A), insert_fake_job(DB, B, **options)
    assert f"different {mismatch}" in cli("compare", *jobs, status=2).err
    forced = cli("compare", *jobs, "--force", "--json").json()
    assert forced["verdict"].endswith(f"but the jobs have different {mismatch}.")
    assert forced["pairs"][0]["paired"] == (mismatch == "goals")
    cli("compare", *jobs, "--goal", 0.1, status=0 if mismatch == "goals" else 2)


def test_invalid_arguments_exit_with_2(cli):
    job = insert_fake_job(DB, A)
    assert "only one variant" in cli("compare", job, job, status=2).err
    assert (
        "Unknown variant" in cli("compare", job, insert_fake_job(DB, B), "--baseline", "rasid", status=2).err
    )


NAME = r"=1+1 <b>|*x* [a](http://b) $\input{c}^_&%#~"


def test_names_are_escaped_in_every_format(cli):
    jobs = insert_fake_job(DB, A, name=NAME), insert_fake_job(DB, B, name="plain")
    (row,) = csv.DictReader(io.StringIO(cli("compare", *jobs, "--format", "csv").out))
    assert row["a"] == f"'{NAME}/rasid" and float(row["rate_difference.value"]) == pytest.approx(0.25)

    tokens = MarkdownIt().enable("table").parse(cli("compare", *jobs, "--format", "markdown").out)
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} == {"text"}
    assert f"{NAME}/rasid" in ["".join(child.content for child in children) for children in inline]

    latex = cli("compare", *jobs, "--format", "latex").out
    allowed = {"begin", "end", "hline", "le", "infty"} | set(re.findall(r"\\(text[a-z]+)\{\}", latex))
    assert latex.isascii() and set(re.findall(r"\\([a-z]+)", latex)) <= allowed
    assert not re.search(r"(?<!\\)[%#_^~<>|]", latex)

    with Client() as client:
        assert "<b>" not in client.compare(*jobs).table("html") + client.stats(jobs[0])._repr_html_()


def test_stats_csv_has_one_unrounded_row_per_variant(cli):
    rows = list(
        csv.DictReader(io.StringIO(cli("stats", insert_fake_job(DB, "+--", "+qq"), "--format", "csv").out))
    )
    assert [row["success_rate"] for row in rows] == [str(1 / 3), ""]
    assert [row["bounds.high"] for row in rows] == ["", "1.0"]


@pytest.mark.parametrize(
    ("first_seed", "paired", "run_counts"),
    [(10, True, [30, 30]), (20, True, [20, 20]), (35, False, [35, 40])],
)
def test_overlapping_seeds_are_never_treated_as_independent(cli, first_seed, paired, run_counts):
    outcomes = "+" * 25 + "-+" * 25
    jobs = (
        insert_fake_job(DB, outcomes[:40]),
        insert_fake_job(DB, outcomes[first_seed:][:40], first_seed=first_seed),
    )
    comparison = cli("compare", *jobs, "--json").json()
    (pair,) = comparison["pairs"]
    assert (pair["paired"], sorted(pair["runs"].values())) == (paired, run_counts)
    if paired:
        assert (pair["p_value"], pair["rate_difference"]["value"]) == (1, 0)
        assert f"on {run_counts[0]} shared seeds" in comparison["verdict"]
    assert "overlap in part" in " ".join(cli("compare", *jobs).out.split())


def test_effect_size_uses_tested_metric(cli):
    errors = np.geomspace(0.001, 0.002, 30)
    job = insert_fake_job(DB, *([make_run(arv=scale * error) for error in errors] for scale in (1, 4)))
    output = cli("compare", job, "--by", "error").out
    assert re.search(r"1 vs 2 +1 is better +0.25 \(0.25–0.25\) +<0.0001", output)
    assert "rate" not in output


def test_methods_are_compared_by_cpu_seconds(cli):
    slow = make_run(evaluations=10, cpu_seconds=10, history=make_history((1, 1, 5)))
    job = insert_fake_job(DB, [slow] * 20, "+" * 20, method=["hybrid", "rasid"], settings={})
    comparison = cli("compare", job, "--json").json()
    assert (comparison["cost"], list(comparison["standings"])) == ("cpu_seconds", ["rasid", "hybrid"])
    assert "evaluations per success" not in cli("compare", job).out
    assert cli("compare", job, "--by", "cost").out.startswith("rasid needs fewer CPU seconds")
    assert (
        "not measure the same work" in cli("compare", job, "--by", "evaluations", "--json").json()["verdict"]
    )


def test_baseline_accepts_abbreviated_name(cli):
    comparison = cli("compare", insert_fake_job(DB, A, B), "--baseline", "window=2", "--json").json()
    assert comparison["baseline"] == "rasid,window=2"


def test_classifiers_are_ranked_by_log_loss(cli):
    variants = (
        [make_run("budget", arv=arv, test_log_loss=loss + seed / 100) for seed in range(8)]
        for arv, loss in ((0.1, 0.9), (0.2, 0.3))
    )
    job = insert_fake_job(DB, *variants, goal="none")
    comparison = cli("compare", job, "--json").json()
    assert comparison["verdict"].startswith("rasid,window=2 has a lower test log loss than rasid,window=1")
    assert (comparison["measure"], comparison["pairs"][0]["p_value"]) == ("test_log_loss", 2 / 2**8)
    assert cli("compare", job, "--by", "error").out.startswith("rasid,window=1 has a lower test ARV")
    assert "classifier" in cli("compare", insert_fake_job(DB, "+", "-"), "--by", "log-loss", status=2).err
