"""`ner suggest`."""

from helpers import json_lines, words_of

import ner
from ner.labelling import suggest
from ner.text.document import Document, Sentence

SEEN = [" ".join(words) for words in words_of(ner.read("sample:train"))]
NEW = [f"{name} met {other} in Zyx ." for name in ("Quorra Vex", "Bex", "Olwen Prys") for other in ("Ulf", "Ida Wu")]


def test_suggest_skips_what_is_labelled_and_never_repeats_itself(trained, cli, write):
    pool = write("\n".join([*SEEN[:20], SEEN[30].upper(), *NEW * 3, "", "and so it was", "labelled elsewhere"]))
    more = write('{"text": "Labelled elsewhere", "entities": []}', "more.jsonl")
    printed = cli("suggest", "--ckpt", trained, pool, "--count", 100, "--labelled", more)
    records = json_lines(printed.out)
    assert sorted(record["text"] for record in records) == sorted([*NEW, "and so it was"])
    assert "22 had labels already" in printed.err and "only 7 distinct documents" in printed.err
    assert ner.score(records, ner.load(trained).predict([record["text"] for record in records]))["micro"]["f1"] == 1
    assert json_lines(cli("suggest", "--ckpt", trained, pool, "--count", 2, "--labelled", more).out) == records[:2]
    assert (
        "is also the input" in cli("suggest", "--ckpt", trained, pool, "--labelled", more, "--out", more, status=2).err
    )


def candidate(words, worth):
    return suggest.Candidate(None, Document([Sentence(words.split())]), worth)


def test_a_word_is_worth_its_doubt_only_once():
    first, twin, other = candidate("a b", {"a": 0.9}), candidate("a c", {"a": 0.8}), candidate("d e", {"d": 0.3})
    assert suggest.choose([twin, other, first], 2) == [first, other]


def test_a_large_pool_is_never_held(trained, cli, write, monkeypatch):
    sizes = []
    choose = suggest.choose
    monkeypatch.setattr(suggest, "SMALLEST_SHORTLIST", 10)
    monkeypatch.setattr(suggest, "choose", lambda some, count: sizes.append(len(some)) or choose(some, count))
    pool = write("\n".join([NEW[0], *["and so"] * 300]))
    assert NEW[0] in [
        record["text"] for record in json_lines(cli("suggest", "--ckpt", trained, pool, "--count", 2).out)
    ]
    assert len(sizes) > 10 and max(sizes) <= 20
