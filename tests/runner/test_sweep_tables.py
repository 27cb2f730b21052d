"""A sweep's table is that of its last command."""

import shutil
from pathlib import Path

import pytest

import evaluator
from tests.support.project import assert_refused, cli, cli_json


@pytest.fixture
def sweep(project, script):
    """Runs a sweep whose variants each put a prefix before the prompt. One that starts with BAD is always wrong."""
    script.reply = lambda prompt: f"\\boxed{{{99 if prompt.startswith('BAD') else prompt[-1]}}}"

    def run(*flags, **prefixes):
        variants = (
            f'[sweep.p.{name}]\nprompt.template = "{text} {{problem}}"\n' for name, text in prefixes.items()
        )
        Path("grid.toml").write_text(f'extends = "trial.toml"\nname = "grid"\n{"".join(variants)}')
        script.batches.clear()
        result = cli("run", "grid.toml", *flags)
        assert result.stdout.strip() == cli("table", "grid").stdout.strip() != ""
        return figures()

    return run


def figures():
    return {cell["row"]: (cell["accuracy"], cell["problems"]) for cell in cli_json("table", "grid")["cells"]}


def test_an_edit_that_is_taken_back(sweep, script):
    first = sweep(a="A", b="B")
    assert sweep(a="A", b="BAD")["b"] == (0, 10)
    assert (sweep(a="A", b="B"), script.batches) == (first, [])
    assert cli_json("report", "grid.b")["accuracy"] == 1


def test_a_removed_variant_and_a_trial_are_gone(sweep):
    sweep(a="BAD", b="B", c="C")
    assert sweep("--set=data.subset=4", c="C", b="B") == {"c": (1, 4), "b": (1, 4)}
    assert "Subsets: problems.jsonl, 4 problems of 10." in cli("table", "grid").stdout
    assert list(sweep(c="C", b="B").items()) == [("c", (1, 10)), ("b", (1, 10))]
    assert cli_json("table", "grid")["baseline"] == "c"


@pytest.mark.parametrize("file", ["answers.parquet", "run.json", "contract.toml"])
@pytest.mark.parametrize("spoil", [Path.unlink, lambda file: file.write_bytes(file.read_bytes()[:60])])
def test_a_damaged_cell_says_so_and_is_made_again(sweep, script, file, spoil):
    whole = sweep(a="A", b="BAD", c="C")
    spoil(next(Path("results").glob(f"grid.a-*/{file}")))
    table = cli_json("table", "grid")
    assert [(cell["status"], cell["verdict"]) for cell in table["cells"]] == [
        ("damaged", None),
        *[("complete", None)] * 2,
    ]
    assert (table["baseline"], file in " ".join(table["legend"])) == ("a", True)
    assert_refused(cli("report", "grid.a"), file)
    assert sweep(a="A", b="BAD", c="C") == whole
    assert {batch[0][0] for batch in script.batches} == {"A"}
    assert cli_json("report", "grid.a")["accuracy"] == 1


def test_a_deleted_cell_is_missing(sweep):
    sweep(a="A", b="B")
    shutil.rmtree(next(Path("results").glob("grid.a-*")))
    assert [cell["status"] for cell in cli_json("table", "grid")["cells"]] == ["missing", "complete"]


def test_corrected_subjects_are_taken_without_generating(sweep, project, script):
    sweep(a="A", b="B")
    project.problems(
        [{"id": n, "problem": f"Say {n}", "answer": n, "subject": "sums", "level": 2} for n in range(10)]
    )
    assert (sweep(a="A", b="B")["a"], script.batches) == ((1, 10), [])
    [group] = cli_json("report", "grid.a", "--by=both")["by"]
    assert (group["subject"], group["level"], group["correct"]) == ("sums", 2, 10)
    sweep(a="A", b="B")
    assert len(cli_json("runs")) == 4


def test_a_rescored_cell_counts_until_the_sweep_runs_again(sweep, script):
    script.reply = lambda prompt: prompt[-1]
    sweep(a="A")
    cli_json("rescore", "grid.a", "--set=scoring.fallback=none")
    assert (figures(), sweep(a="A")) == ({"a": (0, 10)}, {"a": (1, 10)})


def test_a_sweep_with_no_record_still_has_its_table(sweep):
    made = sweep(a="A", b="BAD")
    Path("results/grid.sweep.json").unlink()
    assert figures() == made
    next(Path("results").glob("grid.a-*/answers.parquet")).unlink()
    assert [cell["status"] for cell in cli_json("table", "grid")["cells"]] == ["damaged", "complete"]


def test_a_session_runs_a_sweep_and_says_what_it_reused(sweep):
    sweep(a="A")
    with Path("grid.toml").open("a") as file:
        file.write('[sweep.p.b]\nprompt.template = "BAD {problem}"')
    with evaluator.Session() as session:
        runs = session.sweep("grid.toml")
    assert [(run.summary["contract"], run.summary["accuracy"], run.reused) for run in runs] == [
        ("grid.a", 1, True),
        ("grid.b", 0, False),
    ]
