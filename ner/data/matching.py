"""Finds a user's terms and patterns in documents. data/terms.py reads them."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from ner.data.patterns import Pattern, Regex, match_tokens, search, words_that_pass
from ner.text.document import INVISIBLE, Document, Span, in_buffers, in_characters, without_overlaps
from ner.text.edits import EditedText
from ner.text.letters import UNSPACED
from ner.text.projection import project_onto_words
from ner.text.visible import as_seen

# Terms and text are compared in pieces that no tokeniser divides, so "5-FU" matches "5 - FU" too.
PIECE = re.compile(rf"[^\W_{UNSPACED}]+|\S")

Matches = dict[Span, str | None]  # each with the id that its rule gives


class Piece(NamedTuple):
    text: str
    in_any_case: bool


class Term(NamedTuple):
    pieces: tuple[Piece, ...]
    label: str
    line: int
    id: str | None = None


@lru_cache(maxsize=2**16)
def pieces_of(text: str) -> tuple[str, ...]:
    return tuple(PIECE.findall(unicodedata.normalize("NFC", INVISIBLE.sub("", text)).replace("’", "'")))


class TermList:
    """Finds terms and patterns. Where matches overlap, the longest wins, and then the first."""

    def __init__(self, terms: Sequence[Term], patterns: Sequence[Pattern]) -> None:
        self.types = frozenset(term.label for term in terms) | {pattern.label for pattern in patterns}
        self.patterns = patterns
        self.by_key: dict[tuple[str, ...], list[Term]] = defaultdict(list)
        self.prefixes: set[tuple[str, ...]] = set()
        for term in terms:
            key = tuple(piece.text.casefold() for piece in term.pieces)
            self.by_key[key].append(term)
            self.prefixes.update(key[:length] for length in range(1, len(key) + 1))

    def label(self, documents: Sequence[Document]) -> list[Document]:
        """Returns copies of the documents with the matches in place of their own spans."""
        all_matches = [matches for buffer in in_buffers(documents) for matches in self.find_all(buffer)]
        return [with_entities(document, sorted(found)) for document, found in zip(documents, all_matches, strict=True)]

    def find_all(self, documents: Sequence[Document]) -> list[Matches]:
        """Returns each document's matches, none of which overlap. They count the characters of its `with_text()`."""
        placed = [document.with_text() for document in documents]
        found: list[Matches] = [{} for _ in documents]
        for matches, document in zip(found, placed, strict=True):
            for sentence in document.sentences:
                matches |= {in_characters(span, sentence): given for span, given in self.find(sentence.words).items()}
        for index, span, pattern in self._token_matches(placed):
            found[index].setdefault(span, pattern.id)
        for index, span, pattern in self._regex_matches(placed):
            found[index].setdefault(span if documents[index].text else widened(span, placed[index]), pattern.id)
        return [{span: matches[span] for span in without_overlaps(matches)} for matches in found]

    def find(self, words: Sequence[str]) -> Matches:
        """Returns every run of words that spells a term."""
        matches = {}
        for start in range(len(words)):
            pieces: tuple[str, ...] = ()
            for end in range(start + 1, len(words) + 1):
                pieces += pieces_of(words[end - 1])
                key = tuple(map(str.casefold, pieces))
                if key not in self.prefixes:
                    break
                if terms := commonest_type([term for term in self.by_key.get(key, []) if has_case_of(term, pieces)]):
                    ids = dict.fromkeys(term.id for term in terms if term.id)
                    matches[Span(start, end, terms[0].label)] = "|".join(ids) or None
        return matches

    def _token_matches(self, documents: Sequence[Document]) -> Iterator[tuple[int, Span, Pattern]]:
        rules = [(pattern, pattern.rule) for pattern in self.patterns if not isinstance(pattern.rule, Regex)]
        if not rules:
            return
        words = {word for document in documents for sentence in document.sentences for word in sentence.words}
        remaining = iter(words_that_pass([token for _, tokens in rules for token in tokens], words))
        for pattern, tokens in rules:
            passing = [next(remaining) for _ in tokens]
            for index, document in enumerate(documents):
                for sentence in document.sentences:
                    for start, end in match_tokens(tokens, passing, sentence.words):
                        yield index, in_characters(Span(start, end, pattern.label), sentence), pattern

    def _regex_matches(self, documents: Sequence[Document]) -> Iterator[tuple[int, Span, Pattern]]:
        rules = [(pattern, pattern.rule) for pattern in self.patterns if isinstance(pattern.rule, Regex)]
        if not rules:
            return
        seen = [as_seen(document.text or "") for document in documents]
        searched = search([regex for _, regex in rules], [text.text for text in seen])
        for (pattern, _), matches in zip(rules, searched, strict=True):
            for index, start, end in matches:
                if extent := without_spaces(seen[index], start, end):
                    yield index, Span(*extent, pattern.label), pattern


def has_case_of(term: Term, pieces: Sequence[str]) -> bool:
    return all(wanted.in_any_case or wanted.text == piece for wanted, piece in zip(term.pieces, pieces, strict=True))


def commonest_type(terms: Sequence[Term]) -> list[Term]:
    """Returns the terms of the type that is listed most often, or none if there is a tie."""
    votes = Counter(term.label for term in terms).most_common(2)
    is_tie = len(votes) == 2 and votes[0][1] == votes[1][1]
    return [] if is_tie else [term for term in terms if term.label == votes[0][0]]


def without_spaces(seen: EditedText, start: int, end: int) -> tuple[int, int] | None:
    """Returns a match's place in the original text, less the white space at its ends."""
    match = seen.text[start:end]
    start += len(match) - len(match.lstrip())
    return seen.to_original([(start, start + len(match.strip()))])[0] if match.strip() else None


def widened(span: Span, document: Document) -> Span:
    """Widens a span of characters to whole words, for a document whose words must stay as they were given."""
    offsets = [pair for sentence in document.sentences for pair in sentence.offsets or []]
    first = bisect_right(offsets, span.start, key=lambda pair: pair[1])
    last = bisect_left(offsets, span.end, key=lambda pair: pair[0]) - 1
    return Span(offsets[first][0], offsets[last][1], span.label)


def with_entities(document: Document, entities: list[Span]) -> Document:
    """Returns a copy of a document with these spans, which count the characters of its `with_text()`."""
    placed = document.with_text()
    placed = replace(placed, entities=entities, relations=[], sentences=list(map(replace, placed.sentences)))
    project_onto_words(placed)
    pairs = zip(placed.sentences, document.sentences, strict=True)
    return document.with_sentences([replace(new, offsets=old.offsets) for new, old in pairs])
