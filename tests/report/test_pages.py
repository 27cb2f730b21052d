"""The HTML reports, in headless Chromium with no network."""

import json
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from evaluator.report.web import problems
from tests.support.paths import lacking, real_file
from tests.support.project import assert_refused, cli, cli_json, write_jsonl

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]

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
    context, faults = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"]), []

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
    page.fill("#search", '"OR 1"')
    expect(page.locator("#count")).to_have_text("1–6 of 6")
    page.fill("#search", "")
    page.get_by_label("outcome").select_option("right")
    page.click("summary")
    expect(page.locator("mark")).to_have_text("7")
    expect(page.locator("mfrac")).to_be_visible()
    page.get_by_role("button", name="Typeset").click()
    expect(page.locator("msup")).to_be_visible()
    expect(page.locator(".output.prose mark")).to_have_text("7")


def test_a_comparison_shows_both_outputs_as_text(open_page):
    for name, answer in (("old", "2"), ("new", "\\boxed{1}")):
        rows = [
            {
                "id": HOSTILE,
                "problem": HOSTILE + "?",
                "subject": HOSTILE,
                "answer": 1,
                "output": HOSTILE + answer,
            }
        ]
        cli_json(
            "score",
            write_jsonl(Path(f"{name}.jsonl"), [*rows, {"id": 2, "answer": 1, "output": "\\boxed{<i>}"}]),
        )
    page = open_page("compare", "old", "new")
    page.get_by_label("outcome").select_option("rescued")
    page.click("summary")
    expect(page.locator("mark")).to_have_text(["2", "1"])
    assert page.locator("pre.output").all_text_contents() == [HOSTILE + "2", HOSTILE + "\\boxed{1}"]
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
    assert_refused(cli("report", "trial", "--html", project.contract), "ends in .html")


def imported(name, rows, *flags):
    return cli_json("score", write_jsonl(Path(f"{name}.jsonl"), rows), *flags)


def choose(page, **values):
    for name, value in values.items():
        page.get_by_label(name, exact=True).select_option(value)
    return page.locator("#count")


@pytest.fixture
def generated(project, script):
    """Of 120 problems with subjects and levels, a third each are right, wrong in a box, and wrong with no box."""
    subjects = ["Algebra", "Counting & Probability", "Intermediate Algebra"]
    project.problems(
        {
            "id": n,
            "problem": f"The {'area' if n % 2 else 'side'} of this triangle, in 1700 parts: {n}",
            "answer": n,
        }
        | {"subject": subjects[n % 3], "level": n % 5 + 1}
        for n in range(120)
    )
    project.write(generation={"max_new_tokens": 2000})

    def reply(prompt):
        n = int(prompt.split()[-1])
        return "A step.\n" * 100 + [f"$\\boxed{{{n}}}$", "\\boxed{-34}", "It is -1"][n % 3] + "\nMore." * 100

    script.reply = reply
    project.summary()


def test_a_wrong_answer_is_explained_and_its_mark_is_in_view(generated, open_page):
    page = open_page("report", "trial")
    expect(choose(page, outcome="wrong", extraction="last_boxed")).to_have_text("1–25 of 40")
    page.click("summary")
    expect(page.locator("p.why")).to_have_text("Answered -34, from its final box; the reference is 1.")
    for _ in range(2):
        box = page.locator(".output:visible")
        box.scroll_into_view_if_needed()
        expect(box.locator("mark")).to_be_in_viewport()
        page.locator(".problem button").click()


def test_a_link_a_reload_and_back_all_keep_the_view(generated, open_page):
    page = open_page("report", "trial")
    choose(page, outcome="wrong")
    page.click("#next")
    page.locator("summary").nth(2).click()
    shown = page.locator("#list").inner_text()
    page.reload()
    other = page.context.new_page()
    other.goto(page.url)
    for each in (page, other):
        expect(each.locator("#count")).to_have_text("26–50 of 80")
        expect(each.get_by_label("outcome")).to_have_value("wrong")
        assert each.locator("#list").inner_text() == shown
    expect(choose(page, level="2")).to_have_text("1–16 of 16")
    page.go_back()
    expect(page.locator("#count")).to_have_text("26–50 of 80")
    expect(page.get_by_label("level", exact=True)).to_have_value("")
    page.goto("about:blank")
    page.go_back()
    expect(page.locator("#count")).to_have_text("26–50 of 80")
    expect(page.get_by_label("outcome")).to_have_value("wrong")


def test_a_search_takes_words_in_any_order_and_an_id_first(generated, open_page):
    page = open_page("report", "trial")
    page.fill("#search", "triangle area")
    expect(page.locator("#count")).to_have_text("1–25 of 60")
    page.fill("#search", "17")
    expect(page.locator(".id").first).to_have_text("17")


def test_totals_tables_to_copy_and_charts_to_save(generated, open_page):
    page = open_page("report", "trial")
    card = page.locator("section", has=page.get_by_role("heading", name="By subject", exact=True))
    assert card.locator("tr").last.inner_text().split("\t")[:2] == ["Algebra", "40/40"]
    expect(page.get_by_role("heading", name="By level", exact=True)).to_be_visible()
    for form, row in (
        ("Markdown", "| Counting &amp; Probability | 0/40 |"),
        ("LaTeX", r"{Counting \& Probability} & 0/40"),
    ):
        card.get_by_role("button", name=f"Copy as {form}").click()
        assert row in page.evaluate("navigator.clipboard.readText()")
    with page.expect_download() as saving:
        page.get_by_text("Save as SVG").last.click()
    assert saving.value.suggested_filename == "trial-right-answers-by-subject-and-level.svg"
    assert ">40/120<" in saving.value.path().read_text()


@pytest.mark.parametrize("command", [("report", "trial", "--by", "both"), ("compare", "trial", "other")])
def test_a_phone_scrolls_only_down_and_a_desktop_shows_whole_tables(generated, project, open_page, command):
    project.summary("--set=name=other", "--set=generation.max_new_tokens=1000")
    page = open_page(*command)
    page.click("summary")
    page.set_viewport_size({"width": 1280, "height": 800})
    cut_off = "cards => cards.filter(card => card.scrollWidth > card.clientWidth).map(card => card.innerText)"
    assert page.locator(".scrolling").evaluate_all(cut_off) == []
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator(".preview").first.bounding_box()["width"] > 300


def test_a_comparison_filters_one_named_run(open_page):
    pairs = [(r"\boxed{1}", "2"), ("1", r"\boxed{2}"), ("1", r"\boxed{3}")]
    for side, name in enumerate(("old", "new")):
        imported(name, [{"id": n, "answer": 1, "output": pair[side]} for n, pair in enumerate(pairs)])
    page = open_page("compare", "old", "new")
    expect(choose(page, outcome="regressed", format="no_box")).to_have_text("1–1 of 1")
    expect(page.locator(".badge")).to_have_text(["old: correct_compliant", "new: wrong_answer"])
    expect(choose(page, run="old")).to_have_text("1–2 of 2")
    expect(choose(page, run="any run")).to_have_text("1–3 of 3")


def test_every_sample_is_shown_with_the_vote_under_one_score(open_page):
    outputs = [r"\boxed{34}", *[r"\boxed{18}"] * 6, *[r"\boxed{18.0}"] * 5, *["I do not know."] * 4]
    imported("sampled", [{"id": 1, "problem": "Eggs?", "answer": 18, "output": outputs}])
    page = open_page("report", "sampled")
    expect(page.locator(".badge")).to_have_text("11 of 16 right")
    page.click("summary")
    expect(page.locator(".vote")).to_have_text(
        "11 of 16 samples are right. The vote: 18 (11 votes, right); 34 (1 vote)."
    )
    expect(page.locator(".call .badge")).to_have_text(["wrong", *["right"] * 11, *["wrong"] * 4])
    expect(page.locator(".lead")).to_contain_text("scores 68.8% avg@16")
    expect(page.locator("select[name=outcome] option")).to_have_text(["Any outcome", "partly right"])
    assert "The vote: 18 (11 votes" in cli("show", "sampled", "1").stdout


def test_a_thought_is_folded_and_a_refinement_shows_its_steps(project, script, open_page):
    templates = {
        "critique_template": "Check {problem} {draft}",
        "revise_template": "Fix {problem} {critique}",
    }
    project.write(strategy={"kind": "self_refine", **templates})
    replies = {"Say": r"<think>Hmm.</think>\boxed{9}", "Che": "Too large.", "Fix": r"\boxed{0}"}
    script.reply = lambda prompt: replies[prompt[:3]]
    project.summary()
    page = open_page("report", "trial")
    page.click("summary")
    steps = ["Draft", "Critique 1", "Revision 1 (selected)"]
    expect(page.locator(".call .id")).to_have_text(steps)
    page.locator(".call > summary").first.click()
    expect(page.get_by_text("Hmm.")).to_have_count(0)
    page.click(".thought summary")
    expect(page.get_by_text("Hmm.")).to_be_visible()
    folded, whole = (cli("show", "trial", "0", *flags).stdout for flags in ((), ("--thoughts",)))
    assert ("Hmm." in folded, "Hmm." in whole, all(step in folded for step in steps)) == (False, True, True)


def test_long_outputs_lose_their_middles_and_the_page_says_so(open_page, monkeypatch):
    monkeypatch.setattr(problems, "_MOST_CHARACTERS", 1000)
    imported(
        "long", [{"id": 1, "answer": 1, "output": ["Start " + "x" * 5000 + r" \boxed{1} end", "short 1"]}]
    )
    page = open_page("report", "long")
    expect(page.get_by_text("1 of 2 outputs are cut to 993 characters")).to_be_visible()
    page.click("summary")
    expect(page.locator("pre")).to_have_text(
        re.compile(r"^Start x+\s+\[4,0\d\d characters are left out here\]\s+x+ \\boxed\{1\} end$")
    )


TYPESET = "text => typeset(text).filter(Boolean).map(part => part.className ?? part)"


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("Let $a +\nb$ be $c$.", ["Let ", "formula", " be ", "formula", "."]),
        (r"$\text{if $x > 0$}$ so", ["formula", " so"]),
        (r"\[\begin{aligned} a &= 1 \\ b &= 2 \end{aligned}\]", ["formula displayed"]),
        (r"So \begin{eqnarray*} a &=& 1 \end{eqnarray*}", ["So ", "formula displayed"]),
        ("It costs $5, or $9 for two.", ["It costs $5, or $9 for two."]),
        (
            "A $ house is worth 150% more than before, in $.",
            ["A $ house is worth 150% more than before, in $."],
        ),
        (r"$8 \times 2 is worth 150% more, so $9", [r"$8 \times 2 is worth 150% more, so $9"]),
        (r"$\nonsense{x}$ and $y$", ["source", " and ", "formula"]),
        (r"$\def\a{\a}\a$", ["source"]),
        ('[asy] label("$A$"); [/asy]', ['[asy] label("$A$"); [/asy]']),
    ],
)
def test_what_is_typeset(open_page, text, parts):
    imported("plain", [{"answer": 1, "output": "1"}])
    assert open_page("report", "plain").evaluate(TYPESET, text) == parts


def test_real_problems_typeset_or_keep_their_source(open_page):
    texts = [row["problem"] for row in json.loads(real_file("math500.json").read_bytes())]
    imported("plain", [{"answer": 1, "output": "1"}])
    left = (
        "all => all.map(text => typeset(text).filter(p => p.className === 'source').map(p => p.textContent))"
    )
    sources = open_page("report", "plain").evaluate(left, texts)
    assert all(source in text for text, found in zip(texts, sources, strict=True) for source in found)
    assert sum(map(bool, sources)) <= 5


def test_a_cell_of_a_table_leads_to_its_problems_and_row_names_stay_in_view(project, script, open_page):
    prompts = {"plain": {}, "asked": {"prompt": {"template": "{problem} 0"}}}
    project.write(
        sweep={"prompt": prompts, "data": {f"first{n}": {"data": {"subset": n}} for n in range(4, 10)}}
    )
    assert project.run().exit_code == 0
    page = open_page("table", "trial")
    page.locator("tr", has_text="asked").get_by_role("link").nth(1).click()
    expect(page.locator("#problems h2")).to_contain_text("Problems of asked on first5: trial.asked.first5-")
    expect(page.locator("#count")).to_have_text("1–5 of 5")
    expect(page.locator("#count")).to_be_in_viewport()
    page.locator("summary").last.click()
    page.reload()
    expect(page.locator("pre.output")).to_have_text(r"\boxed{0}")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.locator(".scrolling").evaluate("box => (box.scrollLeft = 9999, box.scrollLeft)") > 100
    assert 0 < page.get_by_role("cell", name="asked", exact=True).bounding_box()["x"] < 30


def test_with_samples_the_weakest_subject_is_by_their_mean(open_page):
    answers = {"first is wrong": "2111", "most are wrong": "1222"}
    imported(
        "sampled",
        [
            {"problem": key, "subject": key, "answer": 1, "output": list(each)}
            for key, each in answers.items()
        ],
    )
    page = open_page("report", "sampled")
    card = page.locator("section", has=page.get_by_role("heading", name="By subject"))
    assert card.locator("td").first.inner_text() == "most are wrong"
    page.click("summary")
    page.get_by_role("button", name="Open all").click()
    expect(page.locator("pre.output:visible")).to_have_count(4)


@pytest.mark.parametrize("size", [(1280, 720), (390, 700)])
def test_an_opened_result_shows_its_reason_and_its_answer(generated, open_page, size):
    page = open_page("report", "trial")
    page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
    for search in ("area", "side", "100"):
        page.fill("#search", search)
        page.locator("summary").last.click()
        for part in ("p.why", "mark"):
            expect(page.locator(part)).to_be_in_viewport(ratio=1)


def test_a_link_leads_to_its_problem_from_any_page_or_tab_and_back_returns_to_it(generated, open_page):
    tab = open_page("report", "trial")
    address, fresh = tab.url, tab.context.new_page()
    for page in (tab, fresh):
        page.goto(f"{address}#search=triangle&open=76")
        expect(page.locator(".problem[open] .id")).to_have_text("76")
        expect(page.locator("mark")).to_be_in_viewport()
    fresh.locator("#search").press_sequentially(" area")
    expect(fresh.locator(".problem[open]")).to_have_count(0)
    fresh.go_back()
    expect(fresh.locator(".problem[open] .id")).to_have_text("76")


def test_the_keyboard_goes_from_the_link_to_the_search_box(generated, open_page):
    page = open_page("report", "trial")
    page.get_by_role("link", name="Problems").press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator("#search")).to_be_focused()


@pytest.mark.parametrize("fallback", ["stated_answer", "last_number"])
def test_a_minus_is_marked_with_its_number(open_page, fallback):
    outputs = {
        "So the answer is -14.": "-14",
        "It fell to −14.": "−14",
        r"\boxed{-14}": "-14",
        "20 - 6 gives 14": "14",
    }
    imported(
        "signs", [{"id": 1, "answer": -14, "output": list(outputs)}], f"--set=scoring.fallback={fallback}"
    )
    page = open_page("report", "signs")
    page.click("summary")
    page.get_by_role("button", name="Open all").click()
    expect(page.locator("mark")).to_have_text(list(outputs.values()))


def test_a_statement_keeps_its_words_has_its_source_and_tall_brackets(open_page):
    problem = r"Of $50% + x$, take $\begin{pmatrix} 1 \\ 2 \\ 3 \end{pmatrix}$."
    imported("plain", [{"problem": problem, "answer": 1, "output": "1"}])
    page = open_page("report", "plain")
    page.click("summary")
    expect(page.locator(".statement math").first).to_have_text("50%+x")
    bracket, column = (
        page.locator(part).last.bounding_box()["height"] for part in (".statement mo", "mtable")
    )
    assert bracket > 0.8 * column
    page.get_by_role("button", name="Raw").click()
    expect(page.locator(".statement:visible")).to_have_text(problem)


def test_the_baseline_is_labelled_empty_cards_are_left_out_and_dark_mode_is_followed(open_page):
    for name in ("old", "new"):
        imported(name, [{"answer": 1, "output": "1"}])
    for command in (("report", "old"), ("compare", "old", "new")):
        page = open_page(*command)
        assert not re.search(
            r"None\.|has no|There is no budget|Unknown:", page.locator("#tables").inner_text()
        )
    page.click("summary")
    expect(page.locator("h3")).to_have_text(["old (baseline)", "new"])
    brightness = (
        "part => getComputedStyle(document.body)[part].match(/\\d+/g).map(Number).reduce((a, b) => a + b)"
    )
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        is_dark = page.evaluate(brightness, "backgroundColor") < page.evaluate(brightness, "color")
        assert is_dark == (scheme == "dark")


def sums(outputs, **fields):
    return [
        {"id": n, "problem": f"P{n}", "answer": 1, "output": each, **fields} for n, each in enumerate(outputs)
    ]


def test_a_cell_of_common_problems_opens_only_those(open_page):
    imported("long", sums(["1"] * 9))
    imported("short", sums(["2"] * 4))
    page = open_page("table", "long", "short", "--common")
    page.locator("td a").first.click()
    expect(page.locator("#count")).to_have_text("1–4 of 4")


def test_a_weighted_vote_shows_its_totals_and_its_choice_first(open_page):
    outputs = [r"\boxed{2}", r"\boxed{2}", r"\boxed{\frac{2}{2}}"]
    imported("rm", sums([outputs], reward=[0.1, 0.2, 0.9]), "--score-field=reward")
    cli_json("rescore", "rm", "--set=strategy.kind=weighted_vote")
    page = open_page("report", "rm")
    page.click("summary")
    expect(page.locator(".vote")).to_have_text(re.compile(r"0\.9.*0\.3"))
    expect(page.locator(".vote mfrac")).to_have_count(1)
    expect(page.locator(".call .badge")).to_have_text(["right", "wrong", "wrong"])


def test_a_regressed_problem_opens_on_a_right_sample_beside_a_wrong_one(open_page):
    imported("old", sums([["2", "1", "1"]]))
    imported("new", sums([["1", "2", "2"]]))
    page = open_page("compare", "old", "new")
    page.click("summary")
    expect(page.locator(".call[open] .badge")).to_have_text(["right", "wrong"])


def test_filters_must_all_fit_one_sample(open_page):
    imported("mixed", sums([["I cannot tell.", r"\boxed{2}"]]))
    page = open_page("report", "mixed")
    expect(choose(page, failure="ended unanswered")).to_have_text("1–1 of 1")
    expect(choose(page, extraction="last_boxed")).to_have_text("No problem matches.")


def follow(page, view):
    address = page.url.partition("#")[0]
    page.goto("about:blank")
    page.goto(f"{address}#{view}")


def test_a_link_to_a_problem_takes_the_focus_and_its_page_stays(open_page):
    imported("many", sums(["1"] * 60))
    page = open_page("report", "many")
    follow(page, "open=30")
    page.keyboard.press("Tab")
    expect(page.locator(".problem[open]:focus-within")).to_have_count(1)
    page.click(".problem[open] > summary")
    page.reload()
    expect(page.locator("#count")).to_have_text("26–50 of 60")


@pytest.mark.parametrize(("view", "absent"), [("open=77", "problem 77"), ("of=gone&open=0", "run gone")])
def test_a_link_to_what_is_not_there_says_so(open_page, view, absent):
    imported("few", sums(["1"] * 3))
    page = open_page("table", "few")
    follow(page, view)
    expect(page.locator("#missing")).to_have_text(f"This page has no {absent}.")
    expect(page.locator(".problem[open]")).to_have_count(0)


def test_a_drawings_code_is_folded(open_page):
    imported("drawn", sums(["1"], problem="Find $x$. [asy]draw((0,0)--(1,1));[/asy]"))
    page = open_page("report", "drawn")
    page.click("summary")
    expect(page.locator(".statement:visible")).not_to_contain_text("draw(")
    page.click(".drawing summary")
    expect(page.locator(".drawing pre")).to_contain_text("draw((0,0)--(1,1));")


def test_an_unfinished_thought_is_shown_as_one(open_page):
    imported("cut", sums(["<think>Perhaps it is 1, or"], finish_reason="length"))
    page = open_page("report", "cut")
    page.click("summary")
    expect(page.locator(".thought summary")).to_contain_text("never ended")
    page.click(".thought summary")
    expect(page.locator(".thought pre")).to_contain_text("Perhaps it is 1, or")


def test_outputs_that_are_cut_for_size_keep_their_answers(open_page, monkeypatch):
    monkeypatch.setattr(problems, "_MOST_CHARACTERS", 400)
    imported("long", sums([" ".join(map(str, range(900))) + r" \boxed{1}"]))
    page = open_page("report", "long")
    expect(page.locator("#notes")).to_contain_text("1 of 1 outputs are cut to 400 characters")
    page.click("summary")
    expect(page.locator(".output:visible")).to_contain_text("characters are left out here")
    expect(page.locator("mark")).to_contain_text("1")


WORKED, MISTAKE, LOOP = r"So 2 - 1 = \boxed{1}", r"So 3 - 1 = \boxed{2}", "We go on and on. " * 60


def test_a_parts_gained_and_lost_lead_to_lists_of_that_size(open_page):
    imported("old", sums([LOOP] * 9 + [MISTAKE] * 3 + [WORKED] * 5))
    imported("new", sums([WORKED] * 7 + [MISTAKE] * 2 + [WORKED] * 3 + [LOOP] * 2 + [WORKED] * 3))
    page = open_page("compare", "old", "new")
    for size in (7, 2):
        page.locator("tr", has_text="looped").get_by_role("link", name=str(size), exact=True).click()
        expect(page.locator("#count")).to_have_text(f"1–{size} of {size}")


def test_a_filtered_problem_opens_on_a_sample_with_that_failure_and_its_loop_is_in_view(open_page):
    working = "".join(f"Step {n} gives {n * n % 17}, {'as hoped' if n % 3 else 'alas'}.\n" for n in range(80))
    imported("sampled", sums([[MISTAKE, WORKED, working + LOOP, "I cannot tell."]]))
    page = open_page("report", "sampled")
    choose(page, failure="looped")
    page.click("summary")
    expect(page.locator(".call[open] .failure")).to_have_text("looped")
    expect(page.locator(".call .failure")).to_have_text(["looped", "mistake", "ended unanswered"])
    expect(page.locator("mark")).to_contain_text("on and on")
    expect(page.locator("mark")).to_be_in_viewport()


def test_a_votes_line_is_typeset_whole_and_has_the_right_answer(open_page):
    matrix = r"\begin{pmatrix} 1 & 200 \\ 300 & 400 \end{pmatrix}"
    outputs = [rf"\boxed{{{each}}}" for each in (*"223344556677", matrix)]
    imported("votes", [{"problem": "Which?", "answer": matrix, "output": outputs}])
    page = open_page("report", "votes")
    page.click("summary")
    expect(page.locator(".vote mtable")).to_have_count(1)
    expect(page.locator(".vote")).to_contain_text("(1 vote, right); and 1 more")


def test_a_link_with_a_value_that_no_filter_has_says_so_and_lists_nothing(open_page):
    imported("few", sums([MISTAKE] * 3))
    page = open_page("report", "few")
    follow(page, "failure=looped")
    expect(page.locator("#missing")).to_have_text("This page has no failure looped.")
    expect(page.locator("#missing")).to_be_in_viewport()
    expect(page.locator(".problem")).to_have_count(0)


def test_a_studys_page_leads_from_a_cell_a_seed_or_a_step_to_its_outputs(open_page):
    for recipe, pace in (("sft", 1), ("rl", 5)):
        for seed in (1, 2):
            for step in (1, 2):
                right = pace * step + seed
                imported(f"{recipe}{seed}-step{step}", sums([WORKED] * right + [MISTAKE] * (20 - right)))
    page = open_page("table", "sft1,sft2", "rl1,rl2")
    expect(page.locator(".lead").last).to_contain_text("rl@2")
    cells, seeds = (page.locator("#tables section").nth(n).locator("tr", has_text="rl@2") for n in (0, 1))
    cells.get_by_role("link").first.click()
    expect(choose(page, outcome="right")).to_have_text("1–11 of 11")
    expect(choose(page, outcome="partly right")).to_have_text("1–1 of 1")
    seeds.get_by_role("link", name="60.0").click()
    expect(choose(page, outcome="right")).to_have_text("1–12 of 12")

    page = open_page("table", "rl1")
    page.get_by_role("link", name="55.0%").click()
    expect(choose(page, outcome="right")).to_have_text("1–11 of 11")
