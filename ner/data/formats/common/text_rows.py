"""Read a table of texts to be tagged: a row is a document, one column is its text, and the others are left alone."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from ner.data.formats.common.cells import parse_labels
from ner.data.formats.common.evidence import Evidence, cannot_be_prose, tag_evidence
from ner.data.formats.common.names import SPAN_KEYS, TAG_KEYS, WORD_COLUMNS, plain_name
from ner.data.formats.common.spans import Record, parts_of, whole_number
from ner.data.source import Corpus, Fault, Source, option
from ner.text.document import Document, Span
from ner.text.letters import CHARACTERS_PER_WORD, UNSPACED_CHARACTER
from ner.text.splitter import split_text

Numbered = tuple[int, Any]  # a row after its line: a dict of cells, any other value of JSON, or a Fault
Columns = dict[str, list[Any]]  # the cells that are not blank, by the column's name

SAMPLE_ROWS = 1000
SAMPLE_CHARACTERS = 2000  # of a cell
TEXT_NAMES = ("text", "sentence", "content", "body", "abstract", "comment", "review", "message", "full_text")
WORD_LIST_NAMES = (*WORD_COLUMNS, "tokenized_text", "text", "sentence", "sentences", "sents")
PROSE_WORDS = 1.5  # a cell of prose has more than this on average, and an id, a date or a file's name has fewer
WORD = re.compile(r"[^\W\d_]\S*")
ITEM = re.compile(r"""[^\s,'"\[\]]+""")  # of a list, however it is written


class RowReader:
    """Reads the tables of one input. The text column of the first serves for the later ones."""

    def __init__(self) -> None:
        self.column: str | None = None
        self.passed_over: set[str] = set()

    def read(self, rows: Iterable[Numbered], corpus: Corpus) -> Iterator[Document] | None:
        """Return a document for each row, not yet split into words, or None if the rows are a corpus of words."""
        rows = ((line, {"text": row} if isinstance(row, str | None) else row) for line, row in rows)
        sample = list(islice(rows, 1))
        if not sample:
            return iter(())
        if not is_only_a_text(sample[0][1], corpus.source):  # a pipe would otherwise be kept waiting for no reason
            sample += islice(rows, SAMPLE_ROWS - 1)
        columns: Columns = {}
        for _, row in sample:
            for name, cell in row.items() if isinstance(row, dict) else ():
                columns.setdefault(name, []).extend(() if cell is None or cell == "" else [cell])
        # Spark leaves a null out of JSON, so one file of a table may lack the column altogether.
        if self.column not in columns and not (columns and self.passed_over.issuperset(columns)):
            self.column = choose_text_column(columns, corpus, is_whole=len(sample) < SAMPLE_ROWS)
            self.passed_over = set(columns) - {self.column} if self.column else set()
        if self.column is None:
            check_lists_hold_words(columns, corpus)
            return None
        corpus.settle(text_column=self.column)
        corpus.how["records"] = f"text in {self.column!r}"
        return to_documents(chain(sample, rows), self.column, corpus)


def read_texts(rows: Iterable[Numbered], corpus: Corpus) -> list[Document] | None:
    """Read a whole table as prediction does. Return None if labels are wanted, or if it is a corpus of words."""
    noticed_before = len(corpus.oddities)
    documents = None if corpus.labelled else RowReader().read(rows, corpus)
    if documents is None:
        del corpus.oddities[noticed_before:]
        return None
    return list(map(split_document, documents))


def check_lists_hold_words(columns: Columns, corpus: Corpus) -> None:
    """Refuse lists of sentences or paragraphs, each of which would be read as one word."""
    for name in columns if columns.keys().isdisjoint(WORD_COLUMNS) else ():
        items = [item for cell in columns[name] if isinstance(cell, list) for item in cell]
        if name in (*WORD_LIST_NAMES, corpus.source.text_column) and are_texts(items):
            raise corpus.error(0, f"{name!r} holds lists of texts; join each list, or give each text a row of its own")


def are_texts(items: list[Any]) -> bool:
    return 2 * sum(isinstance(item, str) and item.count(" ") > 1 for item in items) > len(items)


def is_only_a_text(row: Any, source: Source) -> bool:
    """Say whether a row shows by itself that its table is no corpus, and which column is the text."""
    if not isinstance(row, dict) or not isinstance(row.get("text"), str) or source.text_column not in (None, "text"):
        return False
    return count_words(row["text"]) > 2 and {*WORD_COLUMNS, *TAG_KEYS}.isdisjoint(map(plain_name, row))


def count_words(cell: Any) -> float:
    if isinstance(cell, list):
        return sum(map(count_words, cell[:SAMPLE_CHARACTERS]))
    start = cell[:SAMPLE_CHARACTERS] if isinstance(cell, str) else ""
    return max(len(WORD.findall(start)), len(UNSPACED_CHARACTER.findall(start)) / CHARACTERS_PER_WORD)


def choose_text_column(columns: Columns, corpus: Corpus, is_whole: bool) -> str | None:
    """Choose the column that the option names, or the one called text, or else the one with the most words."""
    source = corpus.source
    is_nested = any(isinstance(cell, list | dict) for cells in columns.values() for cell in cells[:1])
    if source.text_column:
        name = find_column(source.text_column, columns)
        if name is None and not is_nested:
            found = ", ".join(map(repr, columns))
            raise corpus.error(0, f"there is no column {source.text_column!r}; found {found}")
        return None if name is None or holds_lists(columns[name]) else name

    flat = {name: cells for name, cells in columns.items() if not holds_lists(cells)}
    words = {name: sum(map(count_words, cells)) for name, cells in flat.items()}
    prose = [name for name in flat if words[name] > PROSE_WORDS * len(flat[name])]
    has_options = source.word_column or source.tag_column or source.sentence_column
    if has_options or not columns or is_a_corpus(columns, max(map(words.__getitem__, prose), default=0)):
        return None
    if name := find_column("text", flat):
        return name
    named = [name for name in flat if plain_name(name) in TEXT_NAMES]
    if is_nested and not (prose or named):
        return None  # an annotation tool's export, with the text further in
    if not is_whole and (blank := [name for name in named if not flat[name]]):
        problem = f"{blank[0]!r} is blank in the first {SAMPLE_ROWS:,} rows, so the column of text is not known"
        raise corpus.error(0, f"{problem}; name it with {option('text_column')}")
    candidates = prose or named or [name for name in flat if words[name] or not flat[name]]
    if not candidates:
        found = ", ".join(map(repr, columns))
        raise corpus.error(0, f"found no text among {found}; name its column with {option('text_column')}")
    name = max(candidates, key=lambda name: words[name] * (2 if name in named else 1))
    if len(candidates) > 1:
        corpus.note_choice(f"took the text from {name!r}; choose with {option('text_column')}")
    return name


def find_column(wanted: str, columns: Columns) -> str | None:
    """Find a column by its name, in any letter case, or by its number from 1."""
    names = list(columns)
    if wanted in names:
        return wanted
    if re.fullmatch(r"-?[1-9]\d{0,5}", wanted) and abs(number := int(wanted)) <= len(names):
        return names[number - 1 if number > 0 else number]
    return next((name for name in names if plain_name(name) == plain_name(wanted)), None)


def holds_lists(cells: list[Any]) -> bool:
    """Say whether most of a column's cells are lists or objects, or lists as a CSV file holds them."""
    nested = (isinstance(cell, list | dict) or str(cell).startswith(("['", '["', "[[", "[{", '{"')) for cell in cells)
    return 2 * sum(nested) > len(cells)


def is_a_corpus(columns: Columns, words_of_prose: float) -> bool:
    """Say whether rows come divided into words, a word or a list of them in each, or have a tag for each word."""
    names = {plain_name(name): cells for name, cells in columns.items() if cells}
    for words in (names[name] for name in WORD_LIST_NAMES if name in names and holds_lists(names[name])):
        lengths = [len(cell) if isinstance(cell, list) else -1 for cell in words]
        tag_lists = ([cell for cell in names[name] if isinstance(cell, list)] for name in TAG_KEYS if name in names)
        has_tags = any(list(map(len, lists)) == lengths for lists in tag_lists)
        if has_tags or sum(map(count_words, words)) > 2 * words_of_prose:
            return True

    has_word_column = not names.keys().isdisjoint(WORD_COLUMNS)
    for name, cells in names.items():
        tags = Counter(tag for cell in cells for tag in ITEM.findall(str(cell)[:SAMPLE_CHARACTERS]))
        is_one_a_row = tags.total() <= len(cells)
        if tag_evidence(tags) == Evidence.PREFIXED_TAGS and cannot_be_prose(tags, rows_without_prefixes=1):
            if (has_word_column or not words_of_prose) if is_one_a_row else tags["O"]:
                return True
        elif name in TAG_KEYS and is_one_a_row and not words_of_prose and cannot_be_prose(tags, 1):
            return True
    has_text = any(any(map(count_words, names.get(name, []))) for name in TEXT_NAMES if name != "sentence")
    return has_word_column and not (words_of_prose or has_text)


def to_documents(rows: Iterable[Numbered], column: str, corpus: Corpus) -> Iterator[Document]:
    origin = f"{corpus.where}, {corpus.unit}"
    for line, row in rows:
        if not isinstance(row, dict):
            expected = f'expected a record such as {{"text": ...}}, not {str(row)[:60]!r}'
            corpus.skip_row(line, row.problem if isinstance(row, Fault) else expected)
            continue
        text = row.get(column)
        if isinstance(text, bytes):  # older writers of Parquet do not mark their strings
            text = text.decode(errors="replace")
        if isinstance(text, list | dict):
            corpus.skip_row(line, f"{column!r} should be a text, not {str(text)[:60]!r}")
            continue
        if text is None or text != text:  # only a NaN differs from itself
            corpus.remark(f"row with no text under {column!r}", line)
            text = ""
        fields = {name: cell for name, cell in row.items() if name != column}
        yield Document([], str(text), fields=fields, line=line, origin=origin, row=row)


def split_document(document: Document) -> Document:
    """Divide a document into sentences and words, unless it came divided."""
    if document.sentences or not document.text:
        return document
    return replace(document, sentences=split_text(document.text).sentences, entities=given_spans(document))


def given_spans(document: Document) -> list[Span]:
    """Find the spans that a row has already. They only show that somebody has labelled it."""
    spans = []
    for cell in filter(None, map(document.fields.get, SPAN_KEYS)):
        items = parse_labels(cell, Record(document.line, {})) if isinstance(cell, str) else cell
        for start, end, label, _ in map(parts_of, items if isinstance(items, list) else ()):
            start, end = whole_number(start), whole_number(end)
            if label and start is not None and end and 0 <= start < end <= len(document.text or ""):
                spans.append(Span(start, end, str(label)))
    return sorted(spans)
