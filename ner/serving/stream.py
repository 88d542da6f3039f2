"""Reads the input of a prediction a part at a time. Texts and tables of texts are never held whole."""

import io
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, tee
from pathlib import Path
from typing import Any, cast
from urllib.parse import unquote

from ner.data.corpora import apply_options, default_name, locate, read_corpus, with_split
from ner.data.formats import arrow, check_format_option, choose_format, read_file, remark_on_unused_options, xlsx
from ner.data.formats.brat import is_half_of_a_pair
from ner.data.formats.common.file import HEAD_CHARACTERS, InputFile, suffix_of
from ner.data.formats.common.text_header import sheet_rows, under_header
from ner.data.formats.common.text_rows import Numbered, RowReader, split_document
from ner.data.formats.delimited import find_delimiter
from ner.data.paths import find_splits, folder_entries
from ner.data.rows import stream_records
from ner.data.selection import take_sample
from ner.data.source import Corpus, Source, pick_splits
from ner.data.textfile import GZIP_SIGNATURE, Lines, decode_chunks, join_chunks, read_chunks
from ner.data.to_record import set_aside
from ner.messages import counted, warn
from ner.serving import table_readers
from ner.serving.redacted import without_leaks
from ner.serving.texts import DOCUMENT_SUFFIXES, is_one_document, message_text, split_by_lines, text_documents
from ner.text.document import Document

Batches = Iterator[list[Document]]

PART_CHARACTERS = 2**15
PART_ROWS = 512  # at most
STANDARD_INPUT = "-"
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# These keep deleted and outdated rows in their Parquet files, and only their own logs tell which.
TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


def stream_corpus(*sources: Source, unit: str | None = None, redacts: bool = False) -> Iterator[Corpus]:
    """Yields successive parts of the sources, ready to be tagged. `unit` is the value of `--documents`."""
    return map(split_part, stream_parts(sources, unit, redacts))


def split_part(part: Corpus) -> Corpus:
    return replace(part, documents=list(map(split_document, part.documents)))


def stream_parts(sources: Sequence[Source], unit: str | None, redacts: bool = False) -> Iterator[Corpus]:
    """Yields parts whose raw texts are not yet split into words, so that a part that is not wanted costs little.

    Each part has what was noticed since the one before. The path `-` is standard input.
    """
    parts = _read_parts(sources, unit, redacts)
    return without_leaks(parts) if redacts else parts


def _read_parts(sources: Sequence[Source], unit: str | None, redacts: bool) -> Iterator[Corpus]:
    rows = RowReader()
    for source in map(with_split, sources):
        check_format_option(source)
        corpus = Corpus(replace(source, sample=None), default_name(source), source.path, labelled=False)
        reader = SourceReader(corpus, rows, unit, names_files=len(sources) > 1, redacts=redacts)
        batches = reader.read()
        if source.sample is not None:
            documents = [split_document(document) for batch in batches for document in batch]
            batches = iter([take_sample(replace(reader.corpus, documents=documents), source.sample)])
        for batch in chain(batches, [[]]):
            corpus = reader.corpus
            if batch or corpus.oddities or corpus.hashes:
                yield replace(corpus, documents=batch)
            corpus.how, corpus.oddities, corpus.hashes, corpus.skipped_rows = {}, [], {}, 0


def in_batches(documents: Iterable[Document], lines: Lines | None = None) -> Batches:
    """Gathers documents into parts. One also ends at the last of the `lines` so far, so that a pipe is answered."""
    batch = []
    size = 0
    for document in documents:
        batch.append(document)
        size += len(document.text) if document.text else 6 * document.word_count
        if size >= PART_CHARACTERS or len(batch) >= PART_ROWS or (lines and document.line == lines.arrived):
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


class SourceReader:
    """Reads one source in batches of documents, and tells its corpus what it finds."""

    def __init__(self, corpus: Corpus, rows: RowReader, unit: str | None, names_files: bool, redacts: bool) -> None:
        self.corpus = corpus
        self.rows = rows
        self.unit = unit
        self.names_files = names_files  # whether each record gets the field `file`
        self.redacts = redacts  # then no record names its file, and a text file is one document

    def read(self) -> Batches:
        source = self.corpus.source
        if source.path == STANDARD_INPUT:
            self.corpus.where = "standard input"
            return self.read_stream(cast(io.BufferedReader, sys.stdin.buffer), None, self.corpus.where)
        path = locate(source)
        if path and path.is_dir():
            return self.read_folder(path)
        if path is None or source.split or is_half_of_a_pair(path):
            return self.read_as_corpus()
        return self.with_cells(self.read_file(path, source.path), {"file": source.path} if self.names_files else {})

    def read_as_corpus(self) -> Batches:
        self.corpus = read_corpus(self.corpus.source, labelled=False)
        yield self.corpus.documents

    def read_folder(self, folder: Path) -> Batches:
        corpus = self.corpus
        corpus.where = str(folder)
        for log, kind in TABLE_LOGS.items():
            if any(folder.rglob(log)) or any(any(parent.glob(log)) for parent in folder.resolve().parents[:2]):
                remedy = "export its current rows to plain Parquet, and tag that"
                raise corpus.error(0, f"this is of a {kind} table, whose files also hold deleted rows; {remedy}")
        entries = folder_entries(folder)
        splits = find_splits([path.name for path in entries], corpus) if corpus.source.split else []
        if splits:
            entries = [folder / name for name in pick_splits(splits, corpus.source.split, corpus)]
        files = [file for path in entries for file in files_in(path)]
        is_brat = corpus.source.format != "text" and any(path.suffix == ".ann" for path in files)
        if is_brat or arrow.is_saved_dataset(folder) or (corpus.source.split and not splits):
            return self.read_as_corpus()

        texts = [path for path in files if suffix_of(path) in (".txt", *DOCUMENT_SUFFIXES)]
        is_data = (
            splits or (folder / "_SUCCESS").exists() or all(path.stem in ("train", "dev", "test") for path in texts)
        )
        if texts and (corpus.source.format == "text" or not (corpus.source.format or is_data)):
            if others := sorted(set(files) - set(texts)):
                left_out = counted(len(others), "other file")
                if not self.redacts:
                    kinds = ", ".join(sorted({suffix_of(path) or path.name for path in others})[:5])
                    left_out += f" ({kinds}), such as {others[0].name!r}"
                warn(f"{folder}: only text, Markdown, HTML and e-mail files are tagged; left out {left_out}")
            # A README is a document like any other here, though it is no part of a data set.
            readmes = filter(Path.is_file, {path.with_name("README.md") for path in texts})
            corpus.source = replace(corpus.source, format="text")
            self.unit = self.unit or "files"
            return in_batches(chain.from_iterable(self.read_files(sorted({*texts, *readmes}), folder)))

        # Spark's own files start with `_`.
        files = [path for path in files if not any(map(is_marker, path.relative_to(folder).parts))]
        if files and all(path.suffix == ".parquet" for path in files):
            corpus.hashes |= dict.fromkeys(map(str, files), "")
            return self.read_parquet(files, folder)
        return self.read_files(files, folder)

    def read_files(self, files: list[Path], folder: Path) -> Batches:
        for path in files:
            name = path.relative_to(folder)
            pairs = (part.split("=", 1) for part in name.parts[:-1] if "=" in part)
            partition = {unquote(key): "" if value == NULL_PARTITION else unquote(value) for key, value in pairs}
            cells = partition | {"file": (path if self.names_files else name).as_posix()}
            document_id = name.as_posix().removesuffix(".gz").removesuffix(".txt")
            yield from self.with_cells(self.read_file(path, document_id), cells)

    def with_cells(self, batches: Batches, cells: dict[str, str]) -> Batches:
        cells = {name: cell for name, cell in cells.items() if name != "file" or not self.redacts}
        for batch in batches:
            for document in batch if cells else ():
                document.fields = set_aside(document.fields, cells) | cells
                document.row = document.row and set_aside(document.row, cells) | cells
            yield batch

    def read_file(self, path: Path, document_id: str) -> Batches:
        self.corpus.where = str(path)
        self.corpus.hashes[str(path)] = ""  # so that it is known for an input, and is not written over
        self.corpus.arrow_schema = None
        with path.open("rb") as file:
            yield from self.read_stream(file, path, document_id)

    def read_parquet(self, files: list[Any], folder: Path | None) -> Batches:
        corpus = self.corpus
        corpus.how["format"] = "Parquet"
        remark_on_unused_options("parquet", corpus)
        return in_batches(stream_records(table_readers.parquet_rows(files, folder, corpus), self.rows, corpus))

    def read_stream(self, file: io.BufferedReader, path: Path | None, document_id: str) -> Batches:
        """Judges the format from the file's start. Only a labelled corpus goes to the readers of training data."""
        corpus = self.corpus
        corpus.unit = "line"
        noticed_before = len(corpus.oddities)
        is_plain_file = file.seekable() and not file.peek(2).startswith(GZIP_SIGNATURE)
        chunks, all_chunks = tee(read_chunks(file, corpus.where))

        def whole() -> InputFile:
            del corpus.oddities[noticed_before:]  # the file is read again from its start
            return InputFile(join_chunks(all_chunks, corpus.where), corpus, path)

        first = next(chunks, b"")
        if InputFile(first, corpus).is_parquet:
            return self.read_parquet([path if path and is_plain_file else io.BytesIO(whole().data)], None)
        if InputFile(first, corpus).is_binary:
            workbook = whole()
            corpus.how["format"] = "xlsx"
            rows = sheet_rows(xlsx.read_rows(workbook, corpus), corpus)
            return self.read_table(rows) or self.read_corpus_file(workbook)
        if suffix_of(path) == ".eml":
            return self.read_text(Lines([message_text(whole().data, corpus)], corpus.where), "files", document_id)

        lines, start = self.open_lines(chain([first] if first else [], chunks), path)
        is_document = start.suffix in DOCUMENT_SUFFIXES
        name = corpus.source.format or ("text" if is_document else choose_format(start, start.corpus))
        if name == "text" and start.suffix == ".tsv" and not corpus.source.format:
            name = "table"
        if name == "text":
            is_whole = is_document or (not self.unit and is_one_document(start.head))
            return self.read_text(lines, "files" if is_whole else "lines", document_id)

        corpus.how["format"] = name
        if name == "json" and table_readers.is_json_lines(start):
            remark_on_unused_options(name, corpus)
            documents = stream_records(table_readers.json_lines_rows(lines, corpus), self.rows, corpus)
            return in_batches(documents, lines)
        if name == "json":
            content = whole()
            return self.read_table(table_readers.json_rows(content, corpus)) or self.read_corpus_file(content)
        if name == "table" and (delimiter := find_delimiter(start, start.corpus, is_table=True) or ",") != " ":
            rows = under_header(table_readers.csv_rows(lines, delimiter, corpus), delimiter, corpus)
            return self.read_table(rows) or self.read_corpus_file(whole())
        return self.read_corpus_file(whole())

    def open_lines(self, chunks: Iterator[bytes], path: Path | None) -> tuple[Lines, InputFile]:
        """Returns a file's lines, and its start as a file of its own to try the readers on."""
        corpus = self.corpus
        decoded = decode_chunks(
            chunks, corpus.where, corpus.source.encoding, lambda guess: corpus.remark("not Unicode", 0, guess)
        )
        pieces = (piece.text for piece in decoded)
        head = ""
        for piece in pieces:
            head += piece
            if "\n" in head or len(head) >= HEAD_CHARACTERS:
                break
        trial = Corpus(replace(corpus.source, encoding="utf-8"), corpus.name, corpus.where, labelled=False)
        start = InputFile(head[:HEAD_CHARACTERS].encode(errors="replace"), trial, path)
        return Lines(chain([head], pieces), corpus.where), start

    def read_text(self, lines: Lines, default_unit: str, document_id: str) -> Batches:
        remark_on_unused_options("text", self.corpus)
        if self.redacts and not self.unit and default_unit == "lines":
            # The lines may be a letter's paragraphs, so a name in one must be hidden in all.
            return in_batches(map(split_by_lines, text_documents(lines, "files", self.corpus)))
        unit = self.unit or default_unit
        documents = text_documents(lines, unit, self.corpus)
        if unit == "files":
            documents = (replace(document, fields={"id": document_id}) for document in documents)
        return in_batches(documents, lines)

    def read_table(self, rows: Iterable[Numbered]) -> Batches | None:
        """Reads a table of texts. It returns None for a corpus, and forgets what it noticed in trying."""
        noticed_before = len(self.corpus.oddities)
        documents = self.rows.read(rows, self.corpus)
        if documents is None:
            del self.corpus.oddities[noticed_before:]
            return None
        remark_on_unused_options(self.corpus.how["format"], self.corpus)
        return in_batches(documents)

    def read_corpus_file(self, file: InputFile) -> Batches:
        self.corpus.documents = read_file(file, self.corpus)
        apply_options(self.corpus)
        yield self.corpus.documents


def files_in(path: Path) -> list[Path]:
    return [file for entry in folder_entries(path) for file in files_in(entry)] if path.is_dir() else [path]


def is_marker(name: str) -> bool:
    return name.startswith("_") and "=" not in name
