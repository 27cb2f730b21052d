"""Scripted engines that misbehave inside a real worker process."""

import ctypes
import os
import signal
import sys
import time
from pathlib import Path

from tests.support.scripted import Script


class Faulty:
    """Stands in for an engine class. The engine does its deed at the batch that starts with `Say 4`."""

    def __init__(self, deed):
        self.deed = deed

    def __call__(self, settings):
        print("log output from Python")
        os.write(1, b"log output from C\n")
        Path("worker.pid").write_text(str(os.getpid()))
        return _Engine(self.deed)


class _Engine(Script):
    def __init__(self, deed):
        super().__init__()
        self.deed = deed

    def generate(self, requests, decoding, on_step):
        if bytes(list(requests[0].token_ids)) == b"Say 4":
            self.deed(on_step)
        return super().generate(requests, decoding, on_step)


def segfault(on_step):
    print("kernel 7 read past its buffer", file=sys.stderr)
    ctypes.string_at(0)


def be_killed(on_step):
    os.kill(os.getpid(), signal.SIGKILL)


def leave(on_step):
    sys.exit("the driver went away")


def fail_validation(on_step):
    from pydantic import BaseModel

    class Config(BaseModel):
        block_size: int

    Config(block_size="sixteen")


def wrap_an_error(on_step):
    raise RuntimeError("Engine initialization failed.") from OSError("libcuda.so.1:\ncannot open")


def point_to_the_log(on_step):
    print("ERROR 01-01 00:00:00 [registry.py:9] ModuleNotFoundError: No module named 'timm'")
    raise ValueError("Please check the logs for more details.")


def hold_the_interpreter(on_step):
    """No other thread of the worker can run meanwhile."""
    Path("held").touch()
    ctypes.PyDLL(None).sleep(600)


def crawl(on_step):
    for step in range(1, 16):
        time.sleep(0.1)
        on_step(100 * step)
