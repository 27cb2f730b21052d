"""The flags that say where a model runs, and the host that they stand for."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

import click

from evaluator.cli.shell import Command
from evaluator.engines.endpoint.client import ServerRequest
from evaluator.engines.local.sizing.hardware import DeviceRequest

if TYPE_CHECKING:
    from evaluator.engines.engines import Engines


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


@contextmanager
def open_engines(devices: DeviceRequest, server: ServerRequest) -> Iterator["Engines"]:
    """Starts the worker, and yields the engines. Enter it before other imports, which the worker's then overlap."""
    from evaluator.engines.local.open_host import open_host

    with closing(open_host(devices)) as host:
        from evaluator.engines.engines import Engines

        yield Engines(host, server)
