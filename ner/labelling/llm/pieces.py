"""Cuts a long document into pieces, each of which goes to the language model in a request of its own."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from ner.text.document import Document, Sentence


class Piece(NamedTuple):
    text: str  # what the model is shown
    part: Document  # the whole text with only this piece's words, so that a string is placed among those


def cut_into_pieces(document: Document, size: int) -> Iterator[Piece]:
    """Yields pieces of up to `size` characters, which hold each word once. A document without words has none."""
    text = document.text or ""
    words = [word for sentence in document.sentences for word in sentence.words]
    offsets = [pair for sentence in document.sentences for pair in sentence.offsets or []]
    if words and text.strip() and len(text) <= size:
        yield Piece(text, document)
        return
    sentence_starts = {sentence.offsets[0] for sentence in document.sentences if sentence.offsets}
    ends = [end for _, end in offsets]

    def safety(cut: int) -> tuple[bool, bool, bool, int]:
        """Ranks a cut before a word by how unlikely it is to divide a name, and then by how late it is."""
        is_in_lower_case = words[cut - 1].islower() and words[cut].islower()
        return offsets[cut] in sentence_starts, words[cut - 1] in ",;，、；", is_in_lower_case, cut

    first = 0
    while first < len(words) and text.strip():
        end = max(bisect_right(ends, offsets[first][0] + size), first + 1)
        if end < len(words):
            end = max(range(first + 1, end + 1), key=safety)
        part = Document([Sentence(words[first:end], offsets=offsets[first:end])], text)
        yield Piece(text[offsets[first][0] : ends[end - 1]], part)
        first = end
