"""WebAnno TSV 3, as INCEpTION exports it. The format is specified in an appendix of INCEpTION's user guide.

    #FORMAT=WebAnno TSV 3.3
    #T_SP=webanno.custom.Entity|value
    #T_RL=webanno.custom.Link|value|BT_webanno.custom.Entity

    #Text=Ada Li left Oslo
    1-1     0-3     Ada     PER[1]  _       _
    1-2     4-6     Li      PER[1]  _       _
    1-3     7-11    left    _       _       _
    1-4     12-16   Oslo    LOC     from    1-1[1_0]

The header lists layers of spans, chains and relations, and each of their features has a column. A number joins the rows
of one span, and bars part the spans that are stacked on one row. A relation stands on its tail, and names its head.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from ner.data.formats.common.file import InputFile
from ner.data.formats.common.names import TYPE_KEYS, plain_name
from ner.data.source import Corpus, Fault
from ner.messages import suggest
from ner.text.document import Document, Relation, Sentence, Span

LAYER = re.compile(r"#T_(SP|CH|RL)=(.*)")
# The address is sentence-token, and then .part for the part of a token at which a span starts or stops.
ROW = re.compile(r"(\d{1,9})-\d{1,9}(\.\d{1,9})?\t(\d{1,12})-(\d{1,12})\t")
STACKED_ITEM = re.compile(r"(?:\\.|[^|\\])+")
NUMBERED = re.compile(r"(.*?)(?:(?<!\\)\[(\d{1,9})(?:_(\d{1,9}))?\])?")
ESCAPE = re.compile(r"\\(.)")
ESCAPED_SPACES = {"t": "\t", "n": "\n", "r": "\r"}
# INCEpTION's built-in layers that hold no entities.
GRAMMAR_LAYER = re.compile(r"\.api\.(?:lexmorph|segmentation|syntax|metadata|pdf|transform)\.")
NO_ANNOTATION = "_"
NO_VALUE = "*"
FIXED_COLUMNS = 3  # the address, the offsets and the token
LONGEST_GAP = 1000  # characters between tokens; a longer one is shortened


class Column(NamedTuple):
    position: int  # among the cells of a row
    kind: str  # SP, CH or RL
    layer: str
    feature: str  # empty for a layer without features

    @property
    def layer_name(self) -> str:
        return self.layer.rpartition(".")[2]

    @property
    def name(self) -> str:
        return f"{self.layer_name}.{self.feature}".rstrip(".")


class Row(NamedTuple):
    line: int
    is_part: bool  # of the token before it
    start: int  # in UTF-16 units
    end: int
    cells: list[str]


class Item(NamedTuple):
    """One of the values in a cell, with the numbers in brackets after it. They are 0 where there are none."""

    value: str
    number: int
    tail_number: int


@dataclass
class SentenceRows:
    rows: list[Row] = field(default_factory=list)
    fault: Fault | None = None


def matches(file: InputFile, corpus: Corpus) -> bool:
    return file.first_line.startswith("#FORMAT=WebAnno TSV 3")


def read(file: InputFile, corpus: Corpus) -> list[Document]:
    corpus.how["format"] = "WebAnno TSV 3"
    columns = parse_header(file.head)
    sentences = parse_rows(file.lines(), FIXED_COLUMNS + len(columns), corpus)
    rows = [row for sentence in sentences for row in sentence.rows]
    types = choose_type_column(columns, rows, corpus)
    if types:
        find_spans_without_a_type(sentences, types)
    relation_columns = choose_relation_columns(columns, types, rows, corpus)

    # A file is one document. A ruined sentence stands alone, so that it can be skipped without the rest.
    documents = []
    for fault, run in groupby(sentences, key=lambda sentence: sentence.fault):
        document = build_document(list(run), types, relation_columns, corpus)
        if file.path:
            document.fields["id"] = file.path.stem
        if fault:
            corpus.ruin(document, fault)
        documents.append(document)
    return documents


def parse_header(lines: list[str]) -> list[Column]:
    columns: list[Column] = []
    for line in lines:
        if found := LAYER.match(line):
            layer, *features = found[2].rstrip("| \t").split("|")
            for feature in features or [""]:
                columns.append(Column(FIXED_COLUMNS + len(columns), found[1], layer, feature))
    return columns


def parse_rows(lines: list[str], width: int, corpus: Corpus) -> list[SentenceRows]:
    sentences: list[SentenceRows] = []
    sentence_number = None
    for number, line in enumerate(lines, 1):
        if not line.strip() or line.startswith("#"):
            continue
        found = ROW.match(line)
        if not found:
            problem = f"{line[:60]!r} is not a token's row, such as: 1-1<tab>0-3<tab>Ada<tab>PER"
            if sentences:
                sentences[-1].fault = sentences[-1].fault or Fault(number, problem)
            else:
                corpus.skip_row(number, problem)
            continue
        is_part = found[2] is not None and found[1] == sentence_number
        if found[1] != sentence_number:
            sentences.append(SentenceRows())
            sentence_number = found[1]
        cells = line.rstrip(" \t").split("\t")
        if len(cells) < width:
            fault = Fault(number, f"this row has {len(cells)} columns, where the header's layers make {width}")
            sentences[-1].fault = sentences[-1].fault or fault
            cells += [NO_ANNOTATION] * (width - len(cells))
        sentences[-1].rows.append(Row(number, is_part, int(found[3]), int(found[4]), cells))
    return sentences


def unescape(text: str) -> str:
    return ESCAPE.sub(lambda found: ESCAPED_SPACES.get(found[1], found[1]), text)


def items_of(row: Row, column: Column) -> Iterator[Item]:
    """Yield the annotations in a cell. The value of one that has none is empty."""
    cell = row.cells[column.position].strip()
    if cell == NO_ANNOTATION:
        return
    for item in STACKED_ITEM.findall(cell):
        if found := NUMBERED.fullmatch(item):
            value = "" if found[1] == NO_VALUE else unescape(found[1]).strip()
            yield Item(value if column.feature else column.layer_name, int(found[2] or 0), int(found[3] or 0))


def count_values(column: Column, rows: list[Row]) -> int:
    return sum(bool(item.value) for row in rows for item in items_of(row, column))


def choose_type_column(columns: list[Column], rows: list[Row], corpus: Corpus) -> Column | None:
    """Choose the feature that gives the entities' types, and tell of every other that is left unread."""
    spans = [column for column in columns if column.kind == "SP"]
    # A feature with links to other annotations takes two columns: ROLE_..., and then the layer that it points to.
    spans = [column for column in spans if not column.feature.startswith("ROLE_") and "." not in column.feature]
    if given := corpus.source.tag_column:
        names = [(column.name, column.layer_name, column.feature, str(column.position + 1)) for column in spans]
        spans_named = [column for column, own in zip(spans, names, strict=True) if given.lower() in map(str.lower, own)]
        if not spans_named:
            raise corpus.error(0, f"there is no layer {given!r}; {suggest(given, [column.name for column in spans])}")
        spans = spans_named
    else:
        spans = [column for column in spans if not GRAMMAR_LAYER.search(column.layer)]
    if not spans:
        if corpus.labelled:
            raise corpus.no_labels(0, "no layer of entities; export a document that has been annotated with one")
        return None

    counts = {column: count_values(column, rows) for column in spans}

    def preference(column: Column) -> tuple[bool, ...]:
        is_a_link = plain_name(column.feature).split("_")[-1] in ("id", "identifier")
        is_fullest = counts[column] == max(counts.values())
        is_named_a_type = column.feature.lower() in ("value", *TYPE_KEYS)
        return not is_a_link, counts[column] > 0, column.layer_name == "NamedEntity", is_named_a_type, is_fullest

    chosen = max(spans, key=preference)
    corpus.how["columns"] = f"types in {chosen.name}"
    corpus.label_column = chosen.name
    corpus.note_rivals("types", chosen.name, [column.name for column in spans if counts[column]])
    return chosen


def choose_relation_columns(
    columns: list[Column], types: Column | None, rows: list[Row], corpus: Corpus
) -> list[tuple[Column, Column]]:
    """Find the columns of labels and of heads, for each layer of relations between the chosen entities."""
    pairs = []
    for layer, group in groupby((column for column in columns if column.kind != "SP"), lambda column: column.layer):
        *features, heads = group
        if types and heads.feature == f"BT_{types.layer}":
            # A layer without features is itself the label.
            labels = max(features, key=lambda column: count_values(column, rows), default=heads._replace(feature=""))
            pairs.append((labels, heads))
        elif count_values(heads, rows) and not GRAMMAR_LAYER.search(layer):
            corpus.remark("layer of chains, or of relations between other spans, not read", 0, heads.layer_name)
    return pairs


def find_spans_without_a_type(sentences: list[SentenceRows], types: Column) -> None:
    for sentence in sentences:
        for row in sentence.rows:
            if not sentence.fault and any(not item.value for item in items_of(row, types)):
                sentence.fault = Fault(row.line, f"the span on {row.cells[2][:40]!r} has no value for {types.name}")


def build_document(
    sentences: list[SentenceRows], types: Column | None, relation_columns: list[tuple[Column, Column]], corpus: Corpus
) -> Document:
    document, places = join_tokens(sentences)
    if types is None:
        return document
    rows = [row for sentence in sentences for row in sentence.rows]

    # A span is known by its number. One without a number lies on a single row, and is known by that row's address.
    spans: dict[int | tuple[str, int], Span] = {}
    on_row: dict[str, list[int | tuple[str, int]]] = {}
    for row in rows:
        address = row.cells[0]
        start, end = places[row.line]
        for position, item in enumerate(items_of(row, types)):
            if item.value and start >= end:
                corpus.remark("span that covers no text, not read", row.line, item.value)
            elif item.value:
                key = item.number or (address, position)
                earlier = spans.get(key, Span(start, end, item.value))
                spans[key] = Span(min(start, earlier.start), max(end, earlier.end), item.value)
                on_row.setdefault(address, []).append(key)
    document.entities = sorted(spans.values())

    def span_at(address: str, number: int) -> Span | None:
        return spans.get(number or on_row.get(address, [0])[0])

    document.linked = bool(relation_columns)
    for labels, heads in relation_columns:
        for row in rows:
            for label, link in zip(items_of(row, labels), items_of(row, heads), strict=False):
                head = span_at(link.value, link.number)
                tail = span_at(row.cells[0], link.tail_number)
                if label.value and head and tail:
                    document.relations.append(Relation(head, tail, label.value))
                else:
                    corpus.remark("relation without a type or two entities, not read", row.line, label.value)
    return document


def join_tokens(sentences: list[SentenceRows]) -> tuple[Document, dict[int, tuple[int, int]]]:
    """Make a document of the file's own tokens and sentences, and say where the row on each line lies in its text."""
    parts = []
    length = 0
    places = {}
    built = []
    token = sentences[0].rows[0]
    previous_end = token.start
    for sentence in sentences:
        words: list[str] = []
        offsets: list[tuple[int, int]] = []
        for row in sentence.rows:
            if row.is_part:
                start = offsets[-1][0] + count_characters(words[-1], row.start - token.start)
                places[row.line] = (start, offsets[-1][0] + count_characters(words[-1], row.end - token.start))
                continue
            token = row
            gap = min(abs(row.start - previous_end), LONGEST_GAP)
            words.append(unescape(row.cells[2]))
            parts.append((" " if offsets else "\n") * gap + words[-1])
            offsets.append((length + gap, length + len(parts[-1])))
            places[row.line] = offsets[-1]
            length += len(parts[-1])
            previous_end = row.end
        lines = [row.line for row in sentence.rows if not row.is_part]
        built.append(Sentence(words, offsets=offsets, line=lines[0], lines=lines))
    return Document(built, "".join(parts), line=built[0].line), places


def count_characters(word: str, units: int) -> int:
    """Count the characters in a word's first UTF-16 `units`."""
    return len(word.encode("utf-16-le")[: 2 * max(units, 0)].decode("utf-16-le", "ignore"))
