"""CoNLL-U, by its specification: https://universaldependencies.org/format.html

The format has no place for entities, so corpora put their tags under some key of MISC, or in a column of their own.
CoNLL-U Plus names its columns in a first comment.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

from ner.data.formats.common.evidence import BARE_TYPE, Evidence, count_inside, count_tags, holds_chunks, tag_evidence
from ner.data.formats.common.file import InputFile
from ner.data.formats.common.names import check_one_gold, find_column, likely_gold
from ner.data.formats.common.tagged import TaggedSentence, read_tagged
from ner.data.formats.common.word_rows import split_at_tabs
from ner.data.source import Corpus, Fault
from ner.text.document import Document
from ner.text.tags import OUTSIDE, PREFIXED, split_tag

COLUMNS = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
DECLARED_COLUMNS = re.compile(r"#\s*global\.columns\s*=(.*)")
NEW_DOCUMENT = re.compile(r"#\s*newdoc\b")
# A word has a whole number, a multiword token a range such as 3-4, and an empty node a decimal such as 4.1.
ROW_ID = re.compile(r"(\d{1,9})(?:([-.])(\d{1,9}))?")
NEVER_TAGS = ("ID", "FORM", "LEMMA", "HEAD")
ENTITY_KEYS = ("name", "ner", "ne", "entity", "tag", "label")  # under these, bare types are tags too
EMPTY = "_"

Fields = dict[str, str]  # a row's columns by name, and the keys of its MISC
Values = dict[str, Counter[str]]  # all that the words have under each of those names


@dataclass
class Rows:
    """One sentence's words."""

    opens_document: bool = False
    words: list[Fields] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    multiword_tokens: list[tuple[int, int, Fields]] = field(default_factory=list)  # first word, length, fields
    empty_nodes: list[tuple[int, Fields]] = field(default_factory=list)  # with their lines
    fault: Fault | None = None


def matches(file: InputFile, corpus: Corpus) -> bool:
    if declared := DECLARED_COLUMNS.match(file.first_line):
        return {"ID", "FORM"} <= set(declared[1].split())
    rows = [split_at_tabs(line) for line in file.head if line.strip() and not line.startswith("#")]
    regular = [
        cells
        for cells in rows
        if len(cells) >= len(COLUMNS) and ROW_ID.fullmatch(cells[0]) and (cells[6] == EMPTY or cells[6].isdecimal())
    ]
    # A table of ten columns may open with a sentence's id, which stays the same from row to row.
    counts_words = all(cells[0] != following[0] or cells[0] == "1" for cells, following in pairwise(regular))
    numbers = {cells[0] for cells in regular}
    return 2 * len(regular) > len(rows) and counts_words and "1" in numbers and "0" not in numbers


def read(file: InputFile, corpus: Corpus) -> list[Document]:
    columns = column_names(file)
    sentences = parse(file.lines(), columns)
    values = count_values(sentences)
    word_key = find_key(corpus.source.word_column or "FORM", columns, values, corpus)
    tag_key = corpus.label_column = choose_tag_key(columns, values, corpus)
    if tag_key is None and corpus.labelled and sentences:
        raise corpus.no_labels(sentences[0].lines[0], "no entity tags; add them to MISC, as in name=B-PER")
    corpus.how["format"] = "CoNLL-U"
    corpus.how["columns"] = f"words in {word_key}, " + (f"tags in {tag_key}" if tag_key else "no tags")

    tags = [tags_of(sentence, tag_key, corpus) if tag_key else None for sentence in sentences]
    counts = Counter(tag for some in tags for tag in some or [])
    # Some corpora tag only the words of entities. Where most words say O, though, one that says nothing is a fault.
    missing = "" if sum(counts[tag] for tag in OUTSIDE) > counts[EMPTY] else "O"
    tagged = []
    for sentence, some in zip(sentences, tags, strict=True):
        words = [fields.get(word_key, EMPTY) for fields in sentence.words]
        filled = None if some is None else [missing if tag == EMPTY else tag for tag in some]
        tagged.append(TaggedSentence(words, filled, sentence.lines, sentence.opens_document, sentence.fault))
    return read_tagged(tagged, corpus)


def column_names(file: InputFile) -> list[str]:
    """Name the columns. Any after the standard ten are known by their numbers."""
    if declared := DECLARED_COLUMNS.match(file.first_line):
        return declared[1].split()
    widths = Counter(len(split_at_tabs(line)) for line in file.head if line.strip() and not line.startswith("#"))
    width = max(widths, key=widths.__getitem__, default=0)
    return [*COLUMNS, *map(str, range(len(COLUMNS) + 1, width + 1))]


def parse(lines: list[str], columns: list[str]) -> list[Rows]:
    sentences = [Rows()]
    for number, line in enumerate(lines, 1):
        line = line.lstrip("\ufeff")
        cells = split_at_tabs(line)
        fields = parse_fields(cells, columns)
        row_id = ROW_ID.fullmatch(fields.get("ID", ""))
        if sentences[-1].words and (not line.strip() or fields.get("ID") == "1" or NEW_DOCUMENT.match(line)):
            sentences.append(Rows())

        sentence = sentences[-1]
        if line.startswith("#"):  # always a comment, since a word's line starts with its number
            sentence.opens_document |= NEW_DOCUMENT.match(line) is not None
        elif row_id and row_id[2] == "-":
            sentence.multiword_tokens.append((len(sentence.words), int(row_id[3]) - int(row_id[1]) + 1, fields))
        elif row_id and row_id[2] == ".":
            sentence.empty_nodes.append((number, fields))
        elif line.strip():
            if not row_id or len(cells) != len(columns):
                problem = f"{line[:60]!r} is not a word's number and {len(columns) - 1} more columns, between tabs"
                sentence.fault = sentence.fault or Fault(number, problem)
                fields.setdefault("FORM", line.strip())
            sentence.words.append(fields)
            sentence.lines.append(number)
    return [sentence for sentence in sentences if sentence.words]


def parse_fields(cells: list[str], columns: list[str]) -> Fields:
    """Name a row's cells. Each `key=value` of MISC becomes a field, and MISC keeps only what has no key."""
    fields = dict(zip(columns, cells, strict=False))
    for item in fields.pop("MISC", EMPTY).split("|"):
        key, equals, value = item.partition("=")
        if equals:
            fields.setdefault(key, value)
        else:
            fields["MISC"] = item
    return fields


def count_values(sentences: list[Rows]) -> Values:
    values: Values = defaultdict(Counter)
    for sentence in sentences:
        for fields in (*sentence.words, *(fields for _, _, fields in sentence.multiword_tokens)):
            for key, value in fields.items():
                if value != EMPTY:
                    values[key][value] += 1
    return values


def find_key(given: str, columns: list[str], values: Values, corpus: Corpus) -> str:
    """Find the column or the key of MISC that an option gives. Only the columns have numbers."""
    keys = columns if given.lstrip("-").isdecimal() else list(dict.fromkeys([*columns, *values]))
    return keys[find_column(given, keys, corpus)]


def choose_tag_key(columns: list[str], values: Values, corpus: Corpus) -> str | None:
    """Choose the field that holds the tags: the one that is named, or else the one with entities."""
    candidates = [key for key, cells in values.items() if key not in NEVER_TAGS and holds_tags(key, cells, corpus)]
    candidates = [key for key in candidates if not holds_chunks(values[key])] or candidates
    corpus.label_columns = candidates
    if given := corpus.source.tag_column:
        if (named := find_key(given, columns, values, corpus)) != "MISC":  # that still leaves the key to be found
            return named
        candidates = [key for key in candidates if key == "MISC" or key not in columns]
    if not candidates:
        return None
    sizes = {key: count_inside(count_tags(values[key])) for key in likely_gold(candidates, corpus)}
    check_one_gold([key for key in sizes if sizes[key]], corpus)
    chosen = max(sizes, key=sizes.__getitem__)
    corpus.note_rivals("tags", chosen, candidates)
    return chosen


def holds_tags(key: str, cells: Counter[str], corpus: Corpus) -> bool:
    evidence = tag_evidence(cells)
    if key.rpartition(":")[2].lower() in ENTITY_KEYS:
        return evidence > Evidence.NONE or all(map(BARE_TYPE.fullmatch, cells))
    return evidence >= Evidence.ALL_OUTSIDE or (evidence == Evidence.NUMBERS and bool(corpus.source.labels))


def tags_of(sentence: Rows, key: str, corpus: Corpus) -> list[str]:
    """List each word's tag. The words of a multiword token share the token's tag if they have none of their own."""
    tags = [fields.get(key, EMPTY) for fields in sentence.words]
    for first, length, fields in sentence.multiword_tokens:
        own = tags[first : first + length]
        if own and all(tag == EMPTY for tag in own):
            tags[first : first + length] = spread_tag(fields.get(key, EMPTY), len(own))
    for line, fields in sentence.empty_nodes:
        if fields.get(key, EMPTY) not in (EMPTY, *OUTSIDE):
            corpus.remark("tag on an empty node, which is no word, not read", line, fields[key])
    return tags


def spread_tag(tag: str, length: int) -> list[str]:
    """Spread one tag over several words: S-LOC over three is B-LOC, I-LOC, E-LOC."""
    if length == 1 or not PREFIXED.fullmatch(tag):
        return [tag] * length
    role, name = split_tag(tag)
    roles = ["B" if role in "BS" else "I", *"I" * (length - 2), "E" if role in "ES" else "I"]
    return [f"{role}-{name}" for role in roles]
