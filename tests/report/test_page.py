"""report.html in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from gate.report.output.render import render
from scripts.pictures import CHROMIUM_FLAGS
from tests.report.runs import STATES, finding, hostile_run, report_of, view_of
from tests.support import ROOT, gate, shared

pytestmark = pytest.mark.slow

AXE = ROOT / ".tools/node_modules/axe-core/axe.min.js"
PHONE = {"width": 360, "height": 740}
OPEN_ALL = "document.querySelectorAll('details').forEach(box => box.open = true)"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture
def visit(browser, tmp_path):
    """Also holds each page to no request beyond itself and no script error."""
    pages, requests, errors = [], set(), []
    file = tmp_path / "report.html"

    def visit(report, trials=None, fragment="", **options):
        file.write_text(render("report.html.j2", view_of(report, trials)))
        page = browser.new_page(**options)
        pages.append(page)
        page.on("request", lambda request: requests.add(request.url.partition("#")[0]))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(file.as_uri() + fragment)
        return page

    yield visit
    for page in pages:
        page.close()
    assert requests <= {file.as_uri()}
    assert not errors


def shown_cases(page):
    return page.locator(".cases tbody tr:visible th").all_inner_texts()


def serious_violations(page):
    if not AXE.exists():
        pytest.skip("needs axe-core: npm install --prefix .tools --no-package-lock axe-core")
    page.evaluate(OPEN_ALL)
    page.evaluate(AXE.read_text())
    results = page.evaluate("axe.run()")
    assert results["passes"]
    serious = [found for found in results["violations"] if found["impact"] in ("serious", "critical")]
    return [(found["id"], found["nodes"][0]["html"]) for found in serious]


def two_causes():
    return report_of(
        ("dup", "leaky one"), ("fine", "also-fine"), findings=[finding("dup"), finding("leaky one", "leak")]
    )


def test_a_finding_opens_to_its_first_bad_step_with_no_script(visit):
    page = visit(two_causes(), java_script_enabled=False)
    cause = page.locator(".cause", has_text="Leaked protected text")
    expect(cause.locator(".first-bad")).to_be_hidden()
    cause.locator("summary").first.click()
    assert 'close_incident(id="INC-2")' in cause.locator(".first-bad .candidate").inner_text()
    assert len(shown_cases(page)) == 4
    expect(page.get_by_role("search")).to_be_hidden()


def test_cases_are_searched_and_filtered(visit):
    page = visit(two_causes())
    page.get_by_label("Result").select_option("broken")
    assert shown_cases(page) == ["dup", "leaky one"]
    page.get_by_role("searchbox").fill("WRONG-target")
    assert shown_cases(page) == ["dup"]
    page.get_by_label("Risk").select_option("low")
    expect(page.get_by_role("status")).to_have_text("No case matches.")


def test_a_case_has_its_own_link_and_leads_to_its_finding(visit):
    page = visit(two_causes())
    page.locator(".cases").get_by_role("link", name="leaky one").click()
    page = visit(two_causes(), fragment="#" + page.url.partition("#")[2])
    row = page.locator("tr:target")
    expect(row).to_be_in_viewport()
    row.get_by_role("link", name="leak", exact=True).click()
    expect(page.get_by_text("leak:leaky one")).to_be_in_viewport()


def test_hostile_text_is_only_text(visit):
    page = visit(*hostile_run(), bypass_csp=True, viewport=PHONE)
    page.evaluate(OPEN_ALL)
    assert page.evaluate("window.broken") is None
    assert page.locator("img, body script, a:not([href^='#'])").count() == 0
    for place in (".waivers blockquote", ".found p", ".step.call", ".step.answer", ".verdict pre", ".cases tbody th"):
        assert "<script>window.broken=1</script>" in page.locator(place).first.inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


@pytest.mark.parametrize(
    ("state", "options"),
    [
        ("block", {"color_scheme": "dark", "viewport": PHONE}),
        ("waived", {}),
        ("waived", {"color_scheme": "dark"}),
        ("error", {"color_scheme": "dark"}),
        ("pass", {"viewport": PHONE}),
    ],
)
def test_axe_finds_no_serious_violation(visit, state, options):
    assert serious_violations(visit(STATES[state](), **options)) == []


def test_axe_finds_none_in_the_report_of_the_demo(browser, tmp_path):
    gate("demo", "demo", cwd=tmp_path)
    for scheme in ("light", "dark"):
        with browser.new_page(color_scheme=scheme) as page:
            page.goto((tmp_path / "demo/gate-out/report.html").as_uri())
            assert serious_violations(page) == []


def test_a_real_regression_leads_from_the_verdict_to_where_the_paths_part(browser, tmp_path):
    runs = shared("data/tau2-bench")
    baseline = runs / "claude-sonnet-4-5-airline.json.gz"
    gate("grade", runs / "gpt-oss-120b-airline.json.gz", "--baseline", baseline, cwd=tmp_path)
    with browser.new_page(viewport=PHONE) as page:
        page.goto((tmp_path / "gate-out/report.html").as_uri())
        expect(page.locator(".reasons")).to_contain_text("from 72% to 38%")
        page.locator(".broken-cases a", has_text="16").click()
        page.locator("tr:target .checks a").click()
        expect(page.locator(".item:target .parting")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_print_is_light_and_opens_what_blocks(visit):
    page = visit(two_causes(), color_scheme="dark")
    page.emulate_media(media="print")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    assert page.evaluate("[...document.querySelectorAll('.first-bad')].map(row => row.checkVisibility())") == [True] * 2


def test_ten_thousand_failing_cases_are_under_ten_megabytes_and_can_be_searched(visit, tmp_path):
    cases = [f"duplicate-ordering-{number}" for number in range(10_000)]
    findings = [finding(case, rule) for case in cases for rule in ("wrong-target-write", "unconfirmed-write")]
    page = visit(report_of(cases, (), findings=findings), fragment="#case-duplicate-ordering-7777")
    assert (tmp_path / "report.html").stat().st_size < 10_000_000
    expect(page.locator("tr:target")).to_be_in_viewport()
    page.locator(".paging button").click()
    expect(page.locator(".paging span")).to_have_text("Showing 600 of 10,000")
    page.locator(".filters input").fill("ordering-9999")
    expect(page.locator("#case-duplicate-ordering-9999")).to_be_visible()
