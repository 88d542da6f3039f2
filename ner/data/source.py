"""A source of data with its options, and the record of what reading it found."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from ner.messages import UserError
from ner.text.document import Document

# Each split's usual spellings, as a word within a name.
SPLIT_WORDS = {
    "train": re.compile(r"(?<![a-z])(?:train|training)(?![a-z])"),
    "dev": re.compile(r"(?<![a-z])(?:dev|devel|development|valid|validation|val|testa)(?![a-z])"),
    "test": re.compile(r"(?<![a-z])(?:test|testb)(?![a-z])"),
}
SHARD = re.compile(r"\d+-of-\d+")
CUTS_A_WORD = "span that cuts a word"  # a kind of oddity
GUESSED_HEADER = "first row taken for a header"  # a kind of oddity
UNLABELLED = "\0unlabelled"  # the field that marks a text which `ner label` could not label; no file has this key


@dataclass(frozen=True)
class Source:
    """Where data is and how to read it. docs/formats.md explains each option, which `ner.read` takes as a keyword."""

    path: str
    name: str | None = None
    split: str | None = None
    language: str | None = None
    revision: str | None = None
    format: str | None = None  # a key of `ner.data.formats.READERS`
    encoding: str | None = None
    scheme: Literal["io", "strict-iob2"] | None = None
    word_column: str | None = None
    tag_column: str | None = None
    text_column: str | None = None
    sentence_column: str | None = None
    type_key: str | None = None
    sheet: str | None = None
    labels: tuple[str, ...] = ()
    offsets: Literal["0-exclusive", "0-inclusive", "1-exclusive", "1-inclusive", "utf-16"] | None = None
    rename: dict[str, str | None] | None = None
    drop: tuple[str, ...] = ()
    types: tuple[str, ...] = ()
    group: str | None = None
    join: int | None = None
    sample: int | None = None
    part: str | None = None
    seed: int = 0
    skip_bad_rows: bool = False
    approved: bool = False
    noisy: bool = False

    def renamed(self, label: str) -> str | None:
        """Return the name under which a type counts, or None if it is left out."""
        name = (self.rename or {}).get(label, label)
        if label in self.drop or name in self.drop or (self.types and name not in self.types):
            return None
        return name


class NoLabels(UserError):
    """The source can be read, but not as labelled data."""


class Oddity(NamedTuple):
    """Something in a file that the user should hear of. Those of one `kind` are counted together."""

    kind: str
    place: str
    detail: str


class Fault(NamedTuple):
    """Why one row's labels cannot be trusted, and the line that shows it."""

    line: int
    problem: str


@dataclass
class Corpus:
    """A source's documents, with everything that was detected, chosen or noticed while they were read.

    A reader has four ways to speak, from the mildest: `remark`, `ruin`, `skip_row` and raising an `error`.
    """

    source: Source
    name: str
    where: str  # the file being read, for messages
    labelled: bool = True  # whether labels are required
    of_guesses: bool = False  # whether the labels are wanted as a model's predictions, and not as gold
    keeps_unlabelled: bool = False  # whether `UNLABELLED` texts stay, for a scorer to line two files up
    documents: list[Document] = field(default_factory=list)
    how: dict[str, str] = field(default_factory=dict)  # what was detected or chosen
    found: list[dict[str, Any]] = field(default_factory=list)  # the source options as detected, for each file
    oddities: list[Oddity] = field(default_factory=list)
    hashes: dict[str, str] = field(default_factory=dict)  # SHA-256 by file
    splits: list[str] = field(default_factory=list)  # those that the source offers, if it has several
    label_column: str | None = None  # the column or key that the labels came from
    label_columns: list[str] = field(default_factory=list)  # all that could hold labels, in the file's order
    word_units: tuple[str, ...] = ()  # into which training on this corpus alone would divide its words
    skipped_rows: int = 0
    unit: str = "line"  # what the file's line numbers count
    arrow_schema: Any = None  # of a Parquet file, whose types a table that is written from it keeps

    def place(self, line: int) -> str:
        return f"{self.where}, {self.unit} {line}" if line else self.where

    def remark(self, kind: str, line: int, detail: str = "") -> None:
        """Record something that was mended, or left unread, for a warning and for `ner inspect`."""
        self.oddities.append(Oddity(kind, self.place(line), detail))

    def note_choice(self, message: str) -> None:
        """Record a choice that the file left open. The message names the option that settles it."""
        earlier = self.how.get("ambiguity")
        if earlier is None:
            self.how["ambiguity"] = message
        elif message not in earlier:
            self.how["ambiguity"] = f"{earlier}; also, {message}"

    def note_rivals(self, what: str, chosen: str, candidates: Iterable[str], chooser: str = "tag_column") -> None:
        """Record that `what` was taken from one column or key, if there were other candidates."""
        if others := " or ".join(repr(name) for name in candidates if name != chosen):
            self.note_choice(f"took {what} from {chosen!r}, and not {others}; choose with {option(chooser)}")

    def settle(self, **options: str | None) -> None:
        """Record the source options that say how the current file was read."""
        if self.found:
            self.found[-1].update(options)

    def ruin(self, document: Document, fault: Fault) -> None:
        """Mark a document whose text is whole but whose labels cannot be trusted."""
        document.ruined = fault.problem
        document.line = fault.line
        self.remark("ruined row", fault.line, fault.problem)

    def skip_row(self, line: int, problem: str) -> None:
        """Leave out a row whose very text cannot be read. That is an error unless the source allows it."""
        if not self.source.skip_bad_rows:
            raise self.error(line, f"{problem}; mend it, or skip such rows with {option('skip_bad_rows', 'true')}")
        self.skipped_rows += 1
        self.remark("ruined row", line, problem)

    def error(self, line: int, message: str) -> UserError:
        return UserError(f"{self.place(line)}: {message}")

    def no_labels(self, line: int, found: str) -> UserError:
        return NoLabels(f"{self.place(line)}: found {found}")

    def type_counts(self) -> dict[str, int]:
        counts = Counter(span.label for document in self.documents for span in document.spans)
        return dict(sorted(counts.items()))


def with_found_options(source: Source, corpora: Iterable[Corpus]) -> Source:
    """Fill in the options that detection settled alike for every file that was read from a source's path."""
    found = [options for corpus in corpora if corpus.source.path == source.path for options in corpus.found]
    shared = {
        name: value
        for name, value in (found[0] if found else {}).items()
        if getattr(source, name) is None and all(options.get(name) == value for options in found)
    }
    return replace(source, **shared)


def option(name: str, value: str = "...") -> str:
    """Name an option in a message, for readers of the config and of the command line alike."""
    return f"the source option `{name}: {value}` (--{name.replace('_', '-')})"


def flag(name: str, value: str) -> str:
    """Write an option with a value from the user's own data, so that it can be pasted into a shell."""
    separator = "=" if value.startswith("-") else " "
    return f"--{name.replace('_', '-')}{separator}{shlex.quote(value)}"


def standard_split(name: str) -> str | None:
    """Return `train`, `dev` or `test` for their usual spellings, also within a file's name."""
    found = [split for split, pattern in SPLIT_WORDS.items() if pattern.search(name.lower())]
    return found[0] if len(found) == 1 else None


def pick_splits(available: list[str], wanted: str | None, corpus: Corpus) -> list[str]:
    """Pick the `wanted` split, under any usual spelling, from those that a source has. If none is wanted, pick all."""
    corpus.splits = [standard_split(name) or name for name in available]
    if wanted is None:
        picked = available
    elif wanted in available:
        picked = [wanted]
    else:
        picked = [
            name for name in available if standard_split(wanted) and standard_split(name) == standard_split(wanted)
        ]
        are_shards = all(SHARD.search(name) for name in picked)
        if not picked or (len(picked) > 1 and not are_shards):
            problem = f"{'several' if picked else 'no'} {wanted!r} splits among {', '.join(available)}"
            raise corpus.error(0, f"found {problem}; give one of these names with {option('split')}")
    corpus.how["splits"] = ", ".join(picked)
    return picked
