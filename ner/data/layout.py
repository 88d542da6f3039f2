"""Which column holds the words and which the tags, judged from their content."""

import re
from collections import Counter
from collections.abc import Sequence

from ner.data.source import Corpus, option
from ner.data.tags import OUTSIDE, PREFIXED, split_tag, tidy_tags

CHUNK_TYPES = frozenset(re.findall(r"\w+", "NP VP PP ADJP ADVP SBAR PRT CONJP INTJ LST UCP NC VC PC"))
NUMBER = re.compile(r"\d{1,18}")  # int() refuses very long runs of digits
INDEX = re.compile(r"\d{1,18}(?:[-._]\d+)?")
PREFIXED_TAGS, BARE_TAGS, ALL_OUTSIDE, NUMBERS = 4, 3, 2, 1


def _tidied(cells: Counter[str]) -> Counter[str]:
    values: Counter[str] = Counter()
    for cell, tag in tidy_tags(cells).items():
        values[tag] += cells[cell]
    return values


def tag_evidence(cells: Counter[str]) -> int:
    """How much a column looks like tags, from 0 for not at all."""
    values = _tidied(cells)
    total = values.total() - values[""]
    outside = sum(values[tag] for tag in OUTSIDE)
    prefixed = sum(count for value, count in values.items() if PREFIXED.fullmatch(value))
    if prefixed and prefixed + outside >= 0.6 * total:
        return PREFIXED_TAGS
    if not total or outside == total:
        return ALL_OUTSIDE if total and values["0"] < total else NUMBERS if total else 0
    if all(value.isdecimal() for value in values if value):
        return NUMBERS if values["0"] else 0
    shaped = all(re.fullmatch(r"[^\W\d_][\w\-./:& ]*|0|", value) for value in values)
    return BARE_TAGS if shaped and outside >= 0.1 * total else 0


def is_index(column: int, sentences: Sequence[Sequence[list[str]]]) -> bool:
    """Numbers that count up, word by word."""
    for rows in sentences:
        values = [row[column] for row in rows]
        if not all(map(INDEX.fullmatch, values)) or len(set(values)) < len(values):
            return False
        numbers = [int(value) for value in values if value.isdecimal()]
        if any(after != before + 1 for before, after in zip(numbers, numbers[1:], strict=False)):
            return False
    return True


def choose_tag_column(
    sentences: Sequence[Sequence[list[str]]], width: int, corpus: Corpus, named: int | None
) -> int | None:
    """A column that the header has `named` wins. Either way, the other candidates are recorded."""
    columns = [_tidied(Counter(row[column] for rows in sentences for row in rows)) for column in range(width)]
    evidence = list(map(tag_evidence, columns))
    entities = [values.total() - sum(values[tag] for tag in OUTSIDE) for values in columns]
    for at in range(width):
        spare_zeros = not entities[at] and at < width - 1
        if evidence[at] == NUMBERS and (spare_zeros or is_index(at, sentences)):
            evidence[at] = 0
    possible = [column for column in range(width) if evidence[column]]
    # Syntactic chunks are written just like entities, and only their types give them away.
    chunks = [at for at in possible if entities[at] and {split_tag(v)[1] for v in columns[at]} <= CHUNK_TYPES | {""}]
    likely = [at for at in possible if at not in chunks]
    corpus.label_columns = [str(at + 1) for at in likely if evidence[at] >= ALL_OUTSIDE or corpus.source.labels]
    if named is not None or not possible or width < 2:
        return named
    strongest = max(evidence[column] for column in likely or possible)
    candidates = [column for column in likely or possible if evidence[column] == strongest]
    # The last is the custom, unless it is nearly empty, as a column of nested entities is.
    most = max(entities[column] for column in candidates)
    chosen = [column for column in candidates if 3 * entities[column] >= most][-1]
    if rivals := [str(at + 1) for at in possible if at != chosen and evidence[at] >= min(strongest, BARE_TAGS)]:
        corpus.how["ambiguity"] = (
            f"took tags from column {chosen + 1}, but column {' or '.join(rivals)} could be tags too; "
            f"choose with {option('tag_column', 'N')}"
        )
    return chosen


def choose_word_column(sentences: Sequence[Sequence[list[str]]], width: int, tag: int | None) -> int:
    """The first column that is not the tags, a running number, character offsets, or the sentence's id."""
    others = [column for column in range(width) if column != tag]
    longer = [rows for rows in sentences if len(rows) > 1]
    for column in others[:-1]:
        numeric = all(INDEX.fullmatch(row[column]) for rows in sentences for row in rows)
        constant = longer and all(row[column] in (rows[0][column], "") for rows in longer for row in rows)
        blank = 2 * sum(not row[column] for rows in sentences for row in rows) > sum(map(len, sentences))
        if not (numeric or constant or blank):
            return column
    return others[-1]


def sentence_starts_by_number(rows: list[list[str]], columns: Sequence[int]) -> list[int]:
    """Where rows without breaks begin a sentence: by an id that covers one run of rows, or a counter that restarts."""
    best = [0]
    for column in columns:
        values = [row[column] for row in rows]
        pairs = list(enumerate(zip([None, *values], values, strict=False)))
        starts = [at for at, (before, value) in pairs if value and value != before]
        if all(map(NUMBER.fullmatch, values)) and all(
            b == values[0] or int(b) == int(a or 0) + 1 for _, (a, b) in pairs
        ):
            restarts = [at for at, value in enumerate(values) if value == values[0]]
            starts = restarts if len(starts) > 0.8 * len(rows) else starts
        elif len({values[at] for at in starts}) < len(starts) or not all(re.search(r"\d", values[at]) for at in starts):
            continue
        if starts[:1] == [0] and len(best) < len(starts) < len(rows):
            best = starts
    return best


def numbered_column(given: str, width: int, corpus: Corpus) -> int:
    """Users count columns from 1, or back from -1."""
    if not re.fullmatch(r"-?\d{1,9}", given) or not 0 < abs(int(given)) <= width:
        raise corpus.error(0, f"there is no column {given!r}; give a number from 1 to {width}")
    return int(given) - 1 if int(given) > 0 else width + int(given)
