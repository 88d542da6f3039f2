"""Proposes concepts for mentions, from the vocabulary and the training mentions, with the evidence."""

import math
from collections.abc import Collection, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from ner.linking.index import Hit, Index, nearest
from ner.linking.names import are_other_subtypes, divisions, name_key
from ner.text.acronyms import definitions, is_acronym, spelt_out
from ner.text.document import Document, Span

Answer = tuple[int, ...]  # the concepts of a mention, in order. A composite has several.
NO_HIT = Hit(0.0, "")
NEAR_EXACT = 0.9  # a mention that is so like one name is not divided


class Query(NamedTuple):
    """A mention, or one part of a composite."""

    name: str  # with the document's acronyms spelt out
    label: str


class Taught(NamedTuple):
    """A mention in the training data."""

    name: str
    answer: Answer
    document: int


class Evidence(NamedTuple):
    """What speaks for an answer. A checkpoint reads these in this order."""

    similarity: float  # of its nearest name or training mention
    in_vocabulary: float  # the similarity of its nearest name
    is_a_name: bool
    is_written_alike: bool  # but for letter case
    is_preferred: bool  # whether the nearest is its preferred name
    in_training: float  # the similarity of its nearest training mention
    times_taught: float  # the log of 1 + the training documents that give this very name this answer
    popularity: float  # the log of 1 + the training documents that have this answer
    is_composite: bool
    mention_covered: float  # the share of the mention's words that the nearest has
    name_covered: float  # the share of the nearest's words that the mention has
    is_other_subtype: bool
    extra_number: bool  # only the nearest has a number
    is_acronym: bool  # whether the mention is one, so that a near miss means little


class Candidate(NamedTuple):
    answer: Answer
    name: str  # the nearest of its names and training mentions
    evidence: Evidence


class Matches(NamedTuple):
    """What is spelt like one name, the nearest first."""

    concepts: dict[int, Hit]
    taught_keys: list[tuple[str, float]]

    @property
    def best_similarity(self) -> float:
        in_training = self.taught_keys[0][1] if self.taught_keys else 0.0
        return max(in_training, next(iter(self.concepts.values()), NO_HIT).similarity)


def queries_in(document: Document) -> dict[Span, Query]:
    """Makes a query of each entity of a document that has a text."""
    assert document.text is not None
    defined = definitions(document.text, document.entities)
    written = {span: document.text[span.start : span.end] for span in document.entities}
    return {span: Query(spelt_out(name, defined), span.label) for span, name in written.items()}


class Finder:
    """Searches a vocabulary's index and the training mentions, whose vectors have the same weights."""

    def __init__(self, index: Index, taught: Sequence[Taught] = ()) -> None:
        self.index = index
        self.taught = taught
        self.spellings: dict[str, str] = {}  # the first training mention with each key
        self.taught_in: dict[str, dict[Answer, set[int]]] = {}  # the documents that give each key each answer
        self.answered_in: dict[Answer, set[int]] = {}
        for name, answer, document in taught:
            key = name_key(name)
            self.spellings.setdefault(key, name)
            self.taught_in.setdefault(key, {}).setdefault(answer, set()).add(document)
            self.answered_in.setdefault(answer, set()).add(document)
        self.keys = list(self.taught_in)
        self.postings = index.vectors(self.keys).T.tocsr()

    def search(self, queries: Iterable[Query]) -> dict[Query, Matches]:
        by_label: dict[str, list[Query]] = {}
        for query in dict.fromkeys(queries):
            by_label.setdefault(query.label, []).append(query)
        found = {}
        for label, own in by_label.items():
            vectors = self.index.vectors([name_key(query.name) for query in own])
            searches = zip(own, self.index.search(vectors, label), nearest(vectors, self.postings), strict=True)
            for query, concepts, rows in searches:
                found[query] = Matches(concepts, [(self.keys[row], similarity) for row, similarity in rows])
        return found

    def parts(self, query: Query) -> list[Query]:
        """Divides a composite mention, if each of its parts is more like a known name than the whole is."""
        options = [[Query(name, query.label) for name in names] for names in divisions(query.name)]
        if not options:
            return [query]
        found = self.search(part for parts in ([query], *options) for part in parts)
        best = max(options, key=lambda parts: fmean(found[part].best_similarity for part in parts))
        if found[query].best_similarity < min(NEAR_EXACT, *(found[part].best_similarity for part in best)):
            return best
        return [query]

    def candidates(
        self, queries: Sequence[Query], limit: int, documents: Sequence[int | None] | None = None
    ) -> list[list[Candidate]]:
        """Returns the nearest answers to each query.

        Training queries come with their `documents`. Each is then treated as new: what it taught is left out.
        """
        found = self.search(queries)
        pairs = zip(queries, documents or [None] * len(queries), strict=True)
        return [self._candidates(query, found[query], limit, document) for query, document in pairs]

    def _candidates(self, query: Query, matches: Matches, limit: int, left_out: int | None) -> list[Candidate]:
        def count(documents: Collection[int]) -> int:
            return len(documents) - (left_out in documents)

        in_vocabulary: dict[Answer, Hit] = {(concept,): hit for concept, hit in matches.concepts.items()}
        in_training: dict[Answer, Hit] = {}
        entries = self.index.vocabulary.entries
        types = self.index.vocabulary.types_for(query.label)
        for key, similarity in matches.taught_keys:
            for answer, documents in self.taught_in[key].items():
                if answer not in in_training and count(documents) and entries[answer[0]].type in types:
                    in_training[answer] = Hit(similarity, self.spellings[key])
        hits = dict(in_vocabulary)
        for answer, hit in in_training.items():
            if hit.similarity > hits.get(answer, NO_HIT).similarity:
                hits[answer] = hit
        nearest_hits = sorted(hits.items(), key=lambda item: -item[1].similarity)

        key = name_key(query.name)
        words = set(key.split())
        candidates = []
        for answer, hit in nearest_hits[:limit]:
            names = entries[answer[0]].names if len(answer) == 1 else [""]
            other_words = set(name_key(hit.name).split())
            similarity = in_vocabulary.get(answer, NO_HIT).similarity
            evidence = Evidence(
                similarity=hit.similarity,
                in_vocabulary=similarity,
                is_a_name=similarity == 1,
                is_written_alike=similarity == 1 and query.name.casefold() in map(str.casefold, names),
                is_preferred=name_key(names[0]) == name_key(hit.name),
                in_training=in_training.get(answer, NO_HIT).similarity,
                times_taught=math.log1p(count(self.taught_in.get(key, {}).get(answer, ()))),
                popularity=math.log1p(count(self.answered_in.get(answer, ()))),
                is_composite=len(answer) > 1,
                mention_covered=len(words & other_words) / len(words),
                name_covered=len(words & other_words) / max(len(other_words), 1),
                is_other_subtype=are_other_subtypes(words, other_words),
                extra_number=any(map(str.isdecimal, other_words)) and not any(map(str.isdecimal, words)),
                is_acronym=is_acronym(query.name),
            )
            candidates.append(Candidate(answer, hit.name, evidence))
        return candidates
