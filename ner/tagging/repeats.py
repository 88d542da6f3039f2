"""Carries what a tagger has found in a document to the other uses of the same name, where dev shows that this helps."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from ner.scoring.calibration import Judged, wilson_lower_bound
from ner.text.acronyms import defined_acronym
from ner.text.document import Document, Mention, Span, in_characters

Words = tuple[str, ...]
Names = dict[Words, str]  # each with its type


def defined_acronyms(document: Document) -> Names:
    """Returns the acronyms that are defined beside an entity, as in "Wilson disease (WD)"."""
    placed = document.with_text()
    names: Names = {}
    for sentence in placed.sentences:
        for span in sentence.spans:
            if acronym := defined_acronym(placed.text or "", in_characters(span, sentence)):
                pairs = zip(sentence.words, sentence.offsets or [], strict=True)
                words = tuple(word for word, (start, end) in pairs if acronym.start <= start and end <= acronym.end)
                names.setdefault(words, span.label)
    return {words: label for words, label in names.items() if words}


def mostly_tagged(document: Document) -> Names:
    """Returns the names that have one type in at least half of their uses, so that one slip does not spread."""
    types: dict[Words, Counter[str]] = defaultdict(Counter)
    for sentence in document.sentences:
        for start, end, label in sentence.spans:
            types[tuple(sentence.words[start:end])][label] += 1
    names = {words: counts.most_common(1)[0][0] for words, counts in types.items()}
    others = Counter(words for words, _ in other_uses(document, names))
    return {
        words: label
        for words, label in names.items()
        if types[words][label] >= others[words] and 2 * types[words][label] > types[words].total()
    }


RULES: dict[str, Callable[[Document], Names]] = {"acronyms": defined_acronyms, "repeats": mostly_tagged}


def other_uses(document: Document, names: Names) -> Iterator[tuple[Words, Mention]]:
    """Yields the uses of the names that touch no entity, or that are exactly an entity of another type."""
    lengths = defaultdict(set)
    for words in names:
        lengths[words[0]].add(len(words))
    for number, sentence in enumerate(document.sentences):
        starts = [start for start, word in enumerate(sentence.words) if word in lengths]
        if not starts:
            continue
        taken = {word for span in sentence.spans for word in range(span.start, span.end)}
        extents = {span[:2] for span in sentence.spans}
        for start in starts:
            for length in sorted(lengths[sentence.words[start]], reverse=True):
                words = tuple(sentence.words[start : start + length])
                if words not in names or len(words) < length:
                    continue
                use = Span(start, start + length, names[words])
                is_mistyped = use[:2] in extents and use not in sentence.spans
                if is_mistyped or taken.isdisjoint(range(start, use.end)):
                    taken.update(range(start, use.end))
                    yield words, Mention(number, use)


def carry(document: Document, precisions: Mapping[str, float]) -> Document:
    """Returns a tagged document with the entities that these rules add. Their score is the rule's precision on dev."""
    for rule in filter(precisions.__contains__, RULES):
        sentences = list(document.sentences)
        uses = [mention for _, mention in other_uses(document, RULES[rule](document))]
        for number, mentions in groupby(uses, key=lambda mention: mention.sentence):
            old = sentences[number]
            scores = {mention.span: precisions[rule] for mention in mentions}
            extents = {span[:2] for span in scores}
            entities = zip(old.spans, old.confidences or [], strict=True)
            scores |= {span: confidence for span, confidence in entities if span[:2] not in extents}
            spans = sorted(scores)
            sentences[number] = replace(old, spans=spans, confidences=[scores[span] for span in spans])
        document = document.with_sentences(sentences)
    return document


def precision_if_it_gains(before: Collection[Judged], after: Sequence[Judged], f1: float) -> float | None:
    """Returns the precision of the entities that a rule has given, if it is fairly sure to raise F1.

    F1 rises exactly if the right entities grow by more than F1 / 2 for each further prediction (Lipton et al. 2014).
    """
    given = list((Counter(after) - Counter(before)).elements())
    replaced = list((Counter(before) - Counter(after)).elements())
    if not given:
        return None
    right = sum(entity.is_right for entity in given)
    least_gain = wilson_lower_bound(right, len(given)) * len(given) - sum(entity.is_right for entity in replaced)
    if least_gain <= f1 / 2 * (len(given) - len(replaced)):
        return None
    return round((right + 1) / (len(given) + 2), 3)  # a few lucky entities promise no certainty
