"""One file's content, as the readers are given it."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ner.data.source import Corpus
from ner.data.textfile import decode, read_bytes, split_lines, unify_line_ends

ZIP_SIGNATURE = b"PK\x03\x04"
PARQUET_SIGNATURE = b"PAR1"
# A format is judged from the start of a file alone.
HEAD_CHARACTERS = 200_000
HEAD_LINES = 2000


def suffix_of(path: Path | None) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix if path else ""


@dataclass
class InputFile:
    """A file's bytes, which are decoded when a reader first asks for text."""

    data: bytes
    corpus: Corpus  # gives the `encoding` option, and hears which encoding was used
    path: Path | None = None  # None for standard input
    split: str | None = None  # the one that is wanted, if the file holds several
    document_id: str | None = None  # makes a file of plain text one document, and not one for each line

    @classmethod
    def load(cls, path: Path, corpus: Corpus, split: str | None = None, document_id: str | None = None) -> "InputFile":
        """Read a file from disk, record its digest, and make it the one that the corpus's messages name."""
        data = read_bytes(path)
        corpus.where = str(path)
        corpus.hashes[str(path)] = hashlib.sha256(data).hexdigest()
        return cls(data, corpus, path, split, document_id)

    @property
    def suffix(self) -> str:
        return suffix_of(self.path)

    @property
    def is_binary(self) -> bool:
        return self.data.startswith((ZIP_SIGNATURE, PARQUET_SIGNATURE)) and b"\0" in self.data

    @property
    def is_parquet(self) -> bool:
        return self.is_binary and self.data.startswith(PARQUET_SIGNATURE)

    @cached_property
    def text(self) -> str:
        corpus = self.corpus
        decoded = decode(
            self.data, corpus.where, corpus.source.encoding, lambda guess: corpus.remark("not Unicode", 0, guess)
        )
        corpus.how["encoding"] = decoded.encoding
        corpus.settle(encoding=decoded.encoding)
        return decoded.text

    @cached_property
    def head(self) -> list[str]:
        """The first lines."""
        return unify_line_ends(self.text[:HEAD_CHARACTERS]).split("\n")[:HEAD_LINES]

    @property
    def first_line(self) -> str:
        """The first line that is not blank."""
        return next((line for line in self.head if line.strip()), "")

    def lines(self) -> list[str]:
        return split_lines(self.text, self.corpus.where)
