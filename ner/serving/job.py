"""`ner predict --out` as a batch job, which the ranks of torchrun share, and which can be resumed.

The input comes in parts that are the same in every run. The ranks take them in turn, and rank 0 keeps each finished
part in the folder OUT.partial, so the others need no shared disk to write to. At the end it joins the parts into OUT.
"""

import hashlib
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from ner import schema
from ner.data.corpora import locate, relabel, with_split
from ner.data.source import Corpus, Source
from ner.encoder.files import CheckpointFiles
from ner.messages import UserError, counted, note, warn
from ner.serving.output import Remarks, check_spares_input
from ner.serving.stream import STANDARD_INPUT, Part, stream_parts
from ner.serving.table_writers import TABLE_FORMATS
from ner.storage import SCRATCH_PATTERN, check_format, check_not_an_input, locked, read_json, replacing, write_json
from ner.tagging.predictor import Predictor
from ner.training.distributed import World

FORMAT = 1  # of job.json, and of how an input is divided into parts
PART_FILE = re.compile(r"part-(\d+)-of-(\d+)-documents")
MODEL_FILES = ("ner.json", "config.json", "tokenizer.json", "model.safetensors", "pytorch_model.bin")
SECONDS_WORTH_KEEPING = 60  # a job that is stopped sooner leaves nothing behind
SECONDS_BETWEEN_LINES = 15


class Finished(NamedTuple):
    part: Corpus  # without its documents, for the sake of its warnings
    documents: int
    content: bytes


class JobFolder:
    def __init__(self, out: Path) -> None:
        self.out = out.resolve()
        self.path = self.out.with_name(self.out.name + ".partial")
        self.description = self.path / "job.json"

    @contextmanager
    def lock(self) -> Iterator[None]:
        if self.path.exists() and not (self.path.is_dir() and all(map(_is_own, self.path.iterdir()))):
            raise UserError(f"{self.path} is in the way, and is not from ner predict; move it, or choose another --out")
        with locked(self.path, f"another process is writing {self.out}; wait, or choose another --out"):
            try:
                yield
            finally:
                if not self.description.exists():
                    (self.path / ".lock").unlink(missing_ok=True)
                    with suppress(OSError):
                        self.path.rmdir()

    def begin(self, job: dict[str, Any], resume: bool) -> tuple[int, int]:
        """Returns the numbers of parts and of documents that are done already."""
        if not (resume and self.description.exists()):
            if self.description.exists():
                warn(f"starting afresh, since --resume was not given; the unfinished job in {self.path} is deleted")
            self.clear()
            write_json(self.description, job)
            return 0, 0
        stored = read_json(self.description)
        check_format(stored, FORMAT, self.description)
        if changed := [key for key in job if job[key] != stored.get(key)]:
            what = " and the ".join(changed)
            raise UserError(f"cannot resume {self.out}: the {what} changed; undo that, or leave out --resume")
        parts = self.parts()
        documents = sum(int(path.name.split("-")[3]) for path in parts)
        note(f"resumed at document {documents}")
        return len(parts), documents

    def add(self, number: int, finished: Finished) -> None:
        with replacing(self.path / f"part-{number}-of-{finished.documents}-documents") as scratch:
            scratch.write_bytes(finished.content)

    def parts(self) -> list[Path]:
        """Returns the finished parts in order, up to the first that is missing."""
        by_number = {int(found[1]): path for path in self.path.iterdir() if (found := PART_FILE.fullmatch(path.name))}
        count = next(number for number in range(len(by_number) + 1) if number not in by_number)
        return [by_number[number] for number in range(count)]

    def finish(self, style: str) -> None:
        parts = [path for path in self.parts() if not path.name.endswith("-of-0-documents")]
        with replacing(self.path / "joined") as scratch:
            TABLE_FORMATS[style].join(parts, scratch)
        (self.path / "joined").replace(self.out)
        self.clear()

    def clear(self) -> None:
        self.description.unlink(missing_ok=True)  # first, so that no job with missing parts is left to resume
        for path in self.path.iterdir():
            if path.match(SCRATCH_PATTERN):
                shutil.rmtree(path, ignore_errors=True)
            elif _is_own(path) and path.name != ".lock":
                path.unlink()


def _is_own(path: Path) -> bool:
    is_named = path.name in ("job.json", "joined", ".lock")
    return is_named or path.match(SCRATCH_PATTERN) or PART_FILE.fullmatch(path.name) is not None


def run_job(
    tagger: Predictor,
    sources: Sequence[Source],
    style: str,
    out: Path,
    min_confidence: float,
    resume: bool,
    world: World,
) -> None:
    for source in sources:
        check_spares_input(source, [out])
    files = list(map(_files_of, sources))
    can_resume = None not in files
    if not can_resume and (resume or (world.size > 1 and any(source.path == STANDARD_INPUT for source in sources))):
        raise UserError("--resume and torchrun need an input that is on disk; save it to a file first")

    folder = JobFolder(out)
    started = time.monotonic()
    with ExitStack() as held_locks:
        job = world.on_rank_zero(_describe, tagger, sources, files, style, min_confidence, folder)
        world.on_rank_zero(held_locks.enter_context, folder.lock())
        done, documents = world.on_rank_zero(folder.begin, job, resume)
        try:
            parts = (part for source in sources for part in stream_parts(source, in_small_parts=True))
            finished = _tag_parts(tagger, islice(parts, done, None), style, out, min_confidence, world)
            for number, part in enumerate(_with_progress(finished, documents, world), done):
                world.on_rank_zero(folder.add, number, part)
            world.on_rank_zero(folder.finish, style)
        except (KeyboardInterrupt, UserError):
            is_worth_keeping = can_resume and (resume or time.monotonic() - started > SECONDS_WORTH_KEEPING)
            if is_worth_keeping:
                note(f"the finished documents are kept in {folder.path}; with the same input, --resume goes on")
            elif world.is_rank_zero and world.size == 1:  # under torchrun, another rank may have been killed
                folder.clear()
            raise


def _tag_parts(
    tagger: Predictor, parts: Iterator[Part], style: str, out: Path, min_confidence: float, world: World
) -> Iterator[Finished]:
    """Yields the finished parts in order, on every rank. Each rank reads and tags only its own part of a round."""

    def tag(read: Part) -> Finished:
        part = read()
        check_not_an_input(out, map(Path, part.hashes))
        documents = list(tagger.annotate(part.documents, min_confidence))
        for document in documents:
            relabel(document, part.source)
        content = TABLE_FORMATS[style].render(documents, part.arrow_schema)
        return Finished(replace(part, documents=[]), len(documents), content)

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
    note(f"tagged {counted(documents, 'document')}" if documents else "warning: found nothing to tag")


def _files_of(source: Source) -> list[Path] | None:
    """Returns the files of a source, or None if it could not be read a second time with the same result."""
    path = None if source.path == STANDARD_INPUT else locate(with_split(source))
    if path is None or not (path.is_dir() or path.is_file()):
        return None
    return sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]


def _describe(
    tagger: Predictor,
    sources: Sequence[Source],
    files: list[list[Path] | None],
    style: str,
    min_confidence: float,
    folder: JobFolder,
) -> dict[str, Any]:
    """Returns all that decides the output. A resumed job must agree in each."""
    inputs = [path for paths in files for path in paths or () if folder.path not in path.resolve().parents]
    options = [schema.changed_fields(replace(source, path="")) for source in sources]
    return {
        "format": FORMAT,
        "input": _digest(inputs),
        "model": _model_digest(tagger.loaded_from),
        "options": [style, min_confidence, tagger.settings.decoding, tagger.labels, options],
    }


def _model_digest(files: CheckpointFiles) -> str | None:
    if not files.folder:
        return files.revision
    shards = files.folder.glob("*model*-of-*")
    return _digest([*filter(None, map(files.find, MODEL_FILES)), *sorted(shards)])


def _digest(paths: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
        digest.update(os.fsencode(path.name) if len(paths) > 1 else b"")  # in a folder, a file's name is its id
    return digest.hexdigest()
