"""Tables to documents: a word a row, or a text a row with its spans or tags in one cell."""

import ast
import json
import re
from collections import Counter
from typing import Any

from ner.data.cells import LABEL_NAMES, SPAN_LIST, Rows, find_header, plain_name
from ner.data.columns import Block, documents_from_blocks
from ner.data.document import Document
from ner.data.exports import TEXT_KEYS, UNUSABLE
from ner.data.layout import ALL_OUTSIDE, numbered_column, tag_evidence
from ner.data.records import WORD_KEYS, read_records
from ner.data.source import Corpus, option

SENTENCE_NAME = re.compile(r"(?:sentence|sent|seq|sequence)(?:_?(?:id|idx|index|no|nr|num|number))?")
DOCUMENT_NAME = re.compile(r"(?:document|doc|file|article)(?:_?(?:id|idx|index|no|nr|num|number|name))?")
SPAN_ITEM = re.compile(r"\s*(\d+)\s*:\s*(\d+)\s*:\s*(\S.*?)\s*")


class Table:
    def __init__(self, rows: Rows, corpus: Corpus) -> None:
        self.corpus = corpus
        filled = [row for row in rows if any(cell.strip() for cell in row[1])]
        header = find_header(filled, corpus.source, need_labels=True)
        header = find_header(filled, corpus.source, need_labels=False) if header is None else header
        header = _unfamiliar_header(filled) if header is None else header
        line, titles = filled[header] if header is not None else (0, [])
        body = [(number, cells) for number, cells in rows if number > line and (not titles or cells != titles)]
        self.width = max([len(titles), *(_used(cells) for _, cells in body)])
        for number, cells in body if titles and corpus.unit == "line" else []:
            if _used(cells) > len(titles):
                raise corpus.error(number, "more cells than the header has; put quotes round a cell with the separator")
        self.rows = [(number, (cells + [""] * self.width)[: self.width]) for number, cells in body]
        self.filled = [cells for _, cells in self.rows if any(cell.strip() for cell in cells)]
        self.titles = [title.strip() for title in titles] + [""] * (self.width - len(titles))
        self.names = [plain_name(title) for title in self.titles]
        if line:
            corpus.how["header"] = f"{corpus.unit} {line}"

    def column(self, given: str | None, usual: tuple[str, ...] = ()) -> int | None:
        """The column that an option names or numbers, or else the first with one of the `usual` names."""
        if given and plain_name(given) not in self.names and not re.fullmatch(r"-?\d+", given):
            raise self.corpus.error(0, f"there is no column {given!r}; found {', '.join(filter(None, self.titles))}")
        if given and re.fullmatch(r"-?\d+", given):
            return numbered_column(given, self.width, self.corpus)
        wanted = [plain_name(given)] if given else usual
        return next((self.names.index(name) for name in wanted if name in self.names), None)

    def values(self, column: int) -> Counter[str]:
        return Counter(cells[column].strip() for cells in self.filled)


def _used(cells: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)


def _is_labels(cell: str) -> bool:
    return bool(
        SPAN_LIST.fullmatch(cell) or cell.startswith("[") or (cell != "0" and tag_evidence(Counter(cell.split())))
    )


def _unfamiliar_header(rows: Rows) -> int | None:
    """A first full row of short cells without labels, above rows that have labels or longer texts."""
    width = Counter(_used(cells) for _, cells in rows).most_common(1)[0][0] if rows else 0
    for index, (_, cells) in enumerate(rows[:-1]):
        if any(_is_labels(cell.strip()) for cell in cells) or any(cell.strip()[:1].isdigit() for cell in cells[1:]):
            return None
        if _used(cells) >= width:
            bare = any(
                cells[at] == row[at] != "" for _, row in rows[index + 1 :] for at in range(1, _used(row[:width]))
            )
            return None if bare or max(len(cell.split()) for cell in cells) > 3 else index
    return None


def read_table(rows: Rows, corpus: Corpus) -> list[Document]:
    table, source = Table(rows, corpus), corpus.source
    if not table.filled:
        return []
    labels = table.column(source.tag_column, LABEL_NAMES)
    word = table.column(source.word_column, ("word", "token", "words", "tokens", "form"))
    if not source.text_column and _has_a_word_a_row(table, word, labels):
        return _word_a_row(table, word, labels)
    return _text_a_row(table, labels)


def _has_a_word_a_row(table: Table, word: int | None, labels: int | None) -> bool:
    def holds_lists(column: int) -> bool:
        values = table.values(column)
        several = sum(count for value, count in values.items() if len(value.split()) > 1 or value[:2] in ("['", '["'))
        return 2 * several > values.total() or (column != word and any(map(SPAN_LIST.fullmatch, values)))

    if word is not None:
        return not holds_lists(word)
    if (text := table.column(None, ("text",))) is not None and holds_lists(text):
        return False
    columns = [at for at in (range(table.width) if labels is None else [labels]) if not holds_lists(at)]
    return any(tag_evidence(table.values(at)) >= ALL_OUTSIDE for at in columns)


def _word_a_row(table: Table, word: int | None, tag: int | None) -> list[Document]:
    corpus = table.corpus
    word = table.column(None, ("text",)) if word is None else word
    sentence = table.column(corpus.source.sentence_column, tuple(filter(SENTENCE_NAME.fullmatch, table.names)))
    document = table.column(None, tuple(filter(DOCUMENT_NAME.fullmatch, table.names)))
    if sentence is None and table.width > 2 and 0 not in (word, tag, document) and _is_sentence_id(table):
        sentence = 0
    counter = next((at for at in range(table.width) if at not in (word, tag) and _restarts(table, at)), None)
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
        restarted = sentence is None and counter is not None and cells[counter] == table.filled[0][counter].strip()
        if ended or changed or restarted or not blocks:
            blocks.append(Block([], [], opens or document in changed))
        ended = opens = False
        blocks[-1].rows.append(cells)
        blocks[-1].lines.append(line)
    if len(blocks) == 1 and len(blocks[0].rows) > 50:
        corpus.how["ambiguity"] = f"found no sentence breaks; name the ids with {option('sentence_column')}"
    documents = documents_from_blocks(blocks, table.width, corpus, word, tag)
    if corpus.source.group:
        group, rows = table.column(corpus.source.group) or 0, dict(table.rows)
        value = ""
        for each in documents:
            each.fields[corpus.source.group] = value = rows[each.line][group].strip() or value
    return documents


def _is_sentence_id(table: Table) -> bool:
    """Whether the first column holds numbered ids that each cover one run of rows."""
    values = [cells[0].strip() for cells in table.filled]
    runs = [value for before, value in zip([None, *values], values, strict=False) if value and value != before]
    return 1 < len(set(runs)) == len(runs) < len(values) and all(re.search(r"\d", value) for value in runs)


def _restarts(table: Table, column: int) -> bool:
    """Whether a column numbers the words within each sentence."""
    values = [cells[column].strip() for cells in table.filled]
    pairs = zip(values, values[1:], strict=False)
    counting = all(map(str.isdecimal, values)) and all(b == values[0] or int(b) == int(a) + 1 for a, b in pairs)
    return counting and len(set(values)) > 2


def _text_a_row(table: Table, labels: int | None) -> list[Document]:
    corpus, columns = table.corpus, range(table.width)
    if labels is None or not (corpus.source.tag_column or any(map(_is_labels, table.values(labels)))):
        spanned = (
            at for at in columns if any(SPAN_LIST.fullmatch(v) and not v[-1].isdigit() for v in table.values(at))
        )
        labels = next(spanned, labels if corpus.labelled else None)
    text = table.column(corpus.source.text_column or corpus.source.word_column, (*WORD_KEYS[:3], *TEXT_KEYS))
    if text is None:
        others = [at for at in columns if at != labels] or [0]
        text = max(others, key=lambda at: sum(len(cells[at].split()) for cells in table.filled))
        if len(others) > 1:
            corpus.how["ambiguity"] = f"took the text from column {text + 1}; choose with {option('text_column')}"
    if labels is None and corpus.labelled:
        raise corpus.error(0, f"found no column of tags or spans; name it with {option('tag_column')}")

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
                record[keys[text]] = _parse_list(cells[text], line, corpus)
            if labels is not None:
                record |= _parse_labels(cells[labels].strip(), keys[labels], line, corpus)
            records.append((line, record))
    return read_records(records, corpus, keys[text], None if labels is None else keys[labels])


def _parse_labels(cell: str, key: str, line: int, corpus: Corpus) -> dict[str, Any]:
    if cell.startswith("["):
        return {key: _parse_list(cell, line, corpus)}
    if not re.search(r"\d\s*:", cell) and tag_evidence(Counter(cell.split())):
        return {key: cell.split()}
    items = [item for item in re.split(r"[,;|\n]|\s(?=\d+:\d+:)", cell) if item.strip()]
    spans = [list(found.groups()) for found in map(SPAN_ITEM.fullmatch, items) if found]
    bad = [item for item in items if not SPAN_ITEM.fullmatch(item)]
    return {key: spans} | ({UNUSABLE: f"{bad[0][:40]!r} is not start:end:type"} if bad else {})


def _parse_list(cell: str, line: int, corpus: Corpus) -> list[Any]:
    """A list as JSON, Python or NumPy prints it. NumPy leaves out the commas."""
    quoted = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+"""
    if re.fullmatch(rf"\[\s*(?:(?:{quoted})(?:\s+|(?=\])))*\]", cell):
        cell = f"[{','.join(re.findall(quoted, cell))}]"
    for parse in (json.loads, ast.literal_eval):
        try:
            return [list(item) if isinstance(item, tuple) else item for item in parse(cell)]
        except (ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
            continue
    raise corpus.error(line, f"{cell[:60]!r} is not a complete list; write it as JSON")
