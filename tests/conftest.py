import gc
import os

import pytest
from hypothesis import settings

from evaluator.data.splits import downloads
from evaluator.engines.local.worker import host
from evaluator.engines.local.worker import process as worker_process
from evaluator.errors import MissingSource
from tests.support import forked
from tests.support.in_process import InProcessWorker
from tests.support.mock_server import KEY, mock_server
from tests.support.models import save_qwen3
from tests.support.paths import DATA, real_file
from tests.support.project import Project
from tests.support.scripted import Script, knowing, save_byte_model

# Read when Ray is imported, which vLLM may do first. It keeps Ray on loopback.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = os.environ["RAY_USAGE_STATS_ENABLED"] = "0"

if "PYTEST_XDIST_WORKER" in os.environ:  # Two engines then share the cores, and must not spin at all.
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"

gc.set_threshold(100_000, 20, 100)  # Each collection would walk the millions of objects of torch and vLLM.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--rewrite", action="store_true", help="Rewrite tests/kept/, and pin new names.")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """The longest tests go first, so that neither worker is left alone with one at the end."""
    items.sort(key=lambda item: not (item.get_closest_marker("model") or item.get_closest_marker("slow")))
    if any(item.get_closest_marker("model") for item in items):
        os.environ[forked.WITH_MODELS] = "1"


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("EVALUATOR_DATA_DIR", raising=False)
    monkeypatch.delenv("EVALUATOR_TRACEBACK", raising=False)
    monkeypatch.delenv("VLLM_LOGGING_LEVEL", raising=False)  # Importing TRL sets it.
    download = downloads.download

    def from_loopback_only(url, *rest):
        if "//127.0.0.1" not in url and "//localhost" not in url:
            raise MissingSource(f"cannot download {url}: the tests stay off the network.")
        return download(url, *rest)

    monkeypatch.setattr(downloads, "download", from_loopback_only)


@pytest.fixture
def forked_workers(monkeypatch):
    monkeypatch.setattr(worker_process, "subprocess", forked.SUBPROCESS)


@pytest.fixture
def real_data(monkeypatch):
    real_file("math_pool.json")
    real_file("math500.json")
    monkeypatch.setenv("EVALUATOR_DATA_DIR", str(DATA))
    return DATA


@pytest.fixture(scope="session")
def byte_model(tmp_path_factory):
    return save_byte_model(tmp_path_factory.mktemp("byte_model"))


@pytest.fixture
def script(monkeypatch):
    script = Script()
    monkeypatch.setitem(host.BACKENDS, "vllm", script)
    monkeypatch.setattr(host, "WorkerProcess", InProcessWorker)
    monkeypatch.setattr(host, "require_installed", lambda *_, **__: None)
    return script


@pytest.fixture
def project(tmp_path, byte_model):
    return Project(tmp_path, byte_model)


@pytest.fixture(scope="session")
def qwen3(tmp_path_factory):
    return save_qwen3(tmp_path_factory.mktemp("qwen3"))


@pytest.fixture
def server(project, script, monkeypatch):
    with mock_server() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        project.model = "served"
        project.write(generation={"engine": "openai"})
        yield server


@pytest.fixture
def contracts(project, script):
    """Writes contracts on 200 problems, each with the share of them that its model knows."""
    project.problems([{"id": n, "problem": f"Say {n}", "answer": n} for n in range(200)])
    script.reply = script.draw = knowing

    def write(tables=None, **shares):
        tables = {"model": {"dtype": "bfloat16"}} | (tables or {})
        return [
            project.write(name, prompt={"template": f"{n} {{problem}}"}, **tables)
            for name, n in shares.items()
        ]

    return write
