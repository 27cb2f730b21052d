"""The flags that say where a model runs, and the host that they stand for."""

import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import fields
from functools import wraps
from typing import Any, TypeVar

import click

from evaluator.engines.local.hardware import DeviceRequest

Command = TypeVar("Command", bound=Callable[..., None])


def device_options(command: Command) -> Command:
    share = "The largest share of the GPU to claim.  [default: what the contract needs]"
    click.option("--tensor-parallel", default=1, metavar="N", help="Spread the model over N cards.")(command)
    click.option("--gpu-memory", type=float, metavar="SHARE", help=share)(command)
    return click.option("--device", default="auto", show_default=True, help="auto, cpu, cuda or cuda:N.")(
        command
    )


def ray_options(command: Command) -> Command:
    click.option("--ray-address", metavar="HOST:PORT", help="Use this Ray cluster, and start none.")(command)
    return click.option("--replicas", type=int, metavar="N", help="Share the work among N engines, on Ray.")(
        command
    )


def with_host(command: Callable[..., None]) -> Callable[..., None]:
    """Hands the command a host in place of the device flags, before the command imports anything."""

    @wraps(command)
    def hosted(**flags: Any) -> None:
        from evaluator.engines.local.host import open_host

        request = DeviceRequest(
            **{field.name: flags.pop(field.name, None) for field in fields(DeviceRequest)}
        )
        with ExitStack() as stack:
            # A scheduler's SIGTERM stops a run as cleanly as Ctrl-C does.
            if threading.current_thread() is threading.main_thread():
                previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
                stack.callback(signal.signal, signal.SIGTERM, previous)
            command(host=stack.enter_context(closing(open_host(request))), **flags)

    return hosted
