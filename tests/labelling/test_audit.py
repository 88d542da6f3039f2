"""`ner audit`, and its page."""

import json
import random

import pytest
from helpers import MARKUP, TINY_TRAINING, json_lines, words_of

import ner
from ner.data.corpora import SAMPLE
from ner.labelling.audit import inconsistent_names
from ner.text.document import Sentence, Span

SEEN = [" ".join(words) for words in words_of(ner.read("sample:train"))]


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
