"""A scripted engine for Ray's processes, which tell the test what they do through a folder."""

import os
import time
from pathlib import Path

from tests.support.scripted import Script
from tests.support.waiting import wait_until


class RemoteScript(Script):
    """Leaves a file for each batch that it starts. A file `die`, `hang` or `hold` tells it what to do."""

    def __init__(self, folder):
        super().__init__()
        self.folder = Path(folder)

    def generate(self, requests, decoding, on_step):
        node, first = os.environ.get("TEST_NODE"), bytes(list(requests[0].token_ids)).decode()
        (self.folder / f"batch-{time.time_ns()}-{os.getpid()}").write_text(first)
        if self._told("die") == first:
            os._exit(1)
        if self._told("hang") == first:
            (self.folder / "hang").unlink()
            time.sleep(600)
        if self._told("hold") in (node, "all"):
            (self.folder / "held").touch()
            wait_until(lambda: self._told("hold") not in (node, "all"), "the test to let go")
        if (self.folder / "hold").exists():  # The other node must not finish the run alone.
            wait_until((self.folder / "held").exists, "the other node")
        return super().generate(requests, decoding, on_step)

    def _told(self, name):
        return (self.folder / name).read_text() if (self.folder / name).exists() else None
