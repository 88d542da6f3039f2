"""Gold and predicted documents, matched up sentence by sentence."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from ner.data.document import (
    Document,
    Relation,
    Sentence,
    Span,
    by_sentence,
    is_linked,
    sentence_starts,
    share_out,
    share_out_relations,
)
from ner.data.source import Source
from ner.messages import UserError, counted


class Passage(NamedTuple):
    """A sentence with both sets of spans. They count words of `sentence`, or characters if there is a `text`."""

    document: int
    sentence: Sentence
    text: str | None
    gold: list[Span]
    predicted: list[Span]
    gold_relations: Sequence[Relation] = ()
    predicted_relations: Sequence[Relation] | None = None  # None if either side is of entities alone

    def mention(self, span: Span) -> str:
        if self.text is None:
            return " ".join(self.sentence.words[span.start : span.end])
        return self.text[span.start : span.end]

    def statement(self, relation: Relation) -> str:
        head, tail = (f"{self.mention(end) or '(in a later sentence)'} [{end.label}]" for end in relation[:2])
        return f"{head} → {relation.label} → {tail}"

    def in_words(self, spans: list[Span]) -> list[Span]:
        """The words that each span touches."""
        if self.text is None or not spans:
            return spans
        starts, ends = ([pair[side] for pair in self.sentence.offsets or []] for side in (0, 1))
        touched = (Span(bisect_right(ends, start), bisect_left(starts, end), label) for start, end, label in spans)
        return [span for span in touched if span.start < span.end]


def pair_up(gold: Sequence[Document], predicted: Sequence[Document], source: Source | None = None) -> list[Passage]:
    """Types that the gold's `source` leaves out, or a document is not annotated for, are not held against it."""
    in_words = all(document.text is None for documents in (gold, predicted) for document in documents)
    linked = is_linked(gold) and is_linked(predicted)
    passages = list((_by_words if in_words else _by_characters)(gold, predicted, linked))
    if any(document.annotated is not None for document in gold):
        passages = [_annotated_only(each, gold[each.document].annotated) for each in passages]
    if source and (source.drop or source.types or None in (source.rename or {}).values()):
        return [_without_left_out(each, source) for each in passages]
    return passages


def _annotated_only(passage: Passage, types: frozenset[str] | None) -> Passage:
    return passage._replace(predicted=[span for span in passage.predicted if types is None or span.label in types])


def _without_left_out(passage: Passage, source: Source) -> Passage:
    relations = passage.predicted_relations
    return passage._replace(
        predicted=[span for span in passage.predicted if source.renamed(span.label)],
        predicted_relations=relations
        and [each for each in relations if all(source.renamed(e.label) for e in each[:2])],
    )


def pooled(sets: Sequence[Sequence[Passage]]) -> list[Passage]:
    """Several data sets as one, with their documents kept apart."""
    passages: list[Passage] = []
    for these in sets:
        first = passages[-1].document + 1 if passages else 0
        passages += [each._replace(document=first + each.document) for each in these]
    return passages


def _by_words(gold: Sequence[Document], predicted: Sequence[Document], linked: bool) -> Iterator[Passage]:
    ours, theirs = (
        ((number, document, sentence) for number, document in enumerate(side) for sentence in document.sentences)
        for side in (gold, predicted)
    )
    for count, (first, second) in enumerate(zip_longest(ours, theirs), 1):
        if first is None or second is None:
            (_, document, sentence), shorter = (first, "prediction") if first else (second, "gold")
            place = document.place(sentence.line) or f"sentence {count}"
            raise UserError(
                f"{place}: the {shorter} ends before this, after {counted(count - 1, 'sentence')}; {SAME_TEXT}"
            )
        if first[2].words != second[2].words:
            raise _different_words(first[1:], second[1:], count)
        relations = (first[2].relations, second[2].relations if linked else None)
        yield Passage(first[0], first[2], None, first[2].spans, second[2].spans, *relations)


SAME_TEXT = "both sides must hold the same text, in the same order"


def _different_words(first: tuple[Document, Sentence], second: tuple[Document, Sentence], count: int) -> UserError:
    pairs = enumerate(zip_longest(first[1].words, second[1].words))
    index, words = next((index, pair) for index, pair in pairs if pair[0] != pair[1])
    sides = []
    for (document, sentence), word, side in zip((first, second), words, ("the gold", "the prediction"), strict=True):
        line = sentence.lines[min(index, len(sentence.lines) - 1)] if sentence.lines else sentence.line
        place = document.place(line) or side
        sides.append(f"{place} has {'no more words' if word is None else repr(word)}")
    return UserError(f"sentence {count}, word {index + 1}: {sides[0]}, but {sides[1]}; {SAME_TEXT}")


def _by_characters(gold: Sequence[Document], predicted: Sequence[Document], linked: bool) -> Iterator[Passage]:
    gold, predicted = ([document.with_text() for document in side] for side in (gold, predicted))
    if [document.text for document in gold] != [document.text for document in predicted]:
        predicted = _carry_over(gold, predicted)
    for number, (document, found) in enumerate(zip(gold, predicted, strict=True)):
        cuts = sentence_starts(document)
        shares = zip(share_out(found.entities, cuts), share_out_relations(found.relations, cuts), strict=True)
        for part, cut, (spans, relations) in zip(by_sentence(document), cuts, shares, strict=True):
            text = (document.text or "")[cut : cut + max([len(part.text or ""), *(span.end for span in spans)])]
            sentence = part.sentences[0] if part.sentences else Sentence([], offsets=[])
            yield Passage(number, sentence, text, part.entities, spans, part.relations, relations if linked else None)


class _Ink:
    """All documents as one string without white space, so that two spacings of the same text can be matched."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self.documents, self.text = documents, "".join(document.text or "" for document in documents)
        self.starts = np.cumsum([0, *(len(document.text or "") for document in documents)])
        codes = np.frombuffer(self.text.encode("utf-32-le", "surrogatepass"), dtype=np.uint32)
        self.places = np.flatnonzero(~np.isin(codes, [code for code in range(0x3001) if chr(code).isspace()]))
        self.codes = codes[self.places]

    def document_at(self, index: int) -> int:
        return int(np.searchsorted(self.starts, self.places[index], side="right")) - 1

    def span_in(self, document: int, start: int, end: int, label: str) -> Span:
        return Span(start - int(self.starts[document]), end - int(self.starts[document]), label)

    def describe(self, index: int, side: str) -> str:
        if index >= len(self.places):
            return f"the {side} has ended"
        number, place = self.document_at(index), int(self.places[index])
        where = self.documents[number].place() or f"document {number + 1} of the {side}"
        return f"{where} has {self.text[place : min(place + 30, self.starts[number + 1])]!r}"


def _carry_over(gold: Sequence[Document], predicted: Sequence[Document]) -> list[Document]:
    """The predicted spans and relations in the gold's own offsets, where spacing or document breaks differ."""
    ours, theirs = _Ink(gold), _Ink(predicted)
    if not np.array_equal(ours.codes, theirs.codes):
        shared = min(len(ours.codes), len(theirs.codes))
        index = int(next(iter(np.flatnonzero(ours.codes[:shared] != theirs.codes[:shared])), shared))
        raise UserError(f"{ours.describe(index, 'gold')}, but {theirs.describe(index, 'prediction')}; {SAME_TEXT}")
    found = [Document([]) for _ in gold]
    for document, offset in zip(predicted, theirs.starts, strict=False):
        moved = {}
        for span in document.entities:
            first, after = np.searchsorted(theirs.places, [offset + span.start, offset + span.end])
            first = min(first, len(ours.places) - 1)
            begin, last = (int(ours.places[at]) for at in (first, max(first, after - 1)))
            number = ours.document_at(first)
            moved[span] = (number, begin, last + 1, span.label)
            found[number].entities.append(ours.span_in(number, *moved[span][1:]))
        for head, tail, label in document.relations:
            number = min(moved[head][0], moved[tail][0])
            ends = [ours.span_in(number, *moved[end][1:]) for end in (head, tail)]
            found[number].relations.append(Relation(ends[0], ends[1], label))
    return found
