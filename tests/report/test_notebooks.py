"""Figures from a real Jupyter kernel, which has an environment of its own."""

import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.paths import lacking
from tests.support.project import score

# It prints, for each cell, the kinds of what the cell displayed and the errors that it raised.
CLIENT = """
import json, sys
from jupyter_client.manager import start_new_kernel
manager, client = start_new_kernel(startup_timeout=120)
cells = []
for code in sys.argv[1:]:
    messages = []
    client.execute_interactive(code, timeout=120, output_hook=lambda message: messages.append(message["content"]))
    cells.append([kind for each in messages for kind in (*each.get("data", ()), *each.get("traceback", ()))])
manager.shutdown_kernel(now=True)
print(json.dumps(cells))
"""


@pytest.mark.slow
def test_a_command_writes_its_page_and_a_call_leaves_the_users_plots_alone():
    if (kernel := shutil.which("jupyter-kernel")) is None:
        lacking("needs another environment's ipykernel on the PATH")
    score([{"answer": 1, "output": "1"}])
    cells = [
        f"!{sys.executable} -m evaluator report made --html command.html",
        f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})",
        "import evaluator; result = evaluator.report_run('made', chart='call.svg')",
        "import matplotlib.pyplot as plt; lines = plt.plot([1, 2])",
    ]
    printed = subprocess.check_output([Path(kernel).with_name("python"), "-c", CLIENT, *cells], timeout=300)
    assert json.loads(printed) == [[], [], [], ["text/plain", "image/png"]]
    assert Path("command.html").exists() and Path("call.svg").exists()
