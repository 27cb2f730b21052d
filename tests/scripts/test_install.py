"""What `make setup` checks for a GPU. Nothing is installed here."""

import runpy
import subprocess
import sys

import pytest

from tests.support.paths import ROOT
from tests.support.tools import put_on_path


@pytest.fixture
def set_up(tmp_path, monkeypatch):
    """Runs the installer with a pip that does nothing, and a Python whose torch is the given source."""
    main = runpy.run_path(str(ROOT / "scripts/install.py"))["main"]
    folder, installs = tmp_path / "venv", []
    main.__globals__.update(
        VENV=folder, STAMP=folder / "installed", pip=lambda *given: installs.append(given)
    )
    monkeypatch.setattr("venv.create", lambda *_, **__: None)
    monkeypatch.setattr(sys, "argv", ["install.py", "gpu"])
    monkeypatch.setattr(sys, "path", sys.path[:])

    def install(driver="echo 580.65.06", compiler="exit 0", cuda="'13.0'", sees_a_card=True):
        put_on_path(monkeypatch, tmp_path / "bin", "nvidia-smi", driver)
        monkeypatch.setenv("CC", str(put_on_path(monkeypatch, tmp_path / "bin", "cc", compiler)))
        put_on_path(monkeypatch, folder / "bin", "python", f'exec {sys.executable} -B "$@"')
        torch = (
            f"__version__ = 2\nclass version: cuda = {cuda}\nclass cuda: is_available = lambda: {sees_a_card}"
        )
        (tmp_path / "torch.py").write_text(torch)
        installs.clear()
        try:
            main()
        except SystemExit as end:
            return str(end), len(installs)
        return None, len(installs)

    return install


@pytest.mark.parametrize(
    ("machine", "cause", "installs"),
    [
        ({"driver": "echo 570.133.20"}, "570.133.20, which is too old", 0),
        ({"driver": "echo 'NVML library version: 580.65 mismatch'; exit 18"}, "no working driver", 0),
        ({"compiler": "echo 'Python.h: No such file' >&2; exit 1"}, "python3-dev", 0),
        ({"cuda": None}, "has no CUDA", 1),
        ({"sees_a_card": False}, "sees no GPU", 1),
    ],
)
def test_a_machine_that_could_not_run_is_not_called_installed(set_up, capsys, machine, cause, installs):
    message, count = set_up(**machine)
    assert (cause in message, count) == (True, installs), message
    assert "Installed" not in capsys.readouterr().out
    assert [set_up(), set_up()] == [(None, 1), (None, 0)]  # Once fixed it installs, and is then up to date.


def test_an_old_driver_with_forward_compatibility_will_do_and_an_old_glibc_will_not(set_up, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("platform.libc_ver", lambda: ("glibc", "2.28"))
        assert "needs 2.31" in set_up()[0]
    driver = "echo 570.133.20; echo '| Driver Version: 570.133.20  CUDA Version: {} |'"
    assert "too old" in set_up(driver.format("12.8"))[0]
    assert set_up(driver.format("13.0")) == (None, 1)


def test_the_checks_need_no_installed_package():
    subprocess.run(
        [sys.executable, "-S", "-c", "import evaluator.engines.local.sizing.prerequisites"],
        cwd=ROOT,
        check=True,
    )


def test_the_demo_leaves_out_what_tests_need_and_a_later_setup_adds_it(set_up, monkeypatch):
    counts = []
    for flags in (["--lean"], ["--lean"], [], ["--lean"]):
        monkeypatch.setattr(sys, "argv", ["install.py", "gpu", *flags])
        counts.append(set_up()[1])
    assert counts == [1, 0, 1, 0]


def test_progress_moves_while_pip_is_silent():
    step = runpy.run_path(str(ROOT / "scripts/install.py"))["latest_step"]
    said = "Collecting rich\nInstalling collected packages: six, rich, torch\n"
    assert [step(said, new) for new in (set(), {"six", "rich"})] == [
        "Installing six (1 of 3)",
        "Installing rich (2 of 3)",
    ]
