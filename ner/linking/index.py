"""Finds the names that are spelt most like a mention, by the cosine of TF-IDF vectors of character trigrams."""

import hashlib
import json
import os
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ner.data.corpora import warn_of_oddities
from ner.data.formats.common.file import InputFile
from ner.data.source import Corpus
from ner.linking.names import name_key
from ner.linking.vocabulary import Entry, Vocabulary, read_vocabulary
from ner.messages import UserError, counted, import_extra, note, warn
from ner.storage import check_format, replacing
from ner.text.document import collector_paused
from ner.version import VERSION

FORMAT = 1
HASH_BITS = 20
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio (Knuth's multiplicative hashing)
NAMES_AT_ONCE = 50_000  # while building
SIMILARITIES_AT_ONCE = 2**23  # while searching
NEAREST_NAMES = 128
FEWEST_CACHED = 20_000  # names; fewer are indexed in a moment

Sparse = Any  # a scipy.sparse.csr_array


class Hit(NamedTuple):
    similarity: float
    name: str


def _sparse() -> Any:
    return import_extra("scipy.sparse", "linking")


def trigram_counts(keys: Sequence[str]) -> Sparse:
    """Counts the hashed trigrams of each key's words, [keys, 2**HASH_BITS]. A space stands on each side of a word."""
    text = "".join(f" {key}" for key in keys) + " "
    codes = np.frombuffer(text.encode("utf-32-le"), dtype=np.uint32).astype(np.uint64)
    trigrams = codes[:-2] << np.uint64(42) | codes[1:-1] << np.uint64(21) | codes[2:]
    columns = (trigrams * HASH_MULTIPLIER >> np.uint64(64 - HASH_BITS)).astype(np.int32)
    rows = np.repeat(np.arange(len(keys), dtype=np.int32), [len(key) + 1 for key in keys])[:-1]
    in_a_word = codes[1:-1] != ord(" ")
    ones = np.ones(in_a_word.sum(), dtype=np.float32)
    return _sparse().csr_array((ones, (rows[in_a_word], columns[in_a_word])), shape=(len(keys), 2**HASH_BITS))


def unit_vectors(counts: Sparse, idf: np.ndarray) -> Sparse:
    """Weights trigram counts by `idf`, and scales each row to length 1, in place."""
    counts.data *= idf[counts.indices]
    lengths = np.sqrt(counts.power(2).sum(axis=1))
    counts.data /= np.repeat(lengths, np.diff(counts.indptr))
    return counts


def nearest(queries: Sparse, postings: Sparse, allowed: np.ndarray | None = None) -> Iterator[list[tuple[int, float]]]:
    """Yields the nearest names to each query, as their places and similarities, the nearest first.

    `queries` is [queries, trigrams], `postings` is [trigrams, names], and `allowed` is a mask of the names.
    """
    size = max(SIMILARITIES_AT_ONCE // max(postings.shape[1], 1), 1)
    for start in range(0, queries.shape[0], size):
        product = queries[start : start + size] @ postings
        bounds = product.indptr[1:-1]
        for places, similarities in zip(np.split(product.indices, bounds), np.split(product.data, bounds), strict=True):
            if allowed is not None:
                places, similarities = places[allowed[places]], similarities[allowed[places]]
            if len(places) > NEAREST_NAMES:
                best = np.argpartition(-similarities, NEAREST_NAMES)[:NEAREST_NAMES]
                places, similarities = places[best], similarities[best]
            # Rounding makes equal names tie, in whatever order their trigrams were summed.
            found = zip(places.tolist(), similarities.astype(float).round(5).tolist(), strict=True)
            yield sorted(found, key=lambda pair: (-pair[1], pair[0]))


class Index:
    """A vocabulary, with a vector for each of its names."""

    def __init__(self, vocabulary: Vocabulary, owners: np.ndarray, idf: np.ndarray, postings: Sparse) -> None:
        self.vocabulary = vocabulary
        self.owners = owners  # [names, 2], each name's concept and its place among that concept's names
        self.idf = idf  # [trigrams]
        self.postings = postings  # [trigrams, names]
        self.masks: dict[str, np.ndarray] = {}  # of the names that each type may have

    @classmethod
    def build(cls, vocabulary: Vocabulary) -> "Index":
        keys: list[str] = []
        owners = []
        for concept, entry in enumerate(vocabulary.entries):
            first_places: dict[str, int] = {}
            for place, name in enumerate(entry.names):
                first_places.setdefault(name_key(name), place)
            keys += first_places
            owners += [(concept, place) for place in first_places.values()]
        parts = [trigram_counts(keys[start : start + NAMES_AT_ONCE]) for start in range(0, len(keys), NAMES_AT_ONCE)]
        counts = _sparse().vstack(parts, format="csr")
        frequencies = sum(np.bincount(part.indices, minlength=2**HASH_BITS) for part in parts)
        idf = (1 + np.log((1 + len(keys)) / (1 + frequencies))).astype(np.float32)
        return cls(vocabulary, np.array(owners, dtype=np.int32), idf, unit_vectors(counts, idf).T.tocsr())

    def vectors(self, keys: Sequence[str]) -> Sparse:
        return unit_vectors(trigram_counts(keys), self.idf)

    def search(self, queries: Sparse, label: str) -> Iterator[dict[int, Hit]]:
        """Yields each query's nearest concepts, each with its nearest name. Those of another type are passed over."""
        for found in nearest(queries, self.postings, self._mask(label)):
            hits: dict[int, Hit] = {}
            owners = self.owners[[row for row, _ in found]].tolist()
            for (concept, place), (_, similarity) in zip(owners, found, strict=True):
                if concept not in hits:
                    hits[concept] = Hit(similarity, self.vocabulary.entries[concept].names[place])
            yield hits

    def _mask(self, label: str) -> np.ndarray | None:
        if self.vocabulary.types and label not in self.masks:
            types = self.vocabulary.types_for(label)
            self.masks[label] = np.array([entry.type in types for entry in self.vocabulary.entries])[self.owners[:, 0]]
        return self.masks.get(label)

    def save(self, path: Path) -> None:
        content = json.dumps({"format": FORMAT, "entries": self.vocabulary.entries}).encode()
        postings = {name: getattr(self.postings, name) for name in ("data", "indices", "indptr")}
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, json=np.frombuffer(content, dtype=np.uint8), owners=self.owners, idf=self.idf, **postings)

    @classmethod
    @collector_paused()
    def load(cls, path: Path) -> "Index":
        try:
            with np.load(path) as arrays:
                content = json.loads(arrays["json"].tobytes())
                check_format(content, FORMAT, path)
                owners, idf = arrays["owners"], arrays["idf"]
                parts = (arrays["data"], arrays["indices"], arrays["indptr"])
            postings = _sparse().csr_array(parts, shape=(len(idf), len(owners)))
            return cls(Vocabulary([Entry(*entry) for entry in content["entries"]]), owners, idf, postings)
        except UserError:
            raise
        except (zipfile.BadZipFile, ValueError, KeyError, TypeError, EOFError) as error:
            raise UserError(f"{path} is damaged ({error}); restore it") from error


@collector_paused()
def index_of(path: Path, corpus: Corpus) -> Index:
    """Returns the index of a vocabulary's file. A large one is built once, and then found in the user's cache."""
    _sparse()
    file = InputFile.load(path, corpus)
    key = hashlib.sha256(f"{VERSION} {FORMAT} {corpus.hashes[str(path)]}".encode()).hexdigest()[:32]
    cached = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "ner-lab", f"index-{key}.npz").expanduser()
    if os.path.isfile(cached):
        try:
            return Index.load(cached)
        except (UserError, OSError):
            warn(f"{cached} cannot be read, so the index is built again")

    vocabulary = read_vocabulary(file, corpus)
    warn_of_oddities(corpus, as_gold=False)
    num_names = sum(len(entry.names) for entry in vocabulary.entries)
    if num_names < FEWEST_CACHED:
        return Index.build(vocabulary)
    note(f"{path}: indexing {counted(num_names, 'name')}, once, into {cached}")
    index = Index.build(vocabulary)
    try:
        index.save(cached)
    except OSError as error:
        warn(f"the index cannot be kept ({error}); set XDG_CACHE_HOME to a folder that can be written")
    return index
