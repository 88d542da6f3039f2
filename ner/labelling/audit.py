"""The work of `ner audit`: ranks labelled sentences by how strongly a tagger disagrees with them.

A word's suspicion is the log-odds of the tagger's best other type against the gold type. The tagger's view of the same
word elsewhere, in the document and in the corpus, is added to that, since it seldom makes one mistake everywhere.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ner.labelling.findings import Entity, Finding, Name
from ner.methods.teacher.soft_tags import make_soft_targets
from ner.scoring.errors import NO_ENTITY
from ner.tagging.decoding.decoder import Decoder
from ner.tagging.decoding.scheme import labels_for
from ner.tagging.predictor import Predictor
from ner.text.document import Document, Sentence, Span, in_buffers, without_overlaps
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
    nested_suspicion: float  # of the entities inside others, which tags cannot show


def opinions(tagger: Predictor, documents: Sequence[Document], types: Sequence[str]) -> Iterator[list[Opinion]]:
    """Yields the opinions on each document. Only `types` are audited, and the tagger's others count as O."""
    decoder = tagger.decoder()
    labels = labels_for(types)
    for buffer in in_buffers(map(tagger.word_rules.apply, documents)):
        all_scores = tagger.sentence_scores(buffer)
        for document in buffer:
            found = []
            for sentence in document.sentences:
                if not sentence.words:
                    found.append(Opinion(document, sentence, np.zeros((0, len(labels))), [], -math.inf))
                    continue
                scores = next(all_scores)
                (tags,) = make_soft_targets([decoder.tag_log_probabilities(scores)], tagger.labels, labels)
                suggested = sorted(span for span, _ in decoder.decode(scores) if span.label in types)
                gold = [span for span in sentence.spans if span.label in types]
                nested = _nested_suspicion(decoder, scores, gold, suggested)
                # What the tagger cannot judge is left as it is.
                unjudged = set(sentence.spans) - set(decoder.limits.reachable(gold))
                found.append(Opinion(document, sentence, tags, sorted({*suggested, *unjudged}), nested))
            yield found


def _nested_suspicion(decoder: Decoder, scores: np.ndarray, gold: list[Span], suggested: list[Span]) -> float:
    inner = {span for spans in (gold, suggested) for span in set(spans) - set(without_overlaps(spans))}
    if not (inner and (decoder.limits.nested or decoder.limits.multi_type)):
        return -math.inf
    log_odds = [math.log((value + TINY) / (1 - value + TINY)) for value in decoder.probabilities(scores, inner)]
    return max(-value if span in gold else value for span, value in zip(inner, log_odds, strict=True))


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
    names = inconsistent_names([opinion.sentence for opinion in everything])
    names_by_sentence = defaultdict(list)
    for name in names:
        for number in {number for numbers in name["sentences"].values() for number in numbers}:
            counts = {label: len(numbers) for label, numbers in name["sentences"].items()}
            names_by_sentence[number].append({"text": name["text"], "labels": counts})

    findings: list[Finding] = []
    for document in by_document:
        votes = (corpus_votes, votes_in(document))
        for opinion in document:
            suspicions = word_suspicions(opinion, labels, type_of_tag, votes)
            finding = _finding(len(findings), opinion, suspicions)
            finding["inconsistent"] = names_by_sentence[len(findings)]
            findings.append(finding)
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


def _finding(number: int, opinion: Opinion, suspicions: np.ndarray) -> Finding:
    document, sentence = opinion.document, opinion.sentence
    if document.text is None or not sentence.offsets:
        alone = Document([sentence]).with_text()
        text, offsets = alone.text or "", alone.sentences[0].offsets or []
    else:
        first = sentence.offsets[0][0]
        text = document.text[first : sentence.offsets[-1][1]]
        offsets = [(start - first, end - first) for start, end in sentence.offsets]

    def in_characters(spans: Sequence[Span]) -> list[Entity]:
        extents = [(offsets[start][0], offsets[end - 1][1], label) for start, end, label in spans]
        return [{"start": start, "end": end, "label": label, "text": text[start:end]} for start, end, label in extents]

    word_line = sentence.lines[int(suspicions.argmax())] if sentence.lines else 0
    return {
        "sentence": number,
        "text": text,
        "gold": in_characters(sentence.spans),
        "suggested": in_characters(opinion.suggested),
        "suspicion": round(float(max(suspicions.max(initial=math.log(TINY)), opinion.nested_suspicion)), 4),
        "file": document.origin.removesuffix(", line").removesuffix(", row"),
        "line": word_line or sentence.line or document.line or None,
        "inconsistent": [],
    }


def inconsistent_names(sentences: Sequence[Sentence]) -> list[Name]:
    """Lists the names that have several types, or that also stand unmarked. The most lopsided come first."""
    uses: dict[tuple[str, ...], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, sentence in enumerate(sentences):
        for start, end, label in sentence.spans:
            uses[tuple(sentence.words[start:end])][label].append(number)
    lengths = defaultdict(set)
    for words in uses:
        lengths[words[0]].add(len(words))
    for number, sentence in enumerate(sentences):
        marked = {word for span in sentence.spans for word in range(span.start, span.end)}
        for start, word in enumerate(sentence.words):
            for length in lengths.get(word, ()):
                words = tuple(sentence.words[start : start + length])
                if len(words) == length and words in uses and marked.isdisjoint(range(start, start + length)):
                    uses[words][NO_ENTITY].append(number)

    def lopsidedness(name: Name) -> float:
        counts = Counter({label: len(numbers) for label, numbers in name["sentences"].items()}).most_common(2)
        return counts[0][1] / counts[1][1]

    names: list[Name] = [
        {"text": " ".join(words), "sentences": dict(sorted(by_label.items(), key=lambda item: -len(item[1])))}
        for words, by_label in uses.items()
        if len(by_label) > 1
    ]
    return sorted(names, key=lopsidedness, reverse=True)
