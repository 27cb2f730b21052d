import ast
import json
import os
import re
import subprocess
import sys
import zipfile

import pytest

from tests.support.paths import ROOT
from tests.support.project import assert_refused, cli, cli_json

BASICS = {"errors", "util", "version"}
MAY_IMPORT = {
    "scoring": {"verifier"},
    "contract": {"scoring", "verifier"},
    "store": {"contract", "scoring"},
    "data": {"contract", "scoring", "verifier"},
    "engines": {"contract", "scoring"},
    "importers": {"contract", "data", "runner", "scoring", "store", "verifier"},
    "runner": {"contract", "data", "engines", "scoring", "store"},
    "analysis": {"contract", "data", "scoring", "store", "verifier"},
    "report": {"analysis", "scoring", "store", "verifier"},
    "api": {
        "analysis",
        "contract",
        "data",
        "engines",
        "importers",
        "report",
        "runner",
        "scoring",
        "store",
        "verifier",
    },
    "callback": {"analysis", "api", "contract", "runner", "store"},
    "cli": {
        "analysis",
        "api",
        "contract",
        "data",
        "engines",
        "importers",
        "report",
        "runner",
        "scoring",
        "store",
    },
}


def imported(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_runner_knows_an_engine_only_by_its_interface():
    names = {
        name for path in (ROOT / "evaluator/runner").rglob("*.py") for name in imported(path.read_text())
    }
    assert {name.split(".")[2] for name in names if name.startswith("evaluator.engines.")} == {"interface"}


def test_every_form_of_import_is_seen():
    source = "import evaluator.store.lock as lock\ndef later():\n    from evaluator import runner"
    assert list(imported(source)) == ["evaluator.store.lock", "evaluator.runner"]


def test_imports_point_one_way():
    for path in (ROOT / "evaluator").rglob("*.py"):
        layer = path.relative_to(ROOT / "evaluator").parts[0].removesuffix(".py")
        if layer.startswith("__"):
            continue
        used = {name.split(".")[1] for name in imported(path.read_text()) if name.startswith("evaluator.")}
        assert used <= {layer, *BASICS, *MAY_IMPORT.get(layer, ())}, path


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("from evaluator import *", ["torch", "vllm", "transformers"]),
        ("import evaluator.cli", ["polars", "pyarrow", "pydantic", "sympy", "rich", "numpy"]),
        (
            "import evaluator.engines.local.open_host",
            ["polars", "pydantic", "flint"],
        ),  # The worker starts after it.
    ],
)
def test_heavy_libraries_wait_until_they_are_needed(code, unwanted):
    probe = f"{code}\nimport sys; print([name for name in {unwanted} if name in sys.modules])"
    assert (
        subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout
        == "[]\n"
    )


@pytest.mark.slow
def test_a_wheel_carries_what_init_writes(tmp_path):
    from hatchling.builders.wheel import WheelBuilder

    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    probe = "import evaluator.cli as cli; assert '/site/' in cli.__file__; cli.main(['init', 'mine'])"
    subprocess.run(
        [sys.executable, "-c", probe], env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}, check=True
    )
    for shipped in (*ROOT.glob("contracts/**/*.*"), *ROOT.glob("splits/**/*.*")):
        assert (tmp_path / "mine" / shipped.relative_to(ROOT)).read_bytes() == shipped.read_bytes()


def test_init_never_overwrites(tmp_path):
    assert cli("init").exit_code == cli("init").exit_code == 0
    (tmp_path / "splits/train.json").write_text("mine")
    (tmp_path / "contracts/baseline.toml").unlink()
    assert_refused(cli("init"), "train.json", "nothing was written")
    assert (tmp_path / "splits/train.json").read_text() == "mine"
    assert not (tmp_path / "contracts/baseline.toml").exists()


def test_check_reads_the_model_without_torch_and_says_the_same(project):
    probe = "import sys, atexit; atexit.register(lambda: print('torch' in sys.modules)); import evaluator.__main__"
    command = [sys.executable, "-c", probe, "check", project.contract, "--json"]
    said, _, has_torch = subprocess.run(
        command, capture_output=True, text=True, check=True
    ).stdout.rpartition("}")
    ours, usual = json.loads(said + "}"), cli_json("check", project.contract)
    assert has_torch.strip() == "False"
    assert ours["memory"]["claimed_bytes"] == usual["memory"]["claimed_bytes"]
    assert ours | {"memory": None} == usual | {"memory": None}


def test_no_test_module_imports_another():
    for path in (ROOT / "tests").rglob("*.py"):
        assert not [name for name in imported(path.read_text()) if re.match(r"tests\..*\btest_", name)], path
