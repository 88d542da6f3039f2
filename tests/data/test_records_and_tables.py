"""JSON, tables, standoff formats and `datasets`, and spans given in characters."""

import gzip
import io
import json
import re

import datasets
import openpyxl
import pytest
from helpers import mentions_of, read, words_of

import ner
from ner.messages import UserError
from ner.text.document import Relation, Span
from ner.text.span_limits import count_unreachable

TEXTS = ["José Martí sang, twice.", "Nothing here", "He left Oslo"]
SPANS = [[(0, 10, "PER")], [], [(8, 12, "LOC")]]
WORDS = [["José", "Martí", "sang", ",", "twice", "."], ["Nothing", "here"], ["He", "left", "Oslo"]]
TAGS = [["B-PER", "I-PER", "O", "O", "O", "O"], ["O", "O"], ["O", "O", "B-LOC"]]
NAMES = ["O", "B-PER", "I-PER", "B-LOC"]
MENTIONS = [("José Martí", "PER"), ("Oslo", "LOC")]
MARKED, TAGGED = list(zip(TEXTS, SPANS, strict=True)), list(zip(WORDS, TAGS, strict=True))
QUOTED = [(text, [(text[a:b], label) for a, b, label in spans]) for text, spans in MARKED]


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def keyed(spans, *keys):
    return [dict(zip(keys, span, strict=True)) for span in spans]


def workbook(rows):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


def csv(rows, separator=","):
    def cell(value):
        return '"' + value.replace('"', '""') + '"' if separator in value or '"' in value else value

    return "".join(separator.join(cell(str(value)) for value in row) + "\n" for row in rows)


def label_studio(text, spans):
    results = [
        {"type": "labels", "value": {"start": a, "end": b, "text": text[a:b], "labels": [c]}} for a, b, c in spans
    ]
    return {
        "id": 1,
        "data": {"text": text},
        "annotations": [{"was_cancelled": True, "result": []}, {"result": results}],
    }


WORD_ROWS = [
    [f"Sentence: {number}" if at == 0 else "", word, "NN", tag]
    for number, sentence in enumerate(TAGGED)
    for at, (word, tag) in enumerate(zip(*sentence, strict=True))
]
WORD_TABLE = [["Sentence #", "Word", "POS", "Tag"], *WORD_ROWS]
SPAN_TABLE = [["ID", "tags", "text"], *([7, ",".join(f",{a + 1}:{b + 1}:{c}" for a, b, c in s), t] for t, s in MARKED)]
FILES = {
    "words with tags": lines({"id": 1, "tokens": w, "pos_tags": w, "ner_tags": t} for w, t in TAGGED),
    "indented array": json.dumps([{"Words": w, "Labels": t} for w, t in TAGGED], indent=2),
    "a list a column": json.dumps({"tokens": WORDS, "tags": TAGS}),
    "wrapped": json.dumps({"version": 1, "data": [{"tokens": w, "tags": t} for w, t in TAGGED]}),
    "doccano": lines({"text": t, "label": s} for t, s in MARKED),
    "doccano with ids": lines(
        {"text": t, "entities": keyed(s, "start_offset", "end_offset", "label")} for t, s in MARKED
    ),
    "prodigy": lines(
        [
            {"text": t, "tokens": [{"text": "x"}], "spans": keyed(s, "start", "end", "label"), "answer": "accept"}
            for t, s in MARKED
        ]
        + [{"text": "Wrong", "spans": [{"start": 0, "end": 5, "label": "PER"}], "answer": "reject"}]
    ),
    "label studio": json.dumps([label_studio(*pair) for pair in MARKED]),
    "spacy tuples": json.dumps([[t, {"entities": s}] for t, s in MARKED]),
    "spacy annotator": json.dumps({"classes": ["PER"], "annotations": [[t, {"entities": s}] for t, s in MARKED]}),
    "spacy docs": lines({"text": t, "ents": keyed(s, "start", "end", "label")} for t, s in MARKED),
    "spacy 2": json.dumps(
        [{"paragraphs": [{"sentences": [{"tokens": keyed(zip(w, t, strict=True), "orth", "ner")} for w, t in TAGGED]}]}]
    ),
    "word a row": csv(WORD_TABLE),
    "word a row, no header": csv(WORD_ROWS),
    "word a row, semicolons, title and empty rows": csv(
        [["Export of May"], [], *WORD_TABLE[:3], ["", ""], *WORD_TABLE[3:]], ";"
    ),
    "word a row, tabs and capitals": csv([[name.upper() for name in WORD_TABLE[0]], *WORD_ROWS], "\t"),
    "word a row, empty rows between": "\n".join(csv(zip(w, t, strict=True)) for w, t in TAGGED),
    "text a row": csv(SPAN_TABLE),
    "text a row, other headers": csv([["Nr", "Markierung", "Satz"], *SPAN_TABLE[1:]], ";"),
    "text a row, padded": csv([[f" {cell} " for cell in row] for row in SPAN_TABLE], ";"),
    "text a row, no header": csv(SPAN_TABLE[1:], "\t"),
    "text a row, json spans": csv([["text", "entities"], *([t, json.dumps(s)] for t, s in MARKED)]),
    "a span a row": csv([["text", "start", "end", "label"], *([t, *(s or [("", "", "")])[0]] for t, s in MARKED)]),
    "pandas, with its index": csv(
        [["", "id", "word", "tag"], *([n, r[0] or "", r[1], r[3]] for n, r in enumerate(WORD_ROWS))]
    ),
    "pandas by column": json.dumps({"tokens": dict(enumerate(WORDS)), "tags": dict(enumerate(TAGS))}),
    "pandas split": json.dumps({"columns": ["text", "spans"], "index": [0, 1, 2], "data": MARKED}),
    "a word a record": lines({"sentence_id": row[0], "words": row[1], "labels": row[3]} for row in WORD_ROWS),
    "parts of speech first": lines({"tokens": w, "tags": ["NN"] * len(w), "ner": t} for w, t in TAGGED),
    "mentions under entity": lines(
        {"text": t, "entities": keyed([(*x, t[x[0] : x[1]]) for x in s], "start", "end", "category", "entity")}
        for t, s in MARKED
    ),
    "lists in cells": csv([["tokens", "ner_tags"], *([w, str(t).replace(",", "")] for w, t in TAGGED)]),
    "spaced cells": csv([["text", "labels"], *([" ".join(w), " ".join(t)] for w, t in TAGGED)]),
    "spans in a string": lines({"text": t, "spans": json.dumps(s)} for t, s in MARKED),
    "spans as Python prints them": lines({"text": t, "found": str({"entities": s})} for t, s in MARKED),
    "tags in a string": lines({"text": " ".join(w), "labels": ",".join(t)} for w, t in TAGGED),
    "tags between commas": csv([["sentence", "word_labels"], *([" ".join(w), ",".join(t)] for w, t in TAGGED)]),
    "commas, semicolons": csv([["sentence", "word_labels"], *([" ".join(w), ",".join(t)] for w, t in TAGGED)], ";"),
    "pairs": json.dumps([list(zip(w, t, strict=True)) for w, t in TAGGED]),
    "triples on lines": lines(list(zip(w, ["NN"] * len(w), t, strict=True)) for w, t in TAGGED),
    "pairs under a key": lines({"id": 1, "tokens": list(zip(w, t, strict=True))} for w, t in TAGGED),
    "words and then tags": json.dumps(TAGGED),
    "slashes": "".join(" ".join(map("{}/{}".format, w, t)) + "\n" for w, t in TAGGED),
    "slashes, a word a line": "\n".join("".join(map("{}/{}\n".format, w, t)) for w, t in TAGGED),
    "bars": "".join(" ".join(map("{}|NN|{}".format, w, t)) + "\n" for w, t in TAGGED),
    "padded": lines({"tokens": ["[CLS]", *w, "<PAD>"], "tags": ["<PAD>", *t, *["<PAD>"] * 9]} for w, t in TAGGED),
    "unknown keys": lines({"nr": "a", "story": t, "spans": keyed(s, "start", "end", "kind")} for t, s in MARKED),
    "words under entity, and an unknown key": lines(
        {"text": t, "entities": keyed([(*x, t[x[0] : x[1]]) for x in s], "start", "end", "kind", "entity")}
        for t, s in MARKED
    ),
    "tags as the types of word spans": lines(
        {"tokens": w, "spans": [[at, at + 1, tag] for at, tag in enumerate(t)]} for w, t in TAGGED
    ),
    "strings": lines({"text": t, "entities": keyed(s, "name", "kind")} for t, s in QUOTED),
    "strings in pairs": lines({"text": t, "entities": s} for t, s in QUOTED),
    "strings after their types": lines({"text": t, "entities": [pair[::-1] for pair in s]} for t, s in QUOTED),
    "strings by type": lines({"text": t, "gold_entities": {c: [m] for m, c in s}} for t, s in QUOTED),
    "types by string": lines({"text": t, "entities": dict(s)} for t, s in QUOTED),
    "strings in cells": csv([["text", "entities"], *([t, json.dumps(keyed(s, "entity", "type"))] for t, s in QUOTED)]),
    "strings under their types": lines({"text": t, "entities": [{c: m} for m, c in s]} for t, s in QUOTED),
    "a model's reply": lines(
        {"prompt": "Find names. " * 9, "input": t, "output": f"```json\n{json.dumps({c: [m] for m, c in s})}\n```"}
        for t, s in QUOTED
    ),
    "a list for each key": lines(
        {"text": t, "spans": {key: [x[at] for x in s] for at, key in enumerate(["start", "end", "label"])}}
        for t, s in MARKED
    ),
    "words as objects": json.dumps([keyed(zip(w, t, strict=True), "word", "tag") for w, t in TAGGED]),
    "underscores": "".join(" ".join(map("{}_{}".format, w, t)) + "\n" for w, t in TAGGED),
    "tags between semicolons": csv([["sentence", "tags"], *([" ".join(w), ";".join(t)] for w, t in TAGGED)]),
    "a span a row, of an unknown title": csv(
        [["text", "start", "end", "kind"], *([t, *(s or [("", "", "")])[0]] for t, s in MARKED)]
    ),
    "a string a record": lines(keyed([(t, *(s or [("", "")])[0]) for t, s in QUOTED], "sentence", "entity", "label")),
    "a string a row": csv([["Text", "Entity", "Kind"], *([t, *(s or [("", "")])[0]] for t, s in QUOTED)], ";"),
    "pubtator": f"1|t|{TEXTS[0]}\n1|a|{TEXTS[1]}\n1\t0\t10\tJosé Martí\tPER\tQ1\n\n"
    f"2|t|{TEXTS[2]}\n2\t8\t12\tOslo\tLOC\n",
}
SAVED_AS = {
    "as it is": str.encode,
    "on Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "as ANSI": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "as Unicode text": lambda text: text.encode("utf-16"),
    "in a hurry": lambda text: ("\n" + text.rstrip("\n")).encode(),
    "gzipped": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_however_it_is_saved(write, name):
    for way, save in SAVED_AS.items():
        documents = read(write(save(FILES[name]), "data")).documents
        assert (words_of(documents), mentions_of(documents)) == (WORDS, MENTIONS), way


@pytest.mark.parametrize("table", [WORD_TABLE, SPAN_TABLE])
def test_workbooks(write, table):
    documents = read(write(workbook([["A title"], [], *table]), "data")).documents
    assert (words_of(documents), mentions_of(documents)) == (WORDS, MENTIONS)


def test_words_in_tables_stay_strings(write):
    words = ["NA", "null", "nan", '"', ",", "1996", '"', "Oslo"]
    rows = [["sentence_id", "word", "tag"], *([1, word, "B-LOC" if word == "Oslo" else "O"] for word in words)]
    unquoted = "".join("\t".join(map(str, row)) + "\n" for row in rows)
    for content in (
        csv(rows),
        unquoted,
        workbook([[1996.0 if cell == "1996" else cell for cell in row] for row in rows]),
    ):
        documents = read(write(content)).documents
        assert (words_of(documents), mentions_of(documents)) == ([words], [("Oslo", "LOC")])


def test_integer_tags_need_names(write):
    path = write(lines({"tokens": w, "ner_tags": [NAMES.index(tag) for tag in t]} for w, t in TAGGED))
    with pytest.raises(UserError, match="line 1: .*give the names in order"):
        read(path)
    assert mentions_of(ner.read(path, labels=NAMES)) == MENTIONS


def test_datasets_sources_bring_their_class_names(tmp_path, monkeypatch):
    features = {
        "tokens": datasets.List(datasets.Value("string")),
        "ner_tags": datasets.List(datasets.ClassLabel(names=NAMES[::-1])),
    }
    columns = {"tokens": WORDS, "ner_tags": [[NAMES[::-1].index(tag) for tag in tags] for tags in TAGS]}
    whole = datasets.Dataset.from_dict(columns, datasets.Features(features))
    splits = datasets.DatasetDict(train=whole.select([0]), validation=whole)
    whole.to_parquet(tmp_path / "set.parquet")
    whole.save_to_disk(tmp_path / "one")
    splits.save_to_disk(tmp_path / "several")
    for source in ("set.parquet", "one", "several:dev"):
        assert mentions_of(ner.read(f"{tmp_path}/{source}")) == MENTIONS

    asked = []
    monkeypatch.delenv("NER_DATA", raising=False)
    monkeypatch.setattr(datasets, "load_dataset", lambda path, **rest: asked.append((path, rest)) or splits)
    for source in ("conll2003", "wikiann", "someone/corpus"):
        assert mentions_of(ner.read(source, split="dev", language="de")) == MENTIONS
    assert asked == [
        ("eriktks/conll2003", {"revision": "refs/convert/parquet", "name": None}),
        ("unimelb-nlp/wikiann", {"revision": None, "name": "de"}),
        ("someone/corpus", {"revision": None, "name": "de"}),
    ]


def test_context_is_refused_on_a_copy_that_lost_its_documents(checkpoint, monkeypatch, tmp_path):
    rows = datasets.Dataset.from_dict({"id": ["0", "1", "2"], "tokens": WORDS, "ner_tags": TAGS})
    monkeypatch.delenv("NER_DATA", raising=False)
    monkeypatch.setattr(datasets, "load_dataset", lambda path, **rest: datasets.DatasetDict(train=rows, dev=rows))
    config = {"encoder": {"name": str(checkpoint())}, "tagging": {"context": 40}, "train": {"steps": 1}}
    with pytest.raises(UserError, match=r"needs the documents of conll2003.*\$NER_DATA/conll2003.*join: 50"):
        ner.train(config | {"data": {"train": "conll2003"}}, tmp_path / "run")
    assert not (tmp_path / "run" / "run.json").exists()
    results = ner.train(config | {"data": {"train": {"path": "conll2003", "join": 50}}}, tmp_path / "run")
    assert results["train_sentences"] == 3


def test_relations_and_a_file_keyed_by_split(write):
    entities = keyed([("LOC", 2, 3), ("PER", 0, 1)], "type", "start", "end")
    spert = {
        "tokens": ["Ada", "left", "Oslo"],
        "entities": entities,
        "relations": [{"type": "From", "head": 1, "tail": 0}],
    }
    scierc = {
        "sentences": [["Hi"], spert["tokens"]],
        "ner": [[], [[1, 1, "PER"], [3, 3, "LOC"]]],
        "relations": [[], [[1, 1, 3, 3, "From"]]],
    }
    for record in (spert, scierc):
        sentence = read(write(json.dumps(record))).documents[0].sentences[-1]
        assert sentence.relations == [Relation(Span(0, 1, "PER"), Span(2, 3, "LOC"), "From")]
    path = write(json.dumps({"train": [spert] * 3, "validation": [spert]}))
    assert [len(read(path, split=split).documents) for split in ("train", "dev", None)] == [3, 1, 4]
    with pytest.raises(UserError, match="no 'test' splits among train, validation"):
        read(path, split="test")


@pytest.mark.parametrize(
    "name, shift", [("0-exclusive", (0, 0)), ("0-inclusive", (0, -1)), ("1-exclusive", (1, 1)), ("1-inclusive", (1, 0))]
)
def test_the_way_offsets_count_is_detected_and_said(write, name, shift):
    corpus = read(
        write(lines({"text": t, "label": [(a + shift[0], b + shift[1], c) for a, b, c in s]} for t, s in MARKED))
    )
    assert mentions_of(corpus.documents) == MENTIONS and corpus.how["offsets"].startswith(name)


def test_offsets_from_a_browser_count_an_emoji_twice(write):
    records = [{"text": t, "label": s} for t, s in MARKED * 5] + [
        {"text": "🙂🙂 in Quito now", "label": [[8, 13, "LOC"]]}
    ]
    assert mentions_of(read(write(lines(records))).documents) == MENTIONS * 5 + [("Quito", "LOC")]


def test_offsets_that_fit_no_reading_name_the_option(write):
    path = write(lines([{"text": "unquestionably wrong", "label": [[4, 9, "X"]]}] * 5))
    with pytest.raises(UserError, match="offsets"):
        read(path)
    assert mentions_of(read(path, offsets="0-exclusive").documents) == [("estio", "X")] * 5


def test_awkward_spans_stay_in_the_gold_and_training_has_a_rule(write):
    spans = [[0, 4, "PER"], [8, 19, "DIS"], [13, 19, "DIS"], [24, 29, "DIS"]]
    corpus = read(write(lines([{"text": "Ada has lung cancer and tumors", "label": spans}])))
    document = corpus.documents[0]
    assert [text for text, _ in mentions_of([document])] == ["Ada", "lung cancer", "cancer", "tumor"]
    assert document.sentences[0].spans == [Span(0, 1, "PER"), Span(2, 4, "DIS"), Span(3, 4, "DIS"), Span(5, 6, "DIS")]
    assert count_unreachable(document) == 2
    kinds = ["span with white space at an end, trimmed", "span that cuts a word", "spans that overlap or nest"]
    assert [oddity.kind for oddity in corpus.oddities] == kinds


def test_ruined_rows_are_counted_and_flagged(write):
    corpus = read(
        write(
            csv([*SPAN_TABLE, *SPAN_TABLE[1:] * 5, [8, "1:4:X", "#ERROR!"], [9, "1:90:X", "short"], [9, "1:x", "odd"]])
        )
    )
    assert [document.line for document in corpus.documents if document.ruined] == [20, 21, 22]
    assert corpus.type_counts()["X"] == 2
    unseen = read(write(json.dumps([label_studio(*MARKED[0]), {"data": {"text": "Oslo"}, "annotations": []}])))
    assert unseen.documents[1].ruined == "nobody has annotated this task"


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_brat(write, tmp_path, line_end):
    write("Title\nleft and right lung of Ada".replace("\n", line_end), "brat/a.txt")
    write(
        "T1\tPART 6 10;21 25\tleft lung\nT2\tPER 29 32\tAda\nR1\tOf Arg1:T1 Arg2:T2\n".replace("\n", line_end),
        "brat/a.ann",
    )
    write("[entities]\n", "brat/annotation.conf")
    corpus = read(tmp_path / "brat")
    assert mentions_of(corpus.documents) == [("left and right lung", "PART"), ("Ada", "PER")]
    assert sum(oddity.kind.startswith("discontinuous") for oddity in corpus.oddities) == 1
    write("Not annotated", "brat/b.txt")
    assert "no .ann file" in read(tmp_path / "brat").documents[1].ruined


@pytest.mark.parametrize(
    "content, message",
    [
        ('{"tokens": ["a"], "tags": ["O"]}\n{"tokens": ["a"], "tags": ["O"]\n{"tokens": []}', "line 2: not valid JSON"),
        ('[\n{"text": "a", "label": []},\n{"text": "a" "label": []}]', "line 3: not valid JSON"),
        ('{"text": "a", "label": []}\n{"label": []}', "line 2: this record has no text"),
        ('{"text": "a", "mystery": []}', "no tags and no spans"),
        ("text,tags\nAda sang,0:3:PER\nOne, two,0:3:PER\n", "line 3: more cells than the header"),
        ("1|t|Ada\n2\t0\t3\tAda\tPER\n", "line 2: expected a title"),
        (b"PK\x03\x04\0\0broken", "not a readable xlsx"),
    ],
)
def test_faults_are_named_with_their_line(write, content, message):
    with pytest.raises(UserError, match=f"data.txt.*{message}"):
        read(write(content))


@pytest.mark.parametrize(
    "content, message",
    [
        ('{"tokens": ["a"], "tags": ["O"]}\n{"tokens": ["a", "b"], "tags": ["O"]}', "line 2: 2 words but 1 tag;"),
        ('{"text": "a", "label": [[0, 1]]}', "line 1: a span needs"),
        (
            '{"text": "a", "label": [[0, 1, "X"]]}\n{"text": "a", "ents": [[0, 1, "X"]]}',
            "line 1: .*where the others have",
        ),
        ('{"tokens": ["a"], "entities": [{"type": "X", "start": 0, "end": 3}]}', "line 1: .*does not lie within"),
        ("word,tag\nAda,B-PER\nsang,\n", "line 3: 'sang' has no tag"),
        ("text,start,end,label\nAda sang,0,3,PER\nBo sang,0,2,\n", "line 3: a span needs"),
        ('{"text": "Ada", "label": [[0, 3, " "]]}', "line 1: a span needs"),
        ('text,spans\nAda sang,"[[0, 3, ""PER""]]"\nBo sang,"[[0, 2"\n', "line 3: .*not a complete list"),
        ("sentence,word,tag\n1,Ada,B-PER\n2,,,O\n", "line 3: more cells than the header"),
        ("1|t|Ada\n1\t0\t3\tAda\n", "line 2: a mention needs"),
        ('{"sentences": [["Ada"]], "ner": [[[0, 0, "PER"]]], "relations": [[[0, 0, 5, 5, "X"]]]}', "line 1: each"),
    ],
)
def test_bad_labels_ruin_their_row(write, content, message):
    (ruined,) = [document for document in read(write(content)).documents if document.ruined]
    assert re.search(f"data.txt, {message}", f"{ruined.place()}: {ruined.ruined}")


@pytest.mark.parametrize(
    "content",
    [
        '{"text": "Ada", "label": [[0, 3, "PER"]]}\n{"text": "Bo", "lab\n{"text": "Cy", "label": []}',
        '{"text": "Ada", "label": [[0, 3, "PER"]]}\n{"label": []}\n{"text": "Cy", "label": []}',
        '{"tokens": ["Ada"], "tags": ["B-PER"]}\n{"tokens": null}\n{"tokens": ["Cy"], "tags": ["O"]}',
        '{"text": "Ada", "label": [[0, 3, "PER"]]}\n7\n{"text": "Cy", "label": []}',
        "text,tags\nOne, two,0:3:PER\nAda,0:3:PER\nCy,\n",
        "1|t|Ada\n9\t0\t2\tBo\tPER\n2|t|Cy\n1\t0\t3\tAda\tPER\n",
    ],
)
def test_a_row_without_a_readable_text_is_an_error_whose_hint_works(write, content):
    with pytest.raises(UserError, match="line 2: .*skip_bad_rows"):
        read(write(content))
    corpus = read(write(content), skip_bad_rows=True)
    assert (words_of(corpus.documents), mentions_of(corpus.documents)) == ([["Ada"], ["Cy"]], [("Ada", "PER")])
    assert corpus.skipped_rows == 1
