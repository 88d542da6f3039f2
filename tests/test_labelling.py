"""`ner suggest` and `ner audit`."""

import json
import random

import pytest
from helpers import MARKUP, TINY_TRAINING, json_lines, mentions_of, words_of

import ner
from ner.data.corpora import SAMPLE
from ner.labelling import suggest
from ner.labelling.audit import inconsistent_names
from ner.text.document import Document, Sentence, Span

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


def test_what_the_labelling_tools_export_reads_back(trained, cli, write, tmp_path):
    rows = [{"id": number, "label": "urgent", "text": f"🙂 {text}"} for number, text in enumerate(NEW)]
    command = ["suggest", "--ckpt", trained, write("".join(json.dumps(row) + "\n" for row in rows), "pool.jsonl")]
    expected = [
        (each["text"], each["label"]) for record in json_lines(cli(*command).out) for each in record["entities"]
    ]
    for style in ("label-studio", "doccano", "brat"):
        cli(*command, "--to", style, "--out", tmp_path / style)
    assert expected and mentions_of(ner.read(tmp_path / "doccano")) == expected
    assert sorted(mentions_of(ner.read(tmp_path / "brat"))) == sorted(expected)
    tasks = json.loads((tmp_path / "label-studio").read_text())
    accepted = [task | {"annotations": task["predictions"]} for task in tasks]
    assert mentions_of(ner.read(write(json.dumps(accepted), "export.json"))) == expected


@pytest.fixture
def planted(write):
    """The sample's training set with five wrong types, the places of their sentences, and the lines of the tags."""
    blocks = [block.split("\n") for block in (SAMPLE / "train.txt").read_text().strip().split("\n\n")]
    with_people = [place for place, block in enumerate(blocks) if any("B-PER" in row for row in block)]
    places = random.Random(0).sample(with_people, 5)
    for place in places:
        blocks[place] = [row.replace("-PER", "-LOC") for row in blocks[place]]
    blocks.append([f"{MARKUP.replace(' ', '_')}\tB-ORG"])
    return write("\n\n".join(map("\n".join, blocks)) + "\n"), places


def test_audit_ranks_planted_mistakes_first_with_their_place_and_correction(trained, cli, planted):
    path, places = planted
    printed = cli("audit", path, "--ckpt", trained, "--json")
    findings = json_lines(printed.out)
    assert sorted(finding["sentence"] for finding in findings) == list(range(len(SEEN) + 1))
    assert (
        set(places) <= {finding["sentence"] for finding in findings[:6]} and "will repeat their mistakes" in printed.err
    )
    for finding in (finding for finding in findings if finding["sentence"] in places):
        assert finding["text"] == SEEN[finding["sentence"]] and finding["file"] == str(path)
        assert "PER" in {each["label"] for each in finding["suggested"]} - {each["label"] for each in finding["gold"]}
        assert path.read_text().split("\n")[finding["line"] - 1].endswith("-LOC")
    assert f"{path}:{findings[0]['line']}" in cli("audit", path, "--ckpt", trained).out


def test_audit_without_a_checkpoint_judges_each_sentence_out_of_fold(trained, cli, planted, write):
    path, places = planted
    config = write(
        json.dumps({"encoder": {"name": str(trained)}, "train": TINY_TRAINING | {"lr": 1e-4}}), "config.yaml"
    )
    printed = cli("audit", path, "--config", config, "--set", "data.folds=2", "--json")
    findings = json_lines(printed.out)
    assert "fold 2 of 2" in printed.err and set(places) <= {finding["sentence"] for finding in findings[:8]}
    assert [each["text"] for each in sorted(findings, key=lambda each: each["sentence"])][:-1] == SEEN


def test_names_that_are_labelled_in_several_ways():
    words = ["New", "York", "won"]
    spans = [[Span(0, 2, "LOC")], [Span(0, 2, "LOC")], [Span(0, 2, "ORG")], [], [Span(0, 3, "MISC")]]
    names = inconsistent_names([Sentence(words, some) for some in spans])
    assert names[0] == {"text": "New York", "sentences": {"LOC": [0, 1], "ORG": [2], "(none)": [3]}}


def test_the_audit_page(trained, cli, planted, browser, tmp_path):
    path, _ = planted
    path.write_text(path.read_text() + "\nZyx\tB-PER\n\nZyx\tB-LOC\n")
    findings = json_lines(cli("audit", path, "--ckpt", trained, "--json", "--report", tmp_path / "audit.html").out)
    browser.goto((tmp_path / "audit.html").as_uri())
    assert browser.locator("ol li").count() == sum(each["gold"] != each["suggested"] for each in findings)
    assert f"{path}:{findings[0]['line']}" in browser.locator("ol li").first.inner_text()
    count = browser.locator(".count").first
    count.click()
    assert 0 < browser.locator("ol li").count() <= int(count.inner_text().split()[-1])
    browser.check("[name=all]")
    browser.fill("[name=text]", "onerror")
    assert "</script><img" in browser.locator("ol").inner_text() and browser.locator("img").count() == 0
    assert browser.problems == []
