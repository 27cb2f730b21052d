"""What vLLM's GPU build needs of a machine. The installer runs this too, so it uses the standard library alone."""

import os
import re
import shlex
import shutil
import subprocess
import sysconfig

from evaluator.errors import EngineError, first_line

OLDEST_DRIVER = 580  # for CUDA 13, which the pinned torch and vLLM are built with
_SECONDS = 30


def require_driver() -> str:
    """Returns the NVIDIA driver's version."""
    remedy = f"Install NVIDIA's driver {OLDEST_DRIVER} or newer (in a container, start it with --gpus all)."
    if shutil.which("nvidia-smi") is None:
        raise EngineError(f"there is no NVIDIA driver: nvidia-smi is not on the PATH. {remedy}")
    works, printed = _run(["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"])
    version = re.search(r"\b(\d{3,})\.[\d.]+", printed)
    if not works or version is None:
        raise EngineError(
            f"nvidia-smi finds no working driver ({printed}). {remedy} After an upgrade, reboot."
        )
    if int(version[1]) < OLDEST_DRIVER:
        raise EngineError(f"the NVIDIA driver is {version[0]}, which is too old for CUDA 13. {remedy}")
    return version[0]


def require_compiler() -> str:
    """Returns the C compiler with which Triton will build its launchers, against Python's headers."""
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    if not compiler:
        raise EngineError(
            "there is no C compiler, which Triton needs. Install gcc (apt install gcc), or set CC."
        )
    headers = sysconfig.get_path("include")
    works, printed = _run(
        [*shlex.split(compiler), "-fsyntax-only", f"-I{headers}", "-xc", "-"], "#include <Python.h>\n"
    )
    if not works:
        raise EngineError(
            f"the C compiler {compiler} cannot build against Python, which Triton needs ({printed}). "
            "Install gcc and this Python's headers (apt install gcc python3-dev), or correct CC."
        )
    return compiler


def _run(command: list[str], given: str = "") -> tuple[bool, str]:
    """Returns whether a command worked, and the first line that it printed."""
    try:
        result = subprocess.run(
            command, input=given, capture_output=True, text=True, timeout=_SECONDS, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, first_line(error)
    return result.returncode == 0, (result.stdout + result.stderr).strip().partition("\n")[0].rstrip(".")
