"""Strings are placed on whole words, in order."""

import random
import time

import pytest

from ner.text.document import Span
from ner.text.placing import place_strings
from ner.text.splitter import split_text


def place(text, *strings, in_order=True):
    return place_strings(split_text(text), [(string, "X") for string in strings], in_order)


@pytest.mark.parametrize(
    "text, strings, extents",
    [
        ("Anna met Ann", ["Ann"], [(9, 12)]),
        ("Tom met Tom", ["Tom", "Tom"], [(0, 3), (8, 11)]),
        ("May Ada come in May", ["Ada", "May"], [(4, 7), (16, 19)]),
        ("Ada left Oslo", ["Oslo", "Ada"], [(9, 13), (0, 3)]),
        ("Paris Hilton left Paris", ["Paris", "Paris Hilton"], [(18, 23), (0, 12)]),
        ("Bank of Norway", ["Bank of Norway", "Norway"], [(0, 14), (8, 14)]),
        ("Tell us of the US", ["US"], [(15, 17)]),
        ("In OSLO", ["Oslo"], [(3, 7)]),
        ("New\nYork's O’Brien", ["New York", "O'Brien"], [(0, 8), (11, 18)]),
        ("Jose\u0301 sang", ["José"], [(0, 5)]),
        ("He left the U.S.", ["U.S."], [(12, 16)]),
        ("我在北京见王明", ["北京", "王明"], [(2, 4), (5, 7)]),
        ("रामायण में राम", ["राम"], [(11, 14)]),
        ("서울에서 서울 사람", ["서울", "서울"], [(0, 2), (5, 7)]),
        ("서울대 옆 서울", ["서울"], [(6, 8)]),
        ("גר בברלין", ["ברלין"], [(4, 9)]),
        ("Tom sang", ["Tom", "Tom"], [(0, 3), (0, 3)]),
    ],
)
def test_where_strings_go(text, strings, extents):
    assert [span[:2] for span in place(text, *strings).spans] == extents


def test_strings_that_the_text_lacks_are_counted():
    placement = place("Anna paid 3.5", "Ann", "", " ", "5", "Anna", "Anna paid 3.5 more")
    assert placement.spans == [None, None, None, None, Span(0, 4, "X"), None]
    assert placement.spans.count(None) == 5


def test_unlisted_repeats_are_told_apart():
    text = "Tom left Oslo and Tom sang to Tom Lee"
    assert place(text, "Tom", "Tom Lee").repeats == [Span(18, 21, "X")]
    assert place(text, "Oslo", "Tom", "Tom Lee").repeats == []
    assert place(text, "Oslo", "Tom", "Tom Lee", in_order=False).repeats == [Span(18, 21, "X")]


@pytest.mark.parametrize("seed", range(20))
def test_a_full_list_of_mentions_gives_back_their_spans(seed):
    chance = random.Random(seed)
    text, spans = "", []
    for _ in range(30):
        name = chance.choice(["Ada", "Ada Lee", "Lee", "Adam", "5-FU", "東京"])
        spans.append(Span(len(text), len(text) + len(name), chance.choice("XY")))
        text += name + chance.choice([" met ", ", ", " and\n"])
    assert place_strings(split_text(text), [(text[a:b], label) for a, b, label in spans]).spans == spans


def test_many_strings_in_a_long_text_are_quick():
    names = [f"Name{number}" for number in range(10_000)] + ["Tom"] * 10_000
    document = split_text(" met ".join(names))
    started = time.process_time()
    assert None not in place_strings(document, [(name, "X") for name in names]).spans
    assert time.process_time() - started < 5
