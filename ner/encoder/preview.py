"""Shows how an encoder's tokenizer sees a corpus, for `ner inspect --encoder`."""

from typing import TypedDict

from ner.data.source import Corpus
from ner.encoder.subwords import Subwords
from ner.text.tags import spans_to_tags

SHOWN_SENTENCES = 3
LONGEST_SHOWN = 30  # words


class ShownWord(TypedDict):
    word: str
    tag: str
    subwords: list[str]


class Preview(TypedDict):
    unknown_rate: float
    subwords_per_word: float
    longest_sentence: int  # in subwords
    examples: list[list[ShownWord]]


def preview_subwords(corpus: Corpus, subwords: Subwords) -> Preview:
    sentences = [sentence for document in corpus.documents for sentence in document.sentences]
    words = [word for sentence in sentences for word in sentence.words]
    ids = subwords.encode(words)
    lengths = [sum(len(ids[word]) for word in sentence.words) for sentence in sentences]

    short = [sentence for sentence in sentences if len(sentence.words) <= LONGEST_SHOWN] or sentences
    with_entities_first = sorted(short, key=lambda sentence: not sentence.spans)
    examples = []
    for sentence in with_entities_first[:SHOWN_SENTENCES]:
        tagged = zip(sentence.words, spans_to_tags(sentence.spans, len(sentence.words)), strict=True)
        examples.append(
            [ShownWord(word=word, tag=tag, subwords=[*map(subwords.text, ids[word])]) for word, tag in tagged]
        )
    return Preview(
        unknown_rate=sum(ids[word].count(subwords.unknown) for word in words) / max(sum(lengths), 1),
        subwords_per_word=sum(lengths) / max(len(words), 1),
        longest_sentence=max(lengths, default=0),
        examples=examples,
    )
