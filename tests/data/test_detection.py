"""A reader guesses only on evidence, and names whatever it leaves unread."""

import gzip
import json
import shlex

import datasets
import huggingface_hub
import pytest
from helpers import mentions_of, read, words_of

import ner
from ner.data.corpora import read_corpus
from ner.data.formats import READERS, Reader
from ner.data.source import Source
from ner.messages import UserError
from ner.serving.stream import stream_corpus
from ner.text.document import Document, Sentence, Span

COLUMNS = "Ada B-PER\nsang O\n"


def json_lines_of(*pairs):
    return "".join(json.dumps({"text": text, "label": spans}) + "\n" for text, spans in pairs)


def streamed(path, **options):
    return [document for part in stream_corpus(Source(str(path), **options)) for document in part.documents]


@pytest.mark.parametrize(
    "pairs",
    [
        [("גרה בחיפה ועובדת בירושלים", [[5, 9, "X"], [18, 25, "X"]])] * 3,
        [("서울에 민수가 산다", [[0, 2, "X"], [4, 6, "X"]])] * 3,
        [("Marias Buch und Peters Hund", [[0, 5, "X"], [16, 21, "X"]])],
        [("Oslon ja Turun välillä", [[0, 4, "X"], [9, 13, "X"]])],
    ],
)
def test_spans_that_leave_out_an_affix_are_taken_as_given(write, pairs):
    corpus = read(write(json_lines_of(*pairs)))
    assert mentions_of(corpus.documents) == [(text[a:b], "X") for text, spans in pairs for a, b, _ in spans]
    assert "took the offsets as given" in corpus.how["ambiguity"]


def test_rows_that_are_ruined_do_not_condemn_the_file(write):
    path = write(json_lines_of(*[("Ada sang", [[0, 40, "PER"]])] * 3, ("Bo sang", [[0, 2, "PER"]])))
    assert mentions_of(read(path, skip_bad_rows=True).documents) == [("Bo", "PER")]


def test_a_single_span_can_prove_that_offsets_count_from_1(write):
    assert mentions_of(read(write(json_lines_of(("Ada sang", [[1, 4, "PER"]])))).documents) == [("Ada", "PER")]


@pytest.mark.parametrize("line_end, start", [("\r\n", 9), ("\n", 10)])
def test_offsets_that_count_other_line_ends_are_mended(write, line_end, start):
    corpus = read(write(json_lines_of((f"Ada left{line_end}Oslo today", [[0, 3, "PER"], [start, start + 4, "LOC"]]))))
    assert mentions_of(corpus.documents) == [("Ada", "PER"), ("Oslo", "LOC")] and "line end" in corpus.oddities[0].kind


def test_an_invisible_mark_at_the_end_of_a_span_is_trimmed(write):
    (document,) = read(write(json_lines_of(("דנה\u200f גרה", [[0, 4, "PER"]])))).documents
    assert document.entities == [Span(0, 3, "PER")] and document.sentences[0].spans == [Span(0, 1, "PER")]


def test_a_nearly_empty_column_loses_even_to_bare_tags(write):
    rows = ["Ada PER O", "and O O", "Bo PER O", "in O O", "old O O", "Oslo LOC B-CITY"]
    assert read(write("\n".join(rows))).type_counts() == {"LOC": 1, "PER": 2}


def test_other_is_outside_beside_prefixed_tags(write, capsys):
    assert mentions_of(ner.read(write("Ada B-PER\nsang OTHER\nwell OTHER\n"))) == [("Ada", "PER")]
    assert "read as outside: OTHER" in capsys.readouterr().err


def test_a_suggested_option_can_be_pasted_into_a_shell(write, cli):
    path = write("word,tag\nAda,PER\nsang,not; a name\nwell,not; a name\n")
    (oddity,) = read(path).oddities
    flags = shlex.split(oddity.detail.partition(" use ")[2])
    summary = json.loads(cli("inspect", path, "--json", *flags).out)
    assert summary["types"] == {"PER": 1} and not summary["oddities"]


def test_the_rows_of_a_text_are_gathered_unless_their_documents_differ(write):
    rows = "doc_id,text,start,end,label\n1,我在北京见王明,2,4,LOC\n2,我在北京见王明,2,4,LOC\n1,我在北京见王明,5,7,PER\n"
    assert [len(document.entities) for document in read(write(rows)).documents] == [2, 1]
    apart = "text,start,end,label\nAda sang,0,3,PER\nBo sang,0,2,PER\nAda sang,4,8,ACT\n"
    assert len(read(write(apart)).documents) == 2


@pytest.mark.parametrize(
    "content, unread",
    [
        ('{"text": "Ada", "gold": [[0, 3, "PER"]], "inner": [[0, 3, "X"]]}', "'inner'"),
        ('{"tokens": ["Ada"], "ner_tags": ["B-PER"], "spans": [[0, 1, "PER"]]}', "'spans'"),
        ("word,gold,second\nAda,B-PER,B-SINGER\n", "column second"),
        ('{"train": [{"text": "Ada", "label": []}], "extra": [{"text": "Bo", "label": []}]}', "--split extra"),
        ("sentence,word,tag\n1,Ada,B-PER\n2,Bo,B-PER\n1,sang,O\n", "line 4: sentence id that comes again"),
        ("Ada PER\nsang OTHER\nwell OTHER\n", "--drop OTHER"),
        ('{"tokens": ["Ada", "sang", "well"], "tags": ["B-PER", "X", "X"]}', "read as outside: 'X'"),
        ("Made in May\nword,tag\nAda,B-PER\n", "Made in May"),
    ],
)
def test_what_a_file_holds_beside_the_labels_is_named(write, capsys, content, unread):
    ner.read(write(content))
    assert unread in capsys.readouterr().err


def folder_of(write, *names):
    paths = [write(name.replace(".", "") + "\tB-PER\n", f"folder/{name}") for name in names]
    return paths[0].parent


def test_names_that_only_hold_a_split_s_word_are_not_splits(write):
    folder = folder_of(write, "blood_test.txt", "train_accident.txt", "weather.txt")
    corpus = read_corpus(Source(str(folder)), role="test")
    assert len(corpus.documents) == 3 and not corpus.splits


@pytest.mark.parametrize(
    "names",
    [
        ("test.txt",),
        ("test.txt", "train.txt"),
        ("eng.testb", "eng.testa", "eng.train"),
        ("test_set.txt", "train_data.txt"),
        ("emerging.test.annotated", "emerging.dev.conll", "wnut17train.conll"),
        ("web_test.txt", "news_train.txt"),
    ],
)
def test_splits_are_found_by_their_names(write, names):
    corpus = read_corpus(Source(str(folder_of(write, *names))), role="test")
    assert words_of(corpus.documents) == [[names[0].replace(".", "")]] and len(corpus.splits) == len(names)


def test_files_beside_splits_are_named_and_can_be_read(write):
    folder = folder_of(write, "train.txt", "test.txt", "blood_test.txt", "my notes.txt")
    details = [oddity.detail for oddity in read_corpus(Source(str(folder)), role="test").oddities]
    assert [detail.partition(" use ")[2] for detail in details] == ["--split blood_test.txt", "--split 'my notes.txt'"]
    assert words_of(read(folder, split="my notes.txt").documents) == [["my notestxt"]]


def test_stray_and_bad_files_in_a_brat_folder_are_named(write, tmp_path):
    for name, content in {"a.txt": "Ada", "a.ann": "T1\tPER 0 3\tAda", "b.txt": "Bo", "b.ann": "T1 oops"}.items():
        write(content, f"brat/{name}")
    write("Cy", "brat/c.TXT")
    write("T1\tPER 0 2\tDi", "brat/d.ann")
    with pytest.raises(UserError, match="d.ann: its text, d.txt, is missing"):
        read(tmp_path / "brat")
    corpus = read(tmp_path / "brat", skip_bad_rows=True)
    assert mentions_of(corpus.documents) == [("Ada", "PER")] and corpus.skipped_rows == 2
    assert "'c.TXT'" in [oddity.detail for oddity in corpus.oddities]


@pytest.mark.parametrize(
    "text",
    [
        "She takes vitamin B-12\nBoeing once built B-52",
        "Vitamin B-12\nBoeing B-52\nRoute I-95\nType O",
        "My blood type is O\nHer blood type is O\nHis blood type is AB\nOur blood type is O",
        "They study B-cell\nBlood type O",
        "We saw a B-cell\nWe saw type O\nWe saw an I-beam\nWe saw group O",
        "Fly the B-TEAM\nBlood type O",
        "Send E-MAIL\nSink U-BOOT",
        "-DOCSTART- opens a document\nin such files",
        "Room 0\nRoom 1\nRoom 2\nRoom 3\nRoom 0",
        "Well, out\nNo, Tom\nYes, out",
        "Read it, 3:16:John\nAnd then, 1:1:Mark says so",
        "text and labels\nare read here",
        "Dear Ada\nword, label\nand so on",
        "# Title\nB-52 flies",
        "She takes vitamin\tB-12\nBoeing once built\tB-52",
    ],
)
def test_prose_keeps_every_word(write, text):
    assert [document.text for document in streamed(write(text))] == text.split("\n")


@pytest.mark.parametrize("content", [COLUMNS, "Ada NNP B-PER\nsang VBD O\n", "Ada\tO\nsang\tO\n", "Ada,B-PER\nsang,O"])
def test_a_corpus_is_still_known_where_labels_are_optional(write, content):
    assert words_of(streamed(write(content))) == [["Ada", "sang"]]


@pytest.mark.parametrize("option", [{"labels": ("O", "B-PER")}, {"scheme": "io"}, {"offsets": "utf-16"}])
def test_an_option_that_plain_text_cannot_use_is_named(write, option):
    (part,) = stream_corpus(Source(str(write("Ada sang in Oslo.\n")), **option))
    assert [oddity.kind for oddity in part.oddities] == [f"unused option {name}" for name in option]


def test_a_format_is_one_entry_in_the_table(write, monkeypatch):
    def read_slashes(file, corpus):
        words, labels = zip(*(pair.split("/") for pair in file.text.split()), strict=True)
        return [Document([Sentence(list(words), [Span(0, 1, labels[0])])])]

    with pytest.raises(UserError, match="format cannot be 'conll'; did you mean 'conllu'"):
        ner.read(write(COLUMNS), format="conll")
    monkeypatch.setitem(READERS, "slashes", Reader(lambda file, corpus: False, read_slashes))
    assert mentions_of(ner.read(write("Ada/PER sang/O"), format="slashes")) == [("Ada", "PER")]


def test_a_downloaded_language_is_found_again_offline(tmp_path, monkeypatch):
    repository = tmp_path / "hub/datasets--eriktks--conll2002"
    commit = "a" * 40
    (repository / "refs/refs/convert").mkdir(parents=True)
    (repository / "refs/refs/convert/parquet").write_text(commit)
    names = datasets.List(datasets.ClassLabel(names=["O", "B-PER"]))
    features = datasets.Features({"tokens": datasets.List(datasets.Value("string")), "ner_tags": names})
    for split, word in (("train", "Ada"), ("validation", "Bo")):
        rows = datasets.Dataset.from_dict({"tokens": [[word]], "ner_tags": [[1]]}, features)
        rows.to_parquet(repository / f"snapshots/{commit}/es/{split}/0000.parquet")
    monkeypatch.delenv("NER_DATA", raising=False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    assert mentions_of(ner.read("conll2002:dev", language="es")) == [("Bo", "PER")]
    with pytest.raises(UserError, match=r"'nl'.*\$NER_DATA/conll2002/nl"):
        ner.read("conll2002", language="nl")


def counts_of(report):
    return [report["micro"][key] for key in ("correct", "predicted", "gold")]


def test_chunks_are_scored_where_there_are_no_entities(cli, write):
    path = write("He PRP B-NP B-NP\nran VBD B-VP B-VP\nhome NN B-NP O\n")
    assert counts_of(json.loads(cli("score", path, "--json").out)) == [2, 2, 3]


@pytest.mark.parametrize("flags", [[], ["--types", "PER"]])
def test_near_equal_types_agree_between_two_files(cli, write, flags):
    printed = cli("score", write(COLUMNS, "gold.txt"), write(COLUMNS.replace("PER", "per.")), "--json", *flags)
    assert counts_of(json.loads(printed.out)) == [1, 1, 1] and "'per.' is read as 'PER'" in printed.err


def test_near_equal_types_agree_in_python_and_the_arguments_stay_as_they_were(write, capsys):
    gold, lower = ner.read(write(COLUMNS)), ner.read(write(COLUMNS.replace("PER", "per")))
    record = {"text": "Ada sang", "entities": [{"start": 0, "end": 3, "label": "per"}]}
    for sides in ((gold, lower), (gold, [record]), (gold, [["B-per", "O"]]), ([["B-PER", "O"]], [["B-per", "O"]])):
        assert counts_of(ner.score(*sides)) == [1, 1, 1] and "'per' is read as 'PER'" in capsys.readouterr().err
    assert lower[0].spans == [Span(0, 1, "per")]


@pytest.mark.parametrize(
    "save",
    [
        lambda record: json.dumps(record, separators=(",", ":"), sort_keys=True, ensure_ascii=False),
        lambda record: json.dumps([record], indent=2).encode("utf-16"),
        lambda record: gzip.compress(json.dumps(record).encode()),
    ],
)
def test_a_run_s_predictions_are_known_however_they_are_saved_again(cli, write, save):
    found, offsets = [{"start": 0, "end": 3, "label": "PER"}], [[[0, 3], [4, 8]]]
    gold = [[0, 3, "PER"], [4, 8, "LOC"]]
    record = {"format": 1, "text": "Ada\u2028Oslo", "entities": found, "gold": gold, "offsets": offsets}
    assert counts_of(json.loads(cli("score", write(save(record)), "--json").out)) == [1, 1, 2]
