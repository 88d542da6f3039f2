"""Read rows that hold a word each, as column files and many tables do: find the words, the tags and the sentences."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from ner.data.formats.common.evidence import Evidence, count_inside, count_tags, holds_chunks, tag_evidence, tidy_tags
from ner.data.formats.common.layers import Layered, judge_layers
from ner.data.formats.common.names import check_one_gold, find_column, likely_gold
from ner.data.formats.common.tagged import TaggedSentence, read_tagged
from ner.data.source import GUESSED_HEADER, Corpus, Fault, flag, option
from ner.text.document import Document
from ner.text.tags import OUTSIDE, PREFIXED, split_tag

NUMBER = re.compile(r"\d{1,18}")  # int() refuses very long runs of digits
INDEX = re.compile(r"\d{1,18}(?:[-._]\d+)?")
LAYER_NUMBERS = re.compile(r"-?\d+(?:, *-?\d+)+")  # as in --tag-column 3,4
SAMPLE_SENTENCES = 2000  # enough to tell the columns apart
LONG_SENTENCE = 50  # words; a file that is one longer sentence has probably lost its breaks


@dataclass(slots=True)
class Block:
    """A sentence's rows, all of the same width."""

    opens_document: bool = False
    rows: list[list[str]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)


class Blocks:
    """Gathers a file's rows into sentences, and keeps what is wrong with the rows on some lines."""

    def __init__(self) -> None:
        self.finished: list[Block] = []
        self.current = Block()
        self.faults: dict[int, str] = {}

    def add(self, row: list[str], line: int) -> None:
        self.current.rows.append(row)
        self.current.lines.append(line)

    def end_sentence(self) -> None:
        if self.current.rows:
            self.finished.append(self.current)
            self.current = Block()

    def open_document(self) -> None:
        self.end_sentence()
        self.current.opens_document = True


def read_blocks(
    gathered: Blocks, corpus: Corpus, word: int | None = None, tag: int | None = None, titles: Sequence[str] = ()
) -> list[Document]:
    """Read the blocks as sentences.

    The columns of words and of tags are those given here, or else by the options, or else are chosen by their content.
    """
    gathered.end_sentence()
    blocks, faults = gathered.finished, gathered.faults
    if not blocks:
        return []
    source = corpus.source
    width = len(blocks[0].rows[0])
    titles = titles or [""] * width
    named = [] if tag is None else [tag]
    if tag is None and source.tag_column:
        numbers = source.tag_column.split(",")
        named = list(dict.fromkeys(find_column(number.strip(), titles, corpus) for number in numbers))
    tags = choose_tag_columns(blocks, corpus, named, titles)
    tag = tags[0] if tags else None
    if tag is None and corpus.labelled:
        remedy = f"name one with {option('tag_column', 'N')}" if width > 1 else "put a tag beside each word"
        raise corpus.no_labels(blocks[0].lines[0], f"no column of tags; {remedy}")
    corpus.label_column = name_columns(tags, titles) or None

    if tag is not None and not any(titles) and starts_with_header(blocks, tag):
        corpus.remark(GUESSED_HEADER, blocks[0].lines.pop(0), " ".join(blocks[0].rows.pop(0)))
        blocks = [block for block in blocks if block.rows]
    if len(blocks) == 1:
        spare_columns = [column for column in range(width) if column not in (word, *tags)] if width > 2 else []
        blocks = divide_by_numbers(blocks[0], spare_columns, corpus)

    if word is None and source.word_column:
        word = find_column(source.word_column, titles, corpus)
    if word is None:
        word = choose_word_column(sample_of(blocks), tags, faults)
    corpus.settle(word_column=as_option([word]), tag_column=as_option(tags) or None)
    tags_in = f"tags in {corpus.label_column}" if tags else "no tags"
    corpus.how["columns"] = f"words in {name_columns([word], titles)}, {tags_in}"
    if len(tags) > 1:
        corpus.how["layers"] = f"columns {as_option(tags)} read as layers of nested entities"
    more_layers = [[to_tagged(block, word, column, faults) for block in blocks] for column in tags[1:]]
    return read_tagged([to_tagged(block, word, tag, faults) for block in blocks], corpus, more_layers)


def name_columns(columns: Sequence[int], titles: Sequence[str]) -> str:
    """Name one column by its title. Layers, and columns without titles, have only their numbers."""
    return titles[columns[0]] if len(columns) == 1 and titles[columns[0]] else as_option(columns)


def as_option(columns: Sequence[int]) -> str:
    """Write columns as the option `tag_column` takes them."""
    return ",".join(str(column + 1) for column in columns)


def to_tagged(block: Block, word: int, tag: int | None, faults: dict[int, str]) -> TaggedSentence:
    words = [row[word] for row in block.rows]
    tags = None if tag is None else [row[tag] for row in block.rows]
    sentence = TaggedSentence(words, tags, block.lines, block.opens_document)
    if faults:
        for index, line in enumerate(block.lines):
            if line in faults:
                sentence.fault = sentence.fault or Fault(line, faults[line])
                words[index] = words[index] or block.rows[index][0]
    return sentence


def split_at_tabs(line: str) -> list[str]:
    """Split a line into cells without their padding. A cell that is only a space is a word, and stays."""
    cells = line.rstrip(" \t").split("\t")
    return [cell.strip(" ") or cell for cell in cells] if " " in line else cells


def sample_of(blocks: list[Block]) -> list[Block]:
    return blocks[:: len(blocks) // SAMPLE_SENTENCES + 1]


class Column(NamedTuple):
    """What one column would hold, if it were the tags."""

    position: int
    name: str  # its title, or else its number
    evidence: Evidence
    words: int
    words_in_entities: int
    holds_chunks: bool


def choose_tag_columns(blocks: list[Block], corpus: Corpus, named: list[int], titles: Sequence[str]) -> list[int]:
    """Choose the column of tags, or its layers, unless some are `named`. Either way, record all that could be tags."""
    sample = sample_of(blocks)
    columns = [describe_column(sample, index, titles) for index in range(len(titles))]
    possible = [column for column in columns if column.evidence]
    not_chunks = [column for column in possible if not column.holds_chunks]
    # Chunks are passed over beside entities. Where there are no entities, the chunks are what is to be scored.
    has_entities = any(column.evidence >= Evidence.BARE_TAGS for column in not_chunks)
    likely = not_chunks if has_entities else possible
    corpus.label_columns = [
        column.name for column in likely if column.evidence >= Evidence.ALL_OUTSIDE or corpus.source.labels
    ]
    if corpus.source.tag_column and named:
        return named
    if not named and (not possible or len(columns) < 2):
        return []
    headings = titles if any(titles) else blocks[0].rows[0]  # which may yet prove to be a header
    if named:
        chosen = columns[named[0]]
    else:
        gold = likely_gold([headings[column.position] for column in not_chunks or possible], corpus)
        chosen = likeliest_tags([column for column in not_chunks or possible if headings[column.position] in gold])

    remedy = f"choose with {option('tag_column', 'N')}"
    if chunks := [column.name for column in possible if column not in likely and column != chosen]:
        corpus.how["chunks"] = f"passed over the syntactic chunks in column {' and '.join(chunks)}; {remedy}"
    weakest_rival = Evidence.BARE_TAGS if named else min(chosen.evidence, Evidence.BARE_TAGS)
    rivals = [column for column in likely if column != chosen and column.evidence >= weakest_rival]
    taken = [chosen.position]
    if not named and not any(titles) and (layers := possible_layers(likely, chosen)):
        layered = judge_layers([[[row[layer] for row in block.rows] for block in blocks] for layer in layers])
        if layered == Layered.NO:
            remedy += f", or read them as nested entities with {flag('tag_column', as_option(layers))}"
        else:
            taken = layers
        if layered == Layered.PROBABLY:
            corpus.note_choice(
                f"took columns {as_option(layers)} for layers, though few entities nest to show it; "
                f"if one holds predictions or other labels, {remedy}"
            )
    has_header = any(titles) or (bool(rivals) and starts_with_header(blocks, chosen.position))
    doubtful = [one for one in rivals if one.position not in taken and may_be_guesses(one, chosen, sample, has_header)]
    if doubtful and corpus.how.get("format") != "HIPE":  # which defines what each of its columns holds
        gold = likely_gold([headings[column.position] for column in (chosen, *doubtful)], corpus)
        check_one_gold([column.name for column in (chosen, *doubtful) if headings[column.position] in gold], corpus)
    if others := " or ".join(column.name for column in rivals if column.position not in taken):
        choice = f"took tags from column {name_columns(taken, titles)}, but column {others} could be tags too"
        corpus.note_choice(f"{choice}; {remedy}")
    return taken


def may_be_guesses(one: Column, other: Column, blocks: list[Block], has_header: bool) -> bool:
    """Say whether two columns could be gold and guesses. Without a header, they must be alike in types and in size."""
    pairs = {(row[one.position], row[other.position]) for block in blocks for row in block.rows}
    if all(tag == other_tag for tag, other_tag in pairs):
        return False
    types = {split_tag(tag)[1] for tag, _ in pairs} - {""}
    share_a_type = any(split_tag(tag)[1] in types for _, tag in pairs)
    if has_header:
        return share_a_type or one.evidence == other.evidence == Evidence.PREFIXED_TAGS
    return share_a_type and 2 * one.words_in_entities > other.words_in_entities


def possible_layers(likely: list[Column], chosen: Column) -> list[int]:
    """Find the run of neighbouring columns of tags that holds the chosen one."""
    tags = {column.position for column in likely if column.evidence in (Evidence.PREFIXED_TAGS, Evidence.ALL_OUTSIDE)}
    first = last = chosen.position
    while first - 1 in tags:
        first -= 1
    while last + 1 in tags:
        last += 1
    return list(range(first, last + 1)) if first < last and chosen.evidence == Evidence.PREFIXED_TAGS else []


def describe_column(blocks: list[Block], index: int, titles: Sequence[str]) -> Column:
    tags = count_tags(Counter(row[index] for block in blocks for row in block.rows))
    inside = count_inside(tags)
    evidence = tag_evidence(tags)
    spare_zeros = not inside and index < len(titles) - 1
    if evidence == Evidence.NUMBERS and (spare_zeros or is_index(index, blocks)):
        evidence = Evidence.NONE
    are_chunks = bool(evidence) and holds_chunks(tags)
    return Column(index, name_columns([index], titles), evidence, tags.total(), inside, are_chunks)


def likeliest_tags(columns: list[Column]) -> Column:
    """Take the last column, as is the custom, unless it is far emptier than another, as one of nested entities is."""
    strongest = max(column.evidence for column in columns)
    candidates = []
    for column in columns:
        mostly_outside = column.position > 0 and 2 * column.words_in_entities <= column.words
        if column.evidence == strongest or (column.evidence == Evidence.BARE_TAGS and mostly_outside):
            candidates.append(column)
    fullest = max(column.words_in_entities for column in candidates)
    return [column for column in candidates if 2 * column.words_in_entities > fullest or not fullest][-1]


def is_index(column: int, blocks: list[Block]) -> bool:
    """Say whether a column counts up, word by word."""
    for block in blocks:
        values = [row[column] for row in block.rows]
        if not all(map(INDEX.fullmatch, values)) or len(set(values)) < len(values):
            return False
        numbers = [int(value) for value in values if value.isdecimal()]
        if any(after != before + 1 for before, after in pairwise(numbers)):
            return False
    return True


def choose_word_column(blocks: list[Block], tags: list[int], faults: dict[int, str]) -> int:
    """Choose the first column that is not the tags, a running number, character offsets, or the sentence's id."""
    others = [column for column in range(len(blocks[0].rows[0])) if column not in tags] or [0]
    for column in others[:-1]:
        sentences = [
            [row[column] for row, line in zip(block.rows, block.lines, strict=True) if line not in faults]
            for block in blocks
        ]
        cells = [cell for sentence in sentences for cell in sentence]
        longer = [sentence for sentence in sentences if len(sentence) > 1]
        is_numeric = all(map(INDEX.fullmatch, cells))
        is_id = bool(longer) and all(cell in (sentence[0], "") for sentence in longer for cell in sentence)
        is_blank = 2 * cells.count("") > len(cells)
        if not (is_numeric or is_id or is_blank):
            return column
    return others[-1]


def starts_with_header(blocks: list[Block], tag: int) -> bool:
    """Say whether the first row's "tag" is a title: it never comes again, and is unlike the tags that do."""
    title, *others = (row[tag] for block in blocks[:SAMPLE_SENTENCES] for row in block.rows)
    tags = set(tidy_tags(others).values()) - OUTSIDE - {""}
    if not title or not tags or title in others or tag_evidence(Counter([title])):
        return False
    if all(map(PREFIXED.fullmatch, tags)):
        return title not in {split_tag(other)[1] for other in tags}
    return all(map(str.isupper, tags)) and not title.isupper() and title.upper() not in tags


def divide_by_numbers(block: Block, columns: Sequence[int], corpus: Corpus) -> list[Block]:
    """Divide rows without breaks into sentences, by whichever of the columns gives the most."""
    starts = [0]
    for column in columns:
        found = sentence_starts_in([row[column] for row in block.rows])
        if found[:1] == [0] and len(starts) < len(found) < len(block.rows):
            starts = found
    if len(starts) > 1:
        corpus.how["sentences"] = "by a column of numbers"
    elif len(block.rows) > LONG_SENTENCE:
        corpus.remark("no sentence breaks, so all is one sentence; add blank lines or a column of ids", block.lines[0])
    return [
        Block(block.opens_document and start == 0, block.rows[start:end], block.lines[start:end])
        for start, end in pairwise([*starts, len(block.rows)])
    ]


def sentence_starts_in(values: list[str]) -> list[int]:
    """Find where sentences start, if the values are a word counter that restarts, or ids that each cover one run."""
    changes = [index for index, value in enumerate(values) if value and (index == 0 or value != values[index - 1])]
    if all(map(NUMBER.fullmatch, values)):
        counts_up = all(after == values[0] or int(after) == int(before) + 1 for before, after in pairwise(values))
        if counts_up and len(changes) > 0.8 * len(values):
            return [index for index, value in enumerate(values) if value == values[0]]
    ids = [values[index] for index in changes]
    are_ids = len(set(ids)) == len(ids) and all(re.search(r"\d", value) for value in ids)
    return changes if are_ids else []
