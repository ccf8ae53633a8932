import base64
import html
import re
import shlex
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest

from rasidnet import Client
from rasidnet.analysis.criterion import SuccessCriterion
from rasidnet.reporting.figures import FIGURE_NAMES, curve_data
from rasidnet.reporting.figures.heatmap_data import compute_heatmaps
from rasidnet.reporting.figures.report_group import ReportGroup
from rasidnet.results.variant_results import load_variant_results
from rasidnet.store import jobs
from rasidnet.store.database import Database
from tests.analysis.factories import insert_fake_job, make_history, make_run

pytestmark = pytest.mark.integration

DB = "rasidnet.db"
NAME = '</title><script>alert(1)</script><img src=x onerror="alert(2)">'
COLUMNS = [r"$\frac{a$", "<b>&amp;", "=1+1"]


def load_report_group(job, url=DB, **limits):
    db = Database(url)
    return ReportGroup(db, load_variant_results(db, [jobs.get_job(db, job)], SuccessCriterion(**limits)))


def extract_figure_texts(page):
    """Each figure's name, with the texts in its SVG."""
    matches = re.findall(r'<figure class="(\w+)">.*?base64,([^"]+)"', page)
    return {name: list(ET.fromstring(base64.b64decode(svg)).itertext()) for name, svg in matches}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A grid of two settings, on two inputs whose names contain markup, and its report."""
    directory = tmp_path_factory.mktemp("report")
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 150))
    rows = np.column_stack([x, 50 + 10 * y, 7 + 3 * x * y + x * x])
    np.savetxt(directory / "a b.csv", rows, delimiter=",", header=",".join(COLUMNS), comments="")
    settings = {"iterations": [30, 3000], "spread": [1.0, 0.2], "trial": 300}
    options = {"target": 3, "goal": 0.05, "method": "rasid", "settings": settings, "seeds": 6, "name": NAME}
    with Client(directory / DB) as client:
        job = client.run(directory / "a b.csv", processes=1, **options).job
        client.report(job, output=directory / "report.html")
    return job, directory / DB, directory / "report.html"


def test_report_contains_every_figure_with_escaped_names(trained):
    page = trained[2].read_text("utf-8")
    texts = extract_figure_texts(page)
    assert list(texts) == [name for name in FIGURE_NAMES if name not in ("effects", "calibration", "trace")]
    assert set(COLUMNS) <= set(texts["network"]) and set(COLUMNS[:2]) <= set(texts["surfaces"])
    assert "<script" not in page and "http" not in page.replace("http-equiv", "")[: page.index("base64")]


def test_report_renders_at_laptop_and_phone_width(trained, browser):
    page, events = browser.new_page(offline=True), []
    for event in "console", "dialog", "pageerror", "request":
        page.on(event, lambda what: events.append(getattr(what, "url", what)))
    page.goto(trained[2].as_uri())
    assert events == [trained[2].as_uri()]
    assert page.title().startswith(NAME) and page.inner_text("h1").startswith(NAME)
    for width in 1280, 360:
        page.set_viewport_size({"width": width, "height": 740})
        answer = page.locator(".answer").bounding_box()
        assert answer["y"] + answer["height"] < 740
        images = page.eval_on_selector_all("img", "all => all.map(i => [i.naturalWidth, i.width])")
        assert len(images) >= 10 and all(own and 300 < shown < width for own, shown in images)
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_report_command_reproduces_job(cli, trained):
    command = html.unescape(re.search("<code>(.*)</code>", trained[2].read_text("utf-8"))[1])
    again = cli(*shlex.split(command)[1:], "--processes", 1, "--json").json()["job"]
    with Client() as here, Client(trained[1]) as first:
        assert [r.fingerprint for r in here.runs(again)] == [r.fingerprint for r in first.runs(trained[0])]


def test_fit_and_surfaces_match_best_model(trained):
    best_run = load_report_group(*trained[:2]).best_run
    with Client(trained[1]) as client:
        result = client.show(trained[0])
    actual, predicted = best_run.compute_fit(best_run.rows["test"])
    assert np.mean((actual - predicted) ** 2) == pytest.approx(result.run.test_mse)
    surfaces = best_run.surfaces
    inside = np.isfinite(surfaces.fit)
    x, y = surfaces.x[inside], surfaces.y[inside]
    assert inside.mean() > 0.7 and len(surfaces.units) == result.network.hidden
    assert surfaces.fit[inside] == pytest.approx(result.predict(np.column_stack([x, y]), warn=False))
    assert np.median(np.abs(surfaces.target[inside] - (7 + 3 * x * (y - 50) / 10 + x * x))) < 0.02


def test_heatmap_cells_hold_success_rates():
    job = insert_fake_job(DB, "++++", "+++-", "+---", "+--q", settings={"trial": [9, 10], "spread": [1, 0.2]})
    (grid,) = compute_heatmaps(load_report_group(job))
    assert (grid.keys, grid.labels) == (["spread", "trial"], [["0.2", "1"], ["9", "10"]])
    np.testing.assert_equal(grid.values, [[0.75, np.nan], [1, 0.25]])


def test_curves_count_every_seed():
    slow = make_run("budget", 1000, 0.1, history=make_history((1, 1, 5), (40, 0.1, 5), (1000, 0.3, 5)))
    group = load_report_group(
        insert_fake_job(DB, [make_run("goal", 10), make_run("goal", 100), slow, make_run("diverged", 5)])
    )
    (results,) = group.plotted_results.values()
    cost = curve_data.compute_success_by_cost(results, "evaluations", 1, 2000)
    assert (cost.x.tolist(), cost.middle.tolist()) == ([1, 10, 100, 2000], [0, 0.25, 0.5, 0.5])
    goals = curve_data.compute_success_by_training_goal(group.db, results, 0.01)
    rates = dict(zip(goals.x.tolist(), goals.middle.tolist(), strict=True))
    assert (min(rates), rates[0.01], rates[0.08], rates[0.1], rates[1.0]) == (0.01, 0.5, 0.5, 0.75, 1)
    band, growth = curve_data.compute_history_quartiles(group.db, results, "evaluations")
    assert (band.middle[0], band.middle[-1], growth) == (1, pytest.approx((0.005 + 0.1) / 2), [])


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("PDF", b"%PDF")])
def test_plot_is_reproducible_and_overwrites_only_with_force(cli, suffix, start):
    job, file = insert_fake_job(DB, "++-", "+--"), Path(f"figure.{suffix}")
    cli("plot", job, "-o", file)
    first = file.read_bytes()
    assert first.startswith(start)
    assert "already exists" in cli("plot", job, "--figure", "rates", "-o", file, status=2).err
    cli("plot", job, "-o", file, "--force")
    assert file.read_bytes() == first


def test_rejected_request_writes_no_file(cli, monkeypatch):
    job, other = insert_fake_job(DB, "++-"), insert_fake_job(DB, "---", goal="none")
    for arguments, message in (
        ([job, "-o", "x.jpg"], ".png, .svg or .pdf"),
        ([job, "-o", "x.png", "--figure", "grid"], "two settings"),
        ([other, "-o", "x.png", "--figure", "cost"], "no goal"),
        ([job, other, "-o", "x.png"], "different splits and goals"),
        ([insert_fake_job(DB, "+q"), "-o", "x.png"], "not typical"),
    ):
        assert message in cli("plot", *arguments, status=2).err
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "pip install 'rasidnet[plots]'" in cli("report", job, "-o", "x.html", status=1).err
    assert not list(Path().glob("*x.*"))


def test_report_of_mismatched_unfinished_and_diverged_jobs(cli):
    cli("report", insert_fake_job(DB, "qq"), insert_fake_job(DB, "dd", "de", goal=0.5), "-o", "r.html")
    page = Path("r.html").read_text("utf-8")
    assert "different goals, so they are shown apart and not ranked" in page
    assert "No answer yet" in page and "No verdict yet" in page and "Holm" not in page
    assert "network" not in extract_figure_texts(page)


def test_classification_report_has_confusion_matrix(cli):
    x = np.random.default_rng(0).normal(size=(3, 90))
    table = {
        "a": x[0],
        "b": x[1],
        "c": x[2],
        "kind": np.array(["lo", "mid", "hi"])[np.digitize(x[0], [-0.5, 0.5])],
    }
    with Client() as client:
        job = client.run(
            table, target="kind", method="rasid", settings={"iterations": 2000}, seeds=2, processes=1
        ).job
    best_run = load_report_group(job).best_run
    counts = best_run.compute_confusion_matrix(best_run.rows["test"], best_run.result.encoding.classes)
    assert np.trace(counts) / counts.sum() == best_run.result.run.test_accuracy
    cli("report", job, "-o", "r.html")
    texts = extract_figure_texts(Path("r.html").read_text("utf-8"))
    assert list(texts) == ["goals", "history", "size", "network", "fit", "calibration", "importance"]
    assert {"lo", "mid", "hi"} <= set(texts["fit"])


def test_history_plots_curve_in_terminal(cli, trained, monkeypatch):
    for columns in 60, 200:
        monkeypatch.setenv("COLUMNS", str(columns))
        plot = [
            line for line in cli("history", trained[0], "--db", trained[1]).out.splitlines() if "|" in line
        ]
        assert max(map(len, plot)) == min(columns, 100)
        assert re.match(r" *\S* \|[\u2801-\u28ff]", plot[0]) and any("goal |" in line for line in plot)
        assert sum(line.endswith("o") for line in plot[-4:]) == 1
    assert cli("history", trained[0], "--db", trained[1], "--points").out.split()[:2] == [
        "iteration",
        "evaluations",
    ]
