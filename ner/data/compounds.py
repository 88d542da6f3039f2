"""Joining `Jean-Paul`, `J.` and `d'Ivoire` again, for a model whose training data wrote each as one word.

The splitter parts them, so that a span can end inside one. Such a model, though, never learnt to tag the later parts.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from ner.data.characters import project_onto_words
from ner.data.document import Document, Sentence
from ner.data.splitter import UNSPACED_CHARACTER

HYPHENATED = re.compile(r"[^\W\d_]-[^\W\d_]")
JOINERS = ("-", "\u2010", "\u2011", "&")
WORDS_PER_COMPOUND = 2000  # a corpus that keeps compounds whole has at least one in this many words


def keeps_compounds(documents: Sequence[Document]) -> bool:
    """Whether training data writes compounds as single words. Raw text never does, as the splitter has parted them."""
    words = [word for document in documents for sentence in document.sentences for word in sentence.words]
    compounds = sum("-" in word and HYPHENATED.search(word) is not None for word in words)
    return all(document.text is None for document in documents) and compounds * WORDS_PER_COMPOUND > len(words)


def join_compounds(document: Document) -> Document:
    """A document that came as words is left as it is."""
    if document.text is None:
        return document
    sentences = []
    for sentence in document.sentences:
        offsets: list[tuple[int, int]] = []
        for index, (start, end) in enumerate(sentence.offsets or []):
            offsets.append((offsets.pop()[0] if index and _continues(sentence, index) else start, end))
        words = [document.text[start:end] for start, end in offsets]
        sentences.append(Sentence(words, offsets=offsets, line=sentence.line))
    joined = replace(document, sentences=sentences)
    project_onto_words(joined)
    return joined


def _continues(sentence: Sentence, index: int) -> bool:
    words, offsets = sentence.words, sentence.offsets or []

    def touches(at: int) -> bool:
        return 0 < at < len(words) and offsets[at - 1][1] == offsets[at][0]

    def links(at: int) -> bool:
        sides = (words[at - 1], words[at + 1]) if words[at] in JOINERS and touches(at) and touches(at + 1) else ()
        return bool(sides) and all(side[0].isalnum() and not UNSPACED_CHARACTER.match(side) for side in sides)

    before = words[index - 1]
    initial = words[index] == "." and len(before) == 1 and before.isupper() and index < len(words) - 1
    elided = len(before) > 1 and before[-1] in "'’"
    return touches(index) and (initial or elided or links(index) or links(index - 1))
