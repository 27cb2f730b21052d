"""Importing a library without changing the process that called us, or without its optional parts."""

import os
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any


def import_quietly(module: str, name: str) -> Any:
    """Returns a name from a module. On import, rich draws a random number, and polars and torch set variables."""
    state = random.getstate()
    variables = dict(os.environ)
    try:
        return getattr(import_module(module), name)
    finally:
        random.setstate(state)
        for variable, value in dict(os.environ).items():
            if variable not in variables:
                del os.environ[variable]
            elif value != variables[variable]:
                os.environ[variable] = variables[variable]


@contextmanager
def hidden(*packages: str) -> Iterator[None]:
    """Makes packages seem not to be installed. A library that is imported meanwhile may never look again."""
    names = [name for name in packages if name not in sys.modules]
    sys.modules.update(dict.fromkeys(names))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in names:
            del sys.modules[name]
