"""Turn a table into documents. Each row holds a word, or a span of a text, or a text with all its labels."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from ner.data.formats.common.cells import SPAN_LIST, cell_text, holds_labels, parse_labels, parse_list
from ner.data.formats.common.evidence import Evidence, is_tag, tag_evidence
from ner.data.formats.common.exports import flatten_export
from ner.data.formats.common.header import Row, Table
from ner.data.formats.common.keys import SAMPLE
from ner.data.formats.common.names import (
    CONCEPT_KEYS,
    DOCUMENT_COLUMN,
    END_KEYS,
    GOLD_COLUMNS,
    LABEL_COLUMNS,
    MENTION_KEYS,
    PREDICTED,
    SENTENCE_COLUMN,
    START_KEYS,
    TEXT_KEYS,
    TYPE_KEYS,
    WORD_COLUMNS,
    WORD_KEYS,
    check_one_gold,
    find_column,
    likely_gold,
    plain_name,
)
from ner.data.formats.common.records import read_records
from ner.data.formats.common.spans import LINE, Record, whole_number
from ner.data.formats.common.text_rows import read_texts
from ner.data.formats.common.word_rows import LAYER_NUMBERS, Blocks, as_option, read_blocks
from ner.data.source import Corpus
from ner.text.document import Document

SEVERAL_ITEMS = re.compile(r"""\s|^\[['"]|^O[,;]|[,;]O$|[,;][BI]-""")  # words, a list, or tags with no spaces


class SpanColumns(NamedTuple):
    """The columns of a table in which each row holds one entity."""

    text: int
    label: int
    place: dict[str, int]  # of the entity's start and end, or else of its words


def read_table(rows: list[Row], corpus: Corpus) -> list[Document]:
    table = Table(rows, corpus)
    if not table.filled:
        return []
    source = corpus.source
    word = table.column(source.word_column, WORD_COLUMNS)
    if source.tag_column and LAYER_NUMBERS.fullmatch(source.tag_column):
        return read_word_rows(table, word, None)
    labels = table.column(source.tag_column, (*GOLD_COLUMNS, *LABEL_COLUMNS))
    if columns := find_span_columns(table, word):
        return read_span_rows(table, *columns)
    if not source.text_column and has_a_word_a_row(table, word, labels):
        return read_word_rows(table, word, labels)
    return read_text_rows(table, labels)


def read_values(values: Sequence[tuple[int, Any]], corpus: Corpus) -> list[Document]:
    """Read values of JSON or Arrow, each after its line. Those that hold one word or one span are a table's rows."""
    if texts := read_texts(values, corpus):
        return texts
    if all(is_rows_of_cells(value) for _, value in values):
        return read_word_lists(values, corpus)
    first = values[0][1] if isinstance(values[0][1], dict) else {}
    fields = {plain_name(str(key)): value for key, value in first.items()}
    one_word = any(isinstance(fields.get(name), str) for name in WORD_COLUMNS) and "text" not in fields
    cells = (cell for _, value in values if isinstance(value, dict) for cell in value.values())
    is_flat = not any(isinstance(cell, list | dict) for cell in cells)
    has_offsets = fields.keys() & START_KEYS and fields.keys() & END_KEYS
    has_a_mention = fields.keys() & TYPE_KEYS and len(fields.keys() & {*TEXT_KEYS, *MENTION_KEYS}) > 1
    one_span = corpus.labelled and is_flat and (has_offsets or has_a_mention)
    if (one_word or one_span) and all(isinstance(value, dict) for _, value in values):
        rows = [Row(line, [cell_text(value.get(key)) for key in first]) for line, value in values]
        return read_table([Row(0, list(map(str, first))), *rows], corpus)
    return read_whole_rows(values, corpus)


def is_rows_of_cells(value: Any) -> bool:
    return isinstance(value, list) and all(is_row_of_cells(row) for row in value)


def is_row_of_cells(row: Any) -> bool:
    cells = list(row.values()) if isinstance(row, dict) else row
    return isinstance(cells, list) and all(isinstance(cell, str | int) for cell in cells)


def read_word_lists(values: Sequence[tuple[int, Any]], corpus: Corpus) -> list[Document]:
    """Read sentences that are each a list of [word, tag] or of such objects, or a list of words and one of tags."""
    sentences = []
    for line, sentence in values:
        rows = [list(map(str, row.values() if isinstance(row, dict) else row)) for row in sentence]
        if len(rows) == 2 and all(map(is_tag, rows[1])):
            rows = list(map(list, zip_longest(*rows, fillvalue="")))
        sentences.append((line, rows))
    width = max((len(row) for _, rows in sentences for row in rows), default=0) or 1
    blocks = Blocks()
    for line, rows in sentences:
        blocks.end_sentence()
        for row in rows:
            blocks.add(row + [""] * (width - len(row)), line)
    return read_blocks(blocks, corpus)


def read_whole_rows(values: Sequence[tuple[int, Any]], corpus: Corpus) -> list[Document]:
    """Read values that are each a document. Where they are to be tagged, each document keeps its row."""
    rows = {line: dict(value) for line, value in values if isinstance(value, dict) and not corpus.labelled}
    documents = read_records([one for line, value in values for one in flatten_export(value, line, corpus)], corpus)
    if len(rows) == len(values) >= len(documents):  # in a JSON array, many rows may share a line
        for document in documents:
            document.row = rows.get(document.line)
    return documents


def sound_rows(table: Table) -> list[Row]:
    """Return the rows that hold something, and skip those whose cells are out of place."""
    for line, problem in table.faults.items():
        table.corpus.skip_row(line, problem)
    return [row for row in table.filled if row.line not in table.faults]


def find_span_columns(table: Table, word: int | None) -> SpanColumns | None:
    """Find the columns of text, type and place, if each row is one entity of a text that is repeated."""
    corpus = table.corpus
    text = table.column(corpus.source.text_column, TEXT_KEYS)
    if text is None or not (place := find_offset_columns(table, text) or find_quoting_column(table, text)):
        return None
    others = {name: at for at, name in enumerate(table.names) if name and at not in (text, *place.values())}
    usual = [name for name in (*GOLD_COLUMNS, *TYPE_KEYS, *LABEL_COLUMNS) if name in others]
    label = table.column(corpus.source.tag_column or corpus.source.type_key, usual)
    if label is None and corpus.labelled and ("start" in place or "entity" in table.names[place["text"]]):
        worded = [name for name, at in others.items() if not "".join(table.values(at)).isdecimal()]
        candidates = likely_gold(worded, corpus)
        label = others[candidates[0]] if len(candidates) == 1 else None
    if label is None or any(map(SPAN_LIST.fullmatch, table.values(label))):
        return None
    tags = Counter(row.cells[label] for row in table.filled if all(row.cells[at].strip() for at in place.values()))
    if (word is not None or "text" in place) and tag_evidence(tags):
        return None  # tagged words, each with its sentence
    if not (corpus.source.tag_column or corpus.source.type_key):  # guesses are right in some rows and not in others
        typed = [row.cells for row in table.filled if row.cells[label]]
        rivals = [name for name, at in others.items() if len({cells[at] == cells[label] for cells in typed}) > 1]
        gold = likely_gold([table.names[label], *rivals], corpus)
        check_one_gold(gold, corpus)
        label = others[gold[0]]
    if "text" in place and table.names[place["text"]] not in MENTION_KEYS:
        corpus.note_choice(f"took {table.titles[place['text']]!r} for the words of an entity, since it quotes the text")
    return SpanColumns(text, label, place)


def find_offset_columns(table: Table, text: int) -> dict[str, int]:
    start = table.column(None, START_KEYS)
    end = table.column(None, END_KEYS)
    if start is None or end is None:
        return {}
    # A word's own offsets are as far apart as it is long, whereas a span lies within a longer text.
    within = 0
    for _, cells in table.filled:
        length = (whole_number(cells[end]) or 0) - (whole_number(cells[start]) or 0)
        within += len(cells[text]) > length + 1
    has_spaces = any(" " in value for value in table.values(text))
    return {"start": start, "end": end} if has_spaces or 2 * within > len(table.filled) else {}


def find_quoting_column(table: Table, text: int) -> dict[str, int]:
    """Find a column whose cells are part of their row's text, in a table that has no column of spans or tags."""
    rows = [row.cells for row in table.filled[:SAMPLE] if row.cells[text].strip()]

    def quotes_the_text(column: int) -> bool:
        pairs = [(cells[column].strip().lower(), cells[text].lower()) for cells in rows if cells[column].strip()]
        return 2 * sum(cell in whole != cell and not cell.isdecimal() for cell, whole in pairs) > len(pairs)

    others = [column for column in range(table.width) if column != text and table.titles[column]]
    words = max(filter(quotes_the_text, others), key=lambda column: table.names[column] in MENTION_KEYS, default=None)
    if words is None or not table.corpus.labelled or any(holds_labels(table.values(column)) for column in others):
        return {}
    return {"text": words}


def read_span_rows(table: Table, text: int, label: int, place: dict[str, int]) -> list[Document]:
    """Gather the rows of each text, wherever they stand. A row without a span says that its text has no entities."""
    corpus = table.corpus
    keys = table.keys
    # An id keeps two documents with the same text apart. One that differs on every row numbers the rows instead.
    ids = [name for name in table.names if name in ("id", "text_id") or DOCUMENT_COLUMN.fullmatch(name)]
    id_column = table.column(None, ids)
    if id_column is not None and table.names[id_column] == "id" and len(table.values(id_column)) == len(table.filled):
        id_column = None

    concept_column = table.column(None, CONCEPT_KEYS)
    place = place if concept_column is None else place | {"concept_id": concept_column}

    by_text: dict[tuple[str, str], Record] = {}
    current_id = ""
    current_text = ""
    for line, cells in sound_rows(table):
        if id_column is not None:
            current_id = cells[id_column].strip() or current_id
        if cells[text].strip():  # a sheet may give the text only on its first row
            current_text = cells[text]
        key = (current_id, current_text)
        if key not in by_text:
            values: dict[str, Any] = dict(zip(keys, cells, strict=True))
            by_text[key] = Record(line, values | {keys[column]: "" for column in place.values()} | {keys[label]: []})
        if any(cells[column].strip() for column in place.values()) or cells[label].strip() not in ("", "O"):
            span: dict[str, Any] = {name: cells[column] for name, column in place.items()}
            span |= {corpus.source.type_key or "label": cells[label], LINE: line}
            by_text[key].values[keys[label]].append(span)
    return read_columns(list(by_text.values()), table, text, label)


def read_columns(records: list[Record], table: Table, text: int, labels: int | None) -> list[Document]:
    """Read the records that were made of a table's rows."""
    keys = table.keys
    documents = read_records(records, table.corpus, keys[text], None if labels is None else keys[labels])
    table.corpus.settle(word_column=None, text_column=as_option([text]))  # a number also serves where there is no title
    if labels is not None:
        table.corpus.settle(tag_column=as_option([labels]))
    return documents


def has_a_word_a_row(table: Table, word: int | None, labels: int | None) -> bool:
    def holds_several(column: int) -> bool:
        values = table.values(column)
        several = sum(count for value, count in values.items() if SEVERAL_ITEMS.search(value))
        return 2 * several > values.total() or (column != word and any(map(SPAN_LIST.fullmatch, values)))

    text = table.column(None, ["text"])
    is_tagged = word is not None and labels is not None and tag_evidence(table.values(labels))
    if text is not None and holds_several(text) and not (is_tagged or table.corpus.source.word_column):
        return False
    if word is not None:
        return not holds_several(word)
    columns = range(table.width) if labels is None else [labels]
    return any(
        not holds_several(column) and tag_evidence(table.values(column)) >= Evidence.ALL_OUTSIDE for column in columns
    )


def read_word_rows(table: Table, word: int | None, tag: int | None) -> list[Document]:
    corpus = table.corpus
    if word is None:
        word = table.column(None, ["text"])
    documents = read_blocks(sentence_blocks(table), corpus, word, tag, table.titles)
    if group := corpus.source.group:
        column = find_column(group, table.titles, corpus)
        cells_on = dict(table.rows)
        value = ""  # it may stand only on the first row of its group
        for document in documents:
            value = cells_on[document.sentences[0].line][column].strip() or value
            document.fields[group] = value
    return documents


def sentence_blocks(table: Table) -> Blocks:
    """Divide the rows where a sentence's or a document's id changes. Without such ids, divide them at empty rows."""
    corpus = table.corpus
    sentence = table.column(corpus.source.sentence_column, filter(SENTENCE_COLUMN.fullmatch, table.names))
    document = table.column(None, filter(DOCUMENT_COLUMN.fullmatch, table.names))
    corpus.settle(sentence_column=None if sentence is None else as_option([sentence]))
    corpus.how["sentences"] = "at empty rows" if sentence is None else f"by column {sentence + 1}"

    blocks = Blocks()
    blocks.faults = table.faults
    current_ids = {column: "" for column in (sentence, document) if column is not None}
    seen_ids: set[tuple[str, ...]] = set()
    for line, raw_cells in table.rows:
        cells = [cell.strip(" \t") for cell in raw_cells]
        if "-DOCSTART-" in cells:
            blocks.open_document()
            seen_ids.clear()
        elif any(cells) or line in table.faults:
            # An id may stand on every row, or only on the first.
            changed = [column for column, value in current_ids.items() if cells[column] not in ("", value)]
            current_ids |= {column: cells[column] for column in changed}
            if document in changed:
                blocks.open_document()
            if changed and sentence is not None:
                blocks.end_sentence()
                if (ids := tuple(current_ids.values())) in seen_ids:
                    kind = "sentence id that comes again after other rows, read as a new sentence"
                    corpus.remark(kind, line, repr(ids[0]))
                seen_ids.add(ids)
            blocks.add(cells, line)
        elif sentence is None:
            blocks.end_sentence()
    return blocks


def read_text_rows(table: Table, labels: int | None) -> list[Document]:
    corpus = table.corpus
    keys = table.keys
    with_labels = [column for column in range(table.width) if holds_labels(table.values(column))]
    if not corpus.source.tag_column and with_labels != [labels]:
        named = [labels] if labels is not None and labels not in with_labels and corpus.labelled else []
        gold = likely_gold([keys[column] for column in with_labels + named], corpus)
        # Among several, and where there is none, the records' shape decides.
        labels = keys.index(gold[0]) if len(gold) == 1 or (gold and not corpus.labelled) else None
    text = choose_text_column(table, labels, *with_labels)
    if labels is not None and not corpus.source.tag_column:
        corpus.note_rivals("labels", keys[labels], [keys[column] for column in with_labels if column != text])

    rows = sound_rows(table)
    holds_word_lists = 2 * sum(row.cells[text].startswith(("['", '["', "[]")) for row in rows) > len(rows)
    # Spaces before every text belong to the separator. Before only some, the offsets count them.
    is_padded = all(row.cells[text].startswith(" ") for row in rows)
    records = []
    as_read = {}
    for line, cells in rows:
        values = dict(zip(keys, map(str.strip, cells) if is_padded else cells, strict=True))
        as_read[line] = None if corpus.labelled else dict(values)
        for record in flatten_export(values, line, corpus):
            if holds_word_lists and (words := parse_list(cells[text])) is not None:
                record.values[keys[text]] = words
            if labels is not None:
                record.values[keys[labels]] = parse_labels(cells[labels].strip(), record)
            records.append(record)
    documents = read_columns(records, table, text, labels)
    for document in documents:
        document.row = as_read.get(document.line)
    if labels is not None:
        corpus.label_columns = [key for at, key in enumerate(keys) if at in with_labels or PREDICTED.search(key)]
    return documents


def choose_text_column(table: Table, *labels: int | None) -> int:
    """Choose the column that an option names, or the one called text, or else the one with the most words."""
    source = table.corpus.source
    text = table.column(source.text_column or source.word_column, ["text"])
    if text is not None:
        return text
    named = [column for column, name in enumerate(table.names) if name in (*WORD_KEYS[:3], *TEXT_KEYS)]
    candidates = [column for column in named or range(table.width) if column not in labels] or [0]
    text = max(candidates, key=lambda column: sum(len(row.cells[column].split()) for row in table.filled))
    table.corpus.note_rivals("the text", table.keys[text], [table.keys[column] for column in candidates], "text_column")
    return text
