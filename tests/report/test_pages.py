"""The HTML reports, in headless Chromium with no network."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.paths import lacking
from tests.support.project import assert_refused, cli, cli_json, write_jsonl

HOSTILE = (
    "</script><script>document.title='hacked'</script><img src=x onerror=\"document.title='hacked'\"><!-- 😀 "
    "$\\href{javascript:document.title='hacked'}{x}$ $\\text{<b>bold</b>}$ {{ 7*7 }} "
)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        lacking("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_page(browser):
    context, faults = browser.new_context(offline=True), []

    def opened(*command):
        assert cli(*command, "--html", "out/page.html").exit_code == 0
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: faults.append(message.text))
        page.on(
            "request",
            lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url),
        )
        page.goto(Path("out/page.html").resolve().as_uri())
        return page

    yield opened
    context.close()
    assert faults == []


def test_a_report_draws_filters_and_searches(project, script, open_page):
    project.problems(
        [
            {
                "id": n,
                "problem": f"Say $\\frac{{1}}{{2}}$ or {n}",
                "answer": n,
                "subject": "AB"[n % 2],
                "level": n % 3,
            }
            for n in range(60)
        ]
    )
    script.reply = lambda prompt: "so $x^2$ is \\boxed{7} today"
    project.summary()
    page = open_page("report", "trial")
    assert (
        page.locator("#charts img").evaluate_all("images => images.map(image => image.naturalWidth > 0)")
        == [True] * 6
    )
    expect(page.locator("#count")).to_have_text("1–25 of 60")
    page.click("#next")
    expect(page.locator("#count")).to_have_text("26–50 of 60")
    page.get_by_label("subject", exact=True).select_option("B")
    page.fill("#search", "OR 1")
    expect(page.locator("#count")).to_have_text("1–6 of 6")
    page.fill("#search", "")
    page.get_by_label("outcome").select_option("right")
    page.click("summary")
    expect(page.locator("mark")).to_have_text("7")
    expect(page.locator("mfrac")).to_be_visible()
    page.get_by_role("button", name="Typeset").click()
    expect(page.locator("msup")).to_be_visible()


def test_a_comparison_shows_both_outputs_as_text(open_page):
    for name, answer in (("old", "2"), ("new", "\\boxed{1}")):
        rows = [
            {"id": HOSTILE, "problem": HOSTILE, "subject": HOSTILE, "answer": 1, "output": HOSTILE + answer}
        ]
        cli_json(
            "score",
            write_jsonl(Path(f"{name}.jsonl"), [*rows, {"id": 2, "answer": 1, "output": "\\boxed{<i>}"}]),
        )
    page = open_page("compare", "old", "new")
    page.get_by_label("outcome").select_option("rescued")
    page.click("summary")
    expect(page.locator("mark")).to_have_text(["2", "1"])
    assert page.locator("pre").all_text_contents() == [HOSTILE + "2", HOSTILE + "\\boxed{1}"]
    assert page.title() == "new against old"
    assert page.locator("#list img, #list script, #list b, #list [href]").count() == 0
    assert (
        open_page("report", "old", "--by", "subject")
        .locator("#tables img, #tables script, #tables i")
        .count()
        == 0
    )


def test_a_page_overwrites_only_a_page(project, script):
    project.summary()
    assert_refused(cli("report", "trial", "--html", project.contract), "not a report")
