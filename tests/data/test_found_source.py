"""The options that detection settled read a source to the same documents."""

import json
from dataclasses import replace

import pytest
import yaml
from helpers import TINY_TRAINING, read

from ner.data.corpora import read_corpus
from ner.data.source import Source, with_found_options
from tests.data.test_cases import CASES, READABLE
from tests.data.test_columns import FORMS
from tests.data.test_gold import BESIDE_GUESSES
from tests.data.test_records_and_tables import FILES, SPAN_TABLE, WORD_TABLE, lines, workbook
from tests.data.test_standard_formats import BIOC, CONLLU, HIPE, SHAPES, WEBANNO

SAMPLES = {
    **FILES,
    **BESIDE_GUESSES,
    **{f"columns: {name}": content for name, content in FORMS.items()},
    **{name: json.dumps(shape) for name, shape in SHAPES.items()},
    "BioC": BIOC.replace("PAIN", "26"),
    "CoNLL-U in full": CONLLU,
    "HIPE": HIPE,
    "WebAnno": WEBANNO,
    "layers": "1\tBank\tB-ORG\tO\n2\tof\tI-ORG\tO\n3\tNorway\tI-ORG\tB-LOC\n",
    "a workbook of words": workbook(WORD_TABLE),
    "a workbook of texts": workbook(SPAN_TABLE),
}


def found_source(corpus):
    return with_found_options(corpus.source, [corpus])


def assert_reads_alike(path):
    corpus = read(path)
    source = found_source(corpus)
    again = read_corpus(source)
    assert source.format
    assert again.documents == corpus.documents
    assert set(again.oddities) <= set(corpus.oddities)
    assert found_source(again) == source


@pytest.mark.parametrize("name", READABLE)
def test_cases(name):
    assert_reads_alike(CASES / name)


@pytest.mark.parametrize("name", SAMPLES)
def test_forms(write, name):
    assert_reads_alike(write(SAMPLES[name]))


def test_what_was_found_is_filled_in_beside_what_was_given(write):
    content = lines([{"story": "Ada sang", "spans": [{"start": 1, "end": 4, "kind": "PER"}]}])
    given = Source(str(write(content)), sample=1, drop=("LOC",), encoding="ascii")
    found = {"format": "json", "text_column": "story", "tag_column": "spans", "type_key": "kind"}
    assert found_source(read_corpus(given)) == replace(given, offsets="1-exclusive", **found)
    assert found_source(read(write(workbook(WORD_TABLE)))).sheet == "Sheet"


def test_a_folder_gets_only_what_holds_for_all_its_files(write):
    write("Ada B-PER\nsang O\n", "folder/a.txt")
    folder = write("Bo NNP B-PER\nsang VBD O\n".encode("utf-16"), "folder/b.txt").parent
    assert found_source(read(folder)) == Source(str(folder), format="columns", word_column="1")
    assert_reads_alike(folder)


def test_a_brat_pair_in_two_encodings_gets_neither(write):
    write("Zoë sang".encode("utf-16"), "brat/a.txt")
    assert_reads_alike(write("T1\tPER 0 3\tZoë\n", "brat/a.ann").parent)


def test_a_run_records_what_holds_for_all_its_splits_and_still_resumes(cli, checkpoint, write, tmp_path):
    write("Ada B-PER\nsang O\n\nBo B-PER\n", "data/train.txt")
    folder = write("Cy NNP B-PER\nleft VBD O\n", "data/dev.txt").parent
    test = write(lines([{"story": "Di sang", "spans": [{"start": 0, "end": 2, "kind": "PER"}]}]))
    data = {"train": str(folder), "test": str(test)}
    settings = {"encoder": {"name": str(checkpoint())}, "data": data, "train": TINY_TRAINING | {"steps": 1}}
    given, run = write(json.dumps(settings), "given.yaml"), tmp_path / "run"
    first = cli("train", "--config", given, "--out", run).out

    saved = yaml.safe_load((run / "config.yaml").read_text())["data"]
    assert saved["train"] == [{"path": str(folder), "format": "columns", "encoding": "utf-8", "word_column": "1"}]
    assert saved["test"][0]["type_key"] == "kind"
    for config in (given, run / "config.yaml", given):
        (run / "results.json").unlink()
        assert cli("train", "--config", config, "--out", run, "--resume").out == first
