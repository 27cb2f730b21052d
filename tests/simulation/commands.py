"""Running the `evaluator` command on the simulated card."""

import json
import os
import subprocess
import sys
import traceback
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tests.support.paths import ROOT

_DONE = "all cases have run"


class Case(NamedTuple):
    arguments: list[str]
    variables: dict[str, str] = {}  # noqa: RUF012


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str
    folder: Path

    @property
    def record(self):
        assert self.status == 0, self.stderr
        [file] = self.folder.glob("results/*/run.json")
        return json.loads(file.read_text())

    @property
    def card(self):
        """What the card saw: bytes allocated, steps, the most rows in one, preemptions and leftovers."""
        return json.loads((self.folder / "card.json").read_text())


def environment(card, hub):
    path = os.pathsep.join(map(str, (ROOT / "tests/simulation/site", ROOT)))
    offline = {"HF_HUB_CACHE": str(hub), "HF_HUB_OFFLINE": "1", "VLLM_CACHE_ROOT": str(hub / "vllm")}
    return os.environ | offline | {"PYTHONPATH": path, "SIMULATED_CARD": card}


def run(card, hub, folder, case):
    """Runs the command as a user would, with its real worker process."""
    folder.mkdir(exist_ok=True)
    result = subprocess.run(
        [sys.executable, "-m", "evaluator", *case.arguments],
        cwd=folder,
        env=environment(card, hub) | case.variables,
        capture_output=True,
        text=True,
        check=False,
        timeout=300,
    )
    return Outcome(result.returncode, result.stdout, result.stderr, folder)


def run_many(card, hub, folder, cases):
    """Imports vLLM once for each card, and forks for each case. The engine is then in the command's own process.

    vLLM reads batch-invariant mode as it is imported, so a case in that mode fails here, and needs `run`.
    """
    folder.mkdir(exist_ok=True)
    server = _server(card, hub)
    print(json.dumps([str(folder), dict(environment(card, hub)), cases]), file=server.stdin, flush=True)
    assert f"{_DONE}\n" in server.stdout, "the simulated card's process has ended"
    outcomes = {}
    for name in cases:
        status, stdout, stderr = (
            (folder / name / file).read_text() for file in ("status", "stdout", "stderr")
        )
        outcomes[name] = Outcome(int(status), stdout, stderr, folder / name)
    return outcomes


@cache
def _server(card, hub):
    """It ends when its standard input is closed, as this process ends."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-m", __name__], env=environment(card, hub), text=True, **pipes)


def _serve():
    import gc

    import pyarrow as pa

    from evaluator.engines.local.vllm import settings as vllm_settings
    from evaluator.engines.local.worker import host

    gc.disable()
    os.environ.update(vllm_settings.variables(batch_invariant=False), VLLM_LOGGING_STREAM="ext://sys.stderr")
    import vllm.model_executor.models.qwen3
    import vllm.v1.engine.llm_engine  # noqa: F401

    import evaluator.api.running
    import evaluator.cli  # noqa: F401
    import tests.simulation.worker  # noqa: F401
    from tests.support.in_process import InProcessWorker

    pa.array([0])  # This imports pandas, which would take the recorder's thread seconds beside a busy engine.
    gc.freeze()
    host.WorkerProcess = InProcessWorker
    for line in sys.stdin:
        folder, variables, cases = json.loads(line)
        os.chdir(folder)
        _fork_each({name: (arguments, variables | own) for name, (arguments, own) in cases.items()})
        print(_DONE, flush=True)


def _fork_each(cases):
    from evaluator.cli import main

    for name, (arguments, variables) in cases.items():
        Path(name).mkdir(exist_ok=True)
        if (child := os.fork()) == 0:
            os.chdir(name)
            os.environ.update(variables)
            for descriptor, file in ((1, "stdout"), (2, "stderr")):
                os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT), descriptor)
            try:
                main(["--traceback", *arguments])
            except SystemExit as end:
                sys.stdout.flush()
                os._exit(end.code)
            finally:
                traceback.print_exc()
                os._exit(99)
        Path(name, "status").write_text(str(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])))


if __name__ == "__main__":
    _serve()
    os._exit(0)
