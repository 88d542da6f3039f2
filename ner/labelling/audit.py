"""The work of `ner audit`: ranks labelled sentences by how strongly a tagger disagrees with them.

A sentence is as suspect as its least probable gold tag (Wang and Mueller 2022).
"""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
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
from ner.text.names import uses_of_names
from ner.text.tags import spans_to_tags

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


def audit(everything: Sequence[Opinion], types: Sequence[str]) -> tuple[list[Finding], list[Name]]:
    """Returns a finding for each sentence, the most suspect first, and the names that are labelled in several ways."""
    labels = labels_for(types)
    shown = [_as_shown(number, opinion) for number, opinion in enumerate(everything)]
    findings = []
    for sentence, opinion in zip(shown, everything, strict=True):
        suspicions = np.maximum(word_suspicions(opinion, labels), opinion.nested_suspicions)
        findings.append(_finding(sentence, opinion.suggested, suspicions))

    names: list[Name] = []
    for text, mentions in inconsistent_names([opinion.sentence for opinion in everything]):
        counts = dict(Counter(span.label for _, span in mentions).most_common())
        uses: list[Use] = [{**shown[number].place(span.start), "label": span.label} for number, span in mentions]
        names.append({"text": text, "labels": counts, "uses": uses})
        for number, own in groupby(uses, key=lambda use: use["sentence"]):
            findings[number]["inconsistent"].append({"text": text, "labels": counts, "uses": list(own)})
    return sorted(findings, key=lambda finding: -finding["suspicion"]), names


def word_suspicions(opinion: Opinion, labels: list[str]) -> np.ndarray:
    """Returns [words]: the log-odds against each gold tag. A word of a type that is not audited has -inf."""
    tags = spans_to_tags(opinion.sentence.spans, len(opinion.sentence.words))
    is_gold = np.array(tags, dtype=str)[:, None] == np.array(labels)
    log_odds = np.log(((opinion.tags * ~is_gold).sum(axis=1) + TINY) / ((opinion.tags * is_gold).sum(axis=1) + TINY))
    return np.where(is_gold.any(axis=1), log_odds, -np.inf)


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
    uses = uses_of_names(sentences, unmarked=NO_ENTITY)
    lopsidedness = {}
    for words, mentions in uses.items():
        counts = sorted(Counter(span.label for _, span in mentions).values(), reverse=True)
        if len(counts) > 1:
            lopsidedness[words] = counts[0] / counts[1]
    ranked = sorted(lopsidedness, key=lambda words: -lopsidedness[words])
    return [(" ".join(words), sorted(uses[words])) for words in ranked]
