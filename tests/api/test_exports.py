"""Held-out problems never reach a training file."""

import html
import json
import re
from pathlib import Path

import pytest

from evaluator.data.leakage.held_out import known_manifests, overlaps
from evaluator.data.problems.problem import Problem
from evaluator.data.problems.problem_file import read_problems
from evaluator.util.hashing import text_sha256
from tests.support.own_splits import build
from tests.support.paths import real_file
from tests.support.project import assert_refused, cli, cli_json, write_jsonl

OWN = {"problem": "What is 3 + 4?", "answer": "7"}


def rows_of(name, count):
    problems = read_problems(real_file(name)).problems[:count]
    return [{"problem": each.text, "answer": each.reference} for each in problems]


def written(result):
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_an_export_leaves_out_what_the_audit_would_find(project, real_data):
    [aime], [sealed] = rows_of("benchmarks/aime24_nemo.txt", 1), rows_of("math500.json", 1)
    twin = sealed | {"problem": sealed["problem"].replace("Convert", "Transform")}
    project.problems([OWN, aime, sealed, twin])
    export = "splits", "export", "--contract", project.contract
    assert "Left out 3 rows" in cli(*export, "--to", "train.jsonl").stderr
    assert cli_json("splits", "check", "train.jsonl")["rows"] == 1
    assert {row["problem"] for row in written(cli(*export, "--keep-held-out"))} == {
        OWN["problem"],
        aime["problem"],
    }


def test_without_the_sources_it_stops_and_says_how_to_get_them(project):
    assert_refused(cli("splits", "export", "--contract", project.contract), "twins", "cannot download")


def test_twins_of_a_users_own_seal_are_left_out_wherever_it_lies(project, real_data):
    folder = Path("splits/mine")
    folder.mkdir(parents=True)

    def story(n):
        return {
            "problem": f"A farm has the {' '.join(text_sha256(f'{n} {k}')[:7] for k in range(25))}.",
            "answer": n,
        }

    write_jsonl(folder / "sealed.jsonl", map(story, range(5)))
    write_jsonl(folder / "pool.jsonl", map(story, range(10, 30)))
    (folder / "recipe.toml").write_text(
        'format_version = 1\nname = "mine"\nvalidation_size = 5\nstrata = []\nseed = 1\n'
        'pool.file = "pool.jsonl"\nsealed.file = "sealed.jsonl"'
    )
    assert cli("splits", "build", "--recipe", folder / "recipe.toml").exit_code == 0
    project.problems(
        [OWN, *(row | {"problem": row["problem"].replace("the", "a")} for row in map(story, range(5)))]
    )
    assert [row["problem"] for row in written(cli("splits", "export", "--contract", "trial"))] == [
        OWN["problem"]
    ]


def test_an_output_that_was_cut_off_is_not_trained_on(real_data):
    rows = [OWN | {"output": [r"\boxed{7}", r"So \boxed{7} and"], "finish_reason": ["stop", "length"]}]
    cli_json("score", write_jsonl(Path("made.jsonl"), rows))
    assert [row["completion"] for row in written(cli("export", "made", "--allow-noncompliant"))] == [
        r"\boxed{7}"
    ]


def test_outputs_on_a_benchmark_are_written_only_on_request(real_data):
    rows = [
        row | {"output": rf"\boxed{{{row['answer']}}}"} for row in rows_of("benchmarks/aime24_nemo.txt", 2)
    ]
    cli_json("score", write_jsonl(Path("made.jsonl"), rows))
    assert_refused(cli("export", "made", "--to", "sft.jsonl"), "all its problems are held out")
    assert not Path("sft.jsonl").exists()
    assert len(written(cli("export", "made", "--keep-held-out"))) == 2


def test_a_sealed_problem_in_the_template_is_refused(project, real_data):
    project.problems([OWN])
    project.write(prompt={"template": f"Q: {rows_of('math500.json', 1)[0]['problem']}\nA: 3\nQ: {{problem}}"})
    assert_refused(
        cli("splits", "export", "--contract", project.contract, "--keep-held-out"), "its prompt holds"
    )


@pytest.mark.parametrize(
    "changed",
    [
        lambda text: text.replace("\\", "\\\\"),
        html.escape,
        lambda text: re.sub(r"\[asy\].*\[/asy\]", "", text, flags=re.DOTALL),
    ],
)
def test_the_seal_knows_a_problem_as_other_files_spell_it(changed):
    problems = [
        Problem(str(n), changed(row["problem"]), "") for n, row in enumerate(rows_of("math500.json", 500))
    ]
    assert len(overlaps(problems, known_manifests())[0].row_ids) >= 495


def test_problems_are_chosen_by_their_pass_rate(project, real_data):
    rows = [{"problem": f"Say {n}", "answer": 1, "output": ["1"] * n + ["0"] * (5 - n)} for n in range(6)]
    cli_json("score", write_jsonl(Path("made.jsonl"), rows))
    export = "splits", "export", "--from", "made", "--pass-rate"
    assert sorted(row["prompt"] for row in written(cli(*export, "0.2:0.6"))) == ["Say 1", "Say 2", "Say 3"]
    project.problems([{"problem": row["problem"], "answer": 1} for row in rows])
    project.write(prompt={"template": "Q: {problem}"})
    assert [row["prompt"] for row in written(cli(*export, "1:1", "--contract", project.contract))] == [
        "Q: Say 5"
    ]
    assert_refused(cli(*export, "20:80"), "from 0 to 1")
    assert_refused(cli(*export, "0.1:0.15"), "Widen it")


def test_an_export_stops_if_the_splits_to_check_against_are_damaged(project, real_data):
    build(project.folder)
    (project.folder / "pool.jsonl").write_text("{}")
    assert_refused(cli("splits", "export", "--contract", project.contract), "pool.jsonl has been altered")
