"""Links mentions to the concepts whose names are spelt most like them. A learnt linker changes only the choosing."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from ner.data.to_record import concept_fields
from ner.encoder.files import CheckpointFiles
from ner.linking.candidates import Answer, Candidate, Evidence, Finder, Query
from ner.messages import UserError
from ner.tagging.predictor import numbered
from ner.text.acronyms import is_acronym
from ner.text.document import Concept

LEAST_SIMILARITY = 0.6  # chosen on NCBI Disease's dev set


class Link(NamedTuple):
    answer: Answer  # empty if nothing fits
    score: float
    best: Answer  # the first choice, even if it does not fit well enough to be the answer


NO_LINK = Link((), 0.0, ())


def joined(links: Sequence[Link]) -> Link:
    """Gives a composite the concepts of its parts, and the lowest score of those that have any."""
    answer = dict.fromkeys(concept for link in links for concept in link.answer)
    best = dict.fromkeys(concept for link in links for concept in link.best)
    return Link(tuple(answer), min((link.score for link in links if link.answer), default=0.0), tuple(best))


class Linker:
    """The linker of a plain vocabulary."""

    loaded_from: CheckpointFiles  # set by `tasks.load`
    num_candidates = 16

    def __init__(self, finder: Finder, types: Collection[str]) -> None:
        self.finder = finder
        self.vocabulary = finder.index.vocabulary
        self.types = sorted(types)  # of the entities that it is for, if those are known

    def link(self, names: str | Iterable[str]) -> list[dict[str, Any]]:
        """Returns the `id`, `name` and `id_score` of each name, which is read alone."""
        queries = []
        for index, name in numbered(names):
            if not isinstance(name, str):
                raise UserError(f"names[{index}] is {name!r:.60}, but should be a string")
            queries.append(Query(name, ""))
        links = self.links(queries)
        return [concept_fields(self.concept(links[query])) for query in queries]

    def links(self, queries: Iterable[Query], same_names_only: bool = False) -> dict[Query, Link]:
        """Links each distinct query."""
        parts = {query: [query] if same_names_only else self.finder.parts(query) for query in dict.fromkeys(queries)}
        wanted = list(dict.fromkeys(part for own in parts.values() for part in own))
        candidates = dict(zip(wanted, self.finder.candidates(wanted, self.num_candidates), strict=True))
        if same_names_only:
            candidates = {query: [c for c in own if is_same_name(query, c)] for query, own in candidates.items()}
        chosen = self.choose({query: own for query, own in candidates.items() if own})
        return {query: joined([chosen.get(part, NO_LINK) for part in own]) for query, own in parts.items()}

    def choose(self, candidates: dict[Query, list[Candidate]]) -> dict[Query, Link]:
        """Links each query to its nearest candidate. The score is the similarity, shared among any that tie."""
        links = {}
        for query, own in candidates.items():
            ranks = [_rank(candidate.evidence) for candidate in own]
            top = max(ranks)
            best, _, evidence = own[ranks.index(top)]
            fits = evidence.similarity >= LEAST_SIMILARITY and not evidence.is_other_subtype
            links[query] = Link(best if fits else (), evidence.similarity / ranks.count(top), best)
        return links

    def concept(self, link: Link) -> Concept:
        entries = [self.vocabulary.entries[concept] for concept in link.answer]
        name = "|".join(entry.names[0] for entry in entries)
        return Concept(tuple(entry.ids[0] for entry in entries), name or None, link.score)


def _rank(evidence: Evidence) -> tuple[float, ...]:
    return not evidence.is_other_subtype, evidence.similarity, evidence.is_written_alike, evidence.is_preferred


def is_same_name(query: Query, candidate: Candidate) -> bool:
    """Tells whether a mention is one of a concept's names. The person Ada is not the deficiency ADA."""
    is_other_case = is_acronym(candidate.name) and not is_acronym(query.name)
    return candidate.evidence.similarity == 1 and (candidate.evidence.is_preferred or not is_other_case)
