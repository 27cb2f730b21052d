"""A file of outputs, read once and sorted into a run for each model and training step."""

import pickle
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, count
from operator import attrgetter
from typing import IO, NamedTuple

from evaluator.contract.schema import FileLayout
from evaluator.data.formats.reading import RowFile
from evaluator.data.formats.row import Row, RowFault
from evaluator.data.problems.problem import Problem
from evaluator.data.problems.problem_file import require_readable
from evaluator.data.rows.bad_rows import BadRow, describe_rows, warn_of_rows
from evaluator.data.rows.output_row import ModelStep, Output, OutputRow
from evaluator.data.rows.problem_row import ProblemReader, RowIds, plain_id
from evaluator.data.rows.references import may_have_decimal_comma
from evaluator.data.rows.resolver import FieldResolver
from evaluator.errors import InputError, shorten
from evaluator.importers.checks import ReferenceEvidence, other_whole_field
from evaluator.importers.joining import ProblemIndex
from evaluator.scoring.judging.judge import verify
from evaluator.scoring.thinking import Thinking
from evaluator.util.hashing import text_sha256

_PARTS = attrgetter("row_id", "text", "reference", "subject", "level")
_NAMED_PARTS = ("output", "reference", "problem", "prompt", "id", "sample", "score")


class _Entry(NamedTuple):
    place: str
    problem: Problem  # Its id or its text is empty if the file has none.
    outputs: list[Output]
    sample: int | None = None  # as the file numbers it
    is_repeatable: bool = False  # Further rows of this problem are further samples.
    same: str = ""  # Rows with no id are of one problem if this is equal.
    prompt_hash: str = ""  # only where the problem has no text
    fault: tuple[str, str] | None = None

    def packed(self) -> bytes:
        """Returns the entry as bytes for the scratch file."""
        # Plain tuples are pickled several times as fast as instances.
        place, problem, outputs, *rest = self
        return pickle.dumps((place, _PARTS(problem), list(map(tuple, outputs)), *rest))

    @classmethod
    def unpacked(cls, file: IO[bytes]) -> "_Entry":
        place, problem, outputs, *rest = pickle.load(file)
        return cls(place, Problem(*problem), list(map(Output._make, outputs)), *rest)


@dataclass
class Survey:
    """What is known of one run before its outputs are scored."""

    group: ModelStep
    offsets: "array[int]"
    has_unopened_thought: bool = False  # whether any output closes a thought that it never opened
    prompts_open: Counter[bool] = field(default_factory=Counter)  # whether each prompt ends in an opening tag
    problems: dict[str, Problem] = field(default_factory=dict)
    samples: "array[int]" = field(default_factory=lambda: array("q"))  # of each output, in the file's order
    first_samples: dict[str, int] = field(default_factory=dict)
    dropped: list[BadRow] = field(default_factory=list)
    prompt_hashes: dict[str, str] = field(default_factory=dict)  # by id, where only prompts show the copies


class OutputFile:
    """The rows wait in `scratch`, so that a bad one is refused before a run is written, and memory stays small."""

    def __init__(
        self,
        file: RowFile,
        flags: Mapping[str, str],
        index: ProblemIndex | None,
        layout: FileLayout,
        scratch: IO[bytes],
    ) -> None:
        self.path = file.path
        self._index = index
        self._bad_rows = layout.bad_rows
        self._scratch = scratch
        self._fields = FieldResolver(layout, flags)
        self._reader = ProblemReader(self._fields)
        self._evidence = ReferenceEvidence(self.path)
        self._joins = Counter[bool]()
        self.fields_read: dict[str, str] = {}  # by part, in the first row
        self.verdict_field: str | None = None
        self._groups = self._sort(self._fields.rows(file, needs=() if index else ("reference",)))
        self._evidence.require_real_references()
        if index and self._joins[True] > self._joins[False]:
            raise InputError(
                f"{self.path}: {self._joins[True]} of {self._joins.total()} rows have another reference than the "
                f"problem of their id in {index.path}, so the ids do not match. "
                "Correct the ids, or give each row its problem's text."
            )

    def surveys(self, thinking: Thinking) -> list[Survey]:
        return [self._survey(Survey(group, offsets), thinking) for group, offsets in self._groups.items()]

    def outputs(self, survey: Survey) -> Iterator[tuple[str, str, Output]]:
        """Yields each output after its place and the id of its problem."""
        for row_id, entry in self._entries(survey.offsets):
            yield from ((entry.place, row_id, output) for output in entry.outputs)

    def _sort(self, rows: Iterable[Row]) -> dict[ModelStep, "array[int]"]:
        """Returns where in the scratch file each run's rows are, without those that only repeat an earlier one.

        Of copies that differ in their verdict, as lm-eval's filters do, one that is accepted stands for all.
        """
        places: defaultdict[tuple[ModelStep, int | None], array[int]] = defaultdict(lambda: array("q"))
        digests: dict[int, int] = {}
        steps: dict[int, int | None] = {}
        copies: dict[int, bool] = {}
        rejected: dict[int, int] = {}
        accepted_copies: dict[int, int] = {}
        usable = set[str | None]()
        by_any_step = False
        ids_differ = False
        for raw in rows:
            row = OutputRow(raw, self._fields)
            offset = self._scratch.tell()
            entry, given_id = self._entry(row)
            group = row.group()
            any_step = row.any_step()
            if not entry.fault:
                usable.add(group.model)
                if key := entry.problem.row_id or entry.same:
                    by_any_step |= steps.setdefault(hash((group.model, key)), any_step) != any_step
                if given_id:
                    named = hash((group, any_step, given_id, entry.sample))
                    digest = hash((entry.problem, *(output[:2] for output in entry.outputs)))
                    if digests.get(named) == digest:
                        copies[offset] = entry.is_repeatable
                        if entry.outputs[0].verdict and named in rejected:
                            accepted_copies[rejected.pop(named)] = offset
                    elif entry.outputs[0].verdict is False:
                        rejected[named] = offset
                    ids_differ |= digests.setdefault(named, digest) != digest
            self._scratch.write(entry.packed())
            places[group, any_step].append(offset)
        left_out = {offset for offset, may_be_sample in copies.items() if not (may_be_sample and ids_differ)}
        stand_ins = {first: copy for first, copy in accepted_copies.items() if copy in left_out}
        runs = defaultdict(list)
        for (group, any_step), offsets in places.items():
            model = group.model if group.model in usable else min(usable, key=str, default=None)
            runs[ModelStep(model, any_step if by_any_step and group.step is None else group.step)].append(
                offsets
            )
        return {
            group: array(
                "q", (stand_ins.get(each, each) for each in sorted(chain(*offsets)) if each not in left_out)
            )
            for group, offsets in runs.items()
        }

    def _entry(self, row: OutputRow) -> tuple[_Entry, str]:
        """Returns also the row's own id."""
        raw = row.row
        (problem, _, fault) = self._reader.read(row.row)
        if (given_id := plain_id(problem.row_id)) != problem.row_id:
            problem = replace(problem, row_id=given_id)
        try:
            if raw.damage:
                raise raw.fault("damaged", raw.damage)
            outputs = row.outputs(given_id)
            prompt = "" if problem.text else self._reader.asked(raw, "prompt")
            if self._index:
                problem = self._joined(raw, problem, prompt)
            else:
                self._check_reference(row, problem, fault, outputs[0])
        except RowFault as error:
            if self._bad_rows != "drop":
                raise InputError(
                    f"{error} {self._remedy(row, error, is_of_reference=error is fault)}"
                ) from None
            return _Entry(
                raw.place, Problem(given_id, "", ""), [], fault=(error.reason, error.finding)
            ), given_id
        if not self.fields_read:
            self._note_fields(raw)
        asked = problem.text or prompt
        same = ""
        if asked and not problem.row_id:
            same = text_sha256(repr((asked + self._reader.setting(raw, asked), problem.reference)))
        repeat = row.number("repeat")
        sample = row.number("sample") if repeat is None else repeat
        is_repeatable = repeat is not None or sample is None or given_id != problem.row_id or not given_id
        prompt_hash = text_sha256(prompt) if prompt and not problem.text else ""
        return _Entry(raw.place, problem, outputs, sample, is_repeatable, same, prompt_hash), given_id

    def _remedy(self, row: OutputRow, error: RowFault, *, is_of_reference: bool) -> str:
        """Returns what to do about a damaged row."""
        # Leaving rows out changes the score, so another field that is whole comes first.
        if error.reason in ("no_answer", "unreadable", "damaged") and not row.row.damage:
            with suppress(InputError):
                part = "reference" if is_of_reference else "output"
                faulty = self._reader.reference_field(row.row)[0] if is_of_reference else row.field("output")
                if part not in self._fields.named and (
                    other := other_whole_field(row.row, part, str(faulty))
                ):
                    return f"If {other!r} is the {part}, pass --{part}-field {other}."
        if error.reason == "damaged" and not row.row.damage:
            return "To leave such rows out, pass --set data.bad_rows=drop; or to take them as they are, keep."
        return "To leave such rows out, pass --set data.bad_rows=drop."

    def _shared_id(self, where: str, row_id: str, *, is_asked_otherwise: bool) -> InputError:
        asked = self.fields_read.get("problem") or self.fields_read.get("prompt")
        return InputError(
            f"{where}: the id {row_id!r} had another problem or reference before. Name a field that tells the "
            f"problems apart, with --set data.id_field={asked if asked and is_asked_otherwise else 'FIELD'}."
        )

    def _joined(self, row: Row, own: Problem, prompt: str) -> Problem:
        """Counts the rows that were joined by their id alone, and have another reference than their problem."""
        assert self._index
        text = own.text or self._reader.asked(row, "problem")
        problem = self._index.find(row, own.row_id, text or prompt)
        differs = (
            own.row_id
            and own.reference not in ("", problem.reference)
            and not verify(problem.reference, own.reference)
        )
        if differs:
            finding = (
                f"its reference is {shorten(own.reference)!r}, but {shorten(problem.reference)!r} is used."
            )
            self._fields.warn("join", str(row.error(finding)))
        self._joins[bool(differs and not (text or prompt))] += 1
        return problem if problem.text else replace(problem, text=text)

    def _check_reference(
        self, row: OutputRow, problem: Problem, fault: RowFault | None, output: Output
    ) -> None:
        reference = problem.reference
        if fault and not (fault.reason == "damaged" and self._bad_rows == "keep" and reference):
            raise fault
        if fault:
            self._fields.warn("reference", f"{fault} Such references are taken as they are.")
        elif may_have_decimal_comma(reference):
            finding = (
                f"the reference {reference} is read as a list, unless the answer has a point in its place."
            )
            self._fields.warn("comma", str(row.row.error(finding)))
        if row.is_plain and "reference" not in self._fields.named:
            name = str(self._reader.reference_field(row.row)[0])
            self._evidence.add(row.row, name, problem, str(row.field("output")), output, self._fields.named)

    def _note_fields(self, row: Row) -> None:
        for part in _NAMED_PARTS:
            with suppress(InputError):
                name = (
                    self._reader.reference_field(row)[0]
                    if part == "reference"
                    else self._fields.find(row, part)
                )
                self.fields_read |= {part: name} if name and not (part == "reference" and self._index) else {}
        self.verdict_field = self._fields.find(row, "verdict")

    def _entries(self, offsets: Iterable[int]) -> Iterator[tuple[str, _Entry]]:
        ids = RowIds()
        for offset in offsets:
            self._scratch.seek(offset)
            entry = _Entry.unpacked(self._scratch)
            yield ids.of(entry.problem.row_id, entry.problem.text, entry.same), entry

    def _survey(self, found: Survey, thinking: Thinking) -> Survey:
        """Fills in a survey: the problems, the number of each sample, and the rows that are dropped."""
        places: dict[tuple[str, int], str] = {}
        repeats: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
        prompts: dict[str, str] = {}
        for row_id, entry in self._entries(found.offsets):
            problem = Problem(row_id, *_PARTS(entry.problem)[1:])
            where = f"{self.path}, {entry.place}"
            if entry.fault:
                found.dropped.append(BadRow(entry.place, problem, *entry.fault))
                continue
            first = found.problems.setdefault(row_id, problem)
            has_other_prompt = (
                entry.prompt_hash != prompts.get(row_id, entry.prompt_hash) and entry.sample is None
            )
            if first.text != problem.text or first.reference != problem.reference or has_other_prompt:
                raise self._shared_id(
                    where, row_id, is_asked_otherwise=first.text != problem.text or has_other_prompt
                )
            if entry.prompt_hash:
                prompts.setdefault(row_id, entry.prompt_hash)
            for index, output in enumerate(entry.outputs):
                found.has_unopened_thought |= thinking.closes_unopened(output.whole(thinking))
                found.prompts_open[thinking.is_opened_by(output.prompt)] += 1
                number = entry.sample if entry.sample is not None and len(entry.outputs) == 1 else index
                if entry.is_repeatable:
                    repeats[row_id].append((entry.sample or 0, len(found.samples)))
                elif earlier := places.get((row_id, number)):
                    raise InputError(
                        f"{where}: the id {row_id!r} and the sample {number} are also those of {earlier}, with another "
                        "output. Number each problem's outputs apart, or remove the field of their numbers."
                    )
                else:
                    places[row_id, number] = entry.place
                    found.first_samples[row_id] = min(number, found.first_samples.get(row_id, number))
                found.samples.append(number)
        taken = {row_id: number + 1 for row_id, number in sorted(places)} if repeats else {}
        for row_id, ranked in repeats.items():
            found.first_samples.setdefault(row_id, 0)
            for number, (_, position) in zip(count(taken.get(row_id, 0)), sorted(ranked)):
                found.samples[position] = number
        if not found.problems:
            raise InputError(f"{describe_rows(self.path, found.dropped)} No row is usable.")
        warn_of_rows(self.path, found.dropped)
        if not self._index and self._bad_rows != "keep":
            require_readable(
                self.path, found.problems.values(), "--reference-field", "--set data.bad_rows=keep"
            )
        # A prompt that has two references is not the whole of a problem.
        pairs = {(sha256, found.problems[row_id].reference) for row_id, sha256 in prompts.items()}
        if len(set(prompts.values())) == len(pairs) < len(prompts):
            found.prompt_hashes = prompts
        return found
