"""Real worker processes: what they leave of their caller, and how they end."""

import json
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from evaluator.engines.local.sizing.hardware import DeviceRequest
from evaluator.engines.local.worker import host
from evaluator.engines.local.worker.main import WorkerFailure
from evaluator.engines.local.worker.process import WorkerProcess
from evaluator.report import progress
from evaluator.util.differences import differences
from tests.support import faulty
from tests.support.paths import ROOT, require_vllm
from tests.support.project import Project, assert_refused, cli_json
from tests.support.waiting import wait_until

TRAINING_SCRIPT = """
import gc, json, os, random, signal, sys
import numpy, psutil, torch
import evaluator

def state():
    return {
        "generators": repr((torch.get_rng_state().tolist(), numpy.random.get_state()[1:], random.getstate())),
        "environment": dict(os.environ),
        "streams": [id(sys.stdout), id(sys.stderr), os.fstat(1).st_ino, os.fstat(2).st_ino],
        "signals": [repr(signal.getsignal(each)) for each in signal.Signals],
        "collector": [gc.get_threshold(), gc.get_freeze_count()],
        "threads": torch.get_num_threads(),
        "children": len(psutil.Process().children()),
        "vllm": "vllm" in sys.modules,
    }

print("started", file=sys.stderr)
torch.manual_seed(1), numpy.random.seed(1), random.seed(1)
before = state()
run = evaluator.run(sys.argv[1], overrides={"generation.max_new_tokens": 4})
print(json.dumps([before, state(), run.summary["problems"]]))
"""
OWNER = """
import signal, sys
from evaluator.cli import main
from evaluator.engines.local.worker import host
from tests.support import faulty

signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts without it.
host.BACKENDS["transformers"] = faulty.Faulty(faulty.hold_the_interpreter)
main(sys.argv[1:])
"""


@pytest.fixture
def doing(project, monkeypatch, forked_workers):
    project.write(generation={"engine": "transformers"})
    return lambda deed: monkeypatch.setitem(host.BACKENDS, "transformers", faulty.Faulty(deed))


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == "zombie"
    except psutil.NoSuchProcess:
        return True


@pytest.mark.model
def test_a_script_with_no_main_guard_is_left_as_it_was(tmp_path, qwen3):
    require_vllm()
    (tmp_path / "train.py").write_text(TRAINING_SCRIPT)
    (tmp_path / "scratch").mkdir()
    command = [sys.executable, "train.py", Project(tmp_path, qwen3).contract]
    environment = os.environ | {"TMPDIR": str(tmp_path / "scratch")}
    result = subprocess.run(command, capture_output=True, text=True, check=True, env=environment)
    before, after, problems = json.loads(result.stdout)
    assert differences(before, after) == {}
    assert (problems, result.stderr.count("started")) == (10, 1)
    assert [path.name for path in (tmp_path / "scratch").iterdir() if path.is_file()] == []


@pytest.mark.parametrize(
    ("deed", "cause"),
    [
        (faulty.segfault, "ended by SIGSEGV, and last printed: kernel 7 read past its buffer"),
        (faulty.be_killed, "killed by SIGKILL"),
        (faulty.leave, "exited with status 1, and last printed: the driver went away"),
        (faulty.fail_validation, "block_size: Input should be a valid integer"),
        (faulty.point_to_the_log, "after ModuleNotFoundError: No module named 'timm'"),
        (faulty.wrap_an_error, "caused by OSError: libcuda.so.1: cannot open"),
    ],
)
def test_a_crash_is_status_3_with_its_cause_and_loses_no_batch(project, doing, deed, cause):
    doing(deed)
    assert_refused(project.run(), cause, "engine.log", status=3)
    assert cli_json("report", "trial")["problems"] == 4
    assert is_gone(int(Path("worker.pid").read_text()))


@pytest.mark.parametrize(("harm", "status"), [("SIGKILL", -9), ("SIGTERM", 130), ("SIGINT", 130)])
def test_a_worker_that_is_stuck_in_a_batch_ends_with_its_owner(project, doing, harm, status):
    command = [sys.executable, "-c", OWNER, "run", "--contract", project.contract]
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(ROOT)}) as owner:
        wait_until(lambda: owner.poll() is not None or Path("held").exists(), "the batch to begin")
        worker = int(Path("worker.pid").read_text())
        assert worker != owner.pid
        owner.send_signal(getattr(signal, harm))
        with suppress(subprocess.TimeoutExpired):
            owner.wait(30)
        owner.kill()
    assert owner.returncode == status
    wait_until(lambda: is_gone(worker), "the worker to end", seconds=30)


def test_progress_moves_during_a_batch_and_the_engine_prints_to_its_log(project, doing, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0.05)
    project.problems([{"id": n, "problem": f"Say {n}", "answer": n} for n in range(4, 8)])
    doing(faulty.crawl)
    result = project.run()
    assert len(set(re.findall(r"trial: 0/4 rows, ([\d,]+) tokens", result.stderr))) > 1
    assert "log output from Python\nlog output from C\n" in (project.only_run() / "engine.log").read_text()
    assert "log output" not in result.output


def test_a_worker_outlasts_the_thread_that_started_it_and_noise_at_start_up(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('Welcome to the cluster', end='')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    def start():
        worker = WorkerProcess(os.environ)
        worker.call("prepare", {}, [])
        return worker

    with ThreadPoolExecutor(1) as thread:
        worker = thread.submit(start).result()
    with closing(worker):
        assert worker.call("machine", DeviceRequest("cpu")).device == "cpu"


def test_an_import_that_failed_in_the_background_is_reported_by_the_next_call():
    with closing(WorkerProcess(os.environ)) as worker:
        worker.send("prepare", {}, ["no_such_library"])
        with pytest.raises(WorkerFailure, match="No module named 'no_such_library'"):
            worker.call("prepare", {}, [])
