"""A sentence on each line, with a tag joined to each word: `Ada/B-PER sang/O`, or `Ada|NNP|B-PER` as in spaCy's IOB."""

from collections import Counter

from ner.data.formats.common.evidence import Evidence, cannot_be_prose, tag_evidence
from ner.data.formats.common.file import InputFile
from ner.data.formats.common.word_rows import Blocks, read_blocks
from ner.data.source import Corpus
from ner.text.document import Document

SEPARATORS = "/|\\_"
FEW_WORDS = 4  # fewer could be prose, such as "I/O"


def matches(file: InputFile, corpus: Corpus) -> bool:
    separator = find_separator(file)
    items = [item for line in file.head for item in line.split()]
    tags = Counter(item.rpartition(separator)[2] for item in items if separator in item)
    # With one word on each line, bars make a table.
    is_table = separator == "|" and not any(item.count("|") for line in file.head for item in line.split()[:-1])
    if is_table or tags.total() < 0.8 * len(items):
        return False
    return tag_evidence(tags) >= Evidence.ALL_OUTSIDE if corpus.labelled else cannot_be_prose(tags, FEW_WORDS)


def find_separator(file: InputFile) -> str:
    items = [item for line in file.head for item in line.split()]
    return max(SEPARATORS, key=lambda separator: sum(separator in item for item in items))


def read(file: InputFile, corpus: Corpus) -> list[Document]:
    separator = find_separator(file)
    lines = [line.split() for line in file.lines()]
    # A word may hold the separator, as 1/2 does, so the cells are counted from the right.
    cuts = min((item.count(separator) for items in lines for item in items if separator in item), default=1)
    has_a_word_a_line = max(map(len, lines)) == 1
    blocks = Blocks()
    for number, items in enumerate(lines, 1):
        if not (items and has_a_word_a_line):
            blocks.end_sentence()
        for item in items:
            blocks.add(item.rsplit(separator, cuts) if separator in item else [item] + [""] * cuts, number)
    return read_blocks(blocks, corpus, word=0)
