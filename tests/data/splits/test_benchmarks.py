import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from evaluator import score_output
from evaluator.data.splits.benchmarks import build_manifest, catalogue, manifest_file
from evaluator.runner.plan import make_plan
from tests.support.paths import ROOT
from tests.support.project import assert_refused, cli, cli_json, write_jsonl

PUBLISHED = {
    "math500": 500,
    "gsm8k": 1319,
    "aime24": 30,
    "aime25": 30,
    "aime26": 30,
    "amc23": 40,
    "minerva": 272,
    "olympiadbench": 675,
    "gaokao2023en": 385,
    "svamp": 1000,
    "olymmath_easy": 100,
    "olymmath_hard": 100,
    "omni_math_rule": 2821,
    "imo_answerbench": 400,
}


def plan_of(project, **data):
    return make_plan(project.contract, {f"data.{key}": value for key, value in data.items()})


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_benchmark_has_its_published_rows_and_its_manifest_is_what_its_source_gives(
    project, real_data, name
):
    plan = plan_of(project, benchmark=name)
    assert (plan.split, len(plan.problems), bool(plan.sealed)) == (name, PUBLISHED[name], name == "math500")
    assert not any("final answer within" in problem.text for problem in plan.problems)
    if source := catalogue()[name].source:
        assert build_manifest(name, source) == json.loads(manifest_file(name).read_bytes())


def test_the_list_the_docs_and_the_notice_name_them_all():
    listed = cli_json("benchmarks")
    assert {each["name"]: each["problems"] for each in listed} == PUBLISHED
    assert max(map(len, cli("benchmarks").stdout.splitlines())) <= 80
    docs, notice = ((ROOT / name).read_text("utf-8") for name in ("docs/benchmarks.md", "NOTICE"))
    for each in listed:
        assert f"| `{each['name']}` | {each['problems']:,} |" in docs
        assert "/".join(each["source"].split("/")[3:5]) in notice


def test_a_benchmarks_rules_are_applied_stored_and_shown_unless_the_user_sets_the_key(
    project, script, real_data
):
    small = "--set=data.benchmark=minerva", "--set=data.subset=2"
    assert "tolerance = rounded, generous = true" in project.run(*small).output
    assert 'tolerance = "rounded"' in (project.only_run() / "contract.toml").read_text()
    assert project.summary(*small, "--set=scoring.tolerance=none")["scoring"] == {"generous": True}
    assert project.summary("--set=data.benchmark=svamp", small[1])["scoring"] == {}
    assert "have no answer" in plan_of(project, benchmark="gaokao2023en").notes[0]
    assert_refused(project.run("--set=data.benchmark=aime2024"), "Did you mean aime24?")
    assert_refused(project.run("--set=data.benchmark=math500"), "--unseal")


def test_subjects_and_levels_are_chosen_before_the_subset(project, real_data):
    plan = plan_of(project, benchmark="math500", subjects="geometry", levels=[4, 5], subset=20)
    assert (len(plan.problems), {(p.subject, p.level) for p in plan.problems}) == (
        20,
        {("Geometry", 4), ("Geometry", 5)},
    )
    assert_refused(
        project.run("--set=data.benchmark=math500", "--set=data.subjects=Topology"), "It has: Algebra"
    )
    assert_refused(project.run("--set=data.levels=3"), "It has none")


def test_a_training_file_is_audited_against_them(project, real_data):
    text = plan_of(project, benchmark="aime25").problems[1].text
    rows = [
        {"problem": f"Solve it. {text}"},
        {"problem": text.replace("Find", "Compute")},
        {"problem": "1 + 1?"},
    ]
    write_jsonl(Path("train.jsonl"), rows)
    for flags, found in (((), [0]), (("--benchmark", "aime25"), [0, 1])):
        result = cli("splits", "check", "train.jsonl", *flags, "--json")
        matches = json.loads(result.stdout)["matches"]
        assert (result.exit_code, [(each["index"], each["split"]) for each in matches]) == (
            1,
            [(n, "aime25") for n in found],
        )


def test_a_file_on_the_hub_is_fetched_at_its_commit_and_then_needs_no_server(project, tmp_path, real_data):
    commit, body = "ab" * 20, b'{"problem": "Say 1", "answer": 1}\n'

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(
                200 if self.path == f"/datasets/me/sums/resolve/{commit}/data/test.jsonl" else 404
            )
            for name, value in (("X-Repo-Commit", commit), ("ETag", '"1"'), ("Content-Length", len(body))):
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(body)

    def check(path):
        setting = f"--set=data.file=hf://datasets/me/sums@{commit}/{path}"
        command = [
            sys.executable,
            "-m",
            "evaluator",
            "splits",
            "export",
            "--contract",
            project.contract,
            setting,
        ]
        return subprocess.run(command, env=os.environ | hub, capture_output=True, text=True)

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path / "cache")}
        hub |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "0"}
        threading.Thread(target=server.serve_forever).start()
        try:
            fetched, absent = check("data/test.jsonl"), check("other.jsonl")
        finally:
            server.shutdown()
    assert json.loads(fetched.stdout)["answer"] == "1", fetched.stderr
    assert (absent.returncode, "cannot download" in absent.stderr) == (2, True)
    assert check("data/test.jsonl").stdout == fetched.stdout
    assert_refused(project.run("--set=data.file=hf://datasets/me/sums@main/a.jsonl"), "full commit hash")


def test_a_damaged_reference_is_repaired_or_else_counted(tmp_path):
    references = ["\frac{1}{2}", r"\frac{1}{2^{1}", r"\oint"]
    rows = [
        {"problem": f"p{n}", "answer": text, "output": r"\boxed{0.5}"} for n, text in enumerate(references)
    ]
    assert [score_output(row["output"], row["answer"]).correct for row in rows] == [True, True, False]
    summary = cli_json("score", write_jsonl(tmp_path / "made.jsonl", rows[1:]))
    assert (summary["correct"], summary["unreadable_references"]) == (1, 1)
    for command in ("report", "table"):
        assert "1 problem counted as wrong, as the reference" in " ".join(cli(command, "made").output.split())
