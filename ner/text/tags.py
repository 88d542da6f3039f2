"""Convert tags to spans and back, and decide which type names are the same.

One decoder serves IOB1, IOB2, IOE, BIOES, BILOU, BMES and IO, as conlleval reads them.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

from ner.text.document import INVISIBLE, Span, is_flat, without_overlaps

OUTSIDE = frozenset({"O", "o", "0", "OUT", "Out", "out"})
PREFIXES = frozenset("BIESLUM")
PREFIXED = re.compile(r"([BIESLUM])[-_](\S.*)", re.IGNORECASE)
SAME_ROLE = {"L": "E", "U": "S", "M": "I"}  # BILOU's and BMES's letters, in BIOES
TYPELESS = "ENTITY"  # the type of the bare tags B and I
STRAY_PUNCTUATION = " \t\r\n.,;:'\"“”‘’。"
BETWEEN_WORDS = re.compile(r"[\s_\-\u2010]+")


@lru_cache(maxsize=4096)
def split_tag(tag: str) -> tuple[str, str]:
    """Split a tag into its role, one of O, B, I, E and S, and its type. A bare type is inside an entity."""
    if tag in OUTSIDE:
        return "O", ""
    if found := PREFIXED.fullmatch(tag):
        prefix = found[1].upper()
        return SAME_ROLE.get(prefix, prefix), found[2]
    return "I", tag


def tags_to_spans(tags: Sequence[str], strict: bool = False) -> list[Span]:
    """Decode a sentence's tags. One that continues nothing opens an entity, except in `strict` IOB2, as in seqeval."""
    spans = []
    start = 0
    open_type = ""
    for position, tag in enumerate(tags):
        if tag == "O" and not open_type:
            continue
        role, name = split_tag(tag)
        if open_type and (name != open_type or role in "BS"):
            spans.append(Span(start, position, open_type))
            open_type = ""
        if name and not open_type and (not strict or role in "BS"):
            start = position
            open_type = name
        if open_type and role in "ES":
            spans.append(Span(start, position + 1, open_type))
            open_type = ""
    if open_type:
        spans.append(Span(start, len(tags), open_type))
    return spans


def spans_to_tags(spans: Sequence[Span], length: int) -> list[str]:
    """Encode spans as IOB2 tags. Where spans overlap, the longest is kept."""
    tags = ["O"] * length
    for start, end, label in spans if is_flat(spans) else without_overlaps(spans):
        tags[start:end] = [f"B-{label}"] + [f"I-{label}"] * (end - start - 1)
    return tags


def type_key(name: str) -> str:
    """Return a key that is equal for near-equal type names, which are taken for one type everywhere.

    It ignores letter case, Unicode form, invisible characters, stray punctuation at the ends, and whether words are
    joined by a space, a hyphen or an underscore. Other signs count, so `C` and `C++` stay apart.
    """
    return BETWEEN_WORDS.sub("_", tidy_type(name).casefold()) or name


def tidy_type(name: str) -> str:
    return unicodedata.normalize("NFKC", INVISIBLE.sub("", name)).strip(STRAY_PUNCTUATION)


def usual_spellings(counts: Mapping[str, int], known: Collection[str] = ()) -> dict[str, str]:
    """Map each counted type name to the one spelling that it shares with its near-equals.

    A `known` name keeps its spelling, and lends it to the others. Otherwise the commonest tidy spelling wins.
    """

    def preference(name: str) -> tuple[bool, bool, int, bool]:
        return name in known, name == tidy_type(name), counts.get(name, 0), name.isupper()

    # The most preferred name comes last, and so is the one that stays under its key.
    usual = {type_key(name): name for name in sorted([*counts, *sorted(known)], key=preference)}
    return {name: name if name in known else usual[type_key(name)] for name in counts}


def standard_spellings(tags: Iterable[str], bare: bool = False) -> dict[str, str]:
    """Map each of a file's tags to one spelling: `b-per` and `B_PER` become `B-PER` where that is the usual form.

    With `bare`, or where types stand alone and nothing starts with B- or I-, a tag such as E-MAIL is a whole type.
    """
    counts = Counter(tags)
    inside = [tag for tag in counts if tag not in OUTSIDE]
    prefixed = [tag for tag in inside if PREFIXED.fullmatch(tag)]
    if "B" in inside and PREFIXES.issuperset(inside):
        parts = {tag: split_tag(f"{tag}-{TYPELESS}") for tag in inside}
    elif bare or (len(prefixed) < len(inside) and not any(tag[0] in "BIbi" for tag in prefixed)):
        parts = {tag: ("I", tag) for tag in inside}
    else:
        parts = {tag: split_tag(tag) for tag in inside}

    type_counts: Counter[str] = Counter()
    for tag, (_, name) in parts.items():
        type_counts[name] += counts[tag]
    usual = usual_spellings(type_counts)
    spellings = {tag: f"{role}-{usual[name]}" for tag, (role, name) in parts.items()}
    return {tag: spellings.get(tag, "O") for tag in counts}


def respelt_types(spellings: Mapping[str, str]) -> dict[str, tuple[str, str]]:
    """Find the tags whose type `standard_spellings` changed, each with the type as written and as read."""
    changes = {}
    for tag, standard in spellings.items():
        usual = split_tag(standard)[1]
        written = tag if type_key(tag) == type_key(usual) else split_tag(tag)[1]
        if written != usual and type_key(written) == type_key(usual):
            changes[tag] = (written, usual)
    return changes


def name_scheme(written: Iterable[str], opened_by_inside: int, entities: int) -> str:
    """Name a file's scheme for the user, from its distinct tags. Decoding does not depend on the answer."""
    prefixes = {tag[0].upper() for tag in written if PREFIXED.fullmatch(tag) or tag in PREFIXES}
    if prefixes.isdisjoint("BSU"):
        return "IOE" if prefixes in ({"I", "E"}, {"E"}) else "IO"
    for letters, name in (("M", "BMES"), ("LU", "BILOU"), ("ES", "BIOES")):
        if not prefixes.isdisjoint(letters):
            return name
    return "IOB1" if 2 * opened_by_inside > entities else "IOB2"
