"""Terms, patterns and thresholds at prediction."""

import json
import shutil

import pytest

import ner
from ner.data import patterns
from ner.serving.rules import Rules
from ner.text.document import Sentence, Span
from ner.text.splitter import split_text


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def found(record, types):
    return [(item["text"], item["label"], item.get("id")) for item in record["entities"] if item["label"] in types]


def test_a_match_replaces_the_entities_that_it_touches_and_no_others(write):
    document = split_text("Ada Lovelace saw New York City.")
    words, offsets = document.sentences[0].words, document.sentences[0].offsets
    tagged = document.with_sentences([Sentence(words, [Span(0, 2, "PER"), Span(3, 6, "LOC")], offsets, [0.9, 0.8])])
    (ruled,) = Rules(str(write("term,type,id\nYork,Town,Q42462\n", "terms.csv")), []).annotate([tagged])
    assert ruled.entities == [(0, 12, "PER"), (21, 25, "Town")]
    assert ruled.sentences[0].confidences == [0.9, 1.0]
    assert {span: concept.ids for span, concept in ruled.concepts.items()} == {(21, 25, "Town"): ("Q42462",)}
    assert tagged.entities == [(0, 12, "PER"), (17, 30, "LOC")]


@pytest.mark.parametrize(
    ("rules", "text", "expected"),
    [
        ("aspirin,X\n", "Aspirin-induced asthma, not aspirins.", ["Aspirin"]),
        ("regex,type\nNCT\\d{8},X\n", "See refNCT01234567b.", ["NCT01234567"]),
        ("regex,type\nEnd\\. Next,X\n", "It is the End. Next we go.", ["End. Next"]),
        ("regex,type\n\\s*R&D\\s*|q*,X\n", "<p>Our R&amp;D lab</p>", ["R&amp;D"]),
        (jsonl({"label": "X", "regex": "\\w+ü\\w+"}), "😀 Herr Müller", ["Müller"]),
        (
            jsonl({"label": "X", "pattern": [{"IS_DIGIT": True, "OP": "+"}, {"LOWER": {"IN": ["mg", "g"]}}]}),
            "Take 1 500 MG, not 2 kg or mg.",
            ["1 500 MG"],
        ),
        (
            jsonl({"label": "X", "pattern": [{"TEXT": {"REGEX": "^[A-Z]\\d"}}, {"IS_TITLE": True, "OP": "?"}]}),
            "Take the A1 North or the M25 today.",
            ["A1 North", "M25"],
        ),
    ],
)
def test_each_kind_of_rule_gives_exact_offsets(trained, write, rules, text, expected):
    record = ner.load(trained, terms=write(rules, "rules.txt")).predict(text, min_confidence=1)
    assert found(record, "X") == [(match, "X", None) for match in expected]
    assert all(text[item["start"] : item["end"]] == item["text"] for item in record["entities"])


def test_given_words_stay_whole(trained, write):
    tagger = ner.load(trained, terms=write("regex,type\n\\d{3},X\n", "rules.csv"))
    assert tagger.tag([["a123456b", "no"], []], min_confidence=1) == [["B-X", "O"], []]


def test_a_slow_pattern_is_stopped_and_named(trained, write, cli, monkeypatch):
    monkeypatch.setattr(patterns, "SECONDS_FOR_A_PATTERN", 0.3)
    text = write("a" * 60 + "b\n")
    for slow in ({"regex": "(a+)+$"}, {"pattern": [{"TEXT": {"REGEX": "(a+)+$"}}]}):
        rules = write(jsonl({"label": "X", "regex": "b"}, {"label": "X"} | slow), "rules.jsonl")
        assert "line 2: the pattern '(a+)+$'" in cli("predict", "--ckpt", trained, text, "--terms", rules, status=2).err


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("regex,type\n(a,X\n", "line 2: '.a' is not a regular expression"),
        ("pattern,label\n\\d+,X\n", "line 2: .* looks like a regular expression"),
        (jsonl({"label": "X", "pattern": "[0-9]+"}), "line 1: .* looks like a regular expression"),
        (jsonl({"label": "X", "pattern": [{"LOWER": "a", "OP": "{2}"}]}), "line 1: cannot match the token"),
    ],
)
def test_a_rule_that_could_never_match_is_refused(write, rules, message):
    with pytest.raises(ValueError, match=message):
        Rules(str(write(rules)), [])


def test_the_command_knows_the_types_of_the_terms_and_spares_their_file(trained, write, cli):
    rules = write("id,term,type\nD1,aspirin,Drug\n", "terms.csv")
    command = ("predict", "--ckpt", trained, write("Ada took aspirin.\n"), "--terms", rules)
    assert found(json.loads(cli(*command, "--types", "Drug").out), ["Drug"]) == [("aspirin", "Drug", "D1")]
    cli(*command, "--out", rules, status=2)
    assert rules.read_text().startswith("id,term")


def test_redaction_hides_what_the_taggers_threshold_would_leave_out(trained, write, cli, tmp_path):
    document = next(document.with_text() for document in ner.read("sample:train") if document.spans)
    name = document.text[slice(*document.entities[0][:2])]
    folder = shutil.copytree(trained / "best", tmp_path / "best")
    settings = json.loads((folder / "ner.json").read_text())
    settings["tagging"]["threshold"] = 1 - 1e-9
    (folder / "ner.json").write_text(json.dumps(settings))
    command = ("predict", "--ckpt", folder, write(document.text))
    assert json.loads(cli(*command).out.splitlines()[0])["entities"] == []
    assert name not in cli(*command, "--to", "redacted").out
