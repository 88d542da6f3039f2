"""Replace a text's entities by numbered types, and with them all else that could give one away.

Every rule errs towards hiding. docs/redaction.md lists them.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from ner.text.abbreviations import TITLES, word_set
from ner.text.acronyms import defined_acronym
from ner.text.contacts import find_contacts
from ner.text.document import Span
from ner.text.edits import EditedText
from ner.text.layout import NAME_PARTICLES
from ner.text.markup import TAG, TARGET
from ner.text.spellings import PIECE, Spellings, decoded, spelling_of
from ner.text.splitter import URL
from ner.text.visible import as_seen

# Types are the user's own, so any may be a person's unless its name says otherwise.
PERSONAL_TYPE = re.compile(r"per(?![a-z])|person|patient|doctor", re.IGNORECASE)
IMPERSONAL_TYPE = re.compile(
    r"(?<![a-z])(?:loc|gpe|org|misc|fac|date|time|age|title|address|street|city|country|hospital|institu|compan|corpor"
    r"|product|event|disease|chemical|drug|email|phone|url|calle|territorio|pais|fecha|edad|centro|correo)",
    re.IGNORECASE,
)
PARTICLES = NAME_PARTICLES | word_set("los las dos das do en et und ter ten to in at on")
HONORIFICS = {title.casefold() for title in TITLES} - {"jan"} | word_set("miss sir sr jr doctor professor")
CJK_NAME = re.compile("[\u3400-\u9fff]{2,5}|[\uac00-\ud7a3]{2,4}")  # written without a space after the surname
INITIALS_BEFORE = re.compile(r"(?<![\w.])(?:[^\W\d_a-z]\.[ -]?){1,3}$")
LONGEST_INITIALS = 9  # characters
FEWEST_DIGITS = 4  # of a number that identifies wherever it stands
SHORTEST_IN_AN_ADDRESS = 3  # letters of a name that counts even inside a word

BETWEEN_WORDS = re.compile(r"[\s\d_/,.()\"“”'’・·‐-]+")
COMPOUND = re.compile(r"(?<!\w)\w+(?:['’‐-]\w{2,})+")  # O'Brien

HANDLE = r"(?<![\w@])@\w[\w.]*\b"
PATH_CHARACTER = r"[\w.~/\\-]"
PATH = rf"(?<!{PATH_CHARACTER})(?={PATH_CHARACTER}*?(?:[_\\~]|/\w+/|\.[a-z]{{3}})){PATH_CHARACTER}+\b"
ADDRESS = re.compile(f"{URL}|{HANDLE}|{PATH}")
LINK_TARGET = re.compile(rf"\]({TARGET})")
ENCODED_WORD = re.compile(r"=\?[\w-]{1,20}\?[BbQq]\?[^?\s]*\?=")  # in the header of an e-mail that was not decoded
LINE_BREAK = re.compile(r"\r\n?|\n")


class Identity(NamedTuple):
    """What a placeholder stands for. One without a spelling gets no number."""

    label: str
    spelling: str = ""


UNREAD = Identity("MARKUP")


class Hidden(NamedTuple):
    start: int
    end: int
    identity: Identity


class Form(NamedTuple):
    """One way in which a text may refer to an entity."""

    identity: Identity
    text: str
    any_case: bool = True  # or else it is an ordinary word wherever it is in lower case


def redact(text: str, entities: Sequence[Span]) -> str:
    """Return the text with a placeholder such as `[PER_1]` for each hidden stretch. It keeps its line breaks."""
    placeholders: dict[Identity, str] = {}
    counts: Counter[str] = Counter()
    pieces = []
    position = 0
    for start, end, identity in find_hidden(text, entities):
        if identity not in placeholders:
            counts[identity.label] += 1
            number = f"_{counts[identity.label]}" if identity.spelling else ""
            placeholders[identity] = f"[{identity.label}{number}]"
        pieces += [text[position:start], placeholders[identity], *LINE_BREAK.findall(text, start, end)]
        position = end
    return "".join(pieces) + text[position:]


def find_hidden(text: str, entities: Sequence[Span]) -> list[Hidden]:
    """List the stretches to hide, in order and apart. The entities count characters, and may overlap."""
    seen = as_seen(text)
    # A name may show only once its markup is taken out, or only within that markup.
    views = [decoded(text)]
    if seen.text != views[0].text:
        views.append(seen)
    names = {span: seen.text[seen.position_of(span.start) : seen.position_of(span.end)] for span in sorted(entities)}
    for view in views:
        for start, end, label in find_contacts(view.text):
            names.setdefault(Span(view.starts[start], view.ends[end - 1], label), view.text[start:end])

    identities = _identities(names)
    forms = _forms(text, names, identities)
    hidden = [Hidden(span.start, span.end, identities[span]) for span in names]
    for view in views:
        for start, end, identity in _other_uses(view.text, forms):
            hidden.append(Hidden(view.starts[start], view.ends[end - 1], identity))
    return _merged([*(_with_initials(stretch, text) for stretch in hidden), *_unread(text, seen)])


def _may_be_a_person(label: str) -> bool:
    return PERSONAL_TYPE.search(label) is not None or not IMPERSONAL_TYPE.search(label)


def _identities(names: dict[Span, str]) -> dict[Span, Identity]:
    """Give equal names one identity. A surname takes that of the only person's name that holds it."""
    first_of: dict[str, Identity] = {}
    owners: dict[str, set[Identity]] = defaultdict(set)
    identities = {}
    for span, name in names.items():
        spelling = spelling_of(name) or name
        identities[span] = first_of.setdefault(spelling, Identity(span.label, spelling))
    for label, name in {(span.label, name) for span, name in names.items() if _may_be_a_person(span.label)}:
        for part, _ in _parts(name, label):
            if spelling_of(part) != spelling_of(name):
                owners[spelling_of(part)].add(first_of[spelling_of(name)])
    only_owner = {part: min(found) for part, found in owners.items() if len(found) == 1}
    return {span: only_owner.get(own.spelling, own) for span, own in identities.items()}


def _forms(text: str, names: dict[Span, str], identities: dict[Span, Identity]) -> Spellings[Form]:
    """Collect the whole names, their acronyms and their parts. A part of two names gets an identity of its own."""
    forms: Spellings[Form] = Spellings()
    parts: dict[str, Form] = {}
    for span, name in names.items():
        if _is_telling(name):
            forms.add(name, Form(identities[span], name))
        if acronym := defined_acronym(text, span):
            letters = text[acronym.start : acronym.end]
            parts.setdefault(spelling_of(letters), Form(identities[span], letters, any_case=False))
        for part, any_case in _parts(name, span.label):
            form = Form(identities[span], part, any_case)
            known = parts.get(spelling_of(part), form)
            identity = form.identity if known.identity == form.identity else Identity(span.label, spelling_of(part))
            parts[spelling_of(part)] = Form(identity, part, any_case or known.any_case)
    for form in parts.values():
        forms.add(form.text, form)
    return forms


def _is_telling(name: str) -> bool:
    """Say whether a name means anything on its own, as one letter or a short number does not."""
    spelling = spelling_of(name)
    if spelling.isdigit():
        return len(spelling) >= FEWEST_DIGITS
    return len(spelling) > 1 or spelling.lower() == spelling.upper()


def _parts(name: str, label: str) -> Iterator[tuple[str, bool]]:
    """Yield each part of a name that could stand for it, and whether it does so even in lower case."""
    if label in ("EMAIL", "PHONE"):
        return
    is_personal = _may_be_a_person(label) and not any(map(str.isdigit, name))
    yield from ((compound, is_personal) for compound in COMPOUND.findall(name))
    words = list(filter(None, BETWEEN_WORDS.split(name)))
    for index, word in enumerate(words):
        is_last = index == len(words) - 1
        if is_personal and CJK_NAME.fullmatch(word):
            yield from ((part, True) for part in {word, word[:1], word[:2], word[-2:]})
        elif not _is_telling(word) or (word.casefold() in HONORIFICS and not is_last):
            continue
        elif word.casefold() in PARTICLES and not is_last:
            if is_personal and not word.islower():
                yield word, False
        elif is_personal or not word.islower():
            yield word, is_personal
    if is_personal and len(words) > 1 and len(PIECE.findall(name)) == len(words) and _is_telling(words[-1]):
        yield words[0][0] + words[-1], True  # as a user's name is made
    yield from ((number, True) for number in re.findall(rf"\d{{{FEWEST_DIGITS + 1},}}", name))


def _other_uses(text: str, forms: Spellings[Form]) -> Iterator[Hidden]:
    for start, end, form in forms.find(text):
        use = text[start:end]
        is_chance = " " in use and " " not in form.text and form.text.isalpha()  # "as a" is not Asa
        if not use.islower() or (form.any_case and not is_chance):
            yield Hidden(start, end, form.identity)
    for address in ADDRESS.finditer(text):
        if forms.occur_within(address[0], SHORTEST_IN_AN_ADDRESS):
            yield Hidden(*address.span(), Identity("URL", address[0]))


def _with_initials(stretch: Hidden, text: str) -> Hidden:
    initials = INITIALS_BEFORE.search(text, max(stretch.start - LONGEST_INITIALS, 0), stretch.start)
    if initials and _may_be_a_person(stretch.identity.label):
        return stretch._replace(start=initials.start())
    return stretch


def _unread(text: str, seen: EditedText) -> Iterator[Hidden]:
    """Yield the comments, scripts, attributes and link targets. No tagger has read them, so they may hold anything."""
    yield from (Hidden(*word.span(), UNREAD) for word in ENCODED_WORD.finditer(text))
    if seen.is_original:
        return
    words = seen.to_original([word.span() for word in re.finditer(r"\S", seen.text)])
    for (_, start), (end, _) in pairwise([(0, 0), *words, (len(text), len(text))]):
        if end - start <= 2:
            continue
        for tag in TAG.finditer(text, start, end):
            if not tag["name"]:
                yield Hidden(*tag.span(), UNREAD)
            elif text[tag.end("name") : tag.end()].strip("/> \t\r\n"):
                yield Hidden(tag.end("name") + 1, tag.end() - 1, UNREAD)
        for link in LINK_TARGET.finditer(text, start, end):
            yield Hidden(link.start(1) + 1, link.end(1) - 1, UNREAD)


def _merged(stretches: Iterable[Hidden]) -> list[Hidden]:
    """Join the stretches that overlap, under the identity of the one that starts first and is longest."""
    merged: list[Hidden] = []
    for stretch in sorted(stretches, key=lambda stretch: (stretch.start, -stretch.end)):
        if merged and stretch.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, stretch.end))
        else:
            merged.append(stretch)
    return merged
