"""Importing a library without changing the process that called us."""

import os
import random
from importlib import import_module
from typing import Any


def import_quietly(module: str, name: str) -> Any:
    """Returns a name from a module. On import, rich draws a random number, and polars and torch set variables."""
    state, variables = random.getstate(), dict(os.environ)
    try:
        return getattr(import_module(module), name)
    finally:
        random.setstate(state)
        for variable, value in dict(os.environ).items():
            if variable not in variables:
                del os.environ[variable]
            elif value != variables[variable]:
                os.environ[variable] = variables[variable]
