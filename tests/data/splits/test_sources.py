import hashlib
import io
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import pooch
import pytest

from evaluator.data.splits.sources import SourceFile, fetch
from evaluator.errors import InputError

CONTENT = b"[1, 2, 3]"


@pytest.fixture
def faults():
    """What the server does to the next requests: an HTTP status, or "cut"."""
    return []


@pytest.fixture
def source(tmp_path, monkeypatch, faults):
    """A file on a server on loopback, and an empty cache."""

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if not faults:
                super().do_GET()
            elif (fault := faults.pop(0)) != "cut":
                self.send_error(fault)
            else:
                self.send_response(200)
                self.send_header("Content-Length", str(len(CONTENT)))
                self.end_headers()
                self.wfile.write(CONTENT[:4])

    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setattr(pooch.core, "time", SimpleNamespace(sleep=lambda seconds: None))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    (tmp_path / "served").write_bytes(CONTENT)
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/served"
        yield SourceFile(file="data.json", url=url, sha256=hashlib.sha256(CONTENT).hexdigest())
        server.shutdown()


def test_passing_errors_are_retried(source, faults):
    faults += [503, "cut"]
    assert fetch(source).read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("fault", "tries", "cause"), [("cut", 3, "cut off"), (503, 3, "503"), (404, 3, "404")]
)
def test_retries_are_bounded_and_leave_nothing_in_the_cache(source, faults, tmp_path, fault, tries, cause):
    faults += [fault] * 10
    with pytest.raises(InputError, match=cause):
        fetch(source)
    assert len(faults) == 10 - tries
    assert not list((tmp_path / "cache").iterdir())


def test_a_download_shows_its_progress(source, caplog, monkeypatch):
    with caplog.at_level("INFO", "evaluator"):
        fetch(source).unlink()
    assert source.url in caplog.text
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    fetch(source)
    assert "100%" in terminal.getvalue()


def test_a_download_is_cached(source, tmp_path):
    assert fetch(source).read_bytes() == CONTENT
    (tmp_path / "served").unlink()
    assert fetch(source) == tmp_path / "cache/data.json"


def test_an_altered_cache_is_downloaded_again(source):
    fetch(source).write_text("altered")
    assert fetch(source).read_bytes() == CONTENT


def test_an_altered_download_never_enters_the_cache(source, tmp_path):
    (tmp_path / "served").write_text("altered")
    with pytest.raises(InputError, match="wrong SHA-256"):
        fetch(source)
    assert not list((tmp_path / "cache").iterdir())


def test_a_failed_download_says_what_to_put_where(source, tmp_path):
    (tmp_path / "served").unlink()
    with pytest.raises(InputError, match=r"as data\.json in a folder, and set EVALUATOR_DATA_DIR"):
        fetch(source)


def test_the_data_folder_comes_first_and_is_checked(source, tmp_path, monkeypatch):
    monkeypatch.setenv("EVALUATOR_DATA_DIR", str(tmp_path))
    (tmp_path / "data.json").write_bytes(CONTENT)
    assert fetch(source) == tmp_path / "data.json"
    (tmp_path / "data.json").write_bytes(CONTENT + b" ")
    with pytest.raises(InputError, match="has been altered"):
        fetch(source)
    monkeypatch.setenv("EVALUATOR_DATA_DIR", str(tmp_path / "typo"))
    with pytest.raises(InputError, match="not a folder"):
        fetch(source)
