"""Finds every use of each name that is labelled somewhere in a corpus."""

from collections import defaultdict
from collections.abc import Sequence

from ner.text.document import Mention, Sentence, Span


def uses_of_names(sentences: Sequence[Sentence], unmarked: str = "") -> dict[tuple[str, ...], list[Mention]]:
    """Lists each name's mentions. A use that touches no entity has the label `unmarked`."""
    uses: dict[tuple[str, ...], list[Mention]] = defaultdict(list)
    for number, sentence in enumerate(sentences):
        for span in sentence.spans:
            uses[tuple(sentence.words[span.start : span.end])].append(Mention(number, span))
    lengths = defaultdict(set)
    for words in uses:
        lengths[words[0]].add(len(words))
    for number, sentence in enumerate(sentences):
        marked = {word for span in sentence.spans for word in range(span.start, span.end)}
        for start, word in enumerate(sentence.words):
            for length in lengths.get(word, ()):
                words = tuple(sentence.words[start : start + length])
                if len(words) == length and words in uses and marked.isdisjoint(range(start, start + length)):
                    uses[words].append(Mention(number, Span(start, start + length, unmarked)))
    return uses
