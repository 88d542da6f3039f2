"""Judge from its cells whether a column holds tags."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from enum import IntEnum

from ner.text.tags import OUTSIDE, PREFIXED, split_tag

SUFFIXED = re.compile(r"(\S+)[-_]([BIES])")
AMONG_FEATURES = re.compile(r"(?:^|\|)(?:name|ner|ne|entity)=([^|]+)", re.IGNORECASE)
BARE_TYPE = re.compile(r"[^\W\d_][\w\-./:& ]*")
PADDING = re.compile(r"[<\[](?:pad|cls|sep|/?s)[>\]]", re.IGNORECASE)  # left over from a model's input
# These mean outside in a file that has prefixed tags and no O.
ALSO_OUTSIDE = frozenset({"_", "-", "other", "none", "outside"})
CHUNK_TYPES = frozenset(
    {"NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP", "NC", "VC", "PC"}
)


class Evidence(IntEnum):
    """How much a column looks like tags."""

    NONE = 0
    NUMBERS = 1
    ALL_OUTSIDE = 2
    BARE_TAGS = 3
    PREFIXED_TAGS = 4


def tidy_tags(cells: Iterable[str]) -> dict[str, str]:
    """Map each cell of a column to its tag: without invisible marks, out of `name=B-PER`, and `PER-B` as `B-PER`."""
    tidy = {}
    for cell in cells:
        tag = cell if cell.isascii() else "".join(sign for sign in cell if unicodedata.category(sign) != "Cf")
        feature = AMONG_FEATURES.search(tag) if "=" in tag else None
        tidy[cell] = feature[1] if feature else tag.strip()

    suffixed = {cell: found for cell, tag in tidy.items() if (found := SUFFIXED.fullmatch(tag))}
    inside = [tag for tag in tidy.values() if tag and tag not in OUTSIDE]
    some_begin = any(found[2] == "B" and found[1][1:2] not in "-_" for found in suffixed.values())
    if some_begin and len(suffixed) == len(inside):
        tidy |= {cell: f"{found[2]}-{found[1]}" for cell, found in suffixed.items()}

    if OUTSIDE.isdisjoint(tidy.values()) and any(map(PREFIXED.fullmatch, inside)):
        types = {split_tag(tag)[1] for tag in inside if PREFIXED.fullmatch(tag)}
        tidy |= {cell: "O" for cell, tag in tidy.items() if tag.lower() in ALSO_OUTSIDE and tag not in types}
    return tidy


def count_tags(cells: Counter[str]) -> Counter[str]:
    """Count a column's tidied tags, without its empty cells and its padding."""
    tags: Counter[str] = Counter()
    for cell, tag in tidy_tags(cells).items():
        if tag and not PADDING.fullmatch(tag):
            tags[tag] += cells[cell]
    return tags


def count_inside(tags: Counter[str]) -> int:
    return sum(count for tag, count in tags.items() if tag not in OUTSIDE)


def is_tag(cell: str) -> bool:
    """Say whether a cell is a tag by its shape alone."""
    return cell in OUTSIDE or PREFIXED.fullmatch(cell) is not None


def tag_evidence(cells: Counter[str]) -> Evidence:
    """Say how much a column with these cells looks like tags."""
    tags = count_tags(cells)
    total = tags.total()
    if not total:
        return Evidence.NONE
    outside = total - count_inside(tags)
    prefixed = sum(count for tag, count in tags.items() if PREFIXED.fullmatch(tag))
    if prefixed and prefixed + outside >= 0.6 * total:
        return Evidence.PREFIXED_TAGS
    if all(tag.isdecimal() for tag in tags):
        return Evidence.NUMBERS if tags["0"] else Evidence.NONE
    if outside == total:
        return Evidence.ALL_OUTSIDE
    outside += sum(count for tag, count in tags.items() if tag.isalpha() and tag.lower() in ALSO_OUTSIDE)
    if outside >= 0.1 * total and all(tag == "0" or BARE_TYPE.fullmatch(tag) for tag in tags):
        return Evidence.BARE_TAGS
    return Evidence.NONE


def holds_chunks(tags: Iterable[str]) -> bool:
    """Say whether tags mark syntactic chunks. These are written just like entities: only their types give them away."""
    types = {split_tag(tag)[1] for tag in tags} - {""}
    return bool(types) and types <= CHUNK_TYPES


def cannot_be_prose(cells: Counter[str], rows_without_prefixes: int) -> bool:
    """Say whether a column is so surely tags that the rest of each line may be set aside, though none were asked for.

    Lines of prose can end in "B-12", "B-cell" or "type O". So a type must be a word, and the less that the tags look
    like `B-PER`, the more rows must agree. `rows_without_prefixes` is how many it takes where none has a prefix.
    """
    tags = count_tags(cells)
    outside = tags["O"] + tags["OUT"]
    prefixed = {tag for tag in tags if PREFIXED.fullmatch(tag) and tag[2:4].isalpha()}
    if not prefixed:
        are_capitals = all(tag.isupper() and BARE_TYPE.fullmatch(tag) for tag in tags)
        return are_capitals and 2 * outside >= tags.total() >= rows_without_prefixes
    if outside + sum(tags[tag] for tag in prefixed) < 0.9 * tags.total():
        return False
    if all(tag.isupper() for tag in prefixed):
        opens_as_entities_do = outside > 0 or all(f"B{tag[1:]}" in prefixed for tag in prefixed)
        return opens_as_entities_do and tags.total() >= min(2, rows_without_prefixes)
    return outside > 0 and tags.total() >= min(4, rows_without_prefixes)
