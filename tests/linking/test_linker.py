"""Linking to a plain vocabulary, beside a tagger, and the scores."""

import json
from types import SimpleNamespace

import pytest
from helpers import json_lines

import ner
from ner.linking.annotator import add_linker
from ner.linking.scores import score_concepts
from ner.messages import UserError
from ner.runs.task import LoadOptions
from ner.text.document import Concept


def linker_for(vocabulary, types=("Disease",), link_types=()):
    tagger = SimpleNamespace(types=list(types), types_given=list(types))
    add_linker(tagger, LoadOptions(linker=str(vocabulary), link_types=link_types), [])
    return tagger.linker


def ids_given(annotator, text, *entities):
    documents = ner.read([{"text": text, "entities": [{"text": name, "type": label} for name, label in entities]}])
    (linked,) = annotator.annotate(documents)
    return ["|".join(linked.concepts[span].ids) for span in linked.entities]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cancers of the breast", "D:1"),
        ("Wilson's disease", "D:3"),
        ("hepatolenticular degenaration", "D:3"),
        ("SJOGREN syndrome", "D:10"),
        ("type II diabetes", "D:5"),
        ("type 3 diabetes", None),
        ("viral hepatitis C", None),
        ("breast and ovarian cancer", "D:1|D:2"),
        ("cancer of the ovarian/breast", "D:2|D:1"),
        ("head and neck cancer", "D:6"),
        ("London", None),
        ("", None),
        ("?\ud800", None),
    ],
)
def test_a_name_gets_its_id_or_none(diseases, name, expected):
    assert linker_for(diseases).linker.link([name])[0]["id"] == expected


def test_commas_alone_make_no_composite(write):
    linker = linker_for(write("id,name\nL1,Paris\nL2,Texas\n")).linker
    assert linker.link("Paris and Texas")[0]["id"] == "L1|L2"
    assert linker.link("Paris, Texas")[0]["id"] != "L1|L2"


def test_the_name_is_the_preferred_one_and_a_tie_shares_the_score(diseases):
    assert linker_for(diseases).linker.link(["breast cancer", "lobar atrophy", "zebra"]) == [
        {"id": "D:1", "name": "Breast Neoplasms", "id_score": 1.0},
        {"id": "D:8", "name": "Pick's Disease", "id_score": 0.5},
        {"id": None, "name": None, "id_score": 0.0},
    ]


def test_an_acronym_means_what_its_own_document_says(diseases):
    annotator = linker_for(diseases)
    assert ids_given(annotator, "Wilson disease (WD) is rare.", ("WD", "Disease")) == ["D:3"]
    assert ids_given(annotator, "WD is rare.", ("WD", "Disease")) == [""]


def test_a_person_gets_no_id_of_a_disease(diseases, capsys):
    text = "Ada and Wilson saw breast cancer and ovarian cancerr."
    entities = [("Ada", "PER"), ("Wilson", "PER"), ("breast cancer", "Disease"), ("ovarian cancerr", "Disease")]
    assert ids_given(linker_for(diseases, ["Disease", "PER"]), text, *entities) == ["", "", "D:1", ""]
    assert "--link-types" in capsys.readouterr().err
    assert ids_given(linker_for(diseases, ["Disease", "PER"], ("Disease",)), text, *entities) == ["", "", "D:1", "D:2"]


def test_a_vocabularys_types_keep_its_concepts_apart(write):
    path = write("id,name,type\nP1,Paris,per\nL1,Paris,LOC\n")
    entities = [("Paris", "PER"), ("Paris", "LOC"), ("Paris", "ORG")]
    assert ids_given(linker_for(path, ["LOC", "ORG", "PER"]), "Paris left Paris for Paris.", *entities) == [
        "P1",
        "L1",
        "",
    ]
    with pytest.raises(UserError, match="is for LOC, per, and the tagger finds none.*--link-types"):
        linker_for(path, ["Drug", "Gene"])


def test_the_id_of_a_term_wins_and_gets_its_name(trained, diseases, write):
    terms = write(
        "term,type,id\nbreast cancer,DIS,OMIM:11\novarian cancer,DIS,mine\nWilson disease,DIS,\n", "terms.csv"
    )
    tagger = ner.load(trained, terms=terms, linker=diseases, link_types="DIS")
    record = tagger.predict("He had breast cancer, ovarian cancer and Wilson disease.", min_confidence=1)
    found = [(entity["id"], entity["name"]) for entity in record["entities"] if entity["label"] == "DIS"]
    assert found == [("OMIM:11", "Breast Neoplasms"), ("mine", None), ("D:3", "Wilson Disease")]


def test_words_without_a_text_are_linked(diseases):
    documents = ner.read([{"tokens": ["No", "ovarian", "cancer"], "ner_tags": ["O", "B-Disease", "I-Disease"]}])
    (linked,) = linker_for(diseases).annotate(documents)
    assert linked.sentences[0].concepts == {(1, 3, "Disease"): Concept(("D:2",), "Ovarian Neoplasms", 1.0)}
    assert documents[0].sentences[0].concepts is None


def test_predicted_ids_are_written_and_score_perfectly_against_themselves(trained, cli, write, tmp_path):
    places = {
        entity["text"]
        for record in ner.load(trained).predict(ner.read("sample:train")[:20])
        for entity in record["entities"]
        if entity["label"] == "LOC"
    }
    vocabulary = write("id\tname\ttype\n" + "".join(f"Q:{name}\t{name}\tLOC\n" for name in places), "places.tsv")
    texts = write("".join(document.with_text().text + "\n" for document in ner.read("sample:train")[:20]))
    command = ["--ckpt", trained, "--linker", vocabulary]
    printed = cli("predict", *command, texts, "--documents", "lines").out
    entities = [entity for record in json_lines(printed) for entity in record["entities"]]
    assert {entity["label"] for entity in entities if entity["id"]} == {"LOC"}

    assert " LOC Q:" in cli("predict", *command, texts, "--to", "text").out
    assert "leaves out the linker's ids" in cli("predict", *command, texts, "--to", "columns").err

    report = json.loads(cli("evaluate", *command, "--data", write(printed, "gold.jsonl"), "--json").out)
    assert report["linking"]["accuracy"] == 1
    assert report["linking"]["concepts"]["f1"] == 1
    assert "the linker is not scored" in cli("evaluate", *command).err
    assert "is also the input" in cli("predict", *command, texts, "--out", vocabulary, status=2).err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--link-types", "LOC"], "needs --linker"),
        (["--linker", "nowhere.tsv"], "no such file"),
        (["--linker", "x", "--link-types", "loc"], "did you mean 'LOC'"),
        (["--linker", None], "is of task: tagging"),
    ],
)
def test_mistakes_in_the_flags(trained, cli, flags, message):
    assert message in cli("predict", "--ckpt", trained, *(flag or trained for flag in flags), status=2).err


def test_concepts_count_once_in_each_document():
    scores = score_concepts([{1, 2}, {1, "unknown"}, set()], [{1, 2}, {1}, {3, 4}])
    assert (scores["precision"], scores["recall"], scores["f1"]) == pytest.approx((3 / 5, 3 / 4, 2 / 3))
