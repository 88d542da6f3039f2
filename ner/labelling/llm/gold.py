"""Uses a few gold sentences twice over: some as examples in the prompts, and the others to score the model."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ner.data.corpora import read_corpus, relabel, warn_of_oddities
from ner.data.holdout import divisible, hold_out, key_of, linked_groups
from ner.data.source import Source
from ner.labelling.llm.prompt import Types
from ner.messages import UserError, warn
from ner.runs.splits import count_sentences, refuse_ruined_rows
from ner.text.document import Document, by_sentence

MOST_SCORED = 100  # sentences, since each costs a request


class Gold(NamedTuple):
    """Gold sentences, each as a document with a text. None is in both lists."""

    examples: Sequence[Document] = ()
    scored: Sequence[Document] = ()
    files: Sequence[str] = ()


def read_gold(path: str, types: Types) -> Gold:
    """Reads labelled data, and holds half of it out to be scored."""
    corpus = read_corpus(Source(path), "train", known_types=types)
    refuse_ruined_rows(corpus)
    warn_of_oddities(corpus, as_gold=False)
    found = corpus.type_counts()
    if found.keys().isdisjoint(types):
        raise UserError(f"{path} has none of the types of --types, but {list(found)}; give both the same names")
    if undescribed := [name for name in found if name not in types]:
        warn(f"{path}: --types does not describe {', '.join(undescribed)}, so those entities are left out")
    if unseen := [name for name in types if name not in found]:
        warn(f"{path} has no {', '.join(unseen)}; if it leaves those unmarked, its examples teach the model to do so")
    for document in corpus.documents:
        relabel(document, Source(path, types=tuple(types)))

    documents = [document for document in corpus.documents if document.word_count]
    if len(linked_groups(divisible(documents))) < 2:
        raise UserError(f"{path}: --gold needs two different sentences at least, one to show and one to score")
    share = min(0.5, MOST_SCORED / count_sentences(documents))
    examples, scored = map(_sentences_of, hold_out(documents, share, seed=0))
    scored = scored[:MOST_SCORED]
    scored_keys = set(map(key_of, scored))  # two documents may share a sentence
    distinct = {key_of(example): example for example in examples}
    return Gold([example for key, example in distinct.items() if key not in scored_keys], scored, list(corpus.hashes))


def _sentences_of(documents: list[Document]) -> list[Document]:
    return [part.with_text() for document in documents for part in by_sentence(document) if part.word_count]


class Examples:
    """Finds the gold sentences that are nearest to a text, by the cosine of their words weighted by rarity (IDF)."""

    def __init__(self, sentences: Sequence[Document], count: int) -> None:
        self.sentences = sentences
        self.count = count
        holders = defaultdict(list)
        for index, sentence in enumerate(sentences):
            for word in _words_of(sentence):
                holders[word].append(index)
        self.holders = {word: np.array(indices) for word, indices in holders.items()}
        self.weights = {word: math.log(1 + len(sentences) / len(indices)) ** 2 for word, indices in holders.items()}
        self.norms = np.sqrt([sum(self.weights[word] for word in _words_of(sentence)) for sentence in sentences])

    def nearest(self, document: Document) -> list[Document]:
        """Returns the nearest sentences, with the very nearest last, where it will stand next to the text."""
        similarity = np.zeros(len(self.sentences))
        for word in filter(self.holders.__contains__, _words_of(document)):
            similarity[self.holders[word]] += self.weights[word]
        order = np.argsort(-similarity / self.norms, kind="stable")
        return [self.sentences[index] for index in reversed(order[: self.count])]


def _words_of(document: Document) -> list[str]:
    """Lists the distinct words in a fixed order, so that sums, and with them prompts, are the same in every run."""
    return sorted({word.casefold() for sentence in document.sentences for word in sentence.words})
