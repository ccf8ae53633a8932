import csv
import io
import math
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from rasidnet import Client
from rasidnet.analysis import contrasts
from rasidnet.analysis.binomial import Z
from tests.analysis.factories import insert_fake_experiment, make_run

DB = "rasidnet.db"
FIRST, SECOND = "rasid,window=1", "rasid,window=2"


def make_pattern(success_count, run_count=20):
    return "+" * success_count + "-" * (run_count - success_count)


def insert_three_problems():
    success_counts = (10, 20), (4, 12), (10, 8)
    return insert_fake_experiment(DB, *(list(map(make_pattern, counts)) for counts in success_counts))


def test_stats_has_jobs_summary_verdict_and_profile(cli):
    experiment = insert_three_problems()
    result = cli("stats", "study", "--json").json()
    assert result["experiment"] == experiment
    assert result["jobs"][1] == cli("stats", "study/parity-3", "--json").json()
    best, worst = result["summary"]
    assert (best["name"], best["by_problem"]) == (SECOND, {"parity-2": 1, "parity-3": 0.6, "parity-4": 0.4})
    assert (best["mean_success_rate"], worst["mean_success_rate"]) == pytest.approx((2 / 3, 0.4))
    assert best["interval"][0] < 2 / 3 < best["interval"][1] and best["mean_rank"] == pytest.approx(4 / 3)
    (pair,) = result["pairs"]
    assert (pair["better"], pair["wins"], pair["ties"], pair["losses"]) == (SECOND, 2, 0, 1)
    assert result["verdict"].startswith(
        f"Across 3 problems, {SECOND} succeeds more often than {FIRST} (+26.7 points, 95%"
    )
    # A success costs 100 evaluations and a failure 1,000.
    assert result["profile"]["ratios"][FIRST] == pytest.approx([11, 4100 / (9200 / 12), 1])
    assert re.search(r"parity-3 +60.0% +20.0%", cli("stats", "study").out)
    rows = list(csv.DictReader(io.StringIO(cli("stats", "study", "--format", "csv").out)))
    assert [(row["problem"], row["success_rate"]) for row in rows[2:4]] == [
        ("parity-3", "0.2"),
        ("parity-3", "0.6"),
    ]


def test_verdict_is_relative_to_baseline(cli):
    verdict = cli("compare", insert_three_problems(), "--baseline", "window=1", "--json").json()["verdict"]
    assert re.search(
        rf"{FIRST} succeeds less often than {SECOND} \(-26.7 points, 95% interval -\S+ to -", verdict
    )


def test_require_applies_to_every_problem(cli):
    insert_three_problems()
    assert "met by every variant" in cli("stats", "study", "--require", 0.05).out
    assert "not shown on parity-3" in cli("stats", "study", "--require", 0.15, status=1).out


def test_errors_are_compared_by_probability_of_improvement(cli):
    def make_variants(scale):
        return [
            [make_run("stalled", arv=scale * error) for error in errors]
            for errors in ([2] * 20, [1] * 18 + [2, 3])
        ]

    insert_fake_experiment(DB, make_variants(1e-9), make_variants(0.1), goal="none", validation_fraction=0)
    result = cli("compare", "study", "--json").json()
    assert result["pairs"][0]["probability_of_improvement"]["value"] == pytest.approx(18.5 / 20)
    assert (
        f"{SECOND} has a lower test ARV than {FIRST} (probability of improvement 92.5%" in result["verdict"]
    )
    assert result["summary"][0]["mean_success_rate"] is None
    assert result["profile"]["ratios"] == {SECOND: [1, 1], FIRST: [2, 2]}


def test_unfinished_experiment_has_no_verdict(cli):
    insert_fake_experiment(DB, ["++", "+-"], ["++", "+q"])
    result = cli("stats", "study", "--json").json()
    assert result["verdict"] == f"No verdict yet: not every run of {SECOND} is done."
    assert (result["pairs"], result["profile"], result["summary"][1]["mean_success_rate"]) == ([], None, None)
    assert re.search(rf"parity-3/{SECOND} +1/2 +0 +0 +1/1", cli("stats", "study").out)
    cli("report", "study", "-o", "report.html")


def test_variant_missing_from_a_problem_is_not_ranked(cli):
    insert_fake_experiment(DB, ["+-", "--", "++"], ["+-", "--"])
    summary = cli("compare", "study", "--json").json()["summary"]
    assert [(variant["name"][-1], variant["mean_rank"]) for variant in summary] == [
        ("1", 1),
        ("2", 2),
        ("3", None),
    ]


def test_report_and_figures_of_an_experiment(cli):
    insert_three_problems()
    cli("report", "study", "--label", "window=2", "<Ours>", "-o", "report.html")
    page = Path("report.html").read_text("utf-8")
    assert re.findall(r'<figure class="(\w+)"', page) == ["rates", "profile", "cost", "problems"]
    assert "Across 3 problems, &lt;Ours&gt; succeeds more often" in page and "<Ours>" not in page
    assert "EXPERIMENT/PROBLEM" in cli("plot", "study", "--figure", "network", "-o", "a.svg", status=2).err
    with Client() as client:
        best, worst = client.plot("study").axes[0].lines
    assert (best.get_ydata()[0], worst.get_ydata()[0], max(worst.get_xdata()[:-1])) == pytest.approx(
        (2 / 3, 1 / 3, 11)
    )


def test_contrast_variance_is_stratified_unless_problems_are_correlated():
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 200))
    paired = contrasts.compute_contrast([[(1, a), (-1, b)]])
    half_width = stats.t.ppf(0.975, 199) * stats.sem(a - b)
    assert (paired.value, Z * math.sqrt(paired.variance)) == pytest.approx((np.mean(a - b), half_width))
    anticorrelated = contrasts.compute_contrast([[(0.5, a)], [(0.5, 1 - a)]])
    assert anticorrelated.variance == pytest.approx(stats.sem(a) ** 2 / 2, rel=0.015)
    identical = contrasts.compute_contrast([[(0.5, a)], [(0.5, a)]])
    assert identical.variance == pytest.approx(stats.sem(a) ** 2, rel=0.015)


def test_two_experiments_compare_like_two_variants_of_one(cli):
    insert_three_problems()
    insert_fake_experiment(DB, *([make_pattern(count)] for count in (10, 4, 10)), name="old")
    insert_fake_experiment(DB, *([make_pattern(count)] for count in (20, 12, 8, 0)), name="new")
    (expected,) = cli("compare", "study", "--json").json()["pairs"]
    result = cli("compare", "old", "new", "--baseline", "old", "--json")
    assert result.json()["pairs"] == [expected | {"a": "new/rasid", "b": "old/rasid", "better": "new/rasid"}]
    assert "Omitted, because not every experiment has them: parity-5" in result.err
    assert "Name one of the experiment's jobs" in cli("compare", "old", "new/parity-2", status=2).err


@pytest.mark.integration
def test_report_of_two_experiments(cli):
    for name, pattern in ("old", "+--"), ("new", "++-"):
        insert_fake_experiment(DB, [pattern], [pattern], name=name)
    cli("report", "old", "new", "-o", "report.html")
    page = Path("report.html").read_text()
    assert "old and new on 2 problems" in page and "new/parity-3" in page


def test_experiments_with_different_goals_require_force(cli):
    insert_fake_experiment(DB, ["+-"], ["+-"], name="old")
    insert_fake_experiment(DB, ["++"], ["++"], name="new", goal=0.02)
    for command in ["compare"], ["plot", "-o", "a.svg"], ["report", "-o", "a.html"]:
        assert "different goals" in cli(*command, "old", "new", status=2).err
    assert "but the jobs have different goals" in cli("compare", "old", "new", "--force", "--json").out


def test_experiments_with_overlapping_seeds_are_paired_by_seed():
    pattern = "+-" * 20
    insert_fake_experiment(DB, [pattern], [pattern], name="old")
    insert_fake_experiment(DB, [pattern[1:] + "+"], [pattern[1:] + "+"], name="new", first_seed=1)
    (pair,) = Client().compare("old", "new").pairs
    assert pair.rate_difference.value == 0 and pair.rate_difference.interval[1] < 0.05
