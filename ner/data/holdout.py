"""Splitting a corpus for the user, without letting the same text or group fall on both sides."""

import random
from collections.abc import Hashable

from ner.data.document import Document, by_sentence
from ner.data.source import Corpus
from ner.messages import UserError, suggest

ENOUGH_DOCUMENTS = 20  # with fewer, sentences are shared out in their place
GROUP = "\0group"  # where a document keeps its group; no file can have this key


def mark_groups(corpus: Corpus) -> None:
    if not (wanted := corpus.source.group):
        return
    keys = dict.fromkeys(key for document in corpus.documents for key in document.fields)
    key = next((key for key in keys if key.lower() == wanted.lower()), None)
    if key is None:
        raise corpus.error(0, f"there is no group column {wanted!r}; {suggest(wanted, keys)}")
    for document in corpus.documents:
        if document.fields.get(key) not in (None, ""):
            document.fields[GROUP] = str(document.fields[key])


def hold_out(documents: list[Document], fraction: float, seed: int) -> tuple[list[Document], list[Document]]:
    """The documents to keep, and about `fraction` of the sentences to hold out, each in their original order."""
    if len(documents) < ENOUGH_DOCUMENTS:
        documents = [part for document in documents for part in by_sentence(document)]
    groups = _groups(documents)
    if len(groups) < 2:
        raise UserError("the training data is all one text or group, so none can be held out; give data.dev")
    sized = [(sum(len(documents[index].sentences) for index in group), group) for group in groups]
    wanted = max(1, round(fraction * sum(size for size, _ in sized)))
    random.Random(seed).shuffle(sized)
    # The largest groups go to train first: one of them could make up the whole held-out part, or far more.
    sized.sort(key=lambda pair: max(pair[0], wanted / 10))
    held: set[int] = set()
    count = 0
    for size, group in sized[:-1]:
        if count and count + size / 2 > wanted:
            break
        held.update(group)
        count += size
    kept = [document for index, document in enumerate(documents) if index not in held]
    return kept, [documents[index] for index in sorted(held)]


def _groups(documents: list[Document]) -> list[list[int]]:
    """Documents that are linked, directly or through others, by their group or by their words, whatever the case."""
    leader = list(range(len(documents)))

    def root(index: int) -> int:
        while leader[index] != index:
            leader[index] = leader[leader[index]]
            index = leader[index]
        return index

    first_with: dict[Hashable, int] = {}
    for index, document in enumerate(documents):
        text = " ".join(word for sentence in document.sentences for word in sentence.words).casefold()
        for key in (text, (document.fields.get(GROUP, index),)):
            leader[root(index)] = root(first_with.setdefault(key, index))
    groups: dict[int, list[int]] = {}
    for index in range(len(documents)):
        groups.setdefault(root(index), []).append(index)
    return list(groups.values())
