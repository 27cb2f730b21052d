"""A real llama-server on loopback, whose own defaults are top_k 40 and min_p 0.05."""

import shutil
import socket
import subprocess

import pytest
import requests

from tests.support.gguf_file import save_gguf
from tests.support.paths import lacking
from tests.support.project import assert_refused
from tests.support.waiting import wait_for_server

pytestmark = pytest.mark.model


@pytest.fixture
def address(tmp_path):
    if not shutil.which("llama-server"):
        lacking("needs llama-server on the PATH")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    model, url = save_gguf(tmp_path / "tiny.gguf"), f"http://127.0.0.1:{port}"
    command = ["llama-server", "-m", model, "--host", "127.0.0.1", "--port", str(port), "--offline"]
    with subprocess.Popen([*command, "-t", "1", "-np", "1", "--repeat-penalty", "1.3"]) as server:
        try:
            wait_for_server(server, url)
            yield url
        finally:
            server.kill()
    model.unlink()


def test_it_is_held_to_the_contract_and_its_model_is_named(project, address):
    project.model = "made/Tiny"
    project.problems([{"problem": "What is 1 + 1?", "answer": 2}])
    generation = {"engine": "openai", "do_sample": True, "max_new_tokens": 12}
    project.write(generation=generation, prompt={"chat_template": True})
    summary = project.summary("--base-url", f"{address}/v1")
    assert (summary["served_model"], summary["keys_not_applied"]) == ("tiny.gguf", [])
    used = requests.get(f"{address}/slots", timeout=10).json()[0]["params"]
    assert [used[key] for key in ("top_k", "min_p", "top_p", "repeat_penalty")] == [0, 0, 1, 1]
    other = project.run("--base-url", f"{address}/v1", "--set=model.id=made/tin")
    assert_refused(other, "has no model made/tin,", "model.id=tiny.gguf")
