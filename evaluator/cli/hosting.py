"""The flags that say where a model runs, and the host that they stand for."""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from evaluator.cli.shell import Command, take_flags
from evaluator.engines.endpoint.client import ServerRequest
from evaluator.engines.local.sizing.hardware import DeviceRequest

if TYPE_CHECKING:
    from evaluator.engines.engines import Engines
    from evaluator.engines.local.host import Host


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


def server_options(command: Command) -> Command:
    at_once = "The most requests to a server at once."
    click.option(
        "--concurrency", default=ServerRequest.concurrency, show_default=True, metavar="N", help=at_once
    )(command)
    return click.option(
        "--base-url", metavar="URL", help="For the openai engine.  [default: OPENAI_BASE_URL]"
    )(command)


def with_engines(command: Callable[..., None]) -> Callable[..., None]:
    """Hands the command its engines, in place of the flags for devices and servers."""

    @with_host
    @wraps(command)
    def with_both(host: "Host", base_url: str | None, concurrency: int, **flags: Any) -> None:
        from evaluator.engines.engines import Engines

        command(engine=Engines(host, ServerRequest(base_url, concurrency)), **flags)

    return with_both


def engine_opener(flags: dict[str, Any]) -> Callable[[], AbstractContextManager["Engines"]]:
    """Takes the flags for devices and servers, for a command that seldom needs an engine."""
    devices, server = take_flags(DeviceRequest, flags), take_flags(ServerRequest, flags)

    def open_engines() -> AbstractContextManager["Engines"]:
        from evaluator.engines.engines import Engines
        from evaluator.engines.local.open_host import open_host

        return closing(Engines(open_host(devices), server))

    return open_engines


def with_host(command: Callable[..., None]) -> Callable[..., None]:
    """Hands the command a host in place of the device flags, before the command imports anything."""

    @wraps(command)
    def hosted(**flags: Any) -> None:
        from evaluator.engines.local.open_host import open_host

        with closing(open_host(take_flags(DeviceRequest, flags))) as host:
            command(host=host, **flags)

    return hosted
