"""The scheduler's status page, in Chromium."""

import contextlib
import re
import urllib.parse

import pytest
from browser import Browser, Page
from observed_cluster import MARKUP, stuck
from servers import eventually


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with contextlib.closing(Browser(tmp_path_factory.mktemp("chromium"))) as one:
        yield one


@pytest.fixture
def page_of(browser, observed):
    """Logs in as a person does: with the token as the password."""
    with contextlib.ExitStack() as pages:

        def open_page(who):
            page = Page(browser, f"https://me:{observed.tokens[who]}@{observed.status_address}/")
            pages.callback(page.close)
            eventually(lambda: page.text("#workers"))
            return page

        yield open_page


def test_an_admin_sees_the_whole_cluster(observed, page_of):
    page = page_of("admin")
    jobs = page.text("#jobs")
    assert re.search(rf"{observed.running_job.id}\s+ada\s+running\s+2 of 3", jobs)
    assert re.search(rf"{observed.ended_job.id}\s+bob\s+succeeded\s+1 of 1", jobs)
    assert "compile failed" in jobs
    assert re.search(r"Queued tasks\s+1\b", page.text("#summary"))
    assert re.search(r"ada\s+\d of 8", page.text("#tenants"))
    assert observed.session.id in page.text("#sessions")
    assert re.search(rf"{observed.session.device.worker}\s.*\sready\s+1\b", page.text("#workers"))
    assert observed.session.device.name in page.text("#devices")
    eventually(lambda: page.evaluate("document.querySelector('polyline').points.length > 0"))
    assert not re.search(r"\b(undefined|NaN|null)\b", page.text("body"))


def test_markup_in_names_and_messages_stays_text(page_of):
    page = page_of("admin")
    # The job's name, its failed task's, and the source that the compiler quotes.
    assert page.text("#jobs").count(MARKUP) == 3
    assert page.evaluate("document.querySelectorAll('main script, main img').length") == 0
    assert page.evaluate("document.title") == "Farshore"


def test_the_page_loads_nothing_from_elsewhere_and_breaks_no_policy(observed, page_of):
    page = page_of("admin")
    urls = [event["request"]["url"] for event in page.events("Network.requestWillBeSent")]
    places = [urllib.parse.urlsplit(url) for url in urls if not url.startswith("data:")]
    assert {f"{place.hostname}:{place.port}" for place in places} == {observed.status_address}
    assert {place.path for place in places} == {"/", "/status_page.js", "/status.json"}
    entries = [event["entry"] for event in page.events("Log.entryAdded")]
    assert not [entry for entry in entries if "Content Security Policy" in entry["text"]]
    assert not page.events("Runtime.exceptionThrown")


def test_a_user_sees_only_their_tenant(observed, page_of):
    ada, bob = page_of("ada").text("body"), page_of("bob").text("body")
    assert "tenant ada" in ada
    # A device's busy time would tell of the others' work.
    assert "busy" not in ada
    for adas in (observed.running_job.id, observed.session.id, MARKUP):
        assert adas in ada
        assert adas not in bob
    for bobs in (observed.ended_job.id, "bob"):
        assert bobs in bob
        assert bobs not in ada


def test_the_page_follows_a_job_without_a_reload(observed, page_of):
    page = page_of("bob")
    job = observed.client("bob").submit([stuck()])
    try:
        eventually(lambda: re.search(rf"{job.id}\s+bob\s+running", page.text("#jobs")))
    finally:
        job.cancel()
    eventually(lambda: re.search(rf"{job.id}\s+bob\s+cancelled", page.text("#jobs")))


def test_the_page_shows_who_holds_a_device_and_why_a_session_is_pinned(page_of):
    page = page_of("admin")
    page.evaluate("window.realFetch = fetch")
    remarks = {
        "has held the device for 2.5 s": "{holdingDevice: '2.500s'}",
        "pinned, since it calls malloc": "{pinnedReason: 'it calls malloc'}",
    }
    for remark, fields in remarks.items():
        page.evaluate(f"""window.fetch = async (...call) => {{
            const status = await (await realFetch(...call)).json();
            Object.assign(status.sessions[0].session, {fields});
            return Response.json(status);
        }}""")
        eventually(lambda remark=remark: remark in page.text("#sessions"))


def test_the_page_says_when_the_scheduler_stands_by_refuses_or_is_gone(page_of):
    page = page_of("admin")
    page.evaluate("window.realFetch = fetch")
    answers = {
        "stands by": "Response.json({version: '1', leading: false})",
        "have to write fail, and the others go on: frozen": (
            "Response.json({...await (await realFetch(...call)).json(), catalogProblem: 'frozen'})"
        ),
        "refuses this token": "new Response('', {status: 401})",
        "cannot be reached": "Promise.reject(new TypeError())",
    }
    for notice, answer in answers.items():
        page.evaluate(f"window.fetch = async (...call) => {answer}")
        eventually(lambda notice=notice: notice in page.text("#notice"))
    page.evaluate("window.fetch = realFetch")
    eventually(lambda: page.text("#jobs") and not page.text("#notice"))
