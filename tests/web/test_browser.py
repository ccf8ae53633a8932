"""The dashboard in Chromium, against real servers."""

import itertools
import threading

import pytest
from playwright.sync_api import expect

import rasidnet
from deploy.servers import Postgres
from tests.analysis.factories import insert_fake_job
from tests.processes import TIMEOUT_SECONDS
from tests.web.conftest import TOKEN

NAME = '<img src=x onerror=alert(1)> "&amp;'

expect.set_options(timeout=1000 * TIMEOUT_SECONDS)


@pytest.fixture
def open_dashboard(browser, serve_database):
    """`open_dashboard(url)` returns a signed-in page. Dialogs, script errors and CSP violations fail."""
    page, problems = browser.new_page(viewport={"width": 1280, "height": 700}), []
    page.set_default_timeout(1000 * TIMEOUT_SECONDS)
    page.on("dialog", problems.append)
    page.on("pageerror", problems.append)
    page.on("console", lambda message: "Policy" in message.text and problems.append(message.text))

    def open_page(db_url):
        base_url = str(serve_database(db_url).base_url)
        page.on("request", lambda request: request.url.startswith(base_url) or problems.append(request.url))
        page.goto(f"{base_url}/?token={TOKEN}")
        assert TOKEN not in page.url and page.evaluate("document.cookie") == ""
        return page

    yield open_page
    assert problems == []


def assert_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.set_viewport_size({"width": 1280, "height": 700})


def test_queued_job_is_followed_from_submission_to_a_downloaded_model(open_dashboard, postgres, redis, spawn):
    db_url = postgres.new_database()
    page = open_dashboard(db_url)
    expect(page.get_by_text("no jobs yet")).to_be_visible()
    with rasidnet.Client(db_url, redis.url) as client:
        client.submit("parity-3", seeds=40, name=NAME)
    expect(page.get_by_text("No worker is running")).to_be_visible()
    assert_fits_a_phone(page)
    page.get_by_role("link", name=NAME).click()
    expect(page.locator("h1")).to_contain_text(NAME)

    # An update keeps the scroll position, the focus and an open <details>.
    page.get_by_text("All statistics").click()
    page.get_by_role("link", name="Next").focus()
    scroll_position = page.get_by_role("link", name="Next").bounding_box()["y"]
    spawn("worker", "--db", db_url, "--broker", redis.url, "--concurrency", 1)
    expect(page.locator(".rate b")).to_have_text("100%")
    expect(page.locator("h1 .badge")).to_have_text("done")
    expect(page.locator("details.statistics")).to_have_attribute("open", "")
    expect(page.get_by_role("link", name="Next")).to_be_focused()
    assert page.get_by_role("link", name="Next").bounding_box()["y"] == pytest.approx(scroll_position, abs=2)

    page.keyboard.press("Enter")
    expect(page.locator("#run-table td").first).to_have_text("25")
    expect(page.get_by_role("link", name="Previous")).to_be_focused()  # the last page has no Next
    page.get_by_role("link", name="evaluations").click()
    expect(page.locator("[aria-sort=ascending]")).to_have_text("evaluations")
    evaluations = [
        int(text.replace(",", ""))
        for text in page.locator("#run-table td:nth-last-child(2)").all_inner_texts()
    ]
    assert evaluations == sorted(evaluations) and len(evaluations) == 25 and "sort=evaluations" in page.url
    page.wait_for_function("() => document.querySelector('#figure-cost img')?.naturalWidth")
    assert_fits_a_phone(page)

    page.locator("#run-table td a").first.click()
    page.wait_for_function("() => document.querySelector('#figure-network img')?.naturalWidth")
    expect(page.locator(".formula")).to_contain_text("x1")
    assert_fits_a_phone(page)
    with page.expect_download() as download:
        page.locator("#download-json").click()
    patterns = list(itertools.product([0, 1], repeat=3))
    predictions = rasidnet.load(download.value.path()).predict(patterns)
    assert predictions.round().tolist() == [sum(pattern) % 2 for pattern in patterns]

    page.get_by_role("link", name="Workers").click()
    expect(page.locator("#worker-list .badge")).to_have_text("healthy")
    assert_fits_a_phone(page)


def test_search_keeps_the_selection_for_a_comparison(open_dashboard):
    insert_fake_job("jobs.db", "+" * 30, name="strong")
    insert_fake_job("jobs.db", "+" * 5 + "-" * 25, name="weak")
    insert_fake_job("jobs.db", "+", name="other", problem="parity-6")
    page = open_dashboard("jobs.db")
    page.get_by_label("Compare strong").check()
    page.get_by_role("searchbox").fill("PARITY-5")
    expect(page.locator("#job-list li")).to_have_count(2)
    assert page.url.endswith("?q=PARITY-5")
    page.get_by_label("Compare weak").check()
    page.get_by_role("button", name="Compare selected").click()
    expect(page.locator(".answer")).to_contain_text("strong")
    assert sorted(page.locator(".rate b").all_inner_texts()) == ["100%", "16.7%"]
    assert_fits_a_phone(page)


def test_slow_section_keeps_its_content_and_focus_until_replaced(open_dashboard, monkeypatch):
    insert_fake_job("jobs.db", "+-", name="slow")
    monkeypatch.setattr(rasidnet.Client, "render_charts", lambda *_: [])
    page = open_dashboard("jobs.db")
    page.get_by_role("link", name="slow").click()
    heading = page.get_by_role("link", name="evaluations")
    heading.focus()
    release, get_run_page = threading.Event(), rasidnet.Client.get_run_page

    def load_page_after_release(*arguments, **options):
        assert not options["limit"] or release.wait(TIMEOUT_SECONDS)
        return get_run_page(*arguments, **options)

    monkeypatch.setattr(rasidnet.Client, "get_run_page", load_page_after_release)
    page.keyboard.press("Enter")
    expect(page.locator("#runs")).to_have_attribute("aria-busy", "true")
    expect(heading).to_be_focused()
    release.set()
    expect(page.locator("[aria-sort=ascending]")).to_have_text("evaluations")
    expect(heading).to_be_focused()


def test_page_recovers_from_a_database_outage(open_dashboard, own_server):
    postgres = own_server(Postgres)
    insert_fake_job(postgres.url(), "+-", name="before")
    page = open_dashboard(postgres.url())
    postgres.stop()
    expect(page.locator("#connection")).to_contain_text("database is not answering")
    response = page.request.get(f"{page.url}api/jobs")
    assert response.status == 503 and postgres.password not in response.text()
    assert page.reload().status == 503
    postgres.start()
    expect(page.get_by_role("link", name="before")).to_be_visible()
    expect(page.locator("#connection")).to_be_empty()
