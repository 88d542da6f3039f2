"""Scores a tagger as a redactor: how many gold entities it would wholly hide, and how much else."""

import re
from collections.abc import Sequence
from typing import TypedDict

from ner.data.source import Source
from ner.text.document import Document
from ner.text.redaction import find_hidden
from ner.text.visible import as_seen

WORD = re.compile(r"[^\W_]+")


class HiddenReport(TypedDict):
    share: float  # of the gold entities, those of which no letter or digit is left
    hidden: int
    gold: int
    other_words: float  # the share of the words outside the gold entities that are hidden too


def hidden_report(gold: Sequence[Document], predicted: Sequence[Document], source: Source) -> HiddenReport:
    """Redacts each document with its predicted entities. The documents are the same on both sides, one for one."""
    entities: list[bool] = []
    other_words: list[bool] = []
    for truth, guess in zip(map(Document.with_text, gold), map(Document.with_text, predicted), strict=True):
        text = truth.text or ""
        is_hidden = bytearray(len(text))
        for start, end, _ in find_hidden(text, [span for span in guess.entities if source.renamed(span.label)]):
            is_hidden[start:end] = b"\1" * (end - start)

        seen = as_seen(text)
        is_gold = bytearray(len(text))
        for start, end, _ in set(truth.entities):
            is_gold[start:end] = b"\1" * (end - start)
            inside = range(seen.position_of(start), seen.position_of(end))
            letters = [seen.starts[position] for position in inside if seen.text[position].isalnum()]
            entities.append(all(is_hidden[offset] for offset in letters or range(start, end)))
        starts = (seen.starts[word.start()] for word in WORD.finditer(seen.text))
        other_words += [bool(is_hidden[start]) for start in starts if not is_gold[start]]
    return HiddenReport(
        share=sum(entities) / max(len(entities), 1),
        hidden=sum(entities),
        gold=len(entities),
        other_words=sum(other_words) / max(len(other_words), 1),
    )
