"""`ner audit`, and its page."""

import json
import random
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import MARKUP, ROOT, TINY_TRAINING, json_lines, words_of

import ner
from ner.data.corpora import SAMPLE
from ner.labelling.audit import Opinion, _in_words_of, audit, inconsistent_names
from ner.labelling.findings import format_audit, write_audit
from ner.tagging.decoding.scheme import labels_for
from ner.tagging.predictor import WordRules
from ner.text.document import Document, Sentence, Span
from ner.text.tags import spans_to_tags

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
        word, *_, tag = path.read_text().split("\n")[finding["line"] - 1].split()
        assert (word, tag[1:]) == (finding["word"]["text"], "-LOC")
    page = path.with_name("audit.html")
    assert f"{path}:{findings[0]['line']}" in cli("audit", path, "--ckpt", trained, "--report", page).out
    assert SEEN[places[0]] in page.read_text()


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
    text, mentions = inconsistent_names([Sentence(words, some) for some in spans])[0]
    assert text == "New York"
    assert mentions == [(number, Span(0, 2, label)) for number, label in enumerate(["LOC", "LOC", "ORG", "(none)"])]


def test_a_word_keeps_its_line_when_the_tagger_joins_words():
    offsets = [(0, 4), (4, 5), (5, 9), (10, 14)]
    sentence = Sentence(["Jean", "-", "Paul", "sang"], offsets=offsets, lines=[5, 6, 7, 8])
    tagger = SimpleNamespace(word_rules=WordRules(joins_compounds=True))
    (joined,) = _in_words_of(tagger, Document([sentence], "Jean-Paul sang")).sentences
    assert list(zip(joined.words, joined.lines, strict=True)) == [("Jean-Paul", 5), ("sang", 8)]


@pytest.mark.parametrize("name", ["webanno.tsv", "hipe.tsv", "empty_node.conllu", "other_outside.csv"])
def test_every_format_with_a_line_for_each_word_gives_that_line(name):
    path = ROOT / "tests/cases" / name
    rows = path.read_text().splitlines()
    assert all(
        word in rows[line - 1]
        for document in ner.read(path)
        for sentence in document.sentences
        for word, line in zip(sentence.words, sentence.lines, strict=True)
    )


TYPES = ["LOC", "PER"]
SENTENCES = [
    "🙂/O Ada/B-LOC saw/O Paris/B-LOC",
    "Paris/B-LOC is/O not/O Paris/B-PER",
    "in/O Paris/B-LOC and/O New/B-LOC York/I-LOC",
    "Ada/B-PER left/O New/O York/O",
    f"{MARKUP.replace(' ', '_')}/B-PER or/O {MARKUP.replace(' ', '_')}/O",
]


@pytest.fixture
def opinions(write):
    """The opinions on SENTENCES of a tagger that agrees with them, except that it takes Ada for a person."""
    blocks = ["\n".join("\t".join(pair.rsplit("/", 1)) for pair in sentence.split()) for sentence in SENTENCES]
    labels = labels_for(TYPES)
    found = []
    for document in ner.read(write("\n\n".join(blocks))):
        (sentence,) = document.sentences
        spans = [span._replace(label="PER") if sentence.words[span.start] == "Ada" else span for span in sentence.spans]
        tags = spans_to_tags(spans, len(sentence.words))
        probabilities = np.array([[0.96 if label == tag else 0.01 for label in labels] for tag in tags])
        found.append(Opinion(document, sentence, probabilities, spans, np.full(len(tags), -np.inf)))
    return found


def test_each_line_number_is_that_of_its_word(opinions, tmp_path):
    findings, names = audit(opinions, TYPES)
    rows = [row.split("\t") for row in (tmp_path / "data.txt").read_text().split("\n")]
    for finding in findings:
        uses = [use for name in finding["inconsistent"] for use in name["uses"]]
        for place in (finding, *uses):
            word = place["word"]
            assert rows[place["line"] - 1][0] == word["text"] == finding["text"][word["start"] : word["end"]]
        assert all(rows[use["line"] - 1][1] == f"B-{use['label']}".replace("B-(none)", "O") for use in uses)
    assert sum(len(name["uses"]) for finding in findings for name in finding["inconsistent"]) == 10
    printed = format_audit(findings, names)
    assert 'data.txt:2 "Ada"  (suspicion' in printed
    assert f'Paris: LOC 3, PER 1; first as PER at {tmp_path / "data.txt"}:9 "Paris"' in printed


def test_a_doubt_about_a_nested_entity_is_placed_at_that_entity(opinions):
    opinions[2].nested_suspicions[4] = 20
    findings, _ = audit(opinions, TYPES)
    assert (findings[0]["word"]["text"], findings[0]["line"], findings[0]["suspicion"]) == ("York", 15, 20)


@pytest.fixture
def page(opinions, browser, tmp_path):
    write_audit(tmp_path / "audit.html", "data.txt", *audit(opinions, TYPES))
    browser.goto((tmp_path / "audit.html").as_uri())
    yield browser
    assert not browser.problems


def places(page):
    """Return the line and the word of each place on the page, having checked that those words are underlined."""
    found = [text.rsplit(".txt:")[1].split() for text in page.locator(".place").all_inner_texts()]
    assert page.locator(".line u").all_inner_texts() == [word for _, word in found]
    return sorted((int(line), word) for line, word in found)


def click_count(page, name, count):
    page.locator("#names li", has_text=name).get_by_text(count).press("Enter")


def test_the_page_gives_a_name_s_own_lines_and_marks_it(page):
    assert places(page) == [(2, "Ada")]
    click_count(page, "Paris", "LOC 3")
    assert places(page) == [(4, "Paris"), (6, "Paris"), (12, "Paris")]
    page.select_option("[name=label]", "PER")
    assert places(page) == [(9, "Paris")]
    assert page.inner_text("mark:has(u) small").startswith("PER")
    click_count(page, "New York", "(none) 1")
    assert places(page) == [(19, "New")]
    click_count(page, "onerror", "PER 1")
    assert places(page) == [(22, MARKUP.replace(" ", "_"))]
    assert page.locator("img").count() == 0


def test_the_name_filter_combines_with_the_others_and_can_be_cleared(page):
    click_count(page, "Paris", "LOC 3")
    page.uncheck("[name=all]")
    assert places(page) == [(4, "Paris")]
    page.check("[name=all]")
    page.fill("[name=text]", "york")
    assert places(page) == [(12, "Paris")]
    page.click("text=Clear name")
    assert page.inner_text("output") == "2 of 5 sentences"
    click_count(page, "Ada", "PER 1")
    assert page.input_value("[name=text]") == "york"
    assert places(page) == [(17, "Ada")]


def test_the_page_keeps_its_state_in_the_address_and_the_focus_follows(page):
    page.press("nav a >> nth=1", "Enter")
    assert page.locator("#names:focus").count() == 1
    click_count(page, "Paris", "PER 1")
    assert page.locator("#sentences:focus").count() == 1
    page.go_back()
    assert places(page) == [(2, "Ada")]
    assert page.inner_text("button:focus") == "PER 1"
    page.go_forward()
    page.reload()
    assert places(page) == [(9, "Paris")]
    page.goto(page.url.partition("#")[0] + "#name=nobody&label=%&all=maybe")
    assert places(page) == [(2, "Ada")]


def test_audit_without_a_checkpoint_trains_only_once(trained, cli, planted):
    path, places = planted
    printed = cli("audit", path, "--set", f"encoder.name={trained}", "train.steps=5", "train.head_lr=1e-4", "--json")
    assert printed.err.count("training: ") == 1
    assert set(places) <= {finding["sentence"] for finding in json_lines(printed.out)[:8]}
