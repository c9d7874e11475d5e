"""The scheduler's status page, in Chromium."""

import contextlib
import os
import re
import socket
import urllib.parse

import pytest
from browser import Browser, Page
from observed_cluster import MARKUP, SecuredCluster, doubling, stuck
from servers import eventually, postgres

DESKTOP, PHONE = 1280, 390
GIB = 1 << 30


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with contextlib.closing(Browser(tmp_path_factory.mktemp("chromium"))) as one:
        yield one


@pytest.fixture
def page_on(browser):
    """Logs in as a person does: with the token as the password."""
    with contextlib.ExitStack() as pages:

        def open_page(cluster, who, width=DESKTOP):
            url = f"https://me:{cluster.tokens[who]}@{cluster.status_address}/"
            page = Page(browser, url, width)
            pages.callback(page.close)
            eventually(lambda: page.text("#workers"))
            return page

        yield open_page


@pytest.fixture
def page_of(page_on, observed):
    return lambda who, width=DESKTOP: page_on(observed, who, width)


@pytest.fixture
def both_widths(page_on):
    return lambda cluster, who: [page_on(cluster, who, width) for width in (DESKTOP, PHONE)]


@pytest.fixture
def cluster(tmp_path):
    """For a test that changes a cluster for good. It has no servers yet."""
    with SecuredCluster(tmp_path) as empty:
        yield empty


def failing(count, source="not a kernel"):
    return [doubling(f"bad {n}", source=source) for n in range(count)]


def refresh(page, change=""):
    """Draws the page anew, after the JavaScript `change` has edited the scheduler's `status`."""
    drawn = f"load().then(status => {{ {change}; draw(status); }})"
    reply = page.call("Runtime.evaluate", expression=drawn, awaitPromise=True)
    assert "exceptionDetails" not in reply, reply


def test_an_admin_sees_the_whole_cluster(observed, page_of):
    page = page_of("admin")
    running, ended = (
        page.rows("#jobs")[job.id] for job in (observed.running_job, observed.ended_job)
    )
    assert {"Tenant": "ada", "State": "running", "Progress": "2 of 3"}.items() <= running.items()
    assert {"Tenant": "bob", "State": "succeeded", "Progress": "1 of 1"}.items() <= ended.items()
    assert "compile failed" in running["details"]
    assert re.search(r"Queued tasks\s+1\b", page.text("#summary"))
    assert re.search(r"ada\s+\d of 8", page.text("#tenants"))
    session = page.rows("#sessions")[observed.session.id]
    assert session["Owner"] == running["Owner"] == f"training runs on {socket.gethostname()}"
    worker = page.rows("#workers")[observed.session.device.worker]
    assert (worker["State"], worker["Sessions"]) == ("ready", "1")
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
    assert {place.path for place in places} == {"/", "/patch.js", "/status_page.js", "/status.json"}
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
        eventually(lambda: page.rows("#jobs").get(job.id, {}).get("State") == "running")
    finally:
        job.cancel()
    eventually(lambda: page.rows("#jobs")[job.id]["State"] == "cancelled")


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


def test_reservations_show_and_the_largest_session_comes_first(observed, both_widths):
    bob, free = observed.client("bob"), {"rack": "free"}
    with (
        bob.open(labels=free, memory=1 << 20) as small,
        bob.open(labels=free, memory=GIB) as large,
        bob.open(labels=free) as unsized,
    ):
        array = unsized.zeros(GIB // 4, "uint8")
        array[:1].get()
        for who, taken_by in (("admin", ""), ("bob", " by your tenant")):
            for page in both_widths(observed, who):
                eventually(lambda p=page: p.rows("#sessions")[unsized.id]["In use"] == "256 MiB")
                rows = page.rows("#sessions")
                # Ada's exclusive session has reserved a whole device.
                first = [observed.session.id] if who == "admin" else []
                assert list(rows) == [*first, large.id, unsized.id, small.id]
                assert (rows[large.id]["Reserved"], rows[large.id]["In use"]) == ("1 GiB", "0 B")
                card = page.text(f'#devices [data-key="{large.device.id}"]')
                assert re.search(
                    rf"1\.3 GiB of .* taken{taken_by}\s+1 GiB reserved, 256 MiB in use", card
                )
    for page in both_widths(observed, "ada"):
        assert re.search(r"([\d.]+ GiB) of \1 taken", page.text("#devices"))
        assert "1 GiB reserved" not in page.text("#devices")


@pytest.mark.parametrize("catalog", ["sqlite", "postgresql"])
def test_failures_and_counts_outlast_a_scheduler(cluster, both_widths, catalog):
    """On SQLite the scheduler restarts, and on PostgreSQL a standby takes over."""
    flags, options = [], {}
    if catalog == "postgresql":
        variables = cluster.enter_context(postgres(cluster.folder / "postgres"))
        flags, options = ["--catalog", variables["CATALOG"]], {"env": os.environ | variables}
    first = cluster.start_scheduler("first", *flags, **options)
    cluster.start_worker("free")
    released, kept = (cluster.client("ada").submit([doubling("good"), *failing(2)]) for _ in "ab")
    reasons = {}
    for job in (released, kept):
        job.wait()
        reasons[job.id] = [result.message for result in job.results() if not result.succeeded]
    released.release()

    if catalog == "postgresql":
        cluster.start_scheduler("second", *flags, **options)
    first.kill()
    first.wait()
    if catalog == "sqlite":
        cluster.start_scheduler("first")
    for page in both_widths(cluster, "ada"):
        for job_id, messages in reasons.items():
            details = page.rows("#jobs")[job_id]["details"]
            assert len(messages) == 2
            for n, message in enumerate(messages):
                assert f"bad {n}: compile failed. {message.strip()}" in details
        assert page.rows("#tenants")["ada"]["Tasks (last 30 days)"] == "2 succeeded, 4 failed"
        assert re.search(r"This scheduler has led for \d+ (s|min)", page.text("#workers"))


def test_a_long_job_stays_as_it_ends_and_what_is_left_out_is_counted(cluster, both_widths):
    cluster.start_scheduler()
    cluster.start_worker("free")
    ada = cluster.client("ada")
    with ada.open(exclusive=True):
        long_job = ada.submit(failing(7), name="long")
        for _ in range(23):
            ada.submit([doubling("short")]).cancel()
    long_job.wait()
    for who, command in (("admin", "farshore jobs --all-tenants"), ("ada", "farshore jobs")):
        for page in both_widths(cluster, who):
            rows = page.rows("#jobs")
            assert (next(iter(rows)), len(rows)) == (long_job.id, 20)
            assert f"Left out: 4 jobs (4 cancelled). {command} lists all." in page.text("#jobs")
            details = rows[long_job.id]["details"]
            assert details.count("compile failed") == 5
            assert f"Left out: 2 more failures. farshore jobs failures {long_job.id}" in details


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_a_refresh_keeps_scrolling_and_selected_text(observed, page_of, width):
    bob = observed.client("bob")
    job = bob.submit([*failing(1, source="not a kernel " * 70), stuck()])
    eventually(job.results)
    page = page_of("admin", width)
    page.evaluate(f"""
        const row = document.querySelector('[data-key="{job.id}"]');
        const message = row.querySelector("[colspan] .prose.faint");
        message.scrollTop = 9;
        getSelection().selectAllChildren(message);
        row.scrollIntoView();
        const view = () => [message.isConnected, message.scrollTop, String(getSelection())];
    """)
    before = page.evaluate("view()")
    assert before[:2] == [True, 9]
    assert "compile failed" in before[2]
    scrolled = page.evaluate("scrollY")
    assert scrolled > 0
    # Every running job's time changes.
    refresh(page, "status.time = new Date(Date.parse(status.time) + 7000).toISOString()")
    assert (page.evaluate("view()"), page.evaluate("scrollY")) == (before, scrolled)
    # The job moves down from the first row, and then up again past the other job.
    job.cancel()
    refresh(page)
    assert list(page.rows("#jobs"))[:2] == [observed.running_job.id, job.id]
    assert page.evaluate("view()") == before
    refresh(page, "for (const { job } of status.jobs) delete job.endTime")
    assert page.evaluate("view()") == before


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_times_are_by_the_schedulers_clock(observed, page_of, width):
    page = page_of("admin", width)
    page.evaluate("""{
        const RealDate = Date, later = () => RealDate.now() + 1000 * 86400e3;
        window.Date = class extends RealDate {
            constructor(...given) { super(...(given.length ? given : [later()])); }
            static now = later;
        };
    }""")
    refresh(page)
    time = page.rows("#jobs")[observed.running_job.id]["Time"]
    age = page.rows("#sessions")[observed.session.id]["Age"]
    assert all(re.fullmatch(r"\d+ (s|min)", each) for each in (time, age))


def test_a_lost_worker_is_named_and_a_draining_one_is_not_ready(cluster, both_widths):
    cluster.start_scheduler()
    processes = {rack: cluster.start_worker(rack) for rack in ("ready", "draining", "lost")}
    ids = {device.labels["rack"]: device.worker for device in cluster.client("ada").devices()}
    cluster.administer("drain", ids["draining"])
    processes["lost"].kill()
    eventually(lambda: "1 ready, 1 draining, 1 lost" in cluster.administer("status"))
    for who in ("admin", "ada"):
        for page in both_widths(cluster, who):
            states = {key: row["State"] for key, row in page.rows("#workers").items()}
            assert re.fullmatch(r"lost \d+ (s|min) ago: it.*", states.pop(ids["lost"]))
            assert states == {ids["ready"]: "ready", ids["draining"]: "draining"}
            summary = page.text("#summary")
            assert re.search(r"Ready workers\s+1\s+and 1 draining, 1 lost\b", summary)
            assert re.search(r"Ready devices\s+1\s+and 1 draining\b", summary)


@pytest.mark.parametrize("width", [DESKTOP, 1100, 800, PHONE])
def test_nothing_needs_scrolling_sideways(observed, page_of, width):
    job = observed.client("bob").submit(failing(1, source="x" * 900), name="n" * 900)
    job.wait()
    page = page_of("admin", width)
    assert "x" * 200 in page.rows("#jobs")[job.id]["details"]
    overflowing = page.evaluate("""[...document.querySelectorAll("html, main *")]
        .filter(e => e instanceof HTMLElement && e.clientWidth && e.scrollWidth > e.clientWidth)
        .map(e => e.outerHTML.slice(0, 80))""")
    assert (overflowing, page.evaluate("innerWidth")) == ([], width)
    name, state = page.evaluate(f"""["Name", "State"].map(label => document
        .querySelector(`[data-key="{job.id}"] [data-label=${{label}}]`)
        .getBoundingClientRect().toJSON())""")
    assert name["top"] == state["top"]
    assert 0 <= name["left"] < state["right"] <= width
