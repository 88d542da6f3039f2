"""Splitting a corpus for the user, without letting the same text or group fall on both sides."""

import hashlib
import random
from collections import Counter
from collections.abc import Collection, Sequence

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
    documents = _divisible(documents)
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


def hold_out_together(
    sets: Sequence[list[Document]], fractions: Sequence[float], seed: int, trained: Collection[str]
) -> list[tuple[list[Document], list[Document]]]:
    """Like `hold_out` for each set, with groups that reach across the sets.

    `trained` holds the `identities` of documents that were trained on before. Nothing linked to them is held out.
    """

    def is_trained(document: Document) -> bool:
        return bool(trained) and any(
            key in trained for part in (document, *by_sentence(document)) for key in identities(part)
        )

    # A document that was trained on whole stays whole, since its sentences would not be recognised.
    sets = [_divisible(each, trained) if fraction else each for each, fraction in zip(sets, fractions, strict=True)]
    documents = [document for each in sets for document in each]
    owner = [number for number, each in enumerate(sets) for _ in each]
    totals = [sum(len(document.sentences) for document in each) for each in sets]
    wanted = [max(1, round(part * total)) if part else 0 for part, total in zip(fractions, totals, strict=True)]
    sized = []
    for group in _groups(documents):
        if not any(is_trained(documents[index]) for index in group):
            sized.append((Counter(owner[index] for index in group for _ in documents[index].sentences), group))
    random.Random(seed).shuffle(sized)
    sized.sort(key=lambda pair: max(pair[0].total(), sum(wanted) / 10))
    held: set[int] = set()
    counts: Counter[int] = Counter()
    for sizes, group in sized:
        fits = (counts[at] + size / 2 <= wanted[at] or wanted[at] > 0 == counts[at] for at, size in sizes.items())
        if all(fits) and all(counts[at] + size < totals[at] for at, size in sizes.items()):
            held.update(group)
            counts.update(sizes)
    sides: list[tuple[list[Document], list[Document]]] = [([], []) for _ in sets]
    for index, document in enumerate(documents):
        sides[owner[index]][index in held].append(document)
    return sides


def identities(document: Document) -> list[str]:
    """Digests of what keeps documents on one side: their words, whatever the case, and their group."""
    keys = [" ".join(word for sentence in document.sentences for word in sentence.words).casefold()]
    keys += [GROUP + document.fields[GROUP]] if GROUP in document.fields else []
    return [hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:16] for key in keys]


def _divisible(documents: list[Document], whole: Collection[str] = ()) -> list[Document]:
    if len(documents) >= ENOUGH_DOCUMENTS:
        return documents
    return [part for each in documents for part in ([each] if identities(each)[0] in whole else by_sentence(each))]


def _groups(documents: list[Document]) -> list[list[int]]:
    """Documents that are linked, directly or through others, by their `identities`."""
    leader = list(range(len(documents)))

    def root(index: int) -> int:
        while leader[index] != index:
            leader[index] = leader[leader[index]]
            index = leader[index]
        return index

    first_with: dict[str, int] = {}
    for index, document in enumerate(documents):
        for key in identities(document):
            leader[root(index)] = root(first_with.setdefault(key, index))
    groups: dict[int, list[int]] = {}
    for index in range(len(documents)):
        groups.setdefault(root(index), []).append(index)
    return list(groups.values())
