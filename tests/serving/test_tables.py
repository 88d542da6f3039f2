"""A row in is a row out, with its other cells untouched."""

import csv
import io
import json
import random

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import words_of

from ner.data import textfile
from ner.data.corpora import read_corpus
from ner.data.formats.common import text_rows as row_reader
from ner.data.source import Source
from ner.data.summary import read_for_inspection
from ner.data.to_record import to_record
from ner.messages import UserError
from ner.serving import stream

PROSE = ["Ada left Oslo on a train", "Bo, who sang, stayed in Rome", "Ada left Oslo on a train"]
NAMES = ["id", "start", "end", "label", "token", "word", "form", "note", "data", "tags", "entities", "input_entities"]
SPLINTERS = [
    "a",
    "7",
    "é",
    "王",
    "🙂",
    '"',
    '""',
    ",",
    ";",
    "\t",
    "\n",
    "\r\n",
    " ",
    "NA",
    "#",
    "=",
    "O",
    "text",
    "\x85",
]


def streamed(path, **options):
    return [document for part in stream.stream_corpus(Source(str(path), **options)) for document in part.documents]


def saved(rows, suffix):
    if suffix == "jsonl":
        return "".join(json.dumps(row) + "\n" for row in rows)
    if suffix == "json":
        return json.dumps(rows, indent=1)
    if suffix == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), content := io.BytesIO())
        return content.getvalue()
    cells = [list(rows[0]), *(list(row.values()) for row in rows)]
    if suffix == "xlsx":
        workbook = openpyxl.Workbook()
        for row in cells:
            workbook.active.append(row)
        workbook.save(content := io.BytesIO())
        return content.getvalue()
    csv.writer(text := io.StringIO(), delimiter="," if suffix == "csv" else "\t").writerows(cells)
    return text.getvalue()


def random_table(chance):
    def splinters():
        return "".join(chance.choices(SPLINTERS, k=chance.randint(0, 3)))

    column = chance.choice(["text", "body", "comment", "review", "Customer feedback"])
    names = [column, *chance.sample(NAMES, chance.randint(0, 4))]
    chance.shuffle(names)
    rows = [dict.fromkeys(names, "") for _ in range(chance.randint(2, 60))]
    for row in [*chance.sample(rows, len(rows) * 3 // 4), rows[0]]:  # the others stay blank
        row.update({name: splinters() for name in names} | {column: splinters() + chance.choice(PROSE) + splinters()})
    return column, rows


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "json", "parquet"])
def test_any_table_keeps_its_rows_and_cells_whether_streamed_or_whole(write, monkeypatch, suffix):
    chance = random.Random(suffix)
    for _ in range(60):
        column, rows = random_table(chance)
        path = write(saved(rows, suffix), f"table.{suffix}")
        whole = streamed(path)
        assert [(document.text, document.row) for document in whole] == [(row[column], row) for row in rows]
        with monkeypatch.context() as patch:
            patch.setattr(textfile, "CHUNK_BYTES", chance.randint(200, 400))
            patch.setattr(stream, "PART_ROWS", chance.randint(1, 9))
            assert streamed(path) == whole


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
@pytest.mark.parametrize(
    "column, others",
    [
        ("text", {"start": "0", "end": "3", "label": "Speaker"}),
        ("body", {"token": "a81f"}),
        ("comment", {"word": "train", "label": "O"}),
        ("sentence", {"form": "W-2"}),
        ("review", {"note": "ok", "data": "12 March 2020", "document": "scan_1.pdf"}),
        ("text", {"entities": "Ada", "input_entities": "Bo", "tags": "['a', 'b', 'c', 'd', 'e', 'f']"}),
    ],
)
def test_the_prose_is_tagged_whatever_stands_beside_it(write, suffix, column, others):
    documents = streamed(write(saved([others | {column: text} for text in PROSE], suffix), f"table.{suffix}"))
    assert [(document.text, document.fields) for document in documents] == [(text, others) for text in PROSE]


def test_fields_with_our_names_get_others(write):
    (document,) = streamed(write(json.dumps({"text": PROSE[0], "entities": 1, "input_entities": 2})))
    assert to_record(document) == {"input_input_entities": 1, "input_entities": 2, "text": PROSE[0], "entities": []}


@pytest.mark.parametrize("column", ["text", "body"])
@pytest.mark.parametrize("place", [0, 1, 40])
def test_a_null_text_is_an_empty_one_wherever_it_stands(write, monkeypatch, column, place):
    monkeypatch.setattr(stream, "PART_ROWS", 1)
    rows = [{"note": "see above", column: None if number == place else PROSE[0]} for number in range(41)]
    assert [document.text for document in streamed(write(saved(rows, "jsonl")))] == [row[column] or "" for row in rows]


def test_a_shard_without_the_text_column_keeps_to_it_and_another_table_does_not(write, tmp_path):
    shards = [[{"note": "see above", "body": PROSE[0]}], [{"note": "see above"}], [{"review": PROSE[1]}]]
    for number, rows in enumerate(shards):
        write(saved(rows, "jsonl"), f"table/part-{number}.jsonl")
    assert [document.text for document in streamed(tmp_path / "table")] == [PROSE[0], "", PROSE[1]]


def test_a_text_column_that_starts_blank_is_not_passed_over(write, monkeypatch):
    monkeypatch.setattr(row_reader, "SAMPLE_ROWS", 2)
    path = write(saved([{"title": "A long day", "body": text} for text in (None, None, PROSE[0])], "jsonl"))
    with pytest.raises(UserError, match="'body' is blank in the first 2 rows.*--text-column"):
        streamed(path)
    assert streamed(path, text_column="body")[2].text == PROSE[0]


@pytest.mark.parametrize("delimiter", ",;")
@pytest.mark.parametrize("line", ["Ada left Oslo\n", "Ada left, and Bo; too\n"])
def test_a_first_cell_may_be_very_long(write, delimiter, line):
    path = write(f'id{delimiter}text\n1{delimiter}"{line * 20_000}"\n2{delimiter}Bo sang\n', "table.csv")
    parts = stream.stream_parts([Source(str(path))], None)
    assert [document.text for part in parts for document in part.documents] == [line * 20_000, "Bo sang"]


@pytest.mark.parametrize("strays", [('"', '"'), ('"Ada left', 'a nail of 5"'), ('"Ada left', "Bo"), ('"a" b', '"c')])
def test_stray_quotes_swallow_no_rows(write, strays):
    texts = [PROSE[0]] * 3000
    texts[2100], texts[2600] = strays
    path = write("id,text,ward\n" + "".join(f"{number},{text},B\n" for number, text in enumerate(texts)), "table.csv")
    assert [document.text for document in streamed(path)] == texts
    assert [document.text for document in read_corpus(Source(str(path)), labelled=False).documents] == texts


@pytest.mark.parametrize("header", ["", "text\n", "review\n"])
def test_commas_are_text_in_a_table_of_one_column(write, header):
    texts = [PROSE[0], "", PROSE[1], PROSE[2]]
    assert [document.text for document in streamed(write(header + "\n".join(texts), "a.csv"))] == texts


def test_lone_quotes_that_may_well_be_one_cell_are_pointed_out(write):
    (part,) = stream.stream_corpus(Source(str(write(f'text\n{PROSE[0]}\n"\nBo sang\nCy too\n"\n', "a.csv"))))
    assert part.documents[1].text == "\nBo sang\nCy too\n"
    assert [(oddity.kind[:10], oddity.place[-6:]) for oddity in part.oddities] == [("lone quote", "line 3")]


def test_a_title_is_no_row_and_a_row_is_no_header(write):
    documents = streamed(write(f"Export\n\nid,kind,feedback\n1,text,{PROSE[0]}\n\n  \n2,note,Bo sang\n", "a.csv"))
    assert [document.fields for document in documents] == [{"id": "1", "kind": "text"}, {"id": "2", "kind": "note"}]
    assert [document.text for document in streamed(write(f"1,{PROSE[0]}\n2,Bo sang\n", "b.csv"))] == [
        PROSE[0],
        "Bo sang",
    ]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    "rows",
    [
        [{"sentence": "Ada sang", "word": "Ada", "tag": "B-PER"}, {"sentence": "Ada sang", "word": "sang", "tag": "O"}],
        [{"sentence_id": 1, "word": "Ada"}, {"sentence_id": 1, "word": "sang"}],
        [{"text": "Ada sang", "tokens": ["Ada", "sang"], "ner_tags": ["B-PER", "O"]}],
        [{"id": "a", "tokens": ["Ada", "sang"]}],
    ],
)
def test_a_corpus_keeps_its_own_words(write, suffix, rows):
    assert words_of(streamed(write(saved(rows, suffix), f"corpus.{suffix}"))) == [["Ada", "sang"]]


def test_a_row_with_spans_counts_as_labelled(write):
    rows = [{"text": "Ada sang well", "label": [[0, 3, "PER"]]}, {"text": "Bo sang well", "label": []}]
    assert [len(document.entities) for document in streamed(write(saved(rows, "jsonl")))] == [1, 0]


@pytest.mark.parametrize("suffix, years", [("parquet", [2020, 2021]), ("csv", ["2020", "2021"])])
def test_a_folder_from_spark_keeps_its_partitions(write, tmp_path, suffix, years):
    write(saved([{"body": PROSE[0]}], suffix), f"table/year=2020/city=New%20York/part-0.{suffix}")
    write(saved([{"body": PROSE[1], "late": "x"}], suffix), f"table/year=2021/city=Oslo/part-0.{suffix}")
    write('{"committer": "magic"}', "table/_SUCCESS")
    rows = [document.row for document in streamed(tmp_path / "table")]
    assert [(row["body"], row["year"], row["city"], row.get("late")) for row in rows] == [
        (PROSE[0], years[0], "New York", None),
        (PROSE[1], years[1], "Oslo", "x"),
    ]
    write("{}", "table/_delta_log/0.json")
    for folder in ("table", "table/year=2020"):
        with pytest.raises(UserError, match="Delta table"):
            streamed(tmp_path / folder)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "json", "parquet", "xlsx"])
@pytest.mark.parametrize("rival, name", [("note", "review"), ("token", "body"), ("data", "remarks")])
def test_a_teacher_and_inspect_read_the_column_that_is_tagged(write, suffix, rival, name):
    path = write(saved([{rival: "x", name: text} for text in PROSE], suffix), f"table.{suffix}")
    assert [document.text for document in read_corpus(Source(str(path)), labelled=False).documents] == PROSE
    assert [document.text for document in read_for_inspection(Source(str(path))).documents] == PROSE


@pytest.mark.parametrize(
    "name, content, texts",
    [
        ("a.csv", f"1,{PROSE[0]},comment\n2,Bo sang too,review\n", [PROSE[0], "Bo sang too"]),
        ("a.csv", f"ham,Thanks\nspam,{PROSE[0]}\nham,Bo sang too\n", ["Thanks", PROSE[0], "Bo sang too"]),
        ("a.csv", f"id,What did you think of the trip?\na1,{PROSE[0]}\n", PROSE[:1]),
        ("a.tsv", 'id\ttext\n1\t"Ada sang\n2\tBo too"\n', ['"Ada sang', 'Bo too"']),
        ("a.json", json.dumps({"text": PROSE, "id": [1, 2, 3]}), PROSE),
    ],
)
def test_no_row_is_taken_for_a_header_or_for_part_of_another(write, name, content, texts):
    assert [document.text for document in streamed(write(content, name))] == texts


@pytest.mark.parametrize("key", ["text", "sentences"])
def test_lists_of_sentences_are_not_read_as_words(write, key):
    with pytest.raises(UserError, match=f"'{key}' holds lists of texts"):
        streamed(write(saved([{key: PROSE}] * 2, "jsonl")))
