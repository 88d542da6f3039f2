"""Hold part of a corpus out, without letting the same text or group fall on both sides."""

import random
from collections import Counter
from collections.abc import Collection, Sequence

from ner.data.fingerprint import digest_of
from ner.data.source import Corpus
from ner.messages import UserError, counted, suggest
from ner.text.document import Document, by_sentence, sentence_key

ENOUGH_DOCUMENTS = 20  # with fewer, sentences are shared out in their place
SMALL_GROUPS_PER_HOLD_OUT = 10  # a group is large if fewer than this many of its size would fill the held-out part
DISTINCT_TEXT = 20  # characters; a shorter text may stand within another by chance
GROUP = "\0group"  # the field in which a document keeps its group; no file can have this key


def mark_groups(corpus: Corpus) -> None:
    """Record each document's value in the column that the source's `group` option names."""
    wanted = corpus.source.group
    if not wanted:
        return
    keys = dict.fromkeys(key for document in corpus.documents for key in document.fields)
    key = next((key for key in keys if key.lower() == wanted.lower()), None)
    if key is None:
        raise corpus.error(0, f"there is no group column {wanted!r}; {suggest(wanted, keys)}")
    for document in corpus.documents:
        if document.fields.get(key) not in (None, ""):
            document.fields[GROUP] = str(document.fields[key])


def hold_out(documents: list[Document], fraction: float, seed: int) -> tuple[list[Document], list[Document]]:
    """Return the documents to keep, and about `fraction` of the sentences to hold out, each in their original order."""
    documents = divisible(documents)
    groups = linked_groups(documents)
    if len(groups) < 2:
        raise UserError("the training data is all one text or group, so none can be held out; give data.dev")

    def size_of(group: list[int]) -> int:
        return sum(len(documents[index].sentences) for index in group)

    wanted = max(1, round(fraction * sum(map(size_of, groups))))
    random.Random(seed).shuffle(groups)
    # Large groups come last, and so go to train: one of them could make up the whole held-out part, or far more.
    groups.sort(key=lambda group: max(size_of(group), wanted / SMALL_GROUPS_PER_HOLD_OUT))
    held: set[int] = set()
    count = 0
    for group in groups[:-1]:
        if count and count + size_of(group) / 2 > wanted:
            break
        held.update(group)
        count += size_of(group)
    return _parted(documents, held)


def into_folds(documents: list[Document], num_folds: int, seed: int) -> list[tuple[list[Document], list[Document]]]:
    """Return, for each fold, the documents of the other folds and its own. The folds are as equal as groups allow."""
    documents = divisible(documents)
    groups = linked_groups(documents)
    if len(groups) < num_folds:
        distinct = counted(len(groups), "distinct text or group", "distinct texts or groups")
        raise UserError(f"data.folds is {num_folds}, but the training data has only {distinct}")

    sizes = [sum(len(documents[index].sentences) for index in group) for group in groups]
    folds = deal_into_folds(sizes, num_folds, seed)
    return [_parted(documents, {index for number in fold for index in groups[number]}) for fold in folds]


def deal_into_folds(sizes: Sequence[int], num_folds: int, seed: int) -> list[list[int]]:
    """Return the numbers of each fold's groups. The largest group goes first, each to the fold that is emptiest."""
    numbers = list(range(len(sizes)))
    random.Random(seed).shuffle(numbers)  # the seed decides among groups of one size
    folds: list[list[int]] = [[] for _ in range(num_folds)]
    filled = [0] * num_folds
    for number in sorted(numbers, key=lambda number: -sizes[number]):
        emptiest = filled.index(min(filled))
        filled[emptiest] += max(sizes[number], 1)
        folds[emptiest].append(number)
    return folds


def _parted(documents: list[Document], held: set[int]) -> tuple[list[Document], list[Document]]:
    kept = [document for index, document in enumerate(documents) if index not in held]
    return kept, [documents[index] for index in sorted(held)]


def share_of(documents: list[Document], fraction: float, seed: int) -> list[Document]:
    """Return a seeded share of the documents, in their order. A smaller share is always part of a larger one."""
    if fraction == 1:
        return documents
    documents = divisible(documents)
    order = random.Random(seed).sample(range(len(documents)), len(documents))
    return [documents[index] for index in sorted(order[: max(1, round(fraction * len(documents)))])]


def hold_out_together(
    sets: Sequence[list[Document]], fractions: Sequence[float], seed: int, trained: Collection[str]
) -> list[tuple[list[Document], list[Document]]]:
    """Do what `hold_out` does for each of several sets, with groups that reach across the sets.

    `trained` holds the `identities` of documents that were trained on before. Nothing linked to them is held out.
    """
    documents: list[Document] = []
    owners: list[int] = []  # the set of each document
    totals = []
    wanted = []
    for number, (members, fraction) in enumerate(zip(sets, fractions, strict=True)):
        if fraction:
            # A document that was trained on whole stays whole, since its sentences would not be recognised.
            members = divisible(members, keep_whole=trained)
        documents += members
        owners += [number] * len(members)
        totals.append(sum(len(document.sentences) for document in members))
        wanted.append(max(1, round(fraction * totals[-1])) if fraction else 0)

    candidates = []  # each group, after the number of sentences that it has in each set
    for group in linked_groups(documents):
        if not any(was_trained_on(documents[index], trained) for index in group):
            sizes = Counter(owners[index] for index in group for _ in documents[index].sentences)
            candidates.append((sizes, group))
    random.Random(seed).shuffle(candidates)
    candidates.sort(key=lambda candidate: max(candidate[0].total(), sum(wanted) / SMALL_GROUPS_PER_HOLD_OUT))

    held: set[int] = set()
    counts: Counter[int] = Counter()

    def has_room(owner: int, size: int) -> bool:
        is_first = wanted[owner] > 0 and counts[owner] == 0
        leaves_some_to_train = counts[owner] + size < totals[owner]
        return (is_first or counts[owner] + size / 2 <= wanted[owner]) and leaves_some_to_train

    for sizes, group in candidates:
        if all(has_room(owner, size) for owner, size in sizes.items()):
            held.update(group)
            counts.update(sizes)

    sides: list[tuple[list[Document], list[Document]]] = [([], []) for _ in sets]
    for index, document in enumerate(documents):
        kept, held_out = sides[owners[index]]
        (held_out if index in held else kept).append(document)
    return sides


def without_texts(documents: list[Document], others: Sequence[Document]) -> list[Document]:
    """Leave out each document that is one of the `others`, or a part of one, or holds one as a sentence or more."""
    keys = set(filter(None, map(key_of, others)))
    joined = "\n".join(keys)
    long_keys = [key for key in keys if len(key) >= DISTINCT_TEXT]

    def is_shared(key: str) -> bool:
        return key in keys or (len(key) >= DISTINCT_TEXT and (key in joined or any(part in key for part in long_keys)))

    return [document for document in documents if not is_shared(key_of(document))]


def key_of(document: Document) -> str:
    """Return a key that is equal for documents with the same text, however it was split."""
    return sentence_key(word for sentence in document.sentences for word in sentence.words)


def identities(document: Document) -> list[str]:
    """Return digests of what keeps documents on one side: first their words, and then their group if they have one."""
    keys = [key_of(document)]
    if GROUP in document.fields:
        keys.append(GROUP + document.fields[GROUP])
    return list(map(digest_of, keys))


def was_trained_on(document: Document, trained: Collection[str]) -> bool:
    """Say whether the document, or one of its sentences, has one of the `trained` identities."""
    if not trained:
        return False
    return any(key in trained for part in (document, *by_sentence(document)) for key in identities(part))


def divisible(documents: list[Document], keep_whole: Collection[str] = ()) -> list[Document]:
    """Divide documents into sentences if they are too few to share out, unless they have facts or these identities."""
    if len(documents) >= ENOUGH_DOCUMENTS:
        return documents
    parts = []
    for document in documents:
        parts += [document] if document.facts or identities(document)[0] in keep_whole else by_sentence(document)
    return parts


def linked_groups(documents: list[Document]) -> list[list[int]]:
    """Group the indices of documents that share an identity, directly or through others. This is union-find."""
    parent = list(range(len(documents)))

    def root(index: int) -> int:
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index

    first_with: dict[str, int] = {}
    for index, document in enumerate(documents):
        for key in identities(document):
            parent[root(index)] = root(first_with.setdefault(key, index))
    groups: dict[int, list[int]] = {}
    for index in range(len(documents)):
        groups.setdefault(root(index), []).append(index)
    return list(groups.values())
