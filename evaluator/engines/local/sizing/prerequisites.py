"""What vLLM's GPU build needs of a machine. The installer runs this too, so it uses the standard library alone."""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sysconfig

from evaluator.errors import EngineError, first_line

# The pinned torch and vLLM are built with this CUDA, which came with that driver.
CUDA = 13
OLDEST_DRIVER = 580
OLDEST_GLIBC = "2.31"  # for the wheel of llguidance, which vLLM imports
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
    if int(version[1]) >= OLDEST_DRIVER:
        return version[0]
    # With the forward compatibility package, an older driver offers a newer CUDA.
    offered = re.search(r"CUDA Version *: *(\d+)", _run(["nvidia-smi"], whole=True)[1])
    if offered is None or int(offered[1]) < CUDA:
        raise EngineError(
            f"the NVIDIA driver is {version[0]}, which is too old for CUDA {CUDA}. {remedy} On a data-centre card, "
            "you can instead put the folder of NVIDIA's cuda-compat package on LD_LIBRARY_PATH."
        )
    return f"{version[0]}, with CUDA {offered[1]} by forward compatibility"


def glibc_fault() -> str | None:
    name, version = platform.libc_ver()
    found, needed = (tuple(map(int, re.findall(r"\d+", each))) for each in (version, OLDEST_GLIBC))
    if name != "glibc" or found >= needed:
        return None
    return (
        f"this system has glibc {version}, and the pinned vLLM needs {OLDEST_GLIBC} or newer. "
        "Use a newer system or a container, or `make setup ENGINE=transformers`."
    )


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


def _run(command: list[str], given: str = "", *, whole: bool = False) -> tuple[bool, str]:
    """Returns whether a command worked, and what it printed: the first line, or the `whole`."""
    try:
        result = subprocess.run(
            command, input=given, capture_output=True, text=True, timeout=_SECONDS, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, first_line(error)
    printed = (result.stdout + result.stderr).strip()
    return result.returncode == 0, printed if whole else printed.partition("\n")[0].rstrip(".")
