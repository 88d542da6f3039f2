"""What a model has met in training, kept as digests, and its recall on what it has and has not met."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypedDict

from ner.data.fingerprint import digest_of
from ner.scoring.passages import Passage
from ner.text.document import Document, Fact, Span, by_sentence, sentence_key
from ner.text.groups import with_facts, words_of


class Recall(TypedDict):
    recall: float
    correct: int
    gold: int


class Familiarity(TypedDict):
    seen: Recall
    unseen: Recall
    sentences_in_train: int


@dataclass
class TrainingText:
    """The digests of the sentences, the entities' names and the facts that a model was trained on."""

    sentences: set[str] = field(default_factory=set)
    mentions: set[str] = field(default_factory=set)
    facts: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, documents: Iterable[Document]) -> "TrainingText":
        training = cls()
        for document in documents:
            for part in filter(lambda part: part.sentences, by_sentence(document)):
                passage = Passage(0, part.sentences[0], part.text, gold=part.spans, predicted=[])
                training.sentences.add(digest_of(sentence_key(passage.sentence.words)))
                training.mentions.update(_mention_key(passage, span) for span in passage.gold)
            if document.facts or document.all_relations:
                linked = with_facts(document)
                training.facts.update(key for fact in linked.facts or [] for key in _fact_keys(linked, fact))
        return training

    def has_sentence(self, words: Sequence[str]) -> bool:
        return bool(words) and digest_of(sentence_key(words)) in self.sentences

    def has_fact(self, document: Document, fact: Fact) -> bool:
        return not self.facts.isdisjoint(_fact_keys(document, fact))

    def familiarity(self, passages: Sequence[Passage]) -> Familiarity:
        """Measure recall apart on the gold entities whose text was an entity in training and on the rest.

        It also counts the passages whose whole sentence was trained on.
        """
        seen: list[bool] = []  # for each entity, whether it was found
        unseen: list[bool] = []
        for passage in passages:
            predicted = set(passage.predicted)
            for span in set(passage.gold):
                group = seen if _mention_key(passage, span) in self.mentions else unseen
                group.append(span in predicted)
        repeated_sentences = sum(self.has_sentence(passage.sentence.words) for passage in passages)
        return Familiarity(seen=_recall(seen), unseen=_recall(unseen), sentences_in_train=repeated_sentences)


def _mention_key(passage: Passage, span: Span) -> str:
    """Spell a mention without white space, so that its split into words does not matter. Its case does matter."""
    return digest_of("".join(passage.mention(span).split()))


def _fact_keys(document: Document, fact: Fact) -> set[str]:
    """Returns a digest of the fact under every pair of names that its two entities have."""
    groups = document.groups or []
    heads, tails = ({sentence_key(words_of(mention, document)) for mention in groups[end]} for end in fact[:2])
    return {digest_of(f"{head} {fact.label} {tail}") for head in heads for tail in tails}


def _recall(found: list[bool]) -> Recall:
    return Recall(recall=sum(found) / max(len(found), 1), correct=sum(found), gold=len(found))
