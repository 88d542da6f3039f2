"""Matches gold documents with predicted ones, sentence by sentence."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, product, zip_longest
from typing import NamedTuple

import numpy as np

from ner.data.source import UNLABELLED, Source
from ner.messages import UserError, counted
from ner.text.document import (
    INVISIBLE,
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
from ner.text.edits import EditedText
from ner.text.visible import as_seen

SAME_TEXT = "both sides must hold the same text, in the same order"
QUOTED_CHARACTERS = 30  # in a message about two texts that differ
LAST_WHITE_SPACE = 0x3000  # the ideographic space has the highest code point of any white space


class Passage(NamedTuple):
    """A sentence with its gold and its predicted spans.

    If there is a `text`, the spans count its characters. Otherwise they count the words of `sentence`.
    """

    document: int  # the number of the sentence's document, from 0
    sentence: Sentence
    text: str | None
    gold: list[Span]
    predicted: list[Span]
    gold_relations: Sequence[Relation] = ()
    predicted_relations: Sequence[Relation] | None = None  # None if either side holds entities alone

    def mention(self, span: Span) -> str:
        """Return the text of a span."""
        if self.text is None:
            return " ".join(self.sentence.words[span.start : span.end])
        return self.text[span.start : span.end]

    def statement(self, relation: Relation) -> str:
        """Spell out a relation, as in `Ada [PER] → Live_In → London [LOC]`."""

        def describe(span: Span) -> str:
            return f"{self.mention(span) or '(in a later sentence)'} [{span.label}]"

        return f"{describe(relation.head)} → {relation.label} → {describe(relation.tail)}"

    def in_words(self, spans: list[Span]) -> list[Span]:
        """Convert spans to the words that they touch. One that touches no word is left out."""
        if self.text is None or not spans:
            return spans
        offsets = self.sentence.offsets or []
        word_starts = [start for start, _ in offsets]
        word_ends = [end for _, end in offsets]
        converted = []
        for start, end, label in spans:
            first_word = bisect_right(word_ends, start)
            end_word = bisect_left(word_starts, end)
            if first_word < end_word:
                converted.append(Span(first_word, end_word, label))
        return converted


def pair_up(gold: Sequence[Document], predicted: Sequence[Document], source: Source | None = None) -> list[Passage]:
    """Make a passage of each gold sentence, or raise a `UserError` where the two sides' texts differ."""
    with_relations = is_linked(gold) and is_linked(predicted)
    if all(document.text is None for document in [*gold, *predicted]):
        passages = list(_pair_by_words(gold, predicted, with_relations))
    else:
        passages = list(_pair_by_characters(gold, predicted, with_relations))

    leaves_types_out = source and (source.drop or source.types or source.rename)
    if leaves_types_out or any(document.annotated is not None for document in gold):
        passages = [_keep_scored_types(passage, gold[passage.document], source or Source("")) for passage in passages]
    if any(UNLABELLED in document.fields for document in chain(gold, predicted)):
        marks = _pair_by_characters(_unlabelled_words(gold), _unlabelled_words(predicted), with_relations=False)
        passages = [passage for passage, mark in zip(passages, marks, strict=True) if not (mark.gold or mark.predicted)]
    return passages


def _unlabelled_words(documents: Sequence[Document]) -> list[Document]:
    """Make each word of an unlabelled text a span, and nothing else, so that pairing finds the sentences it touches."""
    marked = []
    for document in map(Document.with_text, documents):
        sentences = document.sentences if UNLABELLED in document.fields else []
        words = [Span(start, end, "") for sentence in sentences for start, end in sentence.offsets or []]
        marked.append(replace(document, entities=words, relations=[]))
    return marked


def is_scored(label: str, gold: Document, source: Source) -> bool:
    """Say whether the gold could have held a type: its source keeps it, and its document was annotated for it."""
    return bool(source.renamed(label)) and (gold.annotated is None or label in gold.annotated)


def pooled(sets: Sequence[Sequence[Passage]]) -> list[Passage]:
    """Join several data sets into one, renumbering their documents to keep them apart."""
    passages: list[Passage] = []
    for data_set in sets:
        first_document = passages[-1].document + 1 if passages else 0
        passages += [passage._replace(document=first_document + passage.document) for passage in data_set]
    return passages


def _keep_scored_types(passage: Passage, gold: Document, source: Source) -> Passage:
    def is_kept(span: Span) -> bool:
        return is_scored(span.label, gold, source)

    spans = [span for span in passage.predicted if is_kept(span)]
    relations = passage.predicted_relations
    if relations is not None:
        relations = [relation for relation in relations if is_kept(relation.head) and is_kept(relation.tail)]
    return passage._replace(predicted=spans, predicted_relations=relations)


class _PlacedSentence(NamedTuple):
    document_number: int
    document: Document
    sentence: Sentence


def _placed_sentences(documents: Sequence[Document]) -> Iterator[_PlacedSentence]:
    for number, document in enumerate(documents):
        for sentence in document.sentences:
            yield _PlacedSentence(number, document, sentence)


def _pair_by_words(gold: Sequence[Document], predicted: Sequence[Document], with_relations: bool) -> Iterator[Passage]:
    """Pair sentences that must have the same words. The two sides may break into documents differently."""
    pairs = zip_longest(_placed_sentences(gold), _placed_sentences(predicted))
    for number, (in_gold, in_prediction) in enumerate(pairs, 1):
        if in_gold is None:
            raise _ends_early("gold", in_prediction, number)
        if in_prediction is None:
            raise _ends_early("prediction", in_gold, number)
        if in_gold.sentence.words != in_prediction.sentence.words:
            raise _different_words(in_gold, in_prediction, number)
        yield Passage(
            document=in_gold.document_number,
            sentence=in_gold.sentence,
            text=None,
            gold=in_gold.sentence.spans,
            predicted=in_prediction.sentence.spans,
            gold_relations=in_gold.sentence.relations,
            predicted_relations=in_prediction.sentence.relations if with_relations else None,
        )


def _ends_early(shorter_side: str, extra: _PlacedSentence, number: int) -> UserError:
    place = extra.document.place(extra.sentence.line) or f"sentence {number}"
    paired = counted(number - 1, "sentence")
    return UserError(f"{place}: the {shorter_side} ends before this, after {paired}; {SAME_TEXT}")


def _different_words(in_gold: _PlacedSentence, in_prediction: _PlacedSentence, number: int) -> UserError:
    word_pairs = zip_longest(in_gold.sentence.words, in_prediction.sentence.words)
    index = next(index for index, (gold_word, word) in enumerate(word_pairs) if gold_word != word)
    gold_has = _describe_word(in_gold, index, "the gold")
    prediction_has = _describe_word(in_prediction, index, "the prediction")
    return UserError(f"sentence {number}, word {index + 1}: {gold_has}, but {prediction_has}; {SAME_TEXT}")


def _describe_word(placed: _PlacedSentence, index: int, side: str) -> str:
    sentence = placed.sentence
    line = sentence.lines[min(index, len(sentence.lines) - 1)] if sentence.lines else sentence.line
    word = repr(sentence.words[index]) if index < len(sentence.words) else "no more words"
    return f"{placed.document.place(line) or side} has {word}"


def _pair_by_characters(
    gold: Sequence[Document], predicted: Sequence[Document], with_relations: bool
) -> Iterator[Passage]:
    """Cut both sides at the gold's sentence breaks. The two sides may differ in white space and document breaks."""
    gold = [document.with_text() for document in gold]
    predicted = [document.with_text() for document in predicted]
    if [document.text for document in gold] != [document.text for document in predicted]:
        predicted = _move_to_gold_offsets(gold, predicted)

    for number, (document, prediction) in enumerate(zip(gold, predicted, strict=True)):
        text = document.text or ""
        starts = sentence_starts(document)
        spans_by_sentence = share_out(prediction.entities, starts)
        relations_by_sentence = share_out_relations(prediction.relations, starts)
        sentences = zip(by_sentence(document), starts, spans_by_sentence, relations_by_sentence, strict=True)
        for part, start, spans, relations in sentences:
            # A predicted span may run on past the end of its sentence, and the passage's text must hold all of it.
            length = max([len(part.text or ""), *(span.end for span in spans)])
            yield Passage(
                document=number,
                sentence=part.sentences[0] if part.sentences else Sentence([], offsets=[]),
                text=text[start : start + length],
                gold=part.entities,
                predicted=spans,
                gold_relations=part.relations,
                predicted_relations=relations if with_relations else None,
            )


class _JoinedText:
    """All documents as one string, indexed by its visible characters so that two spacings of a text can be matched.

    An *offset* counts all characters of the joined text. An *index* counts only those that are neither white space
    nor invisible in the text as `view` gives it, since a token of nothing but invisible characters is no word.
    """

    def __init__(self, documents: Sequence[Document], view: Callable[[str], EditedText]) -> None:
        texts = [document.text or "" for document in documents]
        self.documents = documents
        self.text = "".join(texts)
        self.document_offsets: list[int] = np.cumsum([0, *map(len, texts)]).tolist()

        views = list(map(view, texts))
        viewed = "".join(each.text for each in views)
        code_points = np.frombuffer(viewed.encode("utf-32-le", "surrogatepass"), dtype=np.uint32)
        white_space = [code for code in range(LAST_WHITE_SPACE + 1) if chr(code).isspace()]
        is_visible = ~np.isin(code_points, white_space)
        for invisible in INVISIBLE.finditer(viewed):
            is_visible[invisible.start() : invisible.end()] = False
        self.visible_characters = code_points[is_visible]

        shifts = np.repeat(self.document_offsets[:-1], [len(each.text) for each in views]).astype(int)
        starts = np.fromiter(chain.from_iterable(each.starts for each in views), int)
        ends = np.fromiter(chain.from_iterable(each.ends for each in views), int)
        self.visible_offsets = (starts + shifts)[is_visible]
        self.visible_ends = (ends + shifts)[is_visible]

    def document_at(self, offset: int) -> int:
        return bisect_right(self.document_offsets, offset) - 1

    def indices_of(self, span: Span, document: int) -> tuple[int, int]:
        """Return the index of the first visible character in a document's span, and the index after its last."""
        offset = self.document_offsets[document]
        first, after_last = np.searchsorted(self.visible_offsets, [offset + span.start, offset + span.end])
        return int(first), int(after_last)

    def shift(self, span: Span, document: int) -> Span:
        """Convert a span in the joined text to one that counts from the start of a document."""
        offset = self.document_offsets[document]
        return Span(span.start - offset, span.end - offset, span.label)

    def describe(self, index: int, side: str) -> str:
        """Say where a visible character is and quote the text from there, for a message."""
        if index >= len(self.visible_offsets):
            return f"the {side} has ended"
        offset = int(self.visible_offsets[index])
        number = self.document_at(offset)
        place = self.documents[number].place() or f"document {number + 1} of the {side}"
        end = min(offset + QUOTED_CHARACTERS, self.document_offsets[number + 1])
        return f"{place} has {self.text[offset:end]!r}"


def _move_to_gold_offsets(gold: Sequence[Document], predicted: Sequence[Document]) -> list[Document]:
    """Return the predicted entities and relations of each gold document, in that document's own offsets."""
    gold_text, predicted_text = _matching_texts(gold, predicted)
    if not len(gold_text.visible_offsets) and any(document.entities for document in predicted):
        raise UserError(f"the prediction has entities in a text that shows nothing; {SAME_TEXT}")

    # A gold span may have invisible characters at its edges. A prediction of the same visible ones takes those too.
    gold_edges = {}
    for number, document in enumerate(gold):
        offset = gold_text.document_offsets[number]
        for entity in document.entities:
            gold_edges[gold_text.indices_of(entity, number)] = (offset + entity.start, offset + entity.end)

    def in_gold_text(span: Span, document: int) -> Span:
        first, after_last = predicted_text.indices_of(span, document)
        if first < after_last and (first, after_last) in gold_edges:
            return Span(*gold_edges[first, after_last], span.label)
        # A span that shows nothing takes the next visible character, or at the very end the last one.
        first = min(first, len(gold_text.visible_offsets) - 1)
        last = max(first, after_last - 1)
        return Span(int(gold_text.visible_offsets[first]), int(gold_text.visible_ends[last]), span.label)

    moved = [Document([]) for _ in gold]
    for number, document in enumerate(predicted):
        for entity in document.entities:
            span = in_gold_text(entity, number)
            target = gold_text.document_at(span.start)
            moved[target].entities.append(gold_text.shift(span, target))
        for relation in document.relations:
            head = in_gold_text(relation.head, number)
            tail = in_gold_text(relation.tail, number)
            target = gold_text.document_at(min(head.start, tail.start))
            moved[target].relations.append(
                Relation(gold_text.shift(head, target), gold_text.shift(tail, target), relation.label)
            )
    return moved


def _matching_texts(gold: Sequence[Document], predicted: Sequence[Document]) -> tuple[_JoinedText, _JoinedText]:
    """Index both sides so that they have the same characters, or raise a `UserError` at the first difference.

    Each is tried as it is written and as it is seen, since one may be a marked-up text and the other only its words.
    """
    failures = []
    for gold_view, predicted_view in product((EditedText.of, as_seen), repeat=2):
        gold_text = _JoinedText(gold, gold_view)
        predicted_text = _JoinedText(predicted, predicted_view)
        if np.array_equal(gold_text.visible_characters, predicted_text.visible_characters):
            return gold_text, predicted_text
        failures.append(_first_difference(gold_text, predicted_text))
    _, message = max(failures, key=lambda failure: failure[0])  # of the views that agree for longest
    raise UserError(message)


def _first_difference(gold: _JoinedText, predicted: _JoinedText) -> tuple[int, str]:
    length = min(len(gold.visible_characters), len(predicted.visible_characters))
    differences = np.flatnonzero(gold.visible_characters[:length] != predicted.visible_characters[:length])
    index = int(differences[0]) if len(differences) else length
    return index, f"{gold.describe(index, 'gold')}, but {predicted.describe(index, 'prediction')}; {SAME_TEXT}"
