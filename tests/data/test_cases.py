"""Each small file in cases/ reads to its right result with no options."""

import json

import pytest
from helpers import ROOT, mentions_of

import ner

CASES = ROOT / "tests/cases"
EXPECTED = json.loads((CASES / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", EXPECTED)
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
        ("emoji_chinese.jsonl", {"offsets": "utf-16"}),
        ("i_o.conll", {}),
        ("other_outside.csv", {"drop": ["OTHER"]}),
        ("stray_quote.csv", {}),
    ],
)
def test_an_ambiguous_case_is_right_once_its_hint_is_followed(name, options):
    assert sorted(map(list, mentions_of(ner.read(CASES / name, **options)))) == sorted(EXPECTED[name]["entities"])
