"""Each small file in cases/ reads to its right result with no options."""

import json

import pytest
from helpers import ROOT, mentions_of

import ner

CASES = ROOT / "tests/cases"
EXPECTED = json.loads((CASES / "expected.json").read_text(encoding="utf-8"))


REFUSED = [
    "brackets.gold_conll",
    "dev.spacy",
    "inception.xmi",
    "label_studio_link.json",
    "marked_up.txt",
    "nlu.yml",
    "standoff_i2b2.xml",
    "train_data.py",
    "two_span_columns.csv",
]
READABLE = [name for name in EXPECTED if name not in REFUSED]


@pytest.mark.parametrize("name", REFUSED)
def test_a_file_that_is_refused_gets_its_cause(cli, name):
    printed = cli("inspect", CASES / name, status=2).err
    assert EXPECTED[name]["or_a_message_with"] in printed.partition(name)[2]


@pytest.mark.parametrize("name", READABLE)
def test_case(cli, capsys, name):
    expected = dict(EXPECTED[name])
    entities, message = expected.pop("entities", None), expected.pop("or_a_message_with", None)
    found = sorted(map(list, mentions_of(ner.read(CASES / name))))
    warnings = capsys.readouterr().err
    if message:
        assert message in warnings
    elif entities:
        assert found == sorted(entities)
    summary = json.loads(cli("inspect", CASES / name, "--json").out)
    assert {key: summary[key] for key in expected} == expected


@pytest.mark.parametrize(
    "name, options",
    [
        ("emoji_chinese.jsonl", {}),
        ("prefixed_span_types.jsonl", {}),
        ("i_o.conll", {}),
        ("other_outside.csv", {"drop": ["OTHER"]}),
        ("stray_quote.csv", {}),
    ],
)
def test_an_ambiguous_case_is_right_once_its_hint_is_followed(name, options):
    assert sorted(map(list, mentions_of(ner.read(CASES / name, **options)))) == sorted(EXPECTED[name]["entities"])
