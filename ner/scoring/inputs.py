"""What `ner.score` is given in Python, as passages."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from ner import schema
from ner.data.characters import to_documents
from ner.data.document import Document, Sentence, Span, collector_paused
from ner.data.exports import to_marked
from ner.data.source import Corpus, Source
from ner.data.tags import standard_spellings, tags_to_spans
from ner.messages import UserError, counted
from ner.scoring.passages import Passage, pair_up


@collector_paused()
def pair_values(gold: Sequence[Any], predicted: Sequence[Any], scheme: str | None) -> list[Passage]:
    source = schema.build(Source, {"path": "", "scheme": scheme})
    sides = [list(gold), list(predicted)]
    as_tags = [not side or not isinstance(side[0], Document | dict) for side in sides]
    tag_lists = [tags for side, is_tags in zip(sides, as_tags, strict=True) if is_tags for tags in side]
    try:
        if any(isinstance(tags, str) for tags in tag_lists):
            raise TypeError
        spelling = standard_spellings(chain.from_iterable(tag_lists), bare=scheme == "io")
        if any(not tag.strip() or tag.lstrip("-").isdecimal() and tag != "0" for tag in spelling):
            raise TypeError
    except (TypeError, AttributeError):
        raise UserError("score() takes documents, or a list of tag names for each sentence: [['B-PER', 'O']]") from None
    if not all(as_tags):
        sides = [side if is_tags else _documents(side, source) for side, is_tags in zip(sides, as_tags, strict=True)]
    if not any(as_tags):
        return pair_up(sides[0], sides[1])

    respelt, strict = any(tag != usual for tag, usual in spelling.items()), scheme == "strict-iob2"

    def spans(tags: Sequence[str]) -> list[Span]:
        return tags_to_spans([spelling[tag] for tag in tags] if respelt else tags, strict)

    if all(as_tags):
        _check_lengths(*sides)
        passages = []
        for number, (ours, theirs) in enumerate(zip(*sides, strict=True)):
            found = spans(ours)
            same = type(ours) is type(theirs) is list and ours == theirs
            passages.append(Passage(number, Sentence(ours), None, found, found if same else spans(theirs)))
        return passages
    # Tags beside documents are taken to be for those documents' words.
    tagged = as_tags.index(True)
    documents, tags = sides[1 - tagged], iter(sides[tagged])
    words = [sentence.words for document in documents for sentence in document.sentences]
    _check_lengths(*((words, sides[1]) if tagged else (sides[0], words)))
    retagged = ([Sentence(s.words, spans(next(tags)), s.offsets) for s in document.sentences] for document in documents)
    sides[tagged] = [replace(each.with_sentences(next(retagged)), linked=False) for each in documents]
    return pair_up(sides[0], sides[1])


def _documents(side: list[Any], source: Source) -> list[Document]:
    if isinstance(side[0], Document):
        return side
    corpus = Corpus(source, "", "the list", unit="item")
    marked = [to_marked(record, "text", "entities", number, corpus) for number, record in enumerate(side, 1)]
    return to_documents(marked, corpus, "0-exclusive")


def _check_lengths(gold: Sequence[Sequence[str]], predicted: Sequence[Sequence[str]]) -> None:
    for number, (ours, theirs) in enumerate(zip(gold, predicted, strict=False), 1):
        if len(ours) != len(theirs):
            raise UserError(
                f"sentence {number} has {counted(len(ours), 'word')} in the gold and {len(theirs)} in the prediction"
            )
    if len(gold) != len(predicted):
        raise UserError(f"the gold has {counted(len(gold), 'sentence')} and the prediction {len(predicted)}")
