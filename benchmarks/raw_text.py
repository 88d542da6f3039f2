"""Scores a tagger on whole documents in the forms that people bring: wrapped, as HTML, and without punctuation.

    python -m benchmarks.raw_text RUN conll2003/test.txt

Data that comes as words is written out in each form. Data that has a text of its own is scored on that text.
The form `windows` is the yardstick for `unpunctuated`: the same text, cut here into overlapping windows of 40 words.
"""

import argparse
import html
import random
import re
import textwrap
from collections.abc import Callable
from itertools import pairwise

import ner
from ner.scoring.strict import micro_f1
from ner.tagging.predictor import Predictor
from ner.text.document import Document, Span

WIDTH = 72
WINDOW = 40  # words, of which neighbouring windows share half
NO_SPACE_BEFORE = re.compile(r"[.,;:!?)%]|'s|n't")
PAGE = "<!DOCTYPE html>\n<html><head><style>p { font-family: Georgia }</style></head>\n<body>\n<!-- By Ada Berg -->\n"
INLINE_TAGS = (("<b>", "</b>"), ("<em>", "</em>"), ('<a href="https://example.com/?a=1&amp;b=2">', "</a>"))
TAGGED_SHARE = 0.15  # of the words
NO_BREAK_SHARE = 0.1  # of the spaces

Labelled = tuple[str, list[Span]]  # a text, and its entities in characters


def written(
    document: Document, spell: Callable[[str], tuple[str, str, str]], space: Callable[[], str], end: str
) -> Labelled:
    """Writes out a document's words. `spell` gives a word with what stands on each side, and `end` ends a sentence."""
    text = ""
    entities = []
    for sentence in document.sentences:
        offsets = []
        previous = ""
        for word in sentence.words:
            before, spelt, after = spell(word)
            if spelt and previous not in ("", "(") and not NO_SPACE_BEFORE.fullmatch(word):
                text += space()
            text += before
            offsets.append((len(text), len(text) + len(spelt)))
            text += spelt + after
            previous = spelt or previous
        entities += [Span(offsets[start][0], offsets[stop - 1][1], label) for start, stop, label in sentence.spans]
        text += end
    return text, entities


def plain(document: Document) -> Labelled:
    """Writes a paragraph for each sentence."""
    return written(document, lambda word: ("", word, ""), lambda: " ", "\n\n")


def running(document: Document) -> Labelled:
    """Writes the whole document on one line."""
    return written(document, lambda word: ("", word, ""), lambda: " ", " ")


def wrapped(labelled: Labelled) -> Labelled:
    """Breaks the lines at spaces and after hyphens."""
    text, entities = labelled
    filled = "\n".join(textwrap.fill(line, WIDTH, break_long_words=False) for line in text.split("\n"))
    before, after = ([found.start() for found in re.finditer(r"\S", each)] for each in (text, filled))
    moved = dict(zip(before, after, strict=True))
    return filled, [Span(moved[start], moved[end - 1] + 1, label) for start, end, label in entities]


def as_html(document: Document) -> Labelled:
    """Writes a page with a <p> for each sentence, and with tags, escapes and line breaks within the sentences."""
    chance = random.Random(document.word_count)

    def spell(word: str) -> tuple[str, str, str]:
        opening, closing = chance.choice(INLINE_TAGS) if chance.random() < TAGGED_SHARE else ("", "")
        return opening, html.escape(word), closing

    def space() -> str:
        return chance.choice(["&nbsp;", "\n\t"]) if chance.random() < NO_BREAK_SHARE else " "

    text, entities = written(document, spell, space, "</p>\n<p>")
    shift = len(PAGE + "<p>")
    return f"{PAGE}<p>{text}</p></body></html>", [
        Span(start + shift, end + shift, label) for start, end, label in entities
    ]


def unpunctuated(document: Document) -> Labelled:
    """Writes one line, without the words that have no letter or digit."""
    return written(document, lambda word: ("", word if re.search(r"\w", word) else "", ""), lambda: " ", " ")


FORMS: dict[str, Callable[[Document], Labelled]] = {
    "plain": plain,
    "wrapped": lambda document: wrapped(plain(document)),
    "html": as_html,
    "running": running,
    "running-wrapped": lambda document: wrapped(running(document)),
    "unpunctuated": unpunctuated,
    "windows": unpunctuated,
}


def find(tagger: Predictor, texts: list[str]) -> list[list[Span]]:
    records = tagger.predict(texts)
    return [[Span(each["start"], each["end"], each["label"]) for each in record["entities"]] for record in records]


def find_in_windows(tagger: Predictor, text: str) -> list[Span]:
    """Takes each entity from the window in whose middle half it starts."""
    starts = [word.start() for word in re.finditer(r"\S+", text)]
    firsts = range(0, max(len(starts) - WINDOW // 2, 1), WINDOW // 2)
    starts += [len(text)] * WINDOW
    edges = [0, *(starts[first + WINDOW // 4] for first in firsts[1:]), len(text)]
    found = find(tagger, [text[starts[first] : starts[first + WINDOW]] for first in firsts])
    entities = []
    for first, spans, (left, right) in zip(firsts, found, pairwise(edges), strict=True):
        in_text = [Span(start + starts[first], end + starts[first], label) for start, end, label in spans]
        entities += [span for span in in_text if left <= span.start < right]
    return entities


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.raw_text", description=__doc__.splitlines()[0])
    parser.add_argument("tagger", help="a run, a folder or a Hub name")
    parser.add_argument("data", help="a labelled file")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--every", type=int, default=1, help="take only each n-th document")
    options = parser.parse_args()

    tagger = ner.load(options.tagger)
    if not isinstance(tagger, Predictor):
        parser.error(f"{options.tagger} is not a tagger")
    documents = list(ner.read(options.data))[:: options.every]
    if documents[0].text is None:
        forms = {name: list(map(FORMS[name], documents)) for name in options.forms}
    else:
        forms = {"as given": [(document.text or "", document.entities) for document in documents]}
    for name, labelled in forms.items():
        texts = [text for text, _ in labelled]
        found = [find_in_windows(tagger, text) for text in texts] if name == "windows" else find(tagger, texts)
        gold = [entities for _, entities in labelled]
        if len(tagger.types) == 1:  # NCBI's abstracts have four kinds of disease, and its sentences only one
            gold = [[span._replace(label=tagger.types[0]) for span in entities] for entities in gold]
        print(f"{name:16} F1 {100 * micro_f1(gold, found):.2f}", flush=True)


if __name__ == "__main__":
    main()
