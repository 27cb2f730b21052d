"""The versions of evaluator, of Python and of installed libraries."""

import platform
from importlib import metadata

from evaluator.version import __version__


def installed_versions(*packages: str) -> dict[str, str]:
    versions = {"evaluator": __version__, "python": platform.python_version()}
    for package in packages:
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            continue
    return versions
