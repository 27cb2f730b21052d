"""Real worker processes that are forked from one that has imported vLLM, which saves 15 s for each."""

import multiprocessing
import os
import subprocess
import sys
import threading
from multiprocessing import connection
from types import SimpleNamespace

from evaluator.engines.local.worker import main as worker

WITH_MODELS = "EVALUATOR_TEST_WITH_MODELS"  # Without it, the fork server does not load vLLM.


def context():
    """Returns the fork server, of which a process has only one."""
    forks = multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload(["tests.support.preloaded"])
    return forks


class ForkedPopen:
    """Stands in for the Popen that starts a worker."""

    def __init__(self, command, env, **_):
        pipes = [multiprocessing.Pipe(duplex=False) for _ in range(3)]
        theirs, ours = (pipes[0][0], pipes[1][1], pipes[2][1]), (pipes[0][1], pipes[1][0], pipes[2][0])
        self._process = context().Process(target=_serve, args=(theirs, env))
        self._process.start()
        self.pid = self._process.pid
        self.stdin, self.stdout, self.stderr = (
            os.fdopen(os.dup(end.fileno()), mode) for end, mode in zip(ours, ("wb", "rb", "rb"), strict=True)
        )
        for end in (*theirs, *ours):
            end.close()
        self.stdout.peek(1)  # It has its own process group once it speaks.
        self._lock = threading.Lock()

    @property
    def returncode(self):
        with self._lock:  # The fork server reports an exit status only once.
            return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        if not connection.wait([self._process.sentinel], timeout) and self.returncode is None:
            raise subprocess.TimeoutExpired("worker", timeout)
        return self.returncode


SUBPROCESS = SimpleNamespace(**vars(subprocess) | {"Popen": ForkedPopen})


def _serve(ends, variables):
    os.setpgid(0, 0)
    os.environ.update(variables)
    for descriptor, end in enumerate(ends):
        os.dup2(end.fileno(), descriptor)
        end.close()
    sys.stdout.reconfigure(write_through=True, line_buffering=True)
    worker.serve(os.getppid())
