"""`ner predict --out` as a batch job, which the ranks of torchrun share, and which can be resumed.

The ranks take the parts of the input in turn, and rank 0 keeps each finished part in the folder OUT.partial, so the
others need no shared disk to write to. At the end it joins the parts into OUT.

A part's name has a checksum of the documents that went into it, and one of its own content. So a resumed job keeps
exactly the work that is still right, and the rows after that may have been mended.
"""

import hashlib
import json
import os
import re
import shutil
import sys
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from ner import migrations, schema
from ner.data.corpora import locate, with_split
from ner.data.source import Corpus, Source
from ner.data.to_record import finite
from ner.messages import UserError, counted, note, warn
from ner.serving.output import Remarks, check_spares_input, tag_parts
from ner.serving.rows import Rows
from ner.serving.stream import STANDARD_INPUT, in_batches, split_part, stream_parts
from ner.serving.table_writers import TABLE_FORMATS, writing
from ner.storage import SCRATCH_PATTERN, check_format, check_not_an_input, locked, read_json, replacing, write_json
from ner.tagging.predictor import Predictor
from ner.text.document import Document
from ner.training.distributed import World

FORMAT = 2  # of job.json, and of the names of the parts
PART_FILE = re.compile(r"part-(\d+)-of-(\d+)-documents(?:-(\w+)-(\w+))?")  # format 1 had no checksums
MODEL_FILES = ("ner.json", "config.json", "tokenizer.json", "model.safetensors", "pytorch_model.bin")
TOKENIZER_FILES = ("*token*", "vocab.*", "merges.txt", "*.model")  # patterns
SECONDS_WORTH_KEEPING = 60  # a job that is stopped sooner leaves nothing behind
SECONDS_BETWEEN_LINES = 15


@dataclass(frozen=True)
class Job:
    tagger: Predictor
    sources: Sequence[Source]
    unit: str | None  # the value of `--documents`
    style: str  # a key of TABLE_FORMATS
    out: Path
    min_confidence: float
    rows: Rows | None = None  # that are written in place of the tagged documents

    def input_parts(self) -> Iterator[Corpus]:
        return stream_parts(self.sources, self.unit, redacts=self.rows is not None and self.rows.name == "redacted")

    def render(self, part: Corpus) -> bytes:
        """Tags a part of the input, and returns its part of the output."""
        table = TABLE_FORMATS[self.style]
        if self.rows:
            return table.render_rows(self.rows.of(part), self.rows.columns, part.arrow_schema)
        documents = [item.predicted for item in tag_parts(self.tagger, [part], self.min_confidence)]
        return table.render(documents, part.arrow_schema)


class Finished(NamedTuple):
    part: Corpus  # without its documents, for the sake of its warnings
    documents: int
    input_checksum: str
    content: bytes


class KeptPart(NamedTuple):
    path: Path
    documents: int
    input_checksum: str | None


class JobFolder:
    def __init__(self, out: Path) -> None:
        self.out = out.resolve()
        self.path = self.out.with_name(self.out.name + ".partial")
        self.description = self.path / "job.json"

    @contextmanager
    def lock(self) -> Iterator[None]:
        if self.path.exists() and not (self.path.is_dir() and all(map(_is_own, self.path.iterdir()))):
            raise UserError(f"{self.path} is in the way, and is not from ner predict; move it, or choose another --out")
        is_ours = False
        try:
            with locked(self.path, f"another process is writing {self.out}; wait, or choose another --out"):
                is_ours = True
                yield
        finally:
            if is_ours and not self.description.exists():
                with suppress(OSError):  # only now, since Windows deletes no file that is open
                    (self.path / ".lock").unlink(missing_ok=True)
                    self.path.rmdir()

    def begin(self, job: Job, resume: bool, overwrite: bool) -> tuple[int, int]:
        """Returns the numbers of parts and of documents that are done already."""
        description = _describe(job)
        kept: list[KeptPart] = []
        if self.description.exists() and any(self.path.glob("part-*")) and not overwrite:
            if not resume:
                remedy = "give --resume to go on with it, or --overwrite to start afresh"
                raise UserError(f"{self.path} holds an unfinished job; {remedy}")
            stored = read_json(self.description)
            check_format(stored, FORMAT, self.description)
            stored = migrations.job_description(stored, description)
            if changed := [key for key in description if description[key] != stored.get(key)]:
                raise self._cannot_resume(" and the ".join(changed))
            kept = list(self._parts_to_keep(job))
            if lost := len(list(self.path.glob("part-*"))) - len(kept):
                warn(f"{self.path}: part {len(kept)} cannot be trusted, so {counted(lost, 'part')} will be redone")
            note(f"resumed at document {sum(part.documents for part in kept)}")
        self.clear(but={self.description, *(part.path for part in kept)})
        write_json(self.description, description)
        return len(kept), sum(part.documents for part in kept)

    def _parts_to_keep(self, job: Job) -> Iterator[KeptPart]:
        """Yields the finished parts, and checks each against the documents that are now in its place in the input."""
        documents = (document for part in job.input_parts() for document in part.documents)
        for part in self.parts():
            given = list(islice(documents, part.documents))
            if part.input_checksum is None:
                if not migrations.has_same_rows(part.path.read_bytes(), TABLE_FORMATS[job.style].render(given, None)):
                    return
            elif part.input_checksum != _input_checksum(given):
                raise self._cannot_resume("input")
            yield part

    def _cannot_resume(self, what: str) -> UserError:
        remedy = "undo that, or give --overwrite in place of --resume to start afresh"
        return UserError(f"cannot resume {self.out}: the {what} changed; {remedy}")

    def add(self, number: int, finished: Finished) -> None:
        checksums = f"{finished.input_checksum}-{_checksum(finished.content)}"
        with replacing(self.path / f"part-{number}-of-{finished.documents}-documents-{checksums}") as scratch:
            scratch.write_bytes(finished.content)

    def parts(self) -> list[KeptPart]:
        """Returns the finished parts in order, up to the first that is missing or damaged."""
        names = {int(found[1]): found for path in self.path.iterdir() if (found := PART_FILE.fullmatch(path.name))}
        parts: list[KeptPart] = []
        while found := names.get(len(parts)):
            name, documents, input_checksum, checksum = found.group(0, 2, 3, 4)
            if checksum and checksum != _checksum((self.path / name).read_bytes()):
                break
            parts.append(KeptPart(self.path / name, int(documents), input_checksum))
        return parts

    def finish(self, job: Job, count: int) -> None:
        parts = self.parts()
        if len(parts) != count:
            raise OSError(f"part {len(parts)} in {self.path} was damaged or deleted while the job ran")
        # It is joined within the folder, where the next attempt clears away whatever a kill leaves.
        joined = self.path / f"joined{self.out.suffix}"
        columns = (job.rows.columns or {"text": "string"}) if job.rows else {}
        with writing(joined) as scratch:
            TABLE_FORMATS[job.style].join([part.path for part in parts if part.documents], scratch, columns)
        joined.replace(self.out)
        self.clear()

    def clear(self, but: Iterable[Path] = ()) -> None:
        for path in sorted(set(self.path.iterdir()).difference(but)):
            if path.match(SCRATCH_PATTERN):
                shutil.rmtree(path, ignore_errors=True)
            elif _is_own(path) and path.name != ".lock":
                path.unlink()


def _is_own(path: Path) -> bool:
    is_named = path.name in ("job.json", ".lock") or path.stem == "joined"
    return is_named or path.match(SCRATCH_PATTERN) or PART_FILE.fullmatch(path.name) is not None


def run_job(job: Job, resume: bool, overwrite: bool, world: World) -> None:
    for source in job.sources:
        check_spares_input(source, [job.out])
    can_resume = all(map(_is_on_disk, job.sources))
    is_piped = any(source.path == STANDARD_INPUT for source in job.sources)
    if not can_resume and (resume or (world.size > 1 and is_piped)):
        raise UserError("--resume and torchrun need an input that is on disk; save it to a file first")

    folder = JobFolder(job.out)
    started = time.monotonic()
    with ExitStack() as held_locks:
        world.on_rank_zero(held_locks.enter_context, folder.lock())
        done, documents = world.on_rank_zero(folder.begin, job, resume, overwrite)
        try:
            for part in _with_progress(_tag_parts(job, _parts_after(job, documents), world), documents, world):
                world.on_rank_zero(folder.add, done, part)
                done += 1
            world.on_rank_zero(folder.finish, job, done)
        except (KeyboardInterrupt, UserError):
            is_worth_keeping = can_resume and (resume or time.monotonic() - started > SECONDS_WORTH_KEEPING)
            if is_worth_keeping:
                note(f"the finished documents are kept in {folder.path}, and --resume goes on after them")
            elif world.is_rank_zero and world.size == 1:  # under torchrun, another rank may have been killed
                folder.clear()
            raise


def _parts_after(job: Job, done: int) -> Iterator[Corpus]:
    """Yields the input in small parts, without the first `done` documents but with what was noticed in them."""
    for whole in job.input_parts():
        batches = list(in_batches(whole.documents[done:]))
        done = max(done - len(whole.documents), 0)
        if not batches and (whole.oddities or whole.hashes):
            yield replace(whole, documents=[])
        for batch in batches:
            yield replace(whole, documents=batch)
            whole = replace(whole, how={}, oddities=[], hashes={}, skipped_rows=0)


def _tag_parts(job: Job, parts: Iterator[Corpus], world: World) -> Iterator[Finished]:
    """Yields the finished parts in order, on every rank. Each rank splits and tags only its own part of a round."""

    def tag(part: Corpus) -> Finished:
        check_not_an_input(job.out, map(Path, part.hashes))
        checksum = _input_checksum(part.documents)
        return Finished(replace(part, documents=[]), len(part.documents), checksum, job.render(split_part(part)))

    while round_ := list(islice(parts, world.size)):
        try:
            own: Finished | UserError | None = tag(round_[world.rank]) if world.rank < len(round_) else None
        except UserError as error:
            own = error
        for outcome in world.gather(own)[: len(round_)]:
            if not isinstance(outcome, Finished):
                raise outcome or UserError("the ranks have different inputs; give each node the same files")
            yield outcome


def _with_progress(finished: Iterator[Finished], documents: int, world: World) -> Iterator[Finished]:
    """Shows the count of documents as a bar on a terminal, and as a line now and then anywhere else."""
    remarks = Remarks()
    first = documents
    started = last_line = time.monotonic()
    is_hidden = not (world.is_rank_zero and sys.stderr.isatty())
    with tqdm(initial=documents, unit=" documents", disable=is_hidden, dynamic_ncols=True) as bar:
        for part in finished:
            remarks.tell(part.part)
            yield part
            documents += part.documents
            bar.update(part.documents)
            if is_hidden and (now := time.monotonic()) - last_line > SECONDS_BETWEEN_LINES:
                note(f"tagged {counted(documents, 'document')}, {(documents - first) / (now - started):,.0f} a second")
                last_line = now
    remarks.sum_up()
    if documents:
        note(f"tagged {counted(documents, 'document')}")
    else:
        warn("found nothing to tag")


def _is_on_disk(source: Source) -> bool:
    """Says whether a source could be read a second time."""
    path = None if source.path == STANDARD_INPUT else locate(with_split(source))
    return path is not None and (path.is_dir() or path.is_file())


def _describe(job: Job) -> dict[str, Any]:
    """Returns all that decides the output, except the input. A resumed job must agree in each."""
    tagger = job.tagger
    files = tagger.loaded_from
    model = tokenizer = files.revision
    if files.folder:
        model = _digest([*filter(None, map(files.find, MODEL_FILES)), *sorted(files.folder.glob("*model*-of-*"))])
        tokenizer = _digest(sorted({path for name in TOKENIZER_FILES for path in files.folder.glob(name)}))
    # A source's other options show in the documents that it gives. The first source's serve for all.
    options = schema.changed_fields(job.sources[0])
    return {
        "format": FORMAT,
        "model": model,
        "tokenizer": tokenizer,
        "precision": tagger.precision,
        "options": [job.style, job.min_confidence, tagger.settings.decoding, tagger.labels],
        "types": [options.get(key) for key in ("rename", "drop", "types")],
        "value of --to": job.rows and job.rows.name,
        "terms": tagger.terms and tagger.terms.digest,
        "linker": tagger.linker and tagger.linker.digest,
    }


def _digest(paths: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for path in filter(Path.is_file, paths):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
        digest.update(os.fsencode(path.name))
    return digest.hexdigest()


def _input_checksum(documents: Iterable[Document]) -> str:
    content = [(document.with_text().text, finite(document.fields)) for document in documents]
    return _checksum(json.dumps(content, default=str).encode())


def _checksum(content: bytes) -> str:
    return f"{zlib.crc32(content):08x}"
