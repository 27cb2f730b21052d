"""Starting a Ray of our own on loopback, or joining a cluster."""

import logging
import os
import secrets
import signal
import socket
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from evaluator.errors import EngineError, InputError, first_line

_CONNECT_SECONDS = 10
_TOKEN = secrets.token_hex(32)  # Ray keeps one for a whole process, and would announce any that it made.
_OBJECT_STORE_BYTES = 256 << 20  # Only token ids pass through it, and Ray would take a third of the memory.


@contextmanager
def connected(address: str | None, replicas: int) -> Iterator[Any]:
    """Yields the ray module."""
    if find_spec("ray") is None:
        raise EngineError(
            "Ray is not installed. Install the ray extra, or leave out --replicas and --ray-address."
        )
    with ExitStack() as stack:
        if address is None:
            stack.enter_context(_variables({"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}))  # loopback only
        elif address != "auto":
            _require_listener(address)
        import ray

        if ray.is_initialized():  # by a program that calls us, and that will also end it
            if address is None:
                raise InputError(
                    'this process is already connected to Ray. Pass ray_address="auto" to use it.'
                )
            yield ray
            return
        quiet = {"log_to_driver": False, "logging_level": logging.ERROR}
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True))
        stack.callback(ray.shutdown)
        try:
            with _signals_kept():
                if address is not None:
                    ray.init(address, **quiet)
                else:
                    with offline_ray(Path(scratch)):
                        ray.init(
                            "local",
                            num_cpus=replicas,  # Cores are shared out by each replica's number of threads.
                            include_dashboard=False,
                            object_store_memory=_OBJECT_STORE_BYTES,
                            **quiet,
                        )
        except Exception as error:  # Ray has no common class for these.
            action = "start Ray" if address is None else f"join Ray at {address}"
            raise EngineError(f"cannot {action} ({first_line(error)}). Fix that, and try again.") from error
        yield ray


@contextmanager
def offline_ray(home: Path) -> Iterator[None]:
    """Keeps a Ray head off the network.

    A head asks the cloud metadata addresses where it is, unless a file in its home folder says.
    """
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    (home / ".ray").mkdir(mode=0o700, exist_ok=True)
    token = home / ".ray" / "auth_token"
    token.touch(mode=0o600)
    token.write_text(_TOKEN)
    with _variables(
        {"HOME": str(home), "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    ):
        yield


def _require_listener(address: str) -> None:
    """Fails quickly if nothing listens at the address, where Ray would retry for minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise InputError(f"--ray-address is {address!r}. Give the head's HOST:PORT, or auto.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except OSError as error:
        raise EngineError(
            f"no Ray answers at {address} ({error.strerror or 'timed out'}). Start its head, or correct --ray-address."
        ) from error


@contextmanager
def _variables(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _signals_kept() -> Iterator[None]:
    """Restores our SIGTERM handler, which ray.init replaces."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread() and handler is not None:
            signal.signal(signal.SIGTERM, handler)
