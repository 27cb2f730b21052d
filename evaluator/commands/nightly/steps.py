"""A step of the nightly job. Each is a process of its own, so that a crash ends only that step."""

import json
import logging
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from time import monotonic
from typing import Any

log = logging.getLogger(__name__)


class StepFailed(Exception):
    pass


def flags(options: Mapping[str, Any], names: Sequence[str]) -> list[str]:
    words = []
    for name in names:
        flag, given = f"--{name.replace('_', '-')}", options[name]
        if isinstance(given, bool):
            words += [flag] * given
        elif given is not None:
            words += (f"{flag}={value}" for value in (given if isinstance(given, tuple) else [given]))
    return words


def run_step(minutes: float, command: str, *arguments: object) -> Any:
    """Returns the command's JSON, also where it is a check that said no."""
    started = monotonic()
    words = [sys.executable, "-m", "evaluator", command, *map(str, arguments), "--json"]
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(words, stdout=output, stderr=subprocess.PIPE) as process,
    ):
        assert process.stderr is not None
        last, limit = "", threading.Timer(60 * minutes, process.kill)
        limit.daemon = True
        limit.start()
        for line in process.stderr:
            last = line.decode(errors="replace").rstrip() or last
            log.info("%s", last)
        status = process.wait()
        limit.cancel()
        output.seek(0)
        document = output.read()
    if status and monotonic() - started >= 60 * minutes:
        raise StepFailed(
            f"{command} was stopped after {minutes:g} minutes. If that is too few, raise --step-minutes."
        )
    if status not in (0, 1) or not document:
        raise StepFailed(f"{command} ended with status {status}: {last}")
    return json.loads(document)
