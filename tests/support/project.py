"""A user's folder, with a contract and a problem file in it."""

import json
import shutil
from pathlib import Path

import polars as pl
import tomli_w
from click.testing import CliRunner

from evaluator.cli import main


def cli(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


def cli_json(*arguments):
    result = cli(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def assert_refused(result, *phrases, status=2):
    assert result.exit_code == status, result.output
    assert result.stdout == ""
    assert "Traceback" not in result.stderr
    for phrase in phrases:
        assert phrase in result.stderr, result.stderr


def set_flags(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


class Project:
    def __init__(self, folder, model):
        self.folder, self.model = folder, model
        self.out = folder / "results"
        self.problems([{"id": n, "problem": f"Say {n}", "answer": n} for n in range(10)])
        self.contract = self.write()

    def problems(self, rows):
        write_jsonl(self.folder / "problems.jsonl", rows)

    def write(self, name="trial", **tables):
        values = {
            "format_version": 1,
            "name": name,
            "model": {"id": str(self.model), "dtype": "float32"},
            "data": {"file": "problems.jsonl"},
            "prompt": {"template": "{problem}"},
            "generation": {"max_new_tokens": 64, "batch_size": 4},
        }
        for table, keys in tables.items():
            values[table] = values.get(table, {}) | keys
        path = self.folder / f"{name}.toml"
        path.write_text(tomli_w.dumps(values))
        return path

    def run(self, *flags):
        return cli("run", "--contract", self.contract, "--out", self.out, *flags)

    def summary(self, *flags):
        return cli_json("run", "--contract", self.contract, "--out", self.out, *flags)

    def rows(self, *flags):
        return pl.read_parquet(f"{self.summary(*flags)['run']}/answers.parquet")

    def only_run(self):
        [folder] = filter(Path.is_dir, self.out.iterdir())
        return folder


def said(*arguments):
    """Returns what a command prints, as one line."""
    return " ".join(cli(*arguments).stdout.split())


def checkpoint(project, name):
    folder = shutil.copytree(project.model, project.folder / "job" / name)
    (folder / "generation_config.json").write_text(json.dumps({"saved": name}))
    return folder


def score(rows, *flags):
    return cli_json("score", write_jsonl(Path("made.jsonl"), rows), *flags)


def answers(summary):
    return pl.read_parquet(Path(summary["run"]) / "answers.parquet")
