"""Waiting for a condition, with a deadline."""

import time
from contextlib import suppress

import requests


def wait_until(condition, what, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.02)


def wait_for_server(process, url):
    def is_ready():
        assert process.poll() is None, "the server ended as it started"
        with suppress(requests.ConnectionError, requests.Timeout):
            return requests.get(f"{url}/health", timeout=10).ok
        time.sleep(0.2)
        return False

    wait_until(is_ready, url)
