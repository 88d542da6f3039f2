"""Applies a user's terms and patterns to tagged documents. Their matches win over the model's entities."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from ner.data.corpora import warn_of_oddities
from ner.data.matching import Matches, with_entities
from ner.data.source import Corpus, Source
from ner.data.terms import read_terms
from ner.messages import UserError
from ner.tagging.predictor import Predictor
from ner.text.document import Concept, Document, Sentence, Span, in_characters
from ner.text.projection import with_words_cut
from ner.text.splitter import find_words
from ner.text.visible import as_seen

CERTAIN = 1.0  # the score of a match, and of the id that its rule gives


class Rules:
    def __init__(self, path: str, known_types: Collection[str]) -> None:
        file = Corpus(Source(path), "terms", path)
        self.terms = read_terms(Path(path).expanduser(), file, known_types)
        (self.digest,) = file.hashes.values()
        self.types = self.terms.types
        warn_of_oddities(file, as_gold=False)

    def annotate(self, documents: Sequence[Document]) -> list[Document]:
        matches = self.terms.find_all([with_compounds_parted(document) for document in documents])
        return [overruled(*pair) for pair in zip(documents, matches, strict=True)]


def add_terms(tagger: Predictor, path: str) -> None:
    if tagger.finds_relations or tagger.finds_facts:
        raise UserError("terms would change the entities after their relations were found; use them with a tagger")
    tagger.terms = Rules(path, tagger.types)


def with_compounds_parted(document: Document) -> Document:
    """Returns raw text in the splitter's own words, so that "aspirin" matches in "aspirin-induced" for any model."""
    if document.text is None:
        return document
    sentences = []
    for sentence in document.sentences:
        words = []
        offsets = []
        for word, (start, end) in zip(sentence.words, sentence.offsets or [], strict=True):
            parts = find_words(word) if not word.isalnum() and len(word) == end - start else []
            words += [word[first:last] for first, last in parts] or [word]
            offsets += [(start + first, start + last) for first, last in parts] or [(start, end)]
        sentences.append(Sentence(words, offsets=offsets))
    return replace(document, sentences=sentences)


def overruled(document: Document, matches: Matches) -> Document:
    """Returns a tagged document with the matches in the place of all the entities that they touch."""
    if not matches:
        return document
    winners = sorted(matches)
    ends = [span.end for span in winners]

    def winner_over(entity: Span) -> Span | None:
        index = bisect_right(ends, entity.start)
        return winners[index] if index < len(winners) and winners[index].start < entity.end else None

    placed = document.with_text()
    confidences = [value for sentence in placed.sentences for value in sentence.confidences or []]
    kept = {span: value for span, value in zip(placed.entities, confidences, strict=True) if not winner_over(span)}
    divided = document if document.text is None else divided_at(document, winners)
    tagged = with_entities(divided, sorted([*kept, *winners]))

    for sentence, with_offsets in zip(tagged.sentences, tagged.with_text().sentences, strict=True):
        entities = [in_characters(span, with_offsets) for span in sentence.spans]
        sentence.confidences = [kept.get(entity, CERTAIN) for entity in entities]
        sentence.concepts = {
            span: Concept(tuple(ids.split("|")), score=CERTAIN)
            for span, winner in zip(sentence.spans, map(winner_over, entities), strict=True)
            if winner and (ids := matches[winner])
        }
    return tagged.with_sentences(tagged.sentences)


def divided_at(document: Document, spans: Sequence[Span]) -> Document:
    """Returns a raw text with words that end where the spans do, and with no end of a sentence inside a span."""
    starts = [span.start for span in spans]
    sentences: list[Sentence] = []
    for sentence in filter(lambda sentence: sentence.offsets, document.sentences):
        assert sentence.offsets
        before = bisect_left(starts, sentence.offsets[0][0]) - 1
        if sentences and before >= 0 and sentence.offsets[0][0] < spans[before].end:
            sentences[-1].words = sentences[-1].words + sentence.words
            sentences[-1].offsets = (sentences[-1].offsets or []) + sentence.offsets
        else:
            sentences.append(replace(sentence))

    seen = as_seen(document.text or "")
    cuts = sorted({seen.position_of(edge) for span in spans for edge in (span.start, span.end)})
    return with_words_cut(replace(document, sentences=sentences), seen, cuts)
