"""The work of `ner suggest`: chooses the documents whose labels would teach a tagger most for their length.

Each word scores the tagger's uncertainty about its tag. Once a chosen document holds a word, it scores nothing in any
other, so the documents are both uncertain and unlike each other. This is the greedy rule for weighted coverage.
"""

import heapq
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ner.data.corpora import read_corpus, relabel
from ner.data.holdout import key_of
from ner.data.source import Corpus, Source
from ner.messages import counted, note, warn
from ner.runs.folder import RunFolder
from ner.runs.splits import documents_of, read_again
from ner.serving.output import Tagged
from ner.tagging.predictor import Predictor
from ner.text.document import Document, in_buffers, sentence_key

NEW_WORD = 0.02  # the worth of a word that no labelled text has. It finds the names that the tagger is sure are none.
WORDS_PER_DOCUMENT = 10  # opening a document costs a labeller about as much as reading this many words
SHORTLIST_PER_CHOICE = 5
SMALLEST_SHORTLIST = 1000
DIGIT = re.compile(r"\d")


class Candidate(NamedTuple):
    part: Corpus  # of the input, without its documents
    document: Document
    worth: dict[str, float]  # by the form of a word


class LabelledText:
    """The text that has labels already."""

    def __init__(self, documents: Iterable[Document]) -> None:
        self.keys: set[str] = set()  # of sentences, and of whole documents, since a pool may be split otherwise
        self.forms: set[str] = set()
        for document in documents:
            self.keys.add(key_of(document))
            for sentence in document.sentences:
                self.keys.add(sentence_key(sentence.words))
                self.forms.update(map(form_of, sentence.words))

    def holds(self, document: Document) -> bool:
        # Tags in columns are on every word, so only spans in a raw text show that somebody has worked on it.
        if document.entities or key_of(document) in self.keys:
            return True
        return all(sentence_key(sentence.words) in self.keys for sentence in document.sentences if sentence.words)


def form_of(word: str) -> str:
    return DIGIT.sub("0", word.casefold())


def labelled_documents(run: RunFolder | None, sources: Sequence[Source]) -> list[Document]:
    """Returns the documents of a run's own data, and of the further sources that the user has named."""
    documents = documents_of([read_corpus(source, labelled=False) for source in sources])
    if run and not run.config().continual.stages and (splits := read_again(run)):
        return documents + splits.train + documents_of([*splits.dev, *splits.test])
    if not sources:
        warn("the text that this tagger was trained on is unknown, and may be suggested; name it with --labelled")
    return documents


def suggest(tagger: Predictor, pool: Iterable[Corpus], labelled: LabelledText, count: int) -> list[Tagged]:
    """Returns `count` documents with the tagger's entities, the most useful first. Only a shortlist is ever held."""
    size = max(SHORTLIST_PER_CHOICE * count, SMALLEST_SHORTLIST)
    shortlist: list[Candidate] = []
    total = 0
    left_out = 0
    for part in pool:
        documents = [document for document in part.documents if document.word_count]
        new = [document for document in documents if not labelled.holds(document)]
        total += len(documents)
        left_out += len(documents) - len(new)
        for candidate in _candidates(tagger, Corpus(part.source, part.name, part.where), new, labelled):
            shortlist.append(candidate)
            if len(shortlist) >= 2 * size:
                shortlist = choose(shortlist, size)

    chosen = choose(shortlist, count)
    words = counted(sum(candidate.document.word_count for candidate in chosen), "word")
    note(f"chose {len(chosen):,} of {counted(total, 'document')}, with {words}; {left_out:,} had labels already")
    if len(chosen) < count:
        warn(f"the pool has only {counted(len(chosen), 'distinct document')} without labels, not {count:,}")
    tagged = []
    for candidate, predicted in zip(chosen, tagger.annotate(item.document for item in chosen), strict=True):
        relabel(predicted, candidate.part.source)
        tagged.append(Tagged(candidate.part, candidate.document, predicted))
    return tagged


def _candidates(
    tagger: Predictor, part: Corpus, documents: list[Document], labelled: LabelledText
) -> Iterator[Candidate]:
    decoder = tagger.decoder()
    for buffer in in_buffers(documents):
        in_words = list(map(tagger.word_rules.apply, buffer))
        scores = tagger.sentence_scores(in_words)
        for document, divided in zip(buffer, in_words, strict=True):
            worth: dict[str, float] = {}
            for words in filter(None, (sentence.words for sentence in divided.sentences)):
                doubts = 1 - np.exp(decoder.tag_log_probabilities(next(scores)).max(axis=1))
                if sentence_key(words) not in labelled.keys:
                    for form, doubt in zip(map(form_of, words), doubts.tolist(), strict=True):
                        worth[form] = max(worth.get(form, 0), doubt + NEW_WORD * (form not in labelled.forms))
            yield Candidate(part, document, worth)


def choose(candidates: Sequence[Candidate], count: int) -> list[Candidate]:
    """Takes, again and again, the document that adds most worth for its length. It never takes one text twice."""
    covered: dict[str, float] = {}

    def gain(candidate: Candidate) -> float:
        added = sum(max(worth - covered.get(form, 0), 0) for form, worth in candidate.worth.items())
        return added / (candidate.document.word_count + WORDS_PER_DOCUMENT)

    queue = sorted((-gain(candidate), index) for index, candidate in enumerate(candidates))
    chosen: dict[str, Candidate] = {}
    while queue and len(chosen) < count:
        _, index = heapq.heappop(queue)
        candidate = candidates[index]
        # Gains only ever fall, so one that is still the best after it is brought up to date is the true best.
        entry = (-gain(candidate), index)
        if queue and entry > queue[0]:
            heapq.heappush(queue, entry)
            continue
        chosen.setdefault(key_of(candidate.document), candidate)
        for form, worth in candidate.worth.items():
            covered[form] = max(covered.get(form, 0), worth)
    return list(chosen.values())
