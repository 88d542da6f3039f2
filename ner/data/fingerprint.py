"""The fingerprint by which a run knows that its data has not changed."""

import hashlib
import json
from collections.abc import Iterable

from ner.text.document import Document


def fingerprint(documents: Iterable[Document], with_relations: bool = False) -> str:
    """Return the SHA-256 digest of a data set's words and labels.

    Only the content counts, so moving a file or changing its line ends is no change. Runs store these digests, so the
    bytes that are hashed must stay exactly as they are.
    """
    digest = hashlib.sha256()
    for document in documents:
        sentences = [(sentence.words, list(map(tuple, sentence.spans))) for sentence in document.sentences]
        entities = list(map(tuple, document.entities))
        digest.update(ascii((sentences, entities)).encode())
        if with_relations:
            relations = [sentence.relations for sentence in document.sentences] + [document.relations]
            digest.update(json.dumps(relations).encode())
            if document.facts is not None:
                digest.update(json.dumps([document.groups, document.facts]).encode())
    return digest.hexdigest()


def digest_of(key: str) -> str:
    """Return a short digest, by which a text is known again without being kept."""
    return hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:16]
