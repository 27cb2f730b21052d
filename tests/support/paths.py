"""Where things are, and what to do when the real data or vLLM is not here."""

import json
import os
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("EVALUATOR_DATA_DIR") or ROOT.parent / "shared" / "data").resolve()

BASE_MODEL = ("HuggingFaceTB/SmolLM2-135M", "93efa2f097d58c2a74874c7e644dbc9b0cee75a2")
CHAT_MODEL = ("HuggingFaceTB/SmolLM2-135M-Instruct", "12fd25f77366fa6b3b4b768ec3050bf629380bac")


def lacking(reason):
    (pytest.fail if os.environ.get("EVALUATOR_TEST_REQUIRE_ALL") else pytest.skip)(reason)


def real_file(name):
    path = DATA / name
    if not path.exists():
        lacking(f"needs the real data ({name}): set EVALUATOR_DATA_DIR to a folder that has it")
    return path


def require_vllm():
    if find_spec("vllm") is None:
        lacking("needs vLLM, which this install does not have")


def shared(name):
    return [json.loads(line) for line in real_file(f"../{name}").read_text("utf-8").split("\n") if line]
