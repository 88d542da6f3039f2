"""The examples of a tagger in other people's pipelines, on their real packages. `make test-examples` runs them all."""

import json
import runpy
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import ROOT, words_of

import ner

EXAMPLES = ROOT / "examples"
TEXTS = ["", "😀 Marie Curie left\tWarsaw.", *(" ".join(words) for words in words_of(ner.read("sample:train"))[:20])]


def spans_of(entities):
    return [(each["start"], each["end"], each["label"]) for each in entities]


@pytest.fixture(scope="module")
def expected(trained):
    spans = [spans_of(record["entities"]) for record in ner.load(trained).predict(TEXTS)]
    assert sum(map(len, spans)) > 10
    return spans


@pytest.fixture(scope="module")
def post(trained):
    """Starts the endpoint. `post(body)` returns its status and its reply."""
    pytest.importorskip("fastapi")
    pytest.importorskip("uvicorn")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def send(body):
        with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            connection.request("POST", "/entities", json.dumps(body), {"Content-Type": "application/json"})
            response = connection.getresponse()
            return response.status, json.load(response)

    with subprocess.Popen([sys.executable, EXAMPLES / "http_endpoint.py", trained, str(port)]) as server:
        try:
            while server.poll() is None:
                try:
                    send({"texts": []})
                    break
                except ConnectionRefusedError:
                    time.sleep(0.2)
            yield send
        finally:
            server.terminate()


def test_the_endpoint_answers_requests_that_overlap(post, expected):
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(post, [{"texts": [text]} for text in TEXTS]))
    assert [spans_of(records[0]["entities"]) for _, records in replies] == expected


def test_the_endpoint_returns_half_an_emoji_as_it_came(post):
    assert post({"texts": ["Oslo \ud83d"]})[1][0]["text"] == "Oslo \ud83d"


@pytest.mark.parametrize(
    "body, status", [({"text": "Oslo"}, 422), ({"texts": [None]}, 422), ({"texts": ["a" * 1_000_001]}, 413)]
)
def test_the_endpoint_refuses_a_bad_request(post, body, status):
    assert post(body)[0] == status


@pytest.fixture(scope="module")
def nlp(trained):
    spacy = pytest.importorskip("spacy")
    runpy.run_path(str(EXAMPLES / "spacy_component.py"))
    nlp = spacy.blank("en")
    nlp.add_pipe("ner_lab", config={"ckpt": str(trained)})
    return nlp


def test_spacy_gets_the_taggers_entities(nlp, expected):
    found = [[(span.start_char, span.end_char, span.label_) for span in doc.ents] for doc in nlp.pipe(TEXTS)]
    assert found == expected
    assert len(nlp(TEXTS[2]).spans["ner_lab"].attrs["scores"]) == len(expected[2])


def test_spacy_keeps_entities_that_nest_or_end_inside_its_tokens(nlp):
    doc = nlp.make_doc("Bank of Englands")
    entities = [{"start": 0, "end": 15, "label": "ORG"}, {"start": 8, "end": 15, "label": "LOC"}]
    nlp.get_pipe("ner_lab").annotate(doc, [entity | {"score": 1.0} for entity in entities])
    assert [span.text for span in doc.spans["ner_lab"]] == ["Bank of Englands", "Englands"]
    assert [span.label_ for span in doc.ents] == ["ORG"]


@pytest.mark.slow
@pytest.mark.parametrize("exported", [False, True])
def test_spark_keeps_every_row_and_cell(trained, expected, cli, tmp_path, exported):
    pytest.importorskip("pyspark")
    if exported:
        cli("export", "--ckpt", trained, "--out", tmp_path / "export")
    rows = [{"id": 2**60 + at, "text": text, "entities": "mine"} for at, text in enumerate([*TEXTS, None])]
    (tmp_path / "table").mkdir()
    for part in range(2):
        pq.write_table(pa.Table.from_pylist(rows[part::2]), tmp_path / f"table/{part}.parquet")
    command = [sys.executable, EXAMPLES / "spark_table.py", "export" if exported else trained, "table", "out"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=600)
    tagged = pq.read_table(tmp_path / "out").sort_by("id").to_pylist()
    assert [{"id": row["id"], "text": row["text"], "entities": row["input_entities"]} for row in tagged] == rows
    assert [spans_of(row["entities"]) for row in tagged] == [*expected, []]
