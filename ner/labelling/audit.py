"""The work of `ner audit`: ranks labelled sentences by how strongly a tagger disagrees with them.

A word's suspicion is the log-odds of the tagger's best other type against the gold type. The tagger's view of the same
word elsewhere, in the document and in the corpus, is added to that, since it seldom makes one mistake everywhere.
"""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ner.labelling.findings import Entity, Extent, Finding, Name, Place, Use
from ner.methods.teacher.soft_tags import make_soft_targets
from ner.scoring.errors import NO_ENTITY
from ner.tagging.decoding.decoder import Decoder
from ner.tagging.decoding.scheme import labels_for
from ner.tagging.predictor import Predictor
from ner.text.document import Document, Mention, Sentence, Span, in_buffers, without_overlaps
from ner.text.tags import spans_to_tags, split_tag

VOTE_WEIGHT = 0.5  # chosen on mistakes that were planted in CoNLL-2003's dev set
BOUNDARY_DISCOUNT = 2.0  # in log-odds, for a doubt only about where one entity ends and the next begins
TINY = 1e-12


class Opinion(NamedTuple):
    """What a tagger makes of one sentence."""

    document: Document
    sentence: Sentence
    tags: np.ndarray  # [words, labels], the probabilities of the audited types' IOB2 tags
    suggested: list[Span]
    nested_suspicions: np.ndarray  # [words], of the entities inside others, which tags cannot show


class ShownSentence(NamedTuple):
    """A sentence as the audit shows it: a text of its own, in which each word has a place."""

    number: int
    document: Document
    sentence: Sentence
    text: str
    offsets: list[tuple[int, int]]  # of each word in `text`

    def extent(self, first: int, last: int) -> Extent:
        start, end = self.offsets[first][0], self.offsets[last][1]
        return {"start": start, "end": end, "text": self.text[start:end]}

    def entities(self, spans: Sequence[Span]) -> list[Entity]:
        return [{**self.extent(start, end - 1), "label": label} for start, end, label in spans]

    def place(self, word: int) -> Place:
        line = self.sentence.lines[word] if self.sentence.lines else self.sentence.line
        return {
            "sentence": self.number,
            "word": self.extent(word, word) if self.offsets else None,
            "file": self.document.origin.removesuffix(", line").removesuffix(", row"),
            "line": line or self.document.line or None,
        }


def opinions(tagger: Predictor, documents: Sequence[Document], types: Sequence[str]) -> Iterator[list[Opinion]]:
    """Yields the opinions on each document. Only `types` are audited, and the tagger's others count as O."""
    decoder = tagger.decoder()
    labels = labels_for(types)
    for buffer in in_buffers(_in_words_of(tagger, document) for document in documents):
        all_scores = tagger.sentence_scores(buffer)
        for document in buffer:
            found = []
            for sentence in document.sentences:
                if not sentence.words:
                    found.append(Opinion(document, sentence, np.zeros((0, len(labels))), [], np.zeros(0)))
                    continue
                scores = next(all_scores)
                (tags,) = make_soft_targets([decoder.tag_log_probabilities(scores)], tagger.labels, labels)
                suggested = sorted(span for span, _ in decoder.decode(scores) if span.label in types)
                gold = [span for span in sentence.spans if span.label in types]
                nested = _nested_suspicions(decoder, scores, gold, suggested, len(sentence.words))
                # What the tagger cannot judge is left as it is.
                unjudged = set(sentence.spans) - set(decoder.limits.reachable(gold))
                found.append(Opinion(document, sentence, tags, sorted({*suggested, *unjudged}), nested))
            yield found


def _in_words_of(tagger: Predictor, document: Document) -> Document:
    """Divides a document into the tagger's words. Each keeps the line of the file's word in which it starts."""
    divided = tagger.word_rules.apply(document)
    for given, sentence in zip(document.sentences, divided.sentences, strict=True):
        if given.lines and given.offsets and sentence.offsets:
            starts = [start for start, _ in given.offsets]
            sentence.lines = [given.lines[bisect_right(starts, start) - 1] for start, _ in sentence.offsets]
    return divided


def _nested_suspicions(
    decoder: Decoder, scores: np.ndarray, gold: list[Span], suggested: list[Span], length: int
) -> np.ndarray:
    """Returns [words]: the log-odds against the gold for each inner entity at its first word, and -inf elsewhere."""
    suspicions = np.full(length, -np.inf)
    inner = {span for spans in (gold, suggested) for span in set(spans) - set(without_overlaps(spans))}
    if inner and (decoder.limits.nested or decoder.limits.multi_type):
        for span, probability in zip(inner, decoder.probabilities(scores, inner), strict=True):
            log_odds = math.log((probability + TINY) / (1 - probability + TINY))
            suspicions[span.start] = max(suspicions[span.start], -log_odds if span in gold else log_odds)
    return suspicions


def audit(by_document: Sequence[list[Opinion]], types: Sequence[str]) -> tuple[list[Finding], list[Name]]:
    """Returns a finding for each sentence, the most suspect first, and the names that are labelled in several ways."""
    labels = labels_for(types)
    type_of_tag = np.array([[split_tag(label)[1] == name for name in ("", *types)] for label in labels], dtype=float)

    def votes_in(some: Collection[Opinion]) -> dict[str, np.ndarray]:
        votes: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(types) + 1))
        for opinion in some:
            for word, row in zip(opinion.sentence.words, opinion.tags @ type_of_tag, strict=True):
                votes[word.casefold()] += row
        return votes

    everything = [opinion for document in by_document for opinion in document]
    corpus_votes = votes_in(everything)
    shown = [_as_shown(number, opinion) for number, opinion in enumerate(everything)]
    findings: list[Finding] = []
    for document in by_document:
        votes = (corpus_votes, votes_in(document))
        for opinion in document:
            suspicions = np.maximum(word_suspicions(opinion, labels, type_of_tag, votes), opinion.nested_suspicions)
            findings.append(_finding(shown[len(findings)], opinion.suggested, suspicions))

    names: list[Name] = []
    for text, mentions in inconsistent_names([opinion.sentence for opinion in everything]):
        counts = dict(Counter(span.label for _, span in mentions).most_common())
        uses: list[Use] = [{**shown[number].place(span.start), "label": span.label} for number, span in mentions]
        names.append({"text": text, "labels": counts, "uses": uses})
        for number, own in groupby(uses, key=lambda use: use["sentence"]):
            findings[number]["inconsistent"].append({"text": text, "labels": counts, "uses": list(own)})
    return sorted(findings, key=lambda finding: -finding["suspicion"]), names


def word_suspicions(
    opinion: Opinion, labels: list[str], type_of_tag: np.ndarray, all_votes: Sequence[dict[str, np.ndarray]]
) -> np.ndarray:
    """Returns [words], in log-odds. A word of a type that is not audited has -inf."""
    words = opinion.sentence.words
    if not words:
        return np.zeros(0)
    rows = np.arange(len(words))
    tags = spans_to_tags(opinion.sentence.spans, len(words))
    gold_tags = np.array([labels.index(tag) if tag in labels else 0 for tag in tags])
    gold = type_of_tag[gold_tags].argmax(axis=1)
    probabilities = opinion.tags @ type_of_tag
    rival = np.where(type_of_tag[gold_tags], -1, probabilities).argmax(axis=1)

    of_type = np.log((probabilities[rows, rival] + TINY) / (probabilities[rows, gold] + TINY))
    other_role = probabilities[rows, gold] - opinion.tags[rows, gold_tags]
    of_boundary = np.log((np.maximum(other_role, 0) + TINY) / (opinion.tags[rows, gold_tags] + TINY))
    of_boundary = np.where(gold > 0, np.minimum(of_boundary, -of_type) - BOUNDARY_DISCOUNT, -np.inf)
    for votes in all_votes:
        elsewhere = np.array([votes[word.casefold()] for word in words]) - probabilities
        of_type += VOTE_WEIGHT * np.log((elsewhere[rows, rival] + 1) / (elsewhere[rows, gold] + 1))
    return np.where([tag in labels for tag in tags], np.maximum(of_type, of_boundary), -np.inf)


def _as_shown(number: int, opinion: Opinion) -> ShownSentence:
    document, sentence = opinion.document, opinion.sentence
    if document.text is None or not sentence.offsets:
        alone = Document([sentence]).with_text()
        return ShownSentence(number, document, sentence, alone.text or "", alone.sentences[0].offsets or [])
    first = sentence.offsets[0][0]
    offsets = [(start - first, end - first) for start, end in sentence.offsets]
    return ShownSentence(number, document, sentence, document.text[first : sentence.offsets[-1][1]], offsets)


def _finding(shown: ShownSentence, suggested: list[Span], suspicions: np.ndarray) -> Finding:
    return {
        **shown.place(int(suspicions.argmax()) if len(suspicions) else 0),
        "text": shown.text,
        "gold": shown.entities(shown.sentence.spans),
        "suggested": shown.entities(suggested),
        "suspicion": round(float(suspicions.max(initial=math.log(TINY))), 4),
        "inconsistent": [],
    }


def inconsistent_names(sentences: Sequence[Sentence]) -> list[tuple[str, list[Mention]]]:
    """Lists the names that have several types, or that also stand unmarked, each with its mentions in order.

    The most lopsided come first, since their rarer label is the likeliest to be a slip.
    """
    uses: dict[tuple[str, ...], list[Mention]] = defaultdict(list)
    for number, sentence in enumerate(sentences):
        for span in sentence.spans:
            uses[tuple(sentence.words[span.start : span.end])].append(Mention(number, span))
    lengths = defaultdict(set)
    for words in uses:
        lengths[words[0]].add(len(words))
    for number, sentence in enumerate(sentences):
        marked = {word for span in sentence.spans for word in range(span.start, span.end)}
        for start, word in enumerate(sentence.words):
            for length in lengths.get(word, ()):
                words = tuple(sentence.words[start : start + length])
                if len(words) == length and words in uses and marked.isdisjoint(range(start, start + length)):
                    uses[words].append(Mention(number, Span(start, start + length, NO_ENTITY)))

    lopsidedness = {}
    for words, mentions in uses.items():
        counts = sorted(Counter(span.label for _, span in mentions).values(), reverse=True)
        if len(counts) > 1:
            lopsidedness[words] = counts[0] / counts[1]
    ranked = sorted(lopsidedness, key=lambda words: -lopsidedness[words])
    return [(" ".join(words), sorted(uses[words])) for words in ranked]
