"""Lists of known errors, which may shrink and never grow."""

import subprocess

from tests.support.paths import ROOT


def known(path):
    return {line for line in path.read_text().splitlines() if line and not line.startswith("#")}


def added_since_first_commit(path):
    """Returns the entries that the list did not have in each of its commits. Outside a clone there are none."""

    def git(*arguments):
        return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True).stdout

    name = path.relative_to(ROOT).as_posix()
    versions = (git("show", f"{commit}:{name}") for commit in git("log", "--format=%H", "--", name).split())
    return set().union(*(known(path) - set(version.splitlines()) for version in versions))
