"""`evaluator run --watch`: running again when a contract is saved or a checkpoint appears."""

import glob
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from time import sleep

from evaluator.analysis.cells import Contender
from evaluator.analysis.comparing.comparison import Comparisons, compare
from evaluator.analysis.comparing.pairing import DifferentProblems, pair_of
from evaluator.api.running import CommandRuns, carry_out, opened
from evaluator.contract.files import lineage
from evaluator.contract.model_pin import MODEL_FILES
from evaluator.contract.weight_files import ADAPTER_FILES
from evaluator.engines.interface import Engine
from evaluator.errors import EvaluatorError, InputError
from evaluator.runner.advance import Done
from evaluator.runner.options import RunOptions

_POLL_SECONDS = 0.3

Stamps = dict[Path, tuple[int, int, int]]

log = logging.getLogger(__name__)


def watch(
    paths: Sequence[Path], options: RunOptions, engine: Engine, on_done: Callable[[Done], None]
) -> Iterator[tuple[CommandRuns, Comparisons | None] | Exception]:
    """Yields each outcome with its difference from the one before, or the error that kept it from running."""
    last: dict[Path, Done] = {}
    for path in saved_contracts(paths, options.checkpoints):
        # --fresh would make every checkpoint again whenever one appears.
        now = replace(options, fresh=False) if options.checkpoints and path in last else options
        try:
            outcome = carry_out([path], now, engine, on_done)
            difference = None
            if not outcome.sweeps:  # A sweep's table says how its cells differ.
                *earlier, latest = outcome.done
                before = earlier[-1] if earlier else last.get(path)
                last[path] = latest
                difference = _difference(before, latest) if before else None
        except BrokenPipeError:
            raise
        except (EvaluatorError, OSError) as error:
            yield error
        else:
            yield outcome, difference


def _difference(before: Done, after: Done) -> Comparisons | None:
    """Compares each run under its own scoring, since that may be what was edited."""
    if before.folder == after.folder:
        return None
    try:
        return compare([pair_of(Contender.of(opened(before)), Contender.of(opened(after)), common=True)])
    except DifferentProblems:
        log.warning("There is no paired difference: the last run had none of these problems.")
        return None


def saved_contracts(paths: Sequence[Path], checkpoints: Path | None) -> Iterator[Path]:
    """Yields each contract, and then again whenever it or the checkpoints have changed and come to rest.

    It polls, as a network disk gives no notice of what another machine writes.
    """

    def look() -> dict[Path, Stamps]:
        models: list[Path] = []
        if checkpoints:
            root = Path(checkpoints.anchor)
            jobs = re.sub(r"\{[\w-]+\}", "*", glob.escape(str(checkpoints)))
            with suppress(OSError):  # A trainer may remove a folder meanwhile.
                for pattern in (*MODEL_FILES, *ADAPTER_FILES, "*.pth"):
                    models += root.glob(f"{jobs.removeprefix(checkpoints.anchor)}/**/{pattern}")
        shared = _stamps(models)
        return {path: _stamps(_files_of(path)) | shared for path in paths}

    done: dict[Path, Stamps] = {}
    now = look()
    while True:
        yield from (path for path in now if now[path] != done.get(path))
        done = now
        log.info("Watching %s. Ctrl-C ends.", ", ".join(map(str, [*now, *filter(None, [checkpoints])])))
        before = None
        while now == done or now != before:
            sleep(_POLL_SECONDS)
            before = now
            now = look()


def _files_of(contract: Path) -> list[Path]:
    """Returns a contract's file and those that it extends, as far as they can be read."""
    files = [contract]
    with suppress(InputError):
        for file, values in lineage(contract):
            files += [file.parent / values["extends"]] if isinstance(values.get("extends"), str) else []
    return files


def _stamps(files: Sequence[Path]) -> Stamps:
    stamps = {}
    for file in files:
        with suppress(OSError):  # Some editors remove a file before they write it.
            found = file.stat()
            stamps[file] = found.st_mtime_ns, found.st_size, found.st_ino
    return stamps
