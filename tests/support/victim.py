"""A real process that runs the command on the scripted engine, and comes to harm at a chosen moment."""

import errno
import os
import resource
import signal
import sys

from evaluator.cli import main
from evaluator.engines.local.worker import host
from tests.support.forked import context
from tests.support.in_process import InProcessWorker
from tests.support.scripted import Script

_FILE_EVENTS = ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir")
UNHARMED = 77


def start(arguments, out, harm, moment):
    """The moments are the file operations under `out`, counted from 1."""
    process = context().Process(
        target=_run, args=([str(argument) for argument in arguments], str(out), harm, moment)
    )
    process.start()
    return process


def _run(arguments, out, harm, moment):
    host.BACKENDS["vllm"] = Script()
    host.WorkerProcess = InProcessWorker
    host.require_installed = lambda *_: None
    seen = 0

    def watch(event, details):
        nonlocal seen
        if event in _FILE_EVENTS and (str(details[0]).startswith(out) or str(details[0])[:9].isdigit()):
            seen += 1
            if seen == moment and harm != "full disk":
                os.kill(os.getpid(), getattr(signal, harm))
            elif (
                seen >= moment
                and harm == "full disk"
                and (event == "os.mkdir" or (event == "open" and details[2] & os.O_CREAT))
            ):
                raise OSError(errno.ENOSPC, "No space left on device")

    if harm == "size limit":
        resource.setrlimit(resource.RLIMIT_FSIZE, (moment, moment))
    else:
        sys.addaudithook(watch)
    try:
        main(arguments)
    finally:
        if harm != "size limit" and seen < moment:
            os._exit(UNHARMED)
