"""Join `Jean-Paul`, `J.` and `d'Ivoire` again, for a model whose training data wrote each as one word.

The splitter parts them, so that a span can end inside one. Such a model, though, never learnt to tag the later parts.
"""

import re
from collections.abc import Sequence

from ner.text.abbreviations import is_abbreviation
from ner.text.document import Document, Sentence
from ner.text.letters import UNSPACED_CHARACTER
from ner.text.projection import with_other_words
from ner.text.visible import as_seen

HYPHENATED = re.compile(r"[^\W\d_]-[^\W\d_]")
DOTTED_LETTERS = re.compile(r"(?:[A-Za-z]\.)+[A-Za-z]")  # U.S, without its last dot
JOINERS = ("-", "\u2010", "\u2011", "&")
WORDS_PER_COMPOUND = 2000  # a corpus that keeps compounds whole has at least one in this many words


def keeps_compounds(documents: Sequence[Document]) -> bool:
    """Say whether training data writes compounds as single words. Text that the splitter has parted never does."""
    as_words = [document for document in documents if document.text is None]
    with_text = [document for document in documents if document.text is not None]
    return bool(documents) and all(has_compounds(group) for group in (as_words, with_text) if group)


def has_compounds(documents: Sequence[Document]) -> bool:
    words = [word for document in documents for sentence in document.sentences for word in sentence.words]
    compounds = sum("-" in word and HYPHENATED.search(word) is not None for word in words)
    return compounds * WORDS_PER_COMPOUND > len(words)


def join_compounds(document: Document) -> Document:
    """Return the document with each compound as one word. A document that came as words is left as it is."""
    if document.text is None:
        return document
    return with_other_words(document, as_seen(document.text), compounds_of)


def compounds_of(sentence: Sentence) -> list[tuple[int, int]]:
    offsets: list[tuple[int, int]] = []
    for index, (start, end) in enumerate(sentence.offsets or []):
        if offsets and offsets[-1][1] == start and continues_a_compound(sentence, index):
            start, _ = offsets.pop()
        offsets.append((start, end))
    return offsets


def continues_a_compound(sentence: Sentence, index: int) -> bool:
    """Say whether the word at `index` belongs to the one before it, which it touches."""
    before = sentence.words[index - 1]
    is_elision = len(before) > 1 and before[-1] in "'’"
    if is_elision or is_joiner(sentence, index) or is_joiner(sentence, index - 1):
        return True
    return sentence.words[index] == "." and takes_its_dot(sentence.words, index - 1)


def takes_its_dot(words: list[str], index: int) -> bool:
    """Say whether corpora of words write the word at `index` together with the dot that follows it."""
    word = words[index]
    if DOTTED_LETTERS.fullmatch(word):
        return True
    if index + 2 == len(words):  # the dot ends the sentence
        return False
    is_initial = len(word) == 1 and word.isupper()
    return is_initial or is_abbreviation(words, index)


def touches_previous(sentence: Sentence, index: int) -> bool:
    """Say whether no space stands between the word at `index` and the one before it."""
    offsets = sentence.offsets or []
    return 0 < index < len(offsets) and offsets[index - 1][1] == offsets[index][0]


def is_joiner(sentence: Sentence, index: int) -> bool:
    """Say whether the word at `index` is a hyphen or an ampersand that touches a word on each side."""
    words = sentence.words
    if words[index] not in JOINERS or not (touches_previous(sentence, index) and touches_previous(sentence, index + 1)):
        return False
    return all(
        side[0].isalnum() and not UNSPACED_CHARACTER.match(side) for side in (words[index - 1], words[index + 1])
    )
