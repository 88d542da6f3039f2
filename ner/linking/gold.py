"""Reads the ids of labelled mentions as a vocabulary's concepts."""

from collections.abc import Sequence
from typing import NamedTuple

from ner.linking.candidates import Query, queries_in
from ner.linking.vocabulary import Vocabulary
from ner.messages import UserError, counted, warn
from ner.text.document import Document, Span

Gold = frozenset[int | str]  # concepts, and as strings any ids that the vocabulary lacks


class GoldMention(NamedTuple):
    document: int
    span: Span  # in characters
    written: str
    query: Query
    ids: tuple[str, ...]  # as the data gives them; none means that no concept fits
    gold: Gold

    @property
    def is_in_vocabulary(self) -> bool:
        return all(isinstance(concept, int) for concept in self.gold)


def concepts_of(ids: Sequence[str], vocabulary: Vocabulary) -> Gold:
    found = {identifier: vocabulary.find(identifier) for identifier in ids}
    return frozenset(identifier if concept is None else concept for identifier, concept in found.items())


def has_ids(documents: Sequence[Document]) -> bool:
    return any(document.with_text().concepts for document in documents)


def gold_mentions(documents: Sequence[Document], vocabulary: Vocabulary, where: str) -> list[GoldMention]:
    """Lists the mentions that have ids, and warns of the others. A type with no id in the vocabulary is left out."""
    mentions = []
    num_unlinked = 0
    for number, document in enumerate(map(Document.with_text, documents)):
        assert document.text is not None
        for span, query in queries_in(document).items():
            if concept := (document.concepts or {}).get(span):
                written = document.text[span.start : span.end]
                gold = concepts_of(concept.ids, vocabulary)
                mentions.append(GoldMention(number, span, written, query, concept.ids, gold))
            else:
                num_unlinked += 1

    if not (example := next((mention.ids[0] for mention in mentions if mention.ids), None)):
        raise UserError(f"{where} has no mentions with ids; they are read from PubTator, BioC, brat and JSON spans")
    types = {mention.span.label for mention in mentions if any(isinstance(concept, int) for concept in mention.gold)}
    if not types:
        own = vocabulary.entries[0].ids[0]
        raise UserError(f"{where} has ids such as {example!r}, and none of the vocabulary's, such as {own!r}")
    if num_unlinked:
        warn(f"{where}: left out {counted(num_unlinked, 'mention')} without an id")
    if others := sorted({mention.span.label for mention in mentions} - types):
        warn(f"{where}: left out the mentions of {', '.join(others)}, since the vocabulary has none of their ids")
    mentions = [mention for mention in mentions if mention.span.label in types]
    if lacking := [mention for mention in mentions if not mention.is_in_vocabulary]:
        count = counted(len(lacking), "mention has", "mentions have")
        warn(f"{where}: {count} an id that the vocabulary lacks, such as {'|'.join(lacking[0].ids)!r}")
    return mentions
