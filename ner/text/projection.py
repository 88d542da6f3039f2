"""Project a document's character spans onto its words, which are what a model reads."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from ner.text.document import Document, Relation, Sentence, Span
from ner.text.edits import EditedText


def with_other_words(
    document: Document, seen: EditedText, divide: Callable[[Sentence], list[tuple[int, int]]]
) -> Document:
    """Return the document with each sentence divided into words anew, and with its spans projected onto those.

    The offsets that `divide` is given, and those that it returns, count the characters of the text as it is `seen`.
    """
    sentences = []
    for sentence in document.sentences:
        if not seen.is_original:
            positions = [(seen.position_of(start), seen.position_of(end)) for start, end in sentence.offsets or []]
            # The words that an older run kept may be markup.
            positions = [(start, end) for start, end in positions if seen.text[start:end].strip()]
            sentence = Sentence([seen.text[start:end] for start, end in positions], [], positions, line=sentence.line)
        positions = divide(sentence)
        words = [seen.text[start:end] for start, end in positions]
        sentences.append(Sentence(words, offsets=seen.to_original(positions), line=sentence.line))
    divided = replace(document, sentences=sentences)
    project_onto_words(divided)
    return divided


def with_words_cut(document: Document, seen: EditedText, cuts: Sequence[int]) -> Document:
    """Return the document with its words divided at the `cuts`, which are sorted positions in the text as `seen`."""

    def divide(sentence: Sentence) -> list[tuple[int, int]]:
        offsets: list[tuple[int, int]] = []
        for start, end in sentence.offsets or []:
            offsets += pairwise([start, *cuts[bisect_right(cuts, start) : bisect_left(cuts, end)], end])
        return offsets

    return with_other_words(document, seen, divide)


def project_onto_words(document: Document) -> None:
    """Give each sentence its share of the document's entities: widened to whole words, and cut at sentence breaks.

    Nested spans are all kept. A sentence also gets the relations whose two ends lie wholly within it.
    """
    sentences = document.sentences
    for sentence in sentences:
        sentence.spans = []
        sentence.relations = []
    if not document.entities:
        return

    # Words are counted through the whole document until the spans are cut.
    word_starts = [start for sentence in sentences for start, _ in sentence.offsets or []]
    word_ends = [end for sentence in sentences for _, end in sentence.offsets or []]
    first_words = [0, *accumulate(len(sentence.words) for sentence in sentences)]
    widened = {
        entity: Span(bisect_right(word_ends, entity.start), bisect_left(word_starts, entity.end), entity.label)
        for entity in document.entities
    }
    spans = sorted({span for span in widened.values() if span.start < span.end})

    uncut: dict[Span | None, tuple[int, Span]] = {}  # a span's sentence, and the span as that sentence counts it
    for span in spans:
        touched = range(bisect_right(first_words, span.start) - 1, bisect_left(first_words, span.end))
        for index in touched:
            first = first_words[index]
            piece = Span(max(span.start, first) - first, min(span.end, first_words[index + 1]) - first, span.label)
            sentences[index].spans.append(piece)
            if len(touched) == 1:
                uncut[span] = (index, piece)
    for sentence in sentences:
        sentence.spans = sorted(set(sentence.spans))

    for relation in document.relations:
        head = uncut.get(widened.get(relation.head))
        tail = uncut.get(widened.get(relation.tail))
        if head and tail and head[0] == tail[0]:
            sentences[head[0]].relations.append(Relation(head[1], tail[1], relation.label))
