"""Turn what `ner.score` is given in Python into passages. Each side is documents, records, or lists of tags."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from ner import schema
from ner.data.corpora import copy_for_relabelling, unify_types
from ner.data.formats.common.offsets import AS_GIVEN, read_raw_texts
from ner.data.formats.common.spans import Record, to_raw_text
from ner.data.source import UNLABELLED, Corpus, Source
from ner.messages import UserError, counted, warn
from ner.scoring.passages import Passage, pair_up
from ner.text.document import Document, Sentence, Span, collector_paused
from ner.text.tags import respelt_types, standard_spellings, tags_to_spans, type_key

USAGE = "score() takes documents, or a list of tag names for each sentence: [['B-PER', 'O']]"


@collector_paused()
def pair_values(gold: Sequence[Any], predicted: Sequence[Any], scheme: str | None) -> list[Passage]:
    """Match the two sides sentence by sentence. Neither is changed."""
    source = schema.build(Source, {"path": "", "scheme": scheme})
    if not (isinstance(gold, Iterable) and isinstance(predicted, Iterable)):
        raise UserError(USAGE)
    gold = list(gold)
    predicted = list(predicted)
    if holds_tags(gold) and holds_tags(predicted):
        return pair_tag_lists(gold, predicted, TagDecoder([*gold, *predicted], scheme))

    # Tags beside documents are taken to be for those documents' words.
    if holds_tags(gold):
        predicted = to_documents(predicted, "the prediction", source)
        decoder = TagDecoder(gold, scheme)
        check_lengths(gold, words_of(predicted))
        gold = with_tags(predicted, gold, decoder)
    elif holds_tags(predicted):
        gold = to_documents(gold, "the gold", source)
        decoder = TagDecoder(predicted, scheme)
        check_lengths(words_of(gold), predicted)
        predicted = with_tags(gold, predicted, decoder)
    else:
        gold = to_documents(gold, "the gold", source)
        predicted = to_documents(predicted, "the prediction", source)
    return pair_up(*with_unified_types(gold, predicted))


def holds_tags(side: list[Any]) -> bool:
    return not side or not isinstance(side[0], Document | dict)


class TagDecoder:
    """Decodes lists of tags, with one spelling for each type among all of them."""

    def __init__(self, tag_lists: list[Any], scheme: str | None) -> None:
        if any(isinstance(tags, str) for tags in tag_lists):
            raise UserError(USAGE)
        try:
            self.spellings = standard_spellings(chain.from_iterable(tag_lists), bare=scheme == "io")
        except (TypeError, AttributeError):
            raise UserError(USAGE) from None
        if any(not tag.strip() or (tag.lstrip("-").isdecimal() and tag != "0") for tag in self.spellings):
            raise UserError(USAGE)
        for written, usual in dict.fromkeys(respelt_types(self.spellings).values()):
            warn(f"the type {written!r} is read as {usual!r}")
        self.needs_respelling = any(tag != usual for tag, usual in self.spellings.items())
        self.strict = scheme == "strict-iob2"

    def spans(self, tags: Sequence[str]) -> list[Span]:
        if self.needs_respelling:
            tags = [self.spellings[tag] for tag in tags]
        return tags_to_spans(tags, self.strict)


def pair_tag_lists(gold: list[Any], predicted: list[Any], decoder: TagDecoder) -> list[Passage]:
    check_lengths(gold, predicted)
    passages = []
    for number, (gold_tags, predicted_tags) in enumerate(zip(gold, predicted, strict=True)):
        gold_spans = decoder.spans(gold_tags)
        # Most sentences are right, and need decoding only once. Arrays cannot be compared so simply.
        are_equal = type(gold_tags) is type(predicted_tags) is list and gold_tags == predicted_tags
        predicted_spans = gold_spans if are_equal else decoder.spans(predicted_tags)
        passages.append(Passage(number, Sentence(gold_tags), None, gold_spans, predicted_spans))
    return passages


def words_of(documents: list[Document]) -> list[list[str]]:
    return [sentence.words for document in documents for sentence in document.sentences]


def with_tags(documents: list[Document], tag_lists: list[Any], decoder: TagDecoder) -> list[Document]:
    """Copy documents, with the entities that the tags give to their sentences."""
    remaining = iter(tag_lists)
    tagged = []
    for document in documents:
        sentences = [
            Sentence(sentence.words, decoder.spans(next(remaining)), sentence.offsets)
            for sentence in document.sentences
        ]
        tagged.append(replace(document.with_sentences(sentences), linked=False))
    return tagged


def to_documents(side: list[Any], name: str, source: Source) -> list[Document]:
    """Return a side's documents. Records, as `predict` gives them, are read into some."""
    if all(isinstance(item, Document) for item in side):
        return side
    corpus = Corpus(source, "", name, unit="item")
    texts = []
    for number, item in enumerate(side, 1):
        if not isinstance(item, dict) or not isinstance(item.get("text"), str):
            raise corpus.error(number, f"expected a record with a text and entities, not {str(item)[:60]!r}")
        record = Record(number, item)
        if item.get("entities") is None and item.get("unlabelled"):
            warn(f"{corpus.place(number)}: text that `ner label` could not label, left out")
            record.values = item | {UNLABELLED: True}
        if "entities" not in item and any(item.get(key) for key in ("spans", "label", "labels", "ents")):
            record.add_fault("a record's spans should stand under 'entities'")
        texts.append(to_raw_text(record, "text", "entities", corpus))
        if record.fault:
            raise corpus.error(number, record.fault.problem)
    documents = read_raw_texts(texts, corpus, AS_GIVEN)
    for document in documents:
        if document.ruined:
            warn(f"{corpus.place(document.line)}: {document.ruined}")
    return documents


def with_unified_types(gold: list[Document], predicted: list[Document]) -> tuple[list[Document], list[Document]]:
    """Give near-equal types the gold's spelling, in copies of the documents."""
    names = {span.label for document in chain(gold, predicted) for span in document.spans}
    if len(set(map(type_key, names))) == len(names):
        return gold, predicted
    gold_corpus = Corpus(Source(""), "", "the gold", documents=list(map(copy_for_relabelling, gold)))
    predicted_corpus = Corpus(Source(""), "", "the prediction", documents=list(map(copy_for_relabelling, predicted)))
    unify_types([gold_corpus])
    unify_types([predicted_corpus], known=gold_corpus.type_counts())
    return gold_corpus.documents, predicted_corpus.documents


def check_lengths(gold: Sequence[Sequence[str]], predicted: Sequence[Sequence[str]]) -> None:
    for number, (in_gold, in_prediction) in enumerate(zip(gold, predicted, strict=False), 1):
        if len(in_gold) != len(in_prediction):
            words = counted(len(in_gold), "word")
            raise UserError(f"sentence {number} has {words} in the gold and {len(in_prediction)} in the prediction")
    if len(gold) != len(predicted):
        raise UserError(f"the gold has {counted(len(gold), 'sentence')} and the prediction {len(predicted)}")
