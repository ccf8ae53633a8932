import gc
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from prometheus_client.parser import text_string_to_metric_families

from rasidnet import Client
from rasidnet.export.formats import FORMATS
from rasidnet.reporting.figures.style import ReportFigure
from rasidnet.results.run_result import RunResult
from tests.analysis.factories import insert_fake_job, make_run
from tests.processes import wait_until


@pytest.mark.integration
def test_json_and_models_equal_the_commands_output(serve_database, cli):
    cli("run", "parity-3", "--seeds", 3, "--set", "alpha=0.9,0.95", "--processes", 1, "--name", "grid")
    http, variant = serve_database("rasidnet.db"), "rasid,alpha=0.9"
    commands_by_path = {
        "/jobs": ["jobs"],
        "/jobs/grid": ["status", "grid"],
        "/jobs/grid/stats?goal=0.5": ["stats", "grid", "--goal", 0.5],
        "/jobs/grid/runs": ["runs", "grid"],
        f"/jobs/grid/runs/1?variant={variant}": ["show", "grid", "--seed", 1, "--variant", variant],
        f"/jobs/grid/runs/1/history?variant={variant}": [
            "history",
            "grid",
            "--seed",
            1,
            "--variant",
            variant,
        ],
        "/compare?job=grid": ["compare", "grid"],
        "/workers": ["workers"],
    }
    for path, command in commands_by_path.items():
        assert http.get(f"/api{path}").json() == cli(*command, "--json").json(), path
    for format, entry in FORMATS.items():
        path = Path(f"model{entry.suffix}")
        cli("export", "grid", "-o", path)
        assert http.get("/api/jobs/grid/model", params={"format": format}).content == path.read_bytes()
    assert {f"/api/jobs/{{job}}/{name}" for name in ("stats", "model")} < set(
        http.get("/openapi.json").json()["paths"]
    )


def test_bad_requests_get_a_4xx_that_names_the_cause(serve_database, db_url):
    job = insert_fake_job(db_url, "+-q")
    http = serve_database(db_url)
    expected = {
        "/api/jobs/none/stats": (404, "no job"),
        "/api/jobs/%00%ff/stats": (404, "no job"),
        f"/api/jobs/{job}/runs/7": (404, "7"),
        f"/api/jobs/{job}/runs/2": (409, "queued"),
        f"/api/jobs/{job}/runs/{10**30}": (422, "seed"),
        f"/api/jobs/{job}/runs?sort=password": (400, "sort"),
        f"/api/jobs/{job}/runs?offset={10**30}": (400, "offset"),
        f"/api/jobs/{job}/stats?goal=nan": (400, "goal"),
        f"/api/jobs/{job}/model?format=pickle": (400, "format"),
        f"/api/jobs/{job}/model?ensemble=0": (422, "ensemble"),
        "/api/compare": (422, "job"),
        "/api/nothing": (404, "Not Found"),
        "/jobs/none": (404, "no job"),
        f"/jobs/{job}?page=0": (422, "page"),
        f"/jobs/{job}?variant=other": (400, "variant"),
        f"/jobs/{job}?sort=password": (400, "sort"),
        "/compare": (400, "No job is selected"),
        f"/compare?job={job}&by=colour": (422, "by"),
    }
    for path, (status, text) in expected.items():
        response = http.get(path)
        assert response.status_code == status and text in response.text, (path, response.text)
    assert http.delete(f"/api/jobs/{job}").status_code == 405


def test_run_pages_are_sorted_with_missing_values_last(db_url):
    first, second = (
        [make_run(arv=0.3), make_run("diverged"), "queued"],
        [make_run(arv=a) for a in (0.2, 0.4, 0.1)],
    )
    job = insert_fake_job(db_url, first, second)
    with Client(db_url) as client:
        assert client.get_run_page(job, offset=1, limit=4) == client.runs(job)[1:5]
        assert client.get_run_page(job, descending=True) == client.runs(job)[::-1]
        assert [run.test_arv for run in client.get_run_page(job, sort="test_arv")] == [
            0.1,
            0.2,
            0.3,
            0.4,
            None,
        ]
        page = client.get_run_page(job, sort="test_arv", descending=True, offset=3)
        assert [run.test_arv for run in page] == [0.1, None]


def test_metrics_count_runs_by_state(serve_database):
    insert_fake_job("jobs.db", "++-eqq")
    families = text_string_to_metric_families(serve_database("jobs.db").get("/metrics").text)
    values = {(s.name, s.labels.get("state")): s.value for family in families for s in family.samples}
    assert [values["rasidnet_runs", state] for state in ("done", "error", "queued")] == [3, 1, 2]
    assert (values["rasidnet_run_errors", None], values["rasidnet_stalled_jobs", None]) == (1, 1)
    assert (
        values["rasidnet_queue_depth", None] == values["rasidnet_live_slots", None] == 0
    )  # the job is local


def test_serving_creates_no_database(serve_database):
    http = serve_database("absent.db")
    assert [http.get(path).status_code for path in ("/", "/workers", "/metrics", "/api/jobs")] == [200] * 4
    assert not Path("absent.db").exists()


def get_complete_page(http, path):
    """Return the page's HTML once none of its sections is pending."""
    return wait_until(lambda: "aria-busy" not in (text := http.get(path).raise_for_status().text) and text)


def test_job_deleted_during_listing_is_omitted(serve_database, monkeypatch):
    job = insert_fake_job("jobs.db", "+q", name="temporary")
    with Client("jobs.db") as client:
        stale_jobs = client.jobs()
        client.delete(job)
    monkeypatch.setattr(Client, "jobs", lambda *_, **__: stale_jobs)
    http = serve_database("jobs.db")
    assert "temporary" not in http.get("/").raise_for_status().text
    assert "rasidnet_stalled_jobs 0" in http.get("/metrics").text
    assert http.get(f"/jobs/{job}").status_code == 404


def test_database_of_older_release_names_the_upgrade_command(serve_database):
    with closing(sqlite3.connect("jobs.db")) as connection:
        connection.executescript((Path(__file__).parents[1] / "released/0.1.0/sqlite.sql").read_text("utf-8"))
    http = serve_database("jobs.db")
    for path in "/", "/jobs/parity", "/workers", "/metrics", "/api/jobs":
        response = http.get(path)
        assert response.status_code == 409 and "rasidnet db upgrade" in response.text


def test_large_grid_shows_variants_with_most_successes(serve_database, monkeypatch):
    monkeypatch.setattr(Client, "render_charts", lambda *_: [])
    job = insert_fake_job("jobs.db", *24 * ["-"], "+")
    rates = get_complete_page(serve_database("jobs.db"), f"/jobs/{job}").split('class="rate-name"')[1:]
    assert len(rates) == 20 and "window=25" in rates[0]


def test_run_page_works_with_read_only_role_and_retains_no_data(serve_database, postgres, in_process_pool):
    url = postgres.new_database()
    role = url.rpartition("/")[2]
    with Client(url) as client:
        job = client.run("parity-3", seeds=1).job
    with psycopg.connect(url) as connection:
        connection.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{postgres.password}'")
        connection.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
    http = serve_database(url.replace("rasidnet:", f"{role}:"))

    def count_large_objects():
        return sum(type(item) in (RunResult, ReportFigure) for item in gc.get_objects())

    gc.collect()
    initial_count = count_large_objects()
    assert "figure-network" in get_complete_page(http, f"/jobs/{job}/runs/0")
    assert count_large_objects() <= initial_count
    assert http.get(f"/api/jobs/{job}/stats").status_code == http.get("/metrics").status_code == 200
