"""The dashboard in headless Chromium."""

import shutil
from datetime import UTC, datetime, timedelta
from itertools import chain

import pytest
from playwright.sync_api import expect

from gate.store.folder import RunFolder
from tests.dashboard.history import add_run
from tests.langsmith.conftest import smith  # noqa: F401
from tests.langsmith.test_experiments import send
from tests.monitor import traffic
from tests.monitor.conftest import Production
from tests.report.runs import HOSTILE, STATES, hostile_run, report_of, run_info
from tests.report.test_page import PHONE, browser  # noqa: F401
from tests.support import ROOT, write_files
from tests.traces.builders import run

pytestmark = pytest.mark.slow

PATIENCE_MS = 90_000
WIDE = {"width": 1280, "height": 1000}
# Beside GitHub's Markdown, Streamlit has its own.
TEXT = ":red[red] :smile: $x$ ![image](/image.png) " + HOSTILE
MARKUP = "<script>window.broken=1</script>"


@pytest.fixture
def visit(browser, serve):  # noqa: F811
    """Also holds each page to no request beyond the dashboard, and to no error in a script of either side."""
    pages, outside, errors = [], [], []
    expect.set_options(timeout=PATIENCE_MS)

    def visit(*args, **variables):
        address = serve(*args, **variables)
        own = (address.rpartition("/")[0] + "/", "data:", "blob:")
        page = browser.new_page(viewport=WIDE)
        page.set_default_timeout(PATIENCE_MS)
        pages.append(page)
        page.on("request", lambda request: request.url.startswith(own) or outside.append(request.url))
        page.on("console", lambda line: "Content Security Policy" in line.text and outside.append(line.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(address)
        return page

    yield visit
    expect.set_options(timeout=None)
    for page in pages:
        page.close()
    assert not outside and not errors


@pytest.fixture
def production(tmp_path):
    production = Production(tmp_path)
    production.in_process = False  # Playwright holds this thread's event loop
    return production


def go(page, title):
    page.get_by_role("link", name=title, exact=True).click()
    expect(page.locator(".gate h1")).to_have_text(title)


def choose(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option).click()


def test_new_runs_appear_and_lead_to_their_reports(visit, repo, tmp_path):
    write_files(tmp_path, {".streamlit/config.toml": "[browser]\ngatherUsageStats = true"})
    page = visit(STREAMLIT_BROWSER_GATHER_USAGE_STATS="true")
    expect(page.get_by_text("No runs yet")).to_be_visible()

    begun = RunFolder(tmp_path / "killed")
    begun.begin(run_info(started_at=datetime(2020, 1, 1, tzinfo=UTC)))
    begun.close()
    write_files(tmp_path, {"cut/report.json": '{"verdict": "pa'})
    expect(page.locator(".banner .title")).to_have_text("Unfinished")
    expect(page.locator(".damaged th")).to_have_text("cut")

    shutil.copytree(ROOT / "examples/incidents", repo.path, dirs_exist_ok=True)
    repo.commit()
    repo.edit("agent.py", "duplicate=older, original=newer", "duplicate=newer, original=older")
    assert repo.gate("run", "--baseline", "main", "--case", "duplicate-older-first").returncode == 1
    expect(page.locator(".banner .title")).to_have_text("Blocked")
    expect(page.locator(".runs tbody th a")).to_have_text(["repo/gate-out", "killed"])
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Wrote to the wrong target").click()
    expect(opened.value.locator(".first-bad .candidate")).to_contain_text("link_incidents")
    expect(opened.value.get_by_role("search")).to_be_visible()  # its script may run


def test_hundreds_of_runs_are_charted_filtered_and_paged(visit, tmp_path):
    states = list(STATES.values())
    for hour in range(300):
        add_run(tmp_path / f"run-{hour}", hour, states[hour % len(states)]())
    cases = {f"case-{number}": "++" for number in range(10_000)} | {"unsteady": "+-"}
    add_run(tmp_path / "large", 300, cases=cases)
    page = visit()
    expect(page.locator("[data-testid=stVegaLiteChart] .mark-symbol")).to_have_count(2)
    expect(page.get_by_text("Nothing here has a figure for: cost, latency.")).to_be_visible()
    choose(page, "Period", "All runs")
    expect(page.locator(".tiles .value").first).to_have_text("126 of 251")
    page.get_by_role("button", name="Next").click()
    expect(page.locator(".runs tbody th a").first).to_have_text("run-275")
    page.get_by_placeholder("Run, revision or failing case").fill("UNSTEADY")
    page.keyboard.press("Enter")
    expect(page.locator(".runs tbody th a")).to_have_text(["large"])
    go(page, "Flaky cases")
    expect(page.locator(".flaky tbody th")).to_have_text(["unsteady"])


def test_drift_is_shown_and_a_trace_is_labelled(visit, production):
    production.configure(critical=["closing"])
    production.write({"release.jsonl": traffic.release(0, 100)})
    calls = [("get_invoice", {"id": 1}, "ok"), ("refund", {"id": 2}, "ok")]

    def failure(name):
        return run("Refund 1", calls, id=name, metadata={"capability": "closing", "success": False})

    traces = [*chain(*traffic.month(1, 14, "steps:help", days=9)), failure("first")]
    alerts = production.monitor(traces, "--release", "release.jsonl")["alerts"]
    page = visit("--history", ".gate/history.db")
    assert "steps:help" in alerts
    expect(page.locator(".readings tr", has=page.get_by_text("Alert", exact=True)).locator("th")).to_have_text(alerts)

    go(page, "Review")
    expect(page.locator(".trace header code")).to_have_text("first")
    choose(page, "Label", "wrong-target")
    page.get_by_role("button", name="Save label").click()
    expect(page.get_by_role("alert")).to_contain_text("choose the first bad step")
    choose(page, "First bad step", "2. refund")
    page.get_by_label("Note").fill("Told kim@example.com")

    production.monitor([failure("second")])  # it must not take the place of the one being labelled
    expect(page.locator(".tiles .value").first).to_have_text("2")
    page.get_by_role("button", name="Save label").click()
    expect(page.locator(".callout.pass")).to_have_text("Labelled first wrong-target.")
    expect(page.locator(".trace header code")).to_have_text("second")
    expect(page.get_by_label("Note")).to_be_empty()
    [(trace, item)] = production.waiting("--labelled").items()
    assert (trace, item["label"]["name"], item["label"]["first_bad_step"]) == ("first", "wrong-target", 2)
    assert item["label"]["note"].startswith("Told ") and "kim@" not in item["label"]["note"]

    page.get_by_test_id("stButtonGroup").get_by_text("Labelled").click()
    expect(page.locator(".trace .first-bad")).to_contain_text("refund(id=2)")
    choose(page, "Label", "correct")
    page.get_by_role("button", name="Save label").click()
    expect(page.locator(".trace .label")).to_contain_text("Labelled correct")


def test_hostile_text_is_only_text(visit, production, tmp_path):
    soon = str(datetime.now(UTC).date() + timedelta(days=3))
    granted = {"finding": TEXT, "reason": TEXT, "approved_by": TEXT, "expires": soon}
    production.write({"waivers.yaml": {"waivers": [granted]}})
    production.monitor([run(TEXT, [(TEXT, {TEXT: TEXT}, TEXT)], TEXT, id=TEXT, metadata={"capability": TEXT[:90]})])
    report = hostile_run()[0]
    report.run.name = "gate"
    add_run(tmp_path / "**bold** <img src=x> :red[red] \x1b[31m", 1, report, cases={TEXT: "+-"})
    add_run(tmp_path / "caf\udce9", 0)
    other = report_of(run=run_info(name=TEXT))
    add_run(tmp_path / "other-gate", 0, other)
    write_files(tmp_path, {"damaged/report.json": report_of().model_dump(mode="json") | {TEXT: 1}})
    page = visit("--read-only")

    def only_text(*places):
        for place in places:
            expect(page.locator(place).first).to_contain_text(MARKUP)
        main = page.get_by_test_id("stMain")
        made = main.locator("img, script, strong, em, .katex, a[href^='http']")
        assert made.evaluate_all("found => found.map(each => each.outerHTML)") == []
        assert page.evaluate("window.broken") is None and "\x1b" not in main.inner_text()
        page.set_viewport_size(PHONE)
        page.wait_for_function("main => main.scrollWidth <= 360", arg=main.element_handle())
        page.set_viewport_size(WIDE)

    expect(page.locator(".runs tbody th a")).to_have_text([r"**bold** <img src=x> :red[red] \x1b[31m", r"caf\udce9"])
    expect(page.get_by_text("1 waiver will expire")).to_be_visible()
    only_text(".banner pre", ".banner li", ".runs small", ".damaged td")
    go(page, "Flaky cases")
    only_text(".flaky tbody th")
    go(page, "Waivers")
    only_text(".waivers code", ".waivers blockquote", ".waivers b")
    expect(page.locator(".waivers blockquote")).to_contain_text("| **bold** `tick` _em_")
    go(page, "Review")
    only_text(".trace header code", ".trace li:first-child", ".trace li code", ".trace li:last-child")
    expect(page.get_by_text("This dashboard is read-only")).to_be_visible()
    expect(page.get_by_role("button", name="Save label")).to_have_count(0)
    page.get_by_role("combobox", name="Trace").click()
    expect(page.get_by_role("option")).to_contain_text([":red[red] :smile: $x$ ![image](/image.png) </pre>"])


def test_the_latest_experiments_are_shown(visit, smith):  # noqa: F811
    send()
    send()
    page = visit("--langsmith")
    expect(page.locator(".runs .badge")).to_have_text(["Blocked", "Baseline"] * 2)
    expect(page.locator(".tiles .value")).to_have_text(["0 of 2", "0%", "2", "$0.5000"])
    expect(page.get_by_test_id("stVegaLiteChart")).to_have_count(3)
