"""Tables to documents: a word a row, or a text a row with its spans or tags in one cell."""

import re
from collections.abc import Sequence
from typing import Any

from ner.data.cell_labels import holds_labels, parse_labels, parse_list
from ner.data.cells import LABEL_NAMES, SPAN_LIST, Rows, plain_name
from ner.data.columns import Block, documents_from_blocks
from ner.data.document import Document
from ner.data.exports import END_KEYS, START_KEYS, TEXT_KEYS
from ner.data.grid import Table
from ner.data.layout import ALL_OUTSIDE, tag_evidence
from ner.data.records import PREDICTED, WORD_KEYS, read_records
from ner.data.source import Corpus, option

WORD_NAMES = ("word", "token", "words", "tokens", "form")
SENTENCE_NAME = re.compile(r"(?:sentence|sent|seq|sequence)(?:_?(?:id|idx|index|no|nr|num|number))?")
DOCUMENT_NAME = re.compile(r"(?:document|doc|file|article)(?:_?(?:id|idx|index|no|nr|num|number|name))?")


def read_table(rows: Rows, corpus: Corpus) -> list[Document]:
    table, source = Table(rows, corpus), corpus.source
    if not table.filled:
        return []
    labels = table.column(source.tag_column, LABEL_NAMES)
    word = table.column(source.word_column, WORD_NAMES)
    start, end = (table.column(None, keys) for keys in (START_KEYS, END_KEYS))
    if word is None and start is not None and end is not None and labels is not None:
        _gather_spans(table, start, end, labels)
    if not source.text_column and _has_a_word_a_row(table, word, labels):
        return _word_a_row(table, word, labels)
    return _text_a_row(table, labels)


def read_rows_or_records(records: Sequence[tuple[int, Any]], corpus: Corpus) -> list[Document]:
    """Records that hold one word each are the rows of a table, as pandas saves one to JSON or Parquet."""
    first = records[0][1] if records and isinstance(records[0][1], dict) else {}
    names = {plain_name(str(key)): value for key, value in first.items()}
    one_word = any(isinstance(names.get(name), str) for name in WORD_NAMES) and "text" not in names
    if not one_word or not all(isinstance(record, dict) for _, record in records):
        return read_records(records, corpus)
    rows = [(line, ["" if record.get(key) is None else str(record[key]) for key in first]) for line, record in records]
    return read_table([(0, list(map(str, first))), *rows], corpus)


def _gather_spans(table: Table, start: int, end: int, labels: int) -> None:
    """A span a row, with its text repeated, becomes a text a row. Rows with a word's offsets are left alone."""
    text = table.column(table.corpus.source.text_column, TEXT_KEYS)
    if text is None or not any(" " in value for value in table.values(text)):
        return
    gathered: Rows = []
    for line, cells in (row for row in table.rows if any(row[1])):
        item = ":".join(cells[at] for at in (start, end, labels)) if cells[labels] else ""
        if not gathered or gathered[-1][1][text] != cells[text]:
            gathered.append((line, ["" if at in (start, end, labels) else cell for at, cell in enumerate(cells)]))
        gathered[-1][1][labels] += f",{item}"
    table.rows, table.filled = gathered, [cells for _, cells in gathered]


def _has_a_word_a_row(table: Table, word: int | None, labels: int | None) -> bool:
    def holds_lists(column: int) -> bool:
        values = table.values(column)
        several = sum(count for value, count in values.items() if len(value.split()) > 1 or value[:2] in ("['", '["'))
        return 2 * several > values.total() or (column != word and any(map(SPAN_LIST.fullmatch, values)))

    text = table.column(None, ("text",))
    tagged = word is not None and labels is not None and tag_evidence(table.values(labels))
    if text is not None and holds_lists(text) and not (tagged or table.corpus.source.word_column):
        return False
    if word is not None:
        return not holds_lists(word)
    columns = [at for at in (range(table.width) if labels is None else [labels]) if not holds_lists(at)]
    return any(tag_evidence(table.values(at)) >= ALL_OUTSIDE for at in columns)


def _word_a_row(table: Table, word: int | None, tag: int | None) -> list[Document]:
    corpus = table.corpus
    word = table.column(None, ("text",)) if word is None else word
    sentence = table.column(corpus.source.sentence_column, tuple(filter(SENTENCE_NAME.fullmatch, table.names)))
    document = table.column(None, tuple(filter(DOCUMENT_NAME.fullmatch, table.names)))
    corpus.how["sentences"] = "at empty rows" if sentence is None else f"by column {sentence + 1}"

    blocks: list[Block] = []
    current: dict[int | None, str] = {}
    ended = opens = False
    for line, row in table.rows:
        cells = [cell.strip(" \t") for cell in row]
        if "-DOCSTART-" in cells or not any(cells):
            ended, opens = ended or sentence is None or any(cells), opens or any(cells)
            continue
        # An id may stand on every row, or only on the first.
        changed = [at for at in (sentence, document) if at is not None and cells[at] not in ("", current.get(at))]
        current.update({at: cells[at] for at in changed})
        if ended or changed or not blocks:
            blocks.append(Block([], [], opens or document in changed))
        ended = opens = False
        blocks[-1].rows.append(cells)
        blocks[-1].lines.append(line)
    documents = documents_from_blocks(blocks, table.width, corpus, word, tag)
    corpus.label_columns = [table.titles[int(number) - 1] or number for number in corpus.label_columns]
    corpus.label_column = corpus.label_column and (table.titles[int(corpus.label_column) - 1] or corpus.label_column)
    if corpus.source.group:
        group, rows = table.column(corpus.source.group) or 0, dict(table.rows)
        value = ""
        for each in documents:
            each.fields[corpus.source.group] = value = rows[each.line][group].strip() or value
    return documents


def _text_a_row(table: Table, labels: int | None) -> list[Document]:
    corpus, columns = table.corpus, range(table.width)
    given = corpus.source.text_column or corpus.source.word_column
    labelled = [at for at in columns if holds_labels(table.values(at))]
    if not corpus.source.tag_column and labels not in labelled:
        labels = next(iter(labelled), labels if corpus.labelled else None)
    named = [at for at in columns if table.names[at] in (*WORD_KEYS[:3], *TEXT_KEYS)]
    others = [at for at in named or columns if at != labels] or [0]
    wordiest = max(others, key=lambda at: sum(len(cells[at].split()) for cells in table.filled))
    text = table.column(given, ("text",))
    text = wordiest if text is None else text
    if len(others) > 1 and not given and table.names[text] != "text":
        corpus.how["ambiguity"] = f"took the text from column {text + 1}; choose with {option('text_column')}"
    if labels is None and corpus.labelled:
        raise corpus.no_labels(0, f"no column of tags or spans; name it with {option('tag_column')}")

    keys = [title or f"column {at + 1}" for at, title in enumerate(table.titles)]
    keys = [f"{key} {at + 1}" if key in keys[:at] else key for at, key in enumerate(keys)]
    listed = all(cells[text].startswith(("['", '["', "[]")) for cells in table.filled)
    # Spaces before every text belong to the separator. Before only some, the offsets count them.
    padded = all(cells[text].startswith(" ") for cells in table.filled)
    records = []
    for line, cells in table.rows:
        if any(cell.strip() for cell in cells):
            record: dict[str, Any] = dict(zip(keys, map(str.strip, cells) if padded else cells, strict=True))
            if listed:
                record[keys[text]] = parse_list(cells[text], line, corpus)
            if labels is not None:
                record |= parse_labels(cells[labels].strip(), keys[labels], line, corpus)
            records.append((line, record))
    documents = read_records(records, corpus, keys[text], None if labels is None else keys[labels])
    corpus.label_columns = [keys[at] for at in columns if at in labelled or PREDICTED.search(keys[at])]
    return documents
