"""Output that has rows of its own in place of tagged documents, and its writers for when it is no batch job."""

import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ner.data.source import Corpus
from ner.data.to_record import finite
from ner.messages import counted, note
from ner.report.escaping import for_terminal
from ner.serving.table_writers import Columns, Row, writing
from ner.storage import as_json_line, replacing_folder


class Rows(NamedTuple):
    name: str  # the value of `--to`
    columns: Columns  # beside those of the input
    of: Callable[[Corpus], list[Row]]  # tags a part of the input


def write_lines(rows: Rows, parts: Iterable[Corpus], as_text: bool, unit: str | None, out: Path | None) -> None:
    """Writes JSON Lines to `out` or to standard output. With `as_text`, a document that is in no table stays a text."""
    blocks = _blocks(rows, parts, as_text, "\n\n" if unit == "paragraphs" else "\n")
    if out:
        with writing(out) as scratch, scratch.open("wb") as file:
            file.writelines(block.encode(errors="backslashreplace") for block in blocks)
        return
    for block in blocks:
        print(for_terminal(block) if sys.stdout.isatty() else block, end="", flush=True)


def _blocks(rows: Rows, parts: Iterable[Corpus], as_text: bool, ending: str) -> Iterator[str]:
    for part in parts:
        if as_text and not _is_of_a_table(part):
            yield "".join(row["text"].removesuffix("\n") + ending for row in rows.of(part))
        else:
            yield "".join(as_json_line(finite(row)) + "\n" for row in rows.of(part))


def write_folder(rows: Rows, parts: Iterable[Corpus], out: Path) -> None:
    """Writes each row's text to a file. The files are numbered, since the name of the original may be a person's."""
    number = 0
    with replacing_folder(out) as scratch:
        for part in parts:
            if _is_of_a_table(part):
                raise part.error(0, "this is a table, so --out should end in .csv, .tsv, .jsonl or .parquet")
            for row in rows.of(part):
                number += 1
                (scratch / f"{number:06}.txt").write_bytes(row["text"].encode(errors="backslashreplace"))
    note(f"wrote {counted(number, 'document')} to {out}, numbered in the order of the input")


def _is_of_a_table(part: Corpus) -> bool:
    return any(document.row is not None for document in part.documents)
