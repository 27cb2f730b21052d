"""Writing a run, so that it is sound on disk at every moment."""

import logging
import shutil
from collections import defaultdict
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from evaluator.errors import EngineError, InputError
from evaluator.scoring.calls import problem_scores
from evaluator.scoring.judging.corrections import Corrections
from evaluator.store import parts
from evaluator.store.folder import RunFolder
from evaluator.store.lock import claimed
from evaluator.store.record import RunRecord
from evaluator.store.schema import SCHEMA
from evaluator.util.files import atomic_path, sync_file, sync_folder, write_atomically
from evaluator.util.hashing import file_sha256, texts_sha256

_OF_ROW = pa.struct(field for field in SCHEMA if field.name not in RunRecord.model_fields)
_GROUP_BYTES = 16 << 20  # Readers hold a row group at a time.
_STRETCHES = 32

log = logging.getLogger(__name__)


class RunWriter:
    """Use it in a `with` block, which records how an unfinished run ended."""

    def __init__(self, folder: RunFolder, row_ids: Sequence[str], record: RunRecord) -> None:
        self.folder = folder
        self.record = record
        self._positions = {row_id: position for position, row_id in enumerate(row_ids)}
        self._lock = ExitStack()

    @classmethod
    def create(
        cls,
        out: Path,
        row_ids: Sequence[str],
        contract_toml: str,
        record: RunRecord,
        corrections: Corrections | None = None,
    ) -> Self:
        run_id = record.run_id
        # Made under another name, so that no one finds a run's folder without its record.
        writer = cls(RunFolder(out / f".{run_id}"), row_ids, record)
        try:
            if record.origin != "generated":
                _clear_abandoned(out)
                writer._lock.enter_context(claimed(out, run_id, ""))
            writer.folder.parts.mkdir(parents=True)
            write_atomically(writer.folder.contract_file, contract_toml)
            if corrections:
                (writer.folder.path / corrections.file_name).write_bytes(corrections.content)
                sync_file(writer.folder.path / corrections.file_name)
                writer.update(verdicts={"file": corrections.file_name, "sha256": corrections.sha256})
            writer.update()
            writer.folder = RunFolder(writer.folder.path.rename(out / run_id))
        except BaseException as error:
            for name in (f".{run_id}", run_id):
                shutil.rmtree(out / name, ignore_errors=True)
            writer._lock.close()
            if isinstance(error, OSError):
                raise _cannot_write(out, error) from error
            raise
        return writer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and not self.folder.is_complete:
            if self.record.origin != "generated":  # It holds nothing that its source does not.
                shutil.rmtree(self.folder.path, ignore_errors=True)
            with suppress(OSError):  # The disk may be what failed.
                status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
                self.update(status=status, outputs_digest=None, answers_sha256=None, finished_at=None)
        self._lock.close()
        if isinstance(error, OSError):
            raise _cannot_write(self.folder.path, error) from error

    def update(self, **changes: Any) -> None:
        self.record = self.record.model_copy(update=changes)
        write_atomically(self.folder.record_file, self.record.to_json())

    def add_time(self, name: str, seconds: float) -> None:
        timings = self.record.timings
        timings[name] = round(timings.get(name, 0) + seconds, 3)

    def stored_scores(self) -> dict[str, float]:
        """Returns the score of each problem that is already done. Damaged parts are removed."""
        self.folder.parts.mkdir(exist_ok=True)
        scores: dict[str, float] = {}
        for part in parts.list_parts(self.folder.parts):
            if (table := parts.read_part(part, ["row_id", "correct", "selected"])) is None:
                log.warning("%s is damaged, so its rows are made again.", part)
                part.unlink()
                continue
            found = problem_scores(table.to_pylist(), self.record.method)
            if not scores.keys().isdisjoint(found):  # Two copies of the run were merged.
                self._keep_only_new(part, scores)
            scores |= {row_id: score for row_id, score in found.items() if row_id not in scores}
        return scores

    def _keep_only_new(self, part: Path, done: Mapping[str, float]) -> None:
        table = parts.read_part(part)
        assert table is not None
        if len(new := table.filter([row_id not in done for row_id in table["row_id"].to_pylist()])):
            self._write(new, parts.seconds_of(table) * len(new) / len(table))
        part.unlink()

    def add(self, rows: Sequence[Mapping[str, Any]], generate_seconds: float = 0.0) -> None:
        """Stores the rows as one part. Columns that a row leaves out are null."""
        self._add_columns(
            dict(zip(_OF_ROW.names, pa.array(rows, _OF_ROW).flatten(), strict=True)), generate_seconds
        )

    def add_scattered(self, rows: Sequence[Mapping[str, Any]]) -> None:
        """Stores a part for each stretch of the problems, since parts that overlap are merged in memory."""
        stretches = defaultdict(list)
        for row in rows:
            stretches[self._positions[row["row_id"]] * _STRETCHES // len(self._positions)].append(row)
        for stretch in stretches.values():
            self.add(stretch)

    def add_changed(self, rows: pa.RecordBatch, changes: pa.Table) -> None:
        """Stores another run's rows with some columns changed. The others never become Python values."""
        names = (*rows.schema.names, *changes.schema.names)
        columns = (*rows.columns, *changes.columns)
        self._add_columns(dict(zip(names, columns, strict=True)), 0.0)

    def _add_columns(self, columns: Mapping[str, Any], generate_seconds: float) -> None:
        shared = self.record.columns()
        count = len(columns["row_id"])
        whole = [
            columns[field.name]
            if field.name in columns and field.name not in shared
            else pa.repeat(pa.scalar(shared.get(field.name), field.type), count)
            for field in SCHEMA
        ]
        self._write(pa.Table.from_arrays(whole, schema=SCHEMA), generate_seconds)

    def _write(self, table: pa.Table, generate_seconds: float) -> None:
        first = min(map(self._positions.__getitem__, table["row_id"].to_pylist()))
        parts.write_part(self.folder.parts, table, first, generate_seconds)

    def merged(self) -> parts.Merge:
        return parts.Merge(self.folder.parts, self._positions)

    def finish(self, revise: Callable[[pa.Table], pa.Table] = lambda rows: rows) -> None:
        """Merges the parts, whose whole problems pass through `revise`.

        The run is complete from the moment `answers.parquet` appears.
        """
        if not self.folder.is_complete:
            self._merge(revise)
        elif self.record.outputs_digest is None:  # An unfinished copy's record was merged over this run's.
            batches = self.folder.read_batches(["output"])
            digest = texts_sha256(output for batch in batches for output in batch["output"].to_pylist())
            self._mark_complete(digest, self.folder.answers_file)
        if self.folder.parts.exists():
            sync_folder(self.folder.path)  # so that a power cut cannot keep the removal and lose the file
            shutil.rmtree(self.folder.parts)

    def _merge(self, revise: Callable[[pa.Table], pa.Table]) -> None:
        merge = self.merged()
        selected: list[str] = []

        def write_and_yield_outputs(file: pq.ParquetWriter) -> Generator[str, None, None]:
            with ThreadPoolExecutor(1) as thread:  # compresses one table while the next is read
                written = thread.submit(lambda: None)
                for table in map(self._with_data_hash, map(revise, merge)):
                    written.result()
                    written = thread.submit(
                        file.write_table, table, max(1, len(table) * _GROUP_BYTES // table.nbytes)
                    )
                    selected.extend(table["row_id"].filter(table["selected"]).to_pylist())
                    yield from table["output"].to_pylist()
                written.result()

        with atomic_path(self.folder.answers_file) as scratch:
            with (
                pq.ParquetWriter(scratch, SCHEMA, compression="zstd", write_page_checksum=True) as file,
                closing(write_and_yield_outputs(file)) as outputs,
            ):
                digest = texts_sha256(outputs)
            sync_file(scratch)  # now, to leave no gap between the record and the rename
            if selected != list(self._positions)[: self.record.problems]:
                raise EngineError(
                    f"{self.folder.parts} does not hold each problem once. Run the command again; "
                    "if that does not fix it, pass --fresh."
                )
            if self.record.origin == "generated":
                self.record.timings["generate_seconds"] = round(merge.generate_seconds, 6)
            self._mark_complete(digest, scratch)

    def _with_data_hash(self, table: pa.Table) -> pa.Table:
        """Returns the rows with the record's data_hash."""
        # The parts of a run that a race stopped have the hash of all its planned problems.
        hashes = pa.repeat(self.record.data_hash, len(table))
        return table.set_column(table.schema.get_field_index("data_hash"), SCHEMA.field("data_hash"), hashes)

    def _mark_complete(self, digest: str, answers: Path) -> None:
        self.update(
            status="complete",
            finished_at=datetime.now(UTC).isoformat(),
            outputs_digest=digest,
            answers_sha256=file_sha256(answers),
        )


def _clear_abandoned(out: Path) -> None:
    """Removes what a killed `rescore` or `score` left. It holds nothing that its source does not."""
    for folder in (RunFolder(each.parent) for each in list(out.glob("[!.]*/parts"))):
        with suppress(InputError):  # It is damaged, or its writer is alive.
            if (record := folder.parse_record()).origin != "generated":
                with claimed(out, record.run_id, ""):
                    shutil.rmtree(folder.parts if folder.is_complete else folder.path, ignore_errors=True)


def _cannot_write(folder: Path, error: OSError) -> EngineError:
    return EngineError(
        f"cannot write to {folder}: {error.strerror or error}. "
        "Nothing stored is lost, so fix that and run the command again."
    )
