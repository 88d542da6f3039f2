"""Read the input of a prediction a piece at a time. Plain text, JSON Lines and tables of texts are never held whole."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import cast

from ner.data.corpora import apply_options, default_name, locate, read_corpus, with_split
from ner.data.formats import check_format_option, choose_format, read_file, remark_on_unused_options
from ner.data.formats.brat import is_half_of_a_pair
from ner.data.formats.common.file import InputFile
from ner.data.formats.common.tables import read_whole_rows
from ner.data.formats.json_records import parse_values
from ner.data.formats.plain_text import read_lines
from ner.data.paths import folder_entries, read_path
from ner.data.source import Corpus, Source
from ner.data.textfile import (
    GZIP_SIGNATURE,
    MAX_LINE,
    check_encoding,
    check_size,
    damaged_gzip,
    describe_guess,
    detect_encoding,
    line_too_long,
    split_lines,
    undecodable,
)
from ner.messages import counted, warn
from ner.serving.table_parts import PART_CHARACTERS, PART_ROWS, CsvLayout, ReadPart, parquet_parts
from ner.text.document import Document

Part = Callable[[], Corpus]

CHUNK_BYTES = 2**17
PART_WORDS = 5000
SMALLEST_CUT_CHUNK = 2**12  # bytes; pipes and files hand over at least this much at a time
STANDARD_INPUT = "-"


def stream_corpus(source: Source) -> Iterator[Corpus]:
    """Yield successive parts of a source, labelled or not. The path `-` is standard input."""
    return (read() for read in stream_parts(source))


def stream_parts(source: Source, in_small_parts: bool = False) -> Iterator[Part]:
    """Yield a function that reads each part, so that a part that is not wanted costs little.

    A file on disk always gives the same parts. `in_small_parts` divides even one that has to be read whole.
    """
    corpus, path = open_source(source)
    source = corpus.source
    parts: Iterable[Part | Corpus]
    if source.path == STANDARD_INPUT:
        parts = stream_file(standard_input(), None, corpus)
    elif path is None or source.split or source.sample or is_half_of_a_pair(path):
        parts = [read_corpus(source, labelled=False)]
    elif not path.is_dir():
        parts = stream_path(path, corpus)
    elif shards := parquet_shards(path):
        parts = (part for shard in shards for part in stream_path(shard, replace(corpus, where=str(shard))))
    elif text_files := plain_text_files(path, source):
        parts = stream_text_files(text_files, path, corpus)
    else:
        parts = [read_corpus(source, labelled=False)]
    for part in parts:
        if isinstance(part, Corpus):
            yield from (partial(replace, piece) for piece in (divided(part) if in_small_parts else [part]))
        else:
            yield part


def divided(corpus: Corpus) -> Iterator[Corpus]:
    """Divide a corpus that has been read. What was noticed in it goes with the first part."""
    part = replace(corpus, documents=[])
    words = 0
    for document in corpus.documents:
        if words >= PART_WORDS:
            yield part
            part = replace(new_part(corpus), arrow_schema=corpus.arrow_schema)
            words = 0
        part.documents.append(document)
        words += document.word_count + 1
    yield part


def deferred(corpus: Corpus, read: ReadPart, first: Corpus | None = None) -> Part:
    """Return a function that reads one part. What is known of the whole file goes with the `first` part."""
    part = first or new_part(corpus)
    return lambda: finished(part, read(part))


def stream_path(path: Path, corpus: Corpus) -> Iterator[Part | Corpus]:
    with path.open("rb") as file:
        is_parquet = path.is_file() and InputFile(file.peek(CHUNK_BYTES), corpus).is_parquet
        if is_parquet and (parts := parquet_parts(path, corpus)):
            first = new_part(corpus)
            first.how["format"] = "Parquet"
            first.hashes[str(path)] = ""
            remark_on_unused_options("parquet", first)
            yield from (deferred(corpus, read, None if number else first) for number, read in enumerate(parts))
        else:
            yield from stream_file(file, path, corpus)


def parquet_shards(folder: Path) -> list[Path]:
    """List a folder that holds nothing but the Parquet files of one table. Spark's marks start with `_`."""
    entries = [path for path in folder_entries(folder) if not path.name.startswith("_")]
    return entries if all(path.suffix == ".parquet" and path.is_file() for path in entries) else []


def stream_text_files(files: list[Path], root: Path, corpus: Corpus) -> Iterator[Part]:
    def read(some: list[Path], part: Corpus) -> list[Document]:
        part.source = replace(corpus.source, format="text")
        return [document for path in some for document in read_path(path, part, None, root)]

    some: list[Path] = []
    size = 0
    for path in files:
        some.append(path)
        size += path.stat().st_size
        if size >= PART_CHARACTERS or len(some) >= PART_ROWS or path is files[-1]:
            yield deferred(corpus, partial(read, some))
            some = []
            size = 0


def stream_articles(source: Source) -> Iterator[Corpus]:
    """Do what `stream_corpus` does, except that a file of plain text is one document, and not one for each line."""
    corpus, path = open_source(source)
    if source.path == STANDARD_INPUT:
        data = read_whole(chunks_of(standard_input(), corpus.where), corpus.where)
        yield finished(corpus, read_file(InputFile(data, corpus, document_id=corpus.where), corpus))
    elif path and path.is_file() and not corpus.source.split:
        yield finished(corpus, read_file(InputFile.load(path, corpus, document_id=source.path), corpus))
    else:
        yield from stream_corpus(source)


def open_source(source: Source) -> tuple[Corpus, Path | None]:
    """Make an empty corpus for a source, and find the source on disk if it is there."""
    source = with_split(source)
    check_format_option(source)
    if source.path == STANDARD_INPUT:
        return Corpus(source, default_name(source), "standard input", labelled=False), None
    path = locate(source)
    return Corpus(source, default_name(source), str(path or source.path), labelled=False), path


def standard_input() -> io.BufferedReader:
    return cast(io.BufferedReader, sys.stdin.buffer)


def new_part(corpus: Corpus) -> Corpus:
    return Corpus(corpus.source, corpus.name, corpus.where, labelled=False)


def finished(part: Corpus, documents: list[Document]) -> Corpus:
    part.documents = documents
    apply_options(part)
    return part


def plain_text_files(folder: Path, source: Source) -> list[Path]:
    """List the .txt files in and below a folder, unless it is a corpus: annotated for brat, or divided into splits."""

    def walk(path: Path) -> list[Path]:
        return [file for entry in folder_entries(path) for file in walk(entry)] if path.is_dir() else [path]

    files = walk(folder)
    texts = [file for file in files if file.name.lower().endswith((".txt", ".txt.gz"))]
    is_brat = any(file.suffix == ".ann" for file in files)
    is_in_splits = all(file.stem in ("train", "dev", "test") for file in texts)
    if source.format != "text" and (source.format or is_brat or is_in_splits):
        return []
    if texts and (others := sorted(set(files) - set(texts))):
        left_out = f"{counted(len(others), 'other')}, such as {others[0].name!r}"
        warn(f"{folder}: only .txt files are tagged; left out {left_out}")
    return texts


def chunks_of(file: io.BufferedReader, where: str) -> Iterator[bytes]:
    """Yield whatever has arrived, decompressed, so that a line that is typed or piped in is answered at once."""
    read = file.read if file.seekable() else file.read1
    if file.peek(2).startswith(GZIP_SIGNATURE):
        read = gzip.GzipFile(fileobj=file).read
    try:
        while chunk := read(CHUNK_BYTES):
            yield chunk
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise damaged_gzip(where, error) from error


def read_whole(chunks: Iterator[bytes], where: str) -> bytes:
    data = bytearray()
    for chunk in chunks:
        data += chunk
        check_size(len(data), where)
    return bytes(data)


def stream_file(file: io.BufferedReader, path: Path | None, corpus: Corpus) -> Iterator[Part | Corpus]:
    """Judge the format from the file's start, and then read it by runs of lines if that format allows."""
    chunks = chunks_of(file, corpus.where)
    head = b""
    for chunk in chunks:
        head += chunk
        if b"\n" in head or len(head) >= CHUNK_BYTES:
            break
    chunks = chain([head], chunks)
    encoding = corpus.source.encoding or detect_encoding(head, is_whole=ends_cleanly(head))
    check_encoding(encoding, corpus.where)

    first = new_part(corpus)
    start = start_of(head, encoding, path, first)
    name = choose_format(start, start.corpus) if start else None
    is_json_lines = (
        start and name == "json" and start.text.lstrip().startswith("{") and "}\n{" in start.text.replace("\r", "")
    )
    is_long_table = start and name == "table" and len(head) >= CHUNK_BYTES
    runs = whole_lines(chunks, encoding, corpus)
    if name == "text" or is_json_lines:
        parts = parts_of_lines(runs, read_json_lines if is_json_lines else read_text_lines)
    elif start and is_long_table and (layout := CsvLayout(start, start.corpus)).is_streamable:
        first = replace(start.corpus, source=corpus.source)
        first.how["format"] = "table"
        parts = layout.parts(line for _, text in runs for line in text.removesuffix("\n").split("\n"))
    else:
        yield finished(corpus, read_file(InputFile(read_whole(chunks, corpus.where), corpus, path), corpus))
        return
    remark_on_unused_options(str(name), first)
    yield from (deferred(corpus, read, None if number else first) for number, read in enumerate(parts))


def start_of(head: bytes, encoding: str, path: Path | None, corpus: Corpus) -> InputFile | None:
    """Return the start of a text file as a file of its own, with a corpus of its own to try the readers on."""
    start = head.decode(encoding, "ignore").removeprefix("\ufeff")
    if "\0" in start or InputFile(head, corpus).is_binary:
        return None
    trial = new_part(corpus)
    trial.source = replace(corpus.source, encoding="utf-8")
    return InputFile(start.encode(errors="replace"), trial, path)


def parts_of_lines(
    runs: Iterable[tuple[int, str]], read: Callable[[str, int, Corpus], list[Document]]
) -> Iterator[ReadPart]:
    for lines_before, text in runs:
        while text:
            cut = text.find("\n", PART_CHARACTERS) + 1 or len(text)
            yield partial(read, text[:cut], lines_before)
            lines_before += text.count("\n", 0, cut)
            text = text[cut:]


def read_text_lines(text: str, lines_before: int, part: Corpus) -> list[Document]:
    return read_lines(split_lines(text, part.where), part, lines_before)


def read_json_lines(text: str, lines_before: int, part: Corpus) -> list[Document]:
    return read_whole_rows(parse_values(text, part, lines_before), part)


def whole_lines(chunks: Iterator[bytes], encoding: str, corpus: Corpus) -> Iterator[tuple[int, str]]:
    """Yield runs of complete lines, each after the number of lines before it."""
    decoder = line_decoder(encoding)
    is_settled = bool(corpus.source.encoding) or encoding.startswith(("utf-16", "utf-32"))
    rest = ""
    count = 0
    for chunk in chain(filter(None, chunks), [b""]):
        if not is_settled and not chunk.isascii():  # ASCII says nothing of what the rest is
            is_settled = True
            encoding = detect_encoding(chunk, is_whole=ends_cleanly(chunk))
            if not encoding.startswith("utf"):
                warn(f"{corpus.where}: not Unicode, so {describe_guess(chunk.decode(encoding, 'replace'), encoding)}")
                decoder = line_decoder(encoding)
        try:
            rest += decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            raise undecodable(chunk, error, corpus.where, encoding, count) from error
        cut = rest.rfind("\n") + 1 if chunk else len(rest)
        if len(rest) - cut > MAX_LINE:
            raise line_too_long(corpus.where, count + rest.count("\n") + 1)
        if cut:
            yield count, rest[:cut] if count else rest[:cut].removeprefix("\ufeff")
            count += rest.count("\n")
            rest = rest[cut:]


def ends_cleanly(chunk: bytes) -> bool:
    """Say whether a chunk cannot stop within a character: it ends a line, or is too short to have been cut off."""
    return chunk.endswith(b"\n") or len(chunk) < SMALLEST_CUT_CHUNK


def line_decoder(encoding: str) -> io.IncrementalNewlineDecoder:
    return io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
