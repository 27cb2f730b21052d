import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from evaluator import report_run, score_output, verify
from evaluator.contract.schema import FileLayout
from evaluator.data.problems.problem_file import read_problems
from evaluator.scoring.voting import vote_winner
from evaluator.verifier.verdict import reference_fault
from tests.support.paths import real_file, shared
from tests.support.project import assert_refused, cli, cli_json, write_jsonl

LINES = (Path(__file__).parent / "generous_pairs.txt").read_text(encoding="utf-8").splitlines()[1:]
PAIRS = [(line.partition(" ")[0], *line.partition(" ")[2].split(" ¦ ")) for line in LINES]
LENIENT = {"tolerance": "rounded", "generous": True}


@pytest.mark.parametrize(("method", "reference", "candidate"), PAIRS)
def test_a_lenient_rule_names_itself_is_off_by_default_and_groups_no_votes(method, reference, candidate):
    is_ordered = verify(reference, candidate, tolerance="rounded") or verify(
        candidate, reference, tolerance="rounded"
    )
    for pair in [(reference, candidate), (candidate, reference)][: 1 if is_ordered else 2]:
        verdict = verify(*pair, **LENIENT)
        assert (verdict.method if verdict else "x") == method
    assert not verify(reference, candidate)
    assert vote_winner(["?", reference, candidate]) == 0


def test_the_real_pairs():
    wrong = []
    for pair in shared("verifier/real_pairs.jsonl"):
        tolerance = "rounded" if pair.get("tolerance") or not pair["equivalent"] else "none"
        verdict = verify(pair["reference"], pair["candidate"], tolerance=tolerance, generous=True)
        wrong += [pair["id"]] * (bool(verdict) != pair["equivalent"])
    by_id = {pair["id"]: pair for pair in shared("verifier/real_pairs.jsonl")}
    # A whole number is taken as exact, so these roundings are refused on purpose.
    assert sorted(by_id[each]["reference"] for each in wrong) == [*["300"] * 2, *["48"] * 3, *["50"] * 3]


@pytest.mark.parametrize("name", ["pairs", "real_pairs", "written_cases"])
@pytest.mark.parametrize("rules", [{}, {"generous": True}, {"tolerance": "rounded"}, LENIENT])
def test_no_setting_accepts_a_wrong_shared_answer(name, rules):
    accepted = [
        case["id"]
        for case in shared(f"verifier/{name}.jsonl")
        if not case["equivalent"] and _is_right(case, rules)
    ]
    assert accepted == []


def test_the_right_written_cases():
    cases = [case for case in shared("verifier/written_cases.jsonl") if case["equivalent"]]
    assert [case["id"] for case in cases if not _is_right(case, {"generous": True})] == []


def _is_right(case, rules):
    output = case.get("output") or rf"\boxed{{{case['candidate']}}}"
    return score_output(output, case["reference"], problem=case.get("problem"), **rules).correct


def test_a_relative_tolerance():
    assert verify("1000", "1001", tolerance=0.001).method == "relative_tolerance"
    assert verify(r"(\pi, 1)", "(3.1415, 1)", tolerance=1e-4).method == "relative_tolerance"
    assert not verify("1000", "1002", tolerance=0.001)
    assert not verify("0", "1e-30", tolerance=0.5)
    assert cli("verify", "1000", "1001", "--tolerance", "1e-3").exit_code == 0
    for bad in ("round", 0.0, 5, True, float("nan")):
        with pytest.raises(ValueError, match="between 0 and 1"):
            verify("1", "1", tolerance=bad)


@pytest.mark.parametrize(
    ("name", "share"),
    [
        *(
            (name, 0.99)
            for name in ("gaokao2023en", "minerva_math", "olympiadbench", "omni_math_rule", "svamp")
        ),
        ("imo_answerbench_v2", 0.97),
    ],
)
def test_references_are_read_and_none_matches_a_mutant(name, share):
    [path] = real_file("benchmarks/svamp.jsonl").parent.glob(f"{name}.*")
    references = [problem.reference for problem in read_problems(path, FileLayout(bad_rows="keep")).problems]
    assert sum(not reference_fault(text) for text in references) >= share * len(references)
    accepted = []
    for text in set(references):
        for digit in list(re.finditer("[0-9]", text))[:6]:
            mutant = f"{text[: digit.start()]}{(int(digit[0]) + 1) % 10}{text[digit.end() :]}"
            if verify(text, mutant) and not re.search("binom|floor", text):  # These may well stay equal.
                accepted.append((text, mutant))
    assert accepted == []


def test_a_report_says_what_each_rule_would_change_and_a_rescore_agrees(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        ("0.33", r"\boxed{\frac13}"),
        ("7, 4", r"\boxed{(7, 4)}"),
        ("(2, 9)", "ANSWER: (2, 9)"),
        ("9", "ANSWER: (3, 9)"),
        ("1", r"\boxed{1}. Next: \boxed{2}"),
    ]
    cli_json("score", write_jsonl(Path("made.jsonl"), [{"answer": a, "output": b} for a, b in rows]))
    said = {
        f"{r['key']}={json.dumps(r['value'])}": (r["gained"], r["lost"])
        for r in report_run("made")["other_rules"]
    }
    assert said == {
        'scoring.tolerance="rounded"': (1, 0),
        "scoring.generous=true": (1, 0),
        'scoring.fallback="last_number"': (1, 1),
        'scoring.box="first"': (1, 0),
    }
    assert "scoring.box=first" in cli("report", "made", "--full").stdout
    for setting, (gained, lost) in said.items():
        assert (
            cli_json("rescore", "made", "--set", setting, "--set", "name=again")["correct"]
            == 1 + gained - lost
        )
    assert_refused(cli("rescore", "made", "--set", "scoring.tolerance=5"), "between 0 and 1")


UNIVERSITY = (Path(__file__).parent / "university_pairs.txt").read_text(encoding="utf-8").splitlines()[1:]


@pytest.mark.parametrize("line", UNIVERSITY)
def test_calculus_inequalities_and_other_languages(line):
    pair = line[2:].split(" ¦ ")
    for sides in (pair, pair[::-1]):
        assert bool(verify(*sides, generous=True)) == (line[0] == "=")
    assert line[0] == "=" or not (verify(*pair) or verify(*pair, **LENIENT))


def test_sympy_is_imported_only_for_an_answer_that_needs_it():
    code = (
        "import sys; from evaluator import verify; verify('x^2 < 4', '(-2, 2)'); print('sympy' in sys.modules);"
        "verify('2^x > 8', 'x > 3'); print('sympy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "True"]
