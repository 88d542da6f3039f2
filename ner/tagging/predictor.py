"""All of tagging but the network: from texts to words, and from scores to entities. It never imports torch."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, pairwise
from numbers import Real
from typing import Any, NamedTuple, Protocol, overload

import numpy as np

from ner.config.sections import TaggingConfig
from ner.data.corpora import warn_of_oddities
from ner.data.formats.common.text_rows import RowReader, split_document
from ner.data.formats.memory import is_table, plain, rows_of
from ner.data.rows import stream_records
from ner.data.source import Corpus, Source
from ner.data.to_record import SCORE_DIGITS, set_aside, to_record
from ner.encoder.files import CheckpointFiles
from ner.messages import UserError, counted, warn
from ner.report.notebook import Record, Records
from ner.scoring.calibration import Calibration
from ner.tagging.decoding.decoder import Decoder, Entities, types_of
from ner.tagging.decoding.tags import SoftmaxDecoder, TagDecoder
from ner.tagging.examples import Example
from ner.tagging.repeats import carry
from ner.text.compounds import join_compounds
from ner.text.document import Document, Sentence, in_buffers
from ner.text.span_limits import SpanLimits, count_beyond_tags
from ner.text.splitter import split_text
from ner.text.tags import spans_to_tags
from ner.text.units import split_words

CHUNK_POSITIONS = 2**15  # hidden states that are held at once, however long a document is


@dataclass(frozen=True)
class WordRules:
    """How a model's training data was divided into words. Raw text is divided in the same way for it."""

    joins_compounds: bool = False  # whether "Jean-Paul" is one word
    units: tuple[str, ...] = ()  # where words are divided, if entities end inside them; see text/units.py

    def apply(self, document: Document) -> Document:
        return split_words(join_compounds(document) if self.joins_compounds else document, self.units)

    def with_units(self, more: Sequence[str]) -> "WordRules":
        return replace(self, units=tuple(dict.fromkeys([*self.units, *more])))


class Predictions(NamedTuple):
    documents: list[Document]
    loss_sum: float  # of the gold, if that was asked for
    loss_count: int


class Annotator(Protocol):
    """A user's terms, or a linker. Each adds to what the model has found."""

    digest: str  # of the files that it was read from
    types: frozenset[str]  # of the entities that it may add

    def annotate(self, documents: Sequence[Document]) -> list[Document]:
        """Returns copies of tagged documents, with its own spans or concepts in their sentences."""


class Predictor(ABC):
    """A tagger as its user sees it. `Tagger` runs the network in torch, and `ExportedTagger` in ONNX Runtime."""

    loaded_from: CheckpointFiles  # set by `tasks.load`
    terms: Annotator | None = None  # whose matches win over the model's
    linker: Annotator | None = None
    keeps_unsure = False  # whether the entities of the likeliest tags stay, even below `tagging.threshold`
    precision = "as exported"  # of the matmuls
    finds_relations = False
    finds_facts = False
    symmetric: Sequence[str] = ()  # relations whose direction does not count

    def __init__(self, labels: list[str], settings: TaggingConfig, word_rules: WordRules, max_length: int) -> None:
        self.labels = labels
        self.types = sorted(types_of(labels))
        self.settings = settings
        self.word_rules = word_rules
        self.max_length = max_length
        self.context = min(settings.context, max_length)
        self.may_be_iob1 = False  # set for taggers that were trained elsewhere
        self.calibration = Calibration()  # fitted on dev at each evaluation
        self.carried: dict[str, float] = {}  # the rules of repeats.py that gained on dev, with their precision there

    @property
    def types_given(self) -> list[str]:
        """The types that it may predict, with those of its terms."""
        return sorted({*self.types, *(self.terms.types if self.terms else ())})

    @property
    @abstractmethod
    def limits(self) -> SpanLimits: ...

    @abstractmethod
    def decoder(self) -> Decoder: ...

    @abstractmethod
    def sentence_scores(self, documents: Sequence[Document]) -> Iterator[np.ndarray]:
        """Yields the head's output for each sentence that has words, [words, the head's width]."""

    @abstractmethod
    def run(self, documents: Sequence[Document], with_loss: bool = False) -> Predictions:
        """Tags documents that are in this model's words."""

    @overload
    def predict(self, texts: str, *, min_confidence: float = 0.0) -> Record: ...
    @overload
    def predict(
        self, texts: Iterable[Any], *, min_confidence: float = 0.0, text_column: str | None = None
    ) -> Records: ...
    def predict(
        self, texts: str | Iterable[Any], *, min_confidence: float = 0.0, text_column: str | None = None
    ) -> Record | Records:
        """Finds the entities in each raw text, record, document or row of a table. One string gives one record."""
        records = Records(self.stream(texts, min_confidence=min_confidence, text_column=text_column))
        return records[0] if isinstance(texts, str) else records

    def stream(
        self, texts: str | Iterable[Any], *, min_confidence: float = 0.0, text_column: str | None = None
    ) -> Iterator[Record]:
        """Does what `predict` does, but lazily: it holds a bounded number of texts at a time."""
        check_confidence(min_confidence)
        source = Source("texts", text_column=None if text_column is None else str(text_column))
        corpus = Corpus(source, "texts", f"the {type(texts).__name__}", labelled=False, unit="row")
        items = enumerate(rows_of(texts, corpus)) if is_table(texts) else numbered(texts)
        documents = map(split_document, self._documents_of(items, corpus))
        return (Record(to_record(document)) for document in self.annotate(documents, min_confidence))

    def _documents_of(self, items: Iterable[tuple[int, Any]], corpus: Corpus) -> Iterator[Document]:
        reader = RowReader()
        for are_records, run in groupby(items, lambda item: isinstance(item[1], Mapping)):
            if are_records:
                yield from stream_records(((index + 1, plain(record)) for index, record in run), reader, corpus)
            else:
                yield from (item if isinstance(item, Document) else self.split(item, f"texts[{i}]") for i, item in run)
        warn_of_oddities(corpus, as_gold=False)

    def tag(self, sentences: Iterable[Sequence[str]], *, min_confidence: float = 0.0) -> list[list[str]]:
        """Returns an IOB2 tag for every word of every sentence."""
        check_confidence(min_confidence)
        documents = []
        for index, sentence in numbered(sentences):
            words = list(sentence) if _is_listlike(sentence) else [None]
            if not all(isinstance(word, str) for word in words):
                raise UserError(
                    f"sentences[{index}] is {sentence!r:.60}, but tag() takes lists of words, such as "
                    "[['Ada', 'sang']]; predict() takes raw text"
                )
            documents.append(Document([Sentence(words)]))  # type: ignore[arg-type]
        tagged = [document.sentences[0] for document in self.annotate(documents, min_confidence)]
        if left_out := count_beyond_tags(tagged):
            warn(f"tags cannot hold {counted(left_out, 'entity', 'entities')} inside others; predict() gives them all")
        return [spans_to_tags(sentence.spans, len(sentence.words)) for sentence in tagged]

    def split(self, text: object, place: str) -> Document:
        """Divides a text that the user passed at `place` into sentences and words."""
        if not isinstance(text, str):
            raise UserError(f"{place} is {text!r:.60}, but should be a string; use '' for a text that is missing")
        return split_text(text)

    def annotate(self, documents: Iterable[Document], min_confidence: float = 0.0) -> Iterator[Document]:
        """Yields copies of the documents, in order, with predicted spans in place of their own."""
        for buffer in in_buffers(map(self.word_rules.apply, documents)):
            tagged = self.run(buffer).documents
            if self.terms:
                tagged = self.terms.annotate(tagged)
            if min_confidence:
                tagged = [confident_part(document, min_confidence) for document in tagged]
            yield from self.linker.annotate(tagged) if self.linker else tagged

    def decode(self, sentences: Sequence[Sentence], scores: list[np.ndarray]) -> list[Sentence]:
        """Returns copies of the sentences with the entities that the head's scores give."""
        decoder = self.decoder()
        if self.keeps_unsure and isinstance(decoder, TagDecoder):
            decoder = copy.copy(decoder)
            decoder.settings = replace(decoder.settings, threshold=None)
        entities = decoder.decode_all(scores)
        if self.may_be_iob1:
            # Labels don't tell IOB1 from IOB2, whose constraints would cost an IOB1 tagger most of its entities.
            # Each sentence is judged alone, so that its entities do not depend on the other texts.
            unconstrained = SoftmaxDecoder(self.labels, replace(self.settings, decoding="argmax"), self.limits, {})
            in_iob1 = [index for index, own in enumerate(scores) if unconstrained.scheme.is_iob1(own.argmax(axis=1))]
            for index, own in zip(in_iob1, unconstrained.decode_all([scores[index] for index in in_iob1]), strict=True):
                entities[index] = own
        return [self.with_entities(sentence, own) for sentence, own in zip(sentences, entities, strict=True)]

    def with_entities(self, sentence: Sentence, entities: Entities) -> Sentence:
        """Returns a copy of a sentence with the head's entities, and with their probabilities calibrated."""
        entities = sorted(entities)
        spans = [span for span, _ in entities]
        confidences = [round(self.calibration(float(probability)), SCORE_DIGITS) for _, probability in entities]
        return Sentence(sentence.words, spans, sentence.offsets, confidences, line=sentence.line)

    def with_predictions(self, documents: Sequence[Document], sentences: Iterable[Sentence]) -> list[Document]:
        """Returns the documents with these `sentences` in the places of those that have words."""
        remaining = iter(sentences)
        predicted = []
        for document in documents:
            own = [next(remaining) if old.words else replace(old, spans=[], relations=[]) for old in document.sentences]
            fields = document.fields
            if document.spans:  # any relations point into the input's entities, and would pass for our predictions
                fields = set_aside(fields, ["relations"])
            unlinked = replace(document, groups=None, facts=None, supports=None)
            tagged = carry(unlinked.with_sentences(own), self.carried)
            predicted.append(replace(tagged, linked=self.finds_relations, fields=fields))
        return predicted


def by_sentence(scores: np.ndarray, sentences: Sequence[Sentence]) -> list[np.ndarray]:
    """Divides a head's output, [words, its width], among the sentences."""
    if np.isnan(scores).any():
        remedy = "its weights are damaged, train.lr was too high, or it needs precision fp32"
        raise UserError(f"the model's output is non-finite: {remedy}")
    edges = accumulate((len(sentence.words) for sentence in sentences), initial=0)
    return [scores[first:last] for first, last in pairwise(edges)]


def numbered(items: Any) -> Iterable[tuple[int, Any]]:
    """Numbers what the user passed for a list. One string is a list of one, and a table or a mapping is refused."""
    if isinstance(items, str):
        return [(0, items)]
    if not _is_listlike(items):
        raise UserError(f"expected a list, not a {type(items).__name__}; of a table, pass one column, as table['text']")
    return enumerate(items)


def _is_listlike(value: object) -> bool:
    """Tells whether iterating gives the items. A mapping would give its keys, and a DataFrame its column names."""
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping) and not is_table(value)


def in_chunks(examples: list[Example]) -> Iterator[list[Example]]:
    chunk: list[Example] = []
    positions = 0
    for example in examples:
        if chunk and positions + example.positions > CHUNK_POSITIONS:
            yield chunk
            chunk = []
            positions = 0
        chunk.append(example)
        positions += example.positions
    if chunk:
        yield chunk


def check_confidence(value: Any) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise UserError(f"the least confidence should be from 0 to 1, not {value!r}")


def confident_part(document: Document, min_confidence: float) -> Document:
    """Returns a tagged document without its less confident entities, and without any relation that they were in."""
    sentences = []
    for sentence in document.sentences:
        entities = zip(sentence.spans, sentence.confidences or [], strict=True)
        kept = {span: confidence for span, confidence in entities if confidence >= min_confidence}
        relations = zip(sentence.relations, sentence.relation_confidences or [], strict=True)
        linked = {relation: value for relation, value in relations if relation.head in kept and relation.tail in kept}
        sentence = replace(sentence, spans=list(kept), confidences=list(kept.values()))
        sentences.append(replace(sentence, relations=list(linked), relation_confidences=list(linked.values())))
    return document.with_sentences(sentences)
