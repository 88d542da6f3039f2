"""The ids of mentions, from the readers to a run's kept sets."""

import json

import pytest

import ner
from ner.data.to_record import to_record
from ner.runs.kept import document_from_json, document_to_json

TEXT = "Ada has gout. Bo has skin and lung cancer, and a cold."
MENTIONS = [(8, 12, "M:1"), (21, 41, "M:2|M:3"), (49, 53, "-1")]
EXPECTED = {"gout": ("M:1",), "skin and lung cancer": ("M:2", "M:3"), "cold": ()}
PUBTATOR = f"7|t|{TEXT}\n7\t0\t3\tAda\tPER\n" + "".join(f"7\t{a}\t{b}\t{TEXT[a:b]}\tDIS\t{i}\n" for a, b, i in MENTIONS)


def ids_in(documents):
    placed = [document.with_text() for document in documents]
    return {one.text[a:b]: concept.ids for one in placed for (a, b, _), concept in (one.concepts or {}).items()}


def spans(key, value=str):
    return json.dumps(
        {"text": TEXT, "entities": [{"start": a, "end": b, "label": "DIS", key: value(i)} for a, b, i in MENTIONS]}
    )


def bioc(key):
    annotations = [
        {"infons": {"type": "DIS", key: i}, "locations": [{"offset": a, "length": b - a}]} for a, b, i in MENTIONS
    ]
    return json.dumps({"documents": [{"passages": [{"offset": 0, "text": TEXT, "annotations": annotations}]}]})


FILES = {
    "pubtator": PUBTATOR,
    "pubtator with a plus and spaces": PUBTATOR.replace("M:2|M:3", " M:2+M:3 "),
    "pubtator with a line for each id": PUBTATOR.replace("|M:3", "\n7\t21\t41\tskin and lung cancer\tDIS\tM:3"),
    "bioc of PubTator 3": bioc("identifier"),
    "bioc of BC5CDR": bioc("MESH"),
    "ner predict": spans("id", lambda ids: None if ids == "-1" else ids),
    "spacy": spans("kb_id"),
    "lists": spans("ids", lambda ids: ids.split("|")),
    "strings": json.dumps(
        {"text": TEXT, "entities": [{"text": TEXT[a:b], "type": "DIS", "id": i} for a, b, i in MENTIONS]}
    ),
    "a span a row": "text\tstart\tend\tlabel\tconcept_id\n"
    + "".join(f"{TEXT}\t{a}\t{b}\tDIS\t{i}\n" for a, b, i in MENTIONS),
}


@pytest.mark.parametrize("name", FILES)
def test_each_format_keeps_its_ids(write, name):
    assert ids_in(ner.read(write(FILES[name]))) == EXPECTED


def test_brat_has_a_line_for_each_id(write, capsys):
    write(TEXT, "brat/a.txt")
    lines = [
        "N1\tReference T1 M:1\tGout",
        "T1\tDIS 8 12\tgout",
        "T2\tDIS 21 41\tskin and lung cancer",
        "T3\tPER 0 3\tAda",
    ]
    lines += ["N2\tReference T2 M:2\tSkin", "N3\tReference T2 M:3", "N4\tReference T9 M:4\tLost"]
    documents = ner.read(write("\n".join(lines), "brat/a.ann").parent)
    assert ids_in(documents) == {"gout": ("M:1",), "skin and lung cancer": ("M:2", "M:3")}
    assert "line 7: id of no entity, not read: M:4" in capsys.readouterr().err


@pytest.mark.parametrize("span", [{"id": 4, "label": "X"}, {"id": "T4", "label": "X"}, {"id": "aB3", "labels": ["X"]}])
def test_a_tools_own_number_for_a_span_is_no_concept(span):
    assert ids_in(ner.read([{"text": TEXT, "entities": [{"start": 8, "end": 12} | span]}])) == {}


def test_ids_survive_renaming_and_being_divided_into_sentences(write):
    (document,) = ner.read(write(PUBTATOR), rename={"DIS": "Disease"}, drop=["PER"])
    assert [entity["id"] for entity in to_record(document)["entities"]] == ["M:1", "M:2|M:3", None]
    samples = [ner.read(write(PUBTATOR), sample=1, seed=seed) for seed in range(4)]
    assert sorted({len(ids_in(sample)) for sample in samples}) == [1, 2]
    assert ids_in([document for sample in samples for document in sample]) == EXPECTED


def test_a_run_keeps_the_ids_of_texts_and_of_words(write):
    words = {"tokens": ["a", "sore", "toe"], "entities": [{"start": 1, "end": 3, "type": "DIS", "id": "M:9"}]}
    documents = ner.read(write(PUBTATOR)) + ner.read([words])
    kept = [document_from_json(json.loads(json.dumps(document_to_json(document)))) for document in documents]
    assert ids_in(kept) == EXPECTED | {"sore toe": ("M:9",)}
