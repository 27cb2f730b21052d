import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluator.data.leakage.fingerprints import SHORTEST_INSIDE, find, fingerprint
from evaluator.data.leakage.normalising import normalise
from tests.support.own_splits import SEALED, build
from tests.support.paths import ROOT, real_file
from tests.support.project import assert_refused, cli, cli_json, write_jsonl

UNSEAL = ("--unseal", "for the paper")


@pytest.fixture
def sealed(project, script):
    build(project.folder)
    return "--set", "data.split=splits/test.json"


def ledger(project):
    return [json.loads(line) for line in (project.out / "ledger.jsonl").read_text().splitlines()]


def openings(run):
    return [each["openings"] for each in cli_json("report", run)["sealed_sets"]]


def test_a_sealed_split_runs_only_with_a_reason(project, script, sealed):
    assert_refused(project.run(*sealed), "sealed", "--unseal")
    assert_refused(project.run(*sealed, "--unseal", " "), "needs a reason")
    assert not script.starts
    summary = project.summary(*sealed, *UNSEAL)
    [entry] = ledger(project)
    assert (entry["reason"], entry["generation_hash"]) == ("for the paper", summary["generation_hash"])
    assert entry["time"].startswith("20")


def test_only_a_new_run_is_an_opening(project, script, sealed):
    reply, script.reply = script.reply, lambda prompt: 1 / 0 if prompt.endswith("104") else "x"
    assert project.run(*sealed, *UNSEAL).exit_code == 3
    script.reply = reply
    first = project.summary(*sealed, *UNSEAL)["run"]
    cli("replay", first)
    again = cli_json("rescore", cli_json("rescore", first)["run"])["run"]
    assert (openings(first), openings(again), len(ledger(project))) == ([1], [1], 1)
    assert_refused(cli("replay", first, "--set", "prompt.template=Now {problem}"), "new trial")

    second = project.summary(*sealed, *UNSEAL)["run"]
    for command in (("report", first), ("compare", first, second)):
        assert "opened 2 times" in " ".join(cli(*command).stdout.split())


def test_the_count_survives_the_loss_of_a_run_or_of_the_ledger(project, sealed):
    first, second, third = (project.summary(*sealed, *UNSEAL)["run"] for _ in range(3))
    shutil.rmtree(first)
    assert openings(second) == [3]
    (project.out / "ledger.jsonl").write_text('{"cut')
    assert openings(third) == [2]
    project.summary(*sealed, *UNSEAL)
    assert json.loads((project.out / "ledger.jsonl").read_text().splitlines()[1])["reason"]


def test_sealed_problems_in_a_file_are_known_without_their_source(project, sealed, real_data):
    (project.folder / "sealed.jsonl").unlink()
    disguised = {
        "id": "a",
        "problem": SEALED[2]["problem"].upper().replace(" ", "\n") + " Box it.",
        "answer": r"\int secret",
    }
    project.problems([disguised, {"id": "b", "problem": "Say 1", "answer": 1}])
    assert_refused(project.run(), "rows a are", "sealed")
    for flags in ((), ("--json",)):
        shown = cli("check", "--contract", project.contract, *flags).output
        assert "Say 1" in shown
        assert disguised["problem"][:6] not in shown
        assert "secret" not in shown
    exported = cli("splits", "export", "--contract", project.contract, "--keep-held-out")
    assert_refused(exported, "twins", "sealed.jsonl")
    assert project.summary(*UNSEAL)["sealed_sets"][0]["problems"] == 1


def test_math500_is_sealed_everywhere(project, script):
    assert_refused(project.run("--set", f"data.file={real_file('math500.json')}"), "sealed")


def test_check_shows_no_problem_of_the_sealed_split(project, real_data):
    check = cli_json("check", "--contract", project.contract, "--set", f"data.split={ROOT}/splits/test.json")
    assert (check["problems"], check["sealed"], check["prompt"]) == (500, True, None)


def test_scoring_sealed_problems_says_so_and_is_logged(project, sealed):
    result = cli(
        "score",
        write_jsonl(
            project.folder / "o.jsonl",
            [row | {"problem": f"Q: {row['problem']} A:", "output": "1"} for row in SEALED[:2]],
        ),
    )
    assert result.exit_code == 0
    assert "2 problems of the sealed split own-test" in result.stderr
    assert_refused(cli("export", "o"), "sealed")
    assert [entry["origin"] for entry in ledger(project)] == ["imported"]
    assert openings(project.summary(*sealed, *UNSEAL)["run"]) == [2]


@given(
    st.lists(st.text("abé 1", max_size=45), max_size=6),
    st.text("abé", max_size=9),
    st.text("abé", max_size=9),
)
def test_fingerprints_find_what_a_search_of_the_text_would(problems, before, after):
    texts = [*problems, *(before + problem + after for problem in problems)]
    expected = {
        (row, index)
        for row, text in enumerate(map(normalise, texts))
        for index, problem in enumerate(map(normalise, problems))
        if problem == text or (problem in text and len(problem.encode()) >= SHORTEST_INSIDE)
    }
    assert set(find(list(map(fingerprint, problems)), texts)) == expected
