"""Turns documents into examples, which are windows of subwords with their gold spans."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

import numpy as np

from ner.encoder.windows import NUM_SPECIAL_TOKENS, Window, Windowing, cut_windows, pack_neighbours
from ner.text.document import Document, Relation, Sentence, Span, counted_from
from ner.text.letters import CHARACTERS_PER_WORD, UNSPACED_CHARACTER, plain_word

SubwordIds = dict[str, list[int]]  # by word

# An encoder that learnt from sentences tags text without punctuation better in windows of about a sentence.
WINDOW_WORDS = 40
LONGEST_CLAUSE = 60  # words for each punctuation mark, beyond which text counts as unpunctuated
LONGEST_SENTENCE = 160  # the same, for marks that end a sentence
FINAL_MARKS = frozenset(".!?…。！？।؟۔።")
CLAUSE_MARKS = FINAL_MARKS | frozenset(",;:，、；：،؛፣፤")


class Gold(NamedTuple):
    """The labels of one sentence. A position is a word, or with `tagging.subwords: all` a subword."""

    length: int  # in positions, at least 1
    spans: list[Span]  # in positions. They may nest or overlap, and all are of types that the head has.
    annotated: frozenset[str] | None  # the types that were labelled, if others may have gone unmarked


@dataclass(slots=True)
class Example:
    """One sentence, or with `tagging.context` a run of neighbouring sentences. None of them is empty."""

    sentences: list[Sentence]
    gold: list[Gold]  # for each sentence
    windows: list[Window]  # their label positions are those of the sentences, end to end
    word_starts: np.ndarray  # [words], each word's first label position

    @property
    def tokens(self) -> int:
        return sum(len(window.ids) for window in self.windows)

    @property
    def positions(self) -> int:
        return sum(gold.length for gold in self.gold)


def make_examples(
    documents: Sequence[Document], types: Collection[str], windowing: Windowing, context: int, all_subwords: bool
) -> list[Example]:
    """Returns examples that hold every word of the documents once, in order. Spans of other `types` are left out."""
    ids = _subword_ids(documents, windowing)
    examples = []
    for document in documents:
        sentences = [sentence for sentence in document.sentences if sentence.words]
        sentence_ids = [[ids[word] for word in sentence.words] for sentence in sentences]
        sizes = [sum(map(len, own)) for own in sentence_ids]
        for run in pack_neighbours(sizes, context):
            together = sentences[run.start : run.stop]
            word_ids = list(chain.from_iterable(sentence_ids[run.start : run.stop]))
            room = _room_for(together[0], sizes[run.start], windowing.max_length - NUM_SPECIAL_TOKENS)
            length = min(max(room + NUM_SPECIAL_TOKENS, context), windowing.max_length)
            windows = cut_windows(word_ids, windowing.subwords, length, all_subwords)
            gold = [
                Gold(len(sentence.words), [span for span in sentence.spans if span.label in types], document.annotated)
                for sentence in together
            ]
            example = Example(together, gold, windows, word_starts=np.arange(len(word_ids)))
            examples.append(_in_subwords(example, ids) if all_subwords else example)
    return examples


def _room_for(sentence: Sentence, size: int, room: int) -> int:
    """Returns how many of a sentence's `size` subwords are read at once: `room`, or fewer if it lacks punctuation."""
    words = sentence.words
    if len(words) <= LONGEST_CLAUSE:
        return room
    is_unspaced = 2 * len(UNSPACED_CHARACTER.findall("".join(words))) > len(words)
    length = len(words) // CHARACTERS_PER_WORD if is_unspaced else len(words)
    for marks, longest in ((CLAUSE_MARKS, LONGEST_CLAUSE), (FINAL_MARKS, LONGEST_SENTENCE)):
        stretches = 1 + sum(word in marks for word in words[:-1])
        if length > stretches * longest:
            return min(room, WINDOW_WORDS * size // length)
    return room


def _in_subwords(example: Example, ids: SubwordIds) -> Example:
    """Counts an example's gold in subwords. An entity then covers all of its words' subwords, and still begins once."""
    converted = []
    for sentence, gold in zip(example.sentences, example.gold, strict=True):
        starts = [0, *accumulate(len(ids[word]) for word in sentence.words)]
        spans = [Span(starts[span.start], starts[span.end], span.label) for span in gold.spans]
        converted.append(Gold(starts[-1], spans, gold.annotated))
    sizes = np.array([len(ids[word]) for sentence in example.sentences for word in sentence.words])
    return replace(example, gold=converted, word_starts=np.cumsum(sizes) - sizes)


def cut_long_sentences(documents: Sequence[Document], windowing: Windowing) -> list[Document]:
    """Cuts each sentence that is longer than a window into parts that fit, for training. No entity is cut.

    All windows of an example are in memory at once, so a file without sentence breaks would otherwise exhaust it.
    """
    ids = _subword_ids(documents, windowing)
    room = windowing.max_length - NUM_SPECIAL_TOKENS
    return [
        replace(document, sentences=[part for sentence in document.sentences for part in _parts(sentence, ids, room)])
        for document in documents
    ]


def count_long_sentences(documents: Sequence[Document], windowing: Windowing) -> int:
    ids = _subword_ids(documents, windowing)
    sizes = (
        sum(len(ids[word]) for word in sentence.words) for document in documents for sentence in document.sentences
    )
    return sum(size + NUM_SPECIAL_TOKENS > windowing.max_length for size in sizes)


def _parts(sentence: Sentence, ids: SubwordIds, room: int) -> Iterator[Sentence]:
    subwords_before = [0, *accumulate(len(ids[word]) for word in sentence.words)]
    if subwords_before[-1] <= room:
        yield sentence
        return
    room = _room_for(sentence, subwords_before[-1], room)
    inside_entities = {word for span in sentence.spans for word in range(span.start + 1, span.end)}
    boundaries = [word for word in range(1, len(subwords_before)) if word not in inside_entities]
    cuts = [0]
    for boundary, next_boundary in pairwise(boundaries):
        if subwords_before[next_boundary] - subwords_before[cuts[-1]] > room:
            cuts.append(boundary)
    for start, end in pairwise([*cuts, len(sentence.words)]):
        moved = {span: counted_from(start, span) for span in sentence.spans if start <= span.start < end}
        relations = [
            Relation(moved[head], moved[tail], label)
            for head, tail, label in sentence.relations
            if head in moved and tail in moved
        ]
        yield Sentence(sentence.words[start:end], list(moved.values()), relations=relations, line=sentence.line)


def _subword_ids(documents: Sequence[Document], windowing: Windowing) -> SubwordIds:
    """Encodes each word in plain letters, which data that came as words may not be in."""
    words = {word for document in documents for sentence in document.sentences for word in sentence.words}
    plain = {word: plain_word(word) for word in words}
    ids = windowing.subwords.encode(plain.values())
    return {word: ids[plain[word]] for word in words}
