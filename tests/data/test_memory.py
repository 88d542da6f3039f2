"""DataFrames, Datasets and lists of records, wherever a path may stand."""

import json

import pandas
import pyarrow as pa
import pytest
from helpers import TINY_TRAINING, words_of

import ner
from ner.text.document import Document

TEXTS = [" ".join(words) for words in words_of(ner.read("sample:train"))]


@pytest.fixture(scope="module")
def export(trained, tmp_path_factory):
    out = tmp_path_factory.mktemp("export") / "int8"
    assert ner.cli.main(["export", "--ckpt", str(trained), "--out", str(out), "--int8"]) == 0
    return out


def in_every_form():
    import datasets

    documents = ner.read("sample:train")
    records = [{"text": item.text, "entities": item.entities} for item in map(Document.with_text, documents)]
    spans = [[span._asdict() for span in record["entities"]] for record in records]
    as_objects = [record | {"entities": some} for record, some in zip(records, spans, strict=True)]
    as_in_a_csv = pandas.DataFrame(records).assign(entities=list(map(json.dumps, spans)))
    from_arrow = pa.Table.from_pylist(as_objects).to_pandas()
    return [
        documents,
        records,
        pandas.DataFrame(records),
        as_in_a_csv,
        from_arrow,
        datasets.Dataset.from_list(as_objects),
    ]


def test_data_in_memory_reads_evaluates_and_is_tagged_as_a_file_is(trained):
    tagger = ner.load(trained)
    gold = sum(len(document.spans) for document in ner.read("sample:train"))
    for data in in_every_form():
        assert sum(len(document.spans) for document in ner.read(data, drop=["ORG"])) < gold
        scores = ner.evaluate(tagger, data)["micro"]
        assert scores["gold"] == gold and scores["f1"] > 0.8
        assert [record["text"] for record in tagger.predict(data)] == TEXTS
    records = tagger.predict(pandas.DataFrame({"id": [7, 8], "note": [TEXTS[0], None]}))
    assert [(record["id"], record["text"]) for record in records] == [(7, TEXTS[0]), (8, "")]
    with pytest.raises(ValueError, match="row 2"):
        ner.read([{"text": "Ada", "entities": [[0, 3, "PER"]]}, None])


def test_a_table_in_memory_keeps_its_rows_and_cells(trained):
    import datasets

    tagger = ner.load(trained)
    rows = [{"token": "x1", "note": "ok", "review": text, "tags": ["news"]} for text in (None, *TEXTS[:2] * 2)]
    others = [{"token": "x1", "tags": ["news"]}] * 5
    for table in (rows, pandas.DataFrame(rows), pa.Table.from_pylist(rows), datasets.Dataset.from_list(rows)):
        records = tagger.predict(table)
        assert [record["text"] for record in records] == ["", *TEXTS[:2] * 2]
        assert [{key: record[key] for key in others[0]} for record in records] == others
        assert [record["text"] for record in tagger.predict(table, text_column="note")] == ["ok"] * 5
    with pytest.raises(ValueError, match="no column 'body'; found 'token'"):
        tagger.predict(rows, text_column="body")
    assert tagger.predict([{"tokens": ["Ada", "sang"]}])[0]["text"] == "Ada sang"


def test_training_on_data_in_memory(checkpoint, cli, tmp_path):
    documents, _, frame, *_ = in_every_form()
    config = {"encoder": {"name": str(checkpoint())}, "train": TINY_TRAINING}
    config["data"] = {"train": frame, "dev": documents[:20], "test": [{"path": frame[:9], "name": "nine"}]}
    results = ner.train(config, tmp_path)
    assert results["train_sentences"] >= len(frame) and list(results["test"]) == ["nine"]
    assert ner.train(config, tmp_path, resume=True)["steps"] == 8
    assert (
        json.loads(cli("evaluate", "--ckpt", tmp_path, "--json", "--precision", "fp32").out) == results["test"]["nine"]
    )
    with pytest.raises(ValueError, match="train data has changed"):
        ner.train(config | {"data": config["data"] | {"train": frame[1:]}}, tmp_path, resume=True)
