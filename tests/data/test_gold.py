"""Only what a person marked is gold, and it is read as the entities that the person meant."""

import json

import pytest
from helpers import mentions_of, read, words_of

from ner.messages import UserError
from tests.data.test_records_and_tables import csv, keyed, lines

TEXT = "Ada left Oslo"
GOLD, GUESS = keyed([(0, 3, "PER")], "start", "end", "label"), keyed([(9, 13, "ORG")], "start", "end", "label")
ADA = [("Ada", "PER")]
BESIDE_GUESSES = {
    "gold_entities": lines([{"text": TEXT, "suggestions": GUESS, "gold_entities": GOLD}]),
    "gold beside a usual key": lines([{"text": TEXT, "entities": GUESS, "gold_entities": GOLD}]),
    "scores": lines([{"text": TEXT, "entities": [GUESS[0] | {"score": 0.6}], "checked": GOLD}]),
    "camel case": lines([{"text": TEXT, "predictedSpans": GUESS, "checked": GOLD}]),
    "tags": lines([{"tokens": TEXT.split(), "pred": ["O", "O", "B-ORG"], "truth": ["B-PER", "O", "O"]}]),
    "strings": lines([{"text": TEXT, "prediction": {"ORG": ["Oslo"]}, "annotation": {"PER": ["Ada"]}}]),
    "a text a row": csv([["text", "prediction", "annotation"], [TEXT, json.dumps(GUESS), json.dumps(GOLD)]]),
    "a word a row": "word,truth,pred\nAda,B-PER,O\nleft,O,O\nOslo,O,B-ORG\n",
    "columns with titles": "wort truth pred\nAda B-PER O\nleft O O\nOslo O B-ORG\n",
    "CoNLL-U": "1\tAda\t_\t_\t_\t_\t0\t_\t_\tne=B-PER|pred=B-ORG\n2\tsang\t_\t_\t_\t_\t1\t_\t_\tne=O|pred=I-ORG\n",
    "Argilla, with a draft": lines(
        [{"text": TEXT, "q.responses": [[], GOLD], "q.responses.status": ["draft", "submitted"], "q.suggestion": GUESS}]
    ),
    "a list of responses": lines([{"text": TEXT, "suggestion": GUESS, "responses": [GOLD]}]),
    "responses with users": lines(
        [{"text": TEXT, "q": [{"user_id": "u", "value": GOLD, "status": "submitted"}], "q-suggestion": GUESS}]
    ),
    "both under one key": lines([{"text": TEXT, "entities": {"predicted": GUESS, "gold": GOLD}}]),
    "both in one span": lines([{"text": TEXT, "spans": [{"start": 0, "end": 3, "pred": "ORG", "truth": "PER"}]}]),
    "gold beside a usual type": lines([{"text": TEXT, "spans": [GOLD[0] | {"label": "ORG", "gold_label": "PER"}]}]),
    "a span a row": f"text,start,end,prediction,annotation\n{TEXT},0,3,ORG,PER\n",
    "a string a row": f"text,entity,predicted_label,gold_label\n{TEXT},Ada,ORG,PER\n",
    "strings in cells": csv([["text", "prediction", "annotation"], [TEXT, {"ORG": ["Oslo"]}, {"PER": ["Ada"]}]]),
    "Argilla, nested": lines(
        [{"fields": {"text": TEXT}, "suggestions": {"q": {"value": GUESS}}, "responses": {"q": [{"value": GOLD}]}}]
    ),
}


@pytest.mark.parametrize("name", BESIDE_GUESSES)
def test_guesses_are_passed_over(write, name):
    assert mentions_of(read(write(BESIDE_GUESSES[name])).documents) == ADA


@pytest.mark.parametrize("name", ["gold_entities", "scores", "tags", "a text a row", "Argilla, nested"])
def test_guesses_are_scored_against_the_gold_beside_them(cli, write, name):
    report = json.loads(cli("score", write(BESIDE_GUESSES[name]), "--json").out)
    assert [report["types"][label]["gold"] for label in ("PER", "ORG")] == [1, 0]
    assert report["micro"]["predicted"] == 1


@pytest.mark.parametrize(
    "content",
    [
        lines([{"text": TEXT, "prediction": GOLD, "annotation": None}]),
        csv([["text", "prediction"], [TEXT, "0:3:PER"]]),
        "word,prediction\nAda,B-PER\nleft,O\nOslo,O\n",
    ],
)
def test_guesses_alone_are_read_only_when_they_are_asked_for(cli, write, content):
    path = write(content)
    with pytest.raises(UserError, match="only a model's guesses.*--tag-column prediction"):
        read(path)
    assert mentions_of(read(path, tag_column="prediction").documents) == ADA
    gold = write("Ada B-PER\nleft O\nOslo O\n", "gold.txt")
    assert json.loads(cli("score", gold, path, "--json").out)["micro"]["f1"] == 1


@pytest.mark.parametrize("in_a_table", [False, True])
@pytest.mark.parametrize("guesses, gold", [("llm", "checked"), ("entities", "annotation"), ("spans", "label")])
def test_two_keys_that_could_each_be_the_gold_are_asked_about(write, in_a_table, guesses, gold):
    record = {"text": TEXT, guesses: GUESS, gold: GOLD}
    path = write(csv([record, record.values()]) if in_a_table else lines([record]))
    with pytest.raises(UserError, match=f"under '{guesses}' or '{gold}'.*--tag-column"):
        read(path)
    assert mentions_of(read(path, tag_column=gold).documents) == ADA


@pytest.mark.parametrize(
    "content, column",
    [
        ("word,human,model\nAda,B-PER,O\nleft,O,O\nOslo,O,B-ORG\n", "human"),
        ("word,annotation,tag\nAda,B-PER,O\nleft,O,O\nOslo,O,B-ORG\n", "annotation"),
        ("wort mensch modell\nAda B-PER O\nleft O O\nOslo O B-ORG\n", "2"),
        ("Ada B-PER O\nleft O O\nOslo O B-PER\n", "2"),
        (lines([{"tokens": ["Ada", "sang"], "tags": ["O", "B-ORG"], "annotation": ["B-PER", "O"]}]), "annotation"),
        ("1\tAda\t_\t_\t_\t_\t0\t_\t_\tne=B-PER|bert=B-ORG\n", "ne"),
    ],
)
def test_two_columns_of_tags_that_could_each_be_the_gold_are_asked_about(cli, write, content, column):
    path = write(content)
    with pytest.raises(UserError, match="gold labels could be under.*--tag-column"):
        read(path)
    assert mentions_of(read(path, tag_column=column).documents) == ADA
    assert json.loads(cli("score", path, "--json").out)["micro"]["f1"] == 0


def test_two_columns_of_types_that_agree_only_in_part_are_asked_about(write):
    path = write(f"text,start,end,label,annotation\n{TEXT},0,3,PER,PER\n{TEXT},9,13,ORG,LOC\n")
    with pytest.raises(UserError, match="under 'label' or 'annotation'"):
        read(path)


def test_the_same_labels_twice_are_no_rivals(write):
    assert mentions_of(read(write(lines([{"text": TEXT, "entities": GOLD, "copy": GOLD}]))).documents) == ADA


def test_guesses_do_not_stand_in_for_gold_that_is_null(write):
    (document,) = read(write(lines([{"text": TEXT, "entities": GUESS, "gold_entities": None}]))).documents
    assert document.ruined == "nobody has annotated this task"


def test_gold_without_entities_is_still_the_gold(write):
    assert read(write(lines([{"text": TEXT, "entities": GUESS, "gold_entities": []}]))).type_counts() == {}


def test_a_record_that_was_discarded_is_left_out(write):
    records = [{"text": TEXT, "annotation": GOLD, "status": status} for status in ("Validated", "Discarded")]
    assert [document.line for document in read(write(lines(records))).documents] == [1]


@pytest.mark.parametrize(
    "records",
    [
        [{"text": TEXT, "prediction": GUESS, "annotation": spans} for spans in (GOLD, [], None)],
        [{"text": TEXT, "q.responses": responses} for responses in ([GOLD], [[]], [])],
    ],
)
def test_a_record_that_nobody_answered_is_ruined(write, records):
    documents = read(write(lines(records))).documents
    assert [document.ruined for document in documents] == [None, None, "nobody has annotated this task"]


@pytest.mark.parametrize("key", ["label", "entities"])
def test_a_doccano_document_without_spans_is_gold_only_if_it_was_approved(cli, write, key):
    path = write(lines({"id": 1, "text": TEXT, key: spans, "Comments": []} for spans in (GOLD, [])))
    corpus = read(path)
    assert [document.line for document in corpus.documents] == [1]
    assert "Export only approved documents" in corpus.oddities[0].detail
    assert json.loads(cli("inspect", path, "--approved", "--json").out)["documents"] == 2
    with pytest.raises(UserError, match="nobody opened.*No record is left"):
        read(write(lines([{"text": TEXT, key: [], "Comments": []}])))


@pytest.mark.parametrize(
    "record, words",
    [
        ({"text": "🙂🙂 in Paris now", "label": [[8, 13, "LOC"]]}, "Paris"),
        ({"text": "🙂🙂 in Paris now", "label": [[6, 11, "LOC"]], "Comments": []}, "Paris"),
        ({"text": "🙂我在北京见他", "label": [[4, 6, "LOC"]]}, "北京"),
        ({"text": "🙂我在北京见他", "entities": [[4, 6, "LOC"]], "Comments": []}, "北京"),
        ({"text": "🙂我在北京见他", "entities": [[3, 5, "LOC"]]}, "北京"),
    ],
)
def test_doccano_counts_utf_16_units_unless_the_spans_show_otherwise(write, record, words):
    assert mentions_of(read(write(lines([record]))).documents) == [(words, "LOC")]


@pytest.mark.parametrize(
    "types, expected",
    [
        ("B-PER I-PER B-PER O", [("Ada Li", "PER"), ("Bo", "PER")]),
        ("I-PER I-PER O I-PER", [("Ada Li", "PER"), ("Cy", "PER")]),
        ("B-PER L-PER U-PER LOC", [("Ada Li", "PER"), ("Bo", "PER"), ("Cy", "LOC")]),
        ("PER-B PER-I O LOC-B", [("Ada Li", "PER"), ("Cy", "LOC")]),
        ("PER O <PAD> LOC", [("Ada", "PER"), ("Cy", "LOC")]),
        ("B-cell O T-cell E-mail", [("Ada", "B-cell"), ("Bo", "T-cell"), ("Cy", "E-mail")]),
    ],
)
def test_span_types_that_are_tags_make_entities(write, types, expected):
    spans = list(zip((0, 4, 7, 10), (3, 6, 9, 12), types.split(), strict=True))
    points = [
        {"label": [label], "points": [{"start": a, "end": b - 1, "text": "Ada Li Bo Cy"[a:b]}]} for a, b, label in spans
    ]
    path = write(lines([{"content": "Ada Li Bo Cy", "annotation": points}]))
    assert mentions_of(read(path).documents) == expected
    assert sum(read(path, scheme="io").type_counts().values()) == 4


def test_types_within_tags_are_not_read_as_tags_again(write):
    assert list(read(write("U1 B-U-BAHN\nund O\nS5 B-S-BAHN\n")).type_counts()) == ["S-BAHN", "U-BAHN"]


def test_a_relation_follows_its_joined_spans(write):
    spans = [[0, 3, "B-PER"], [4, 6, "I-PER"], [12, 16, "B-LOC"]]
    record = {"text": "Ada Li left Oslo", "entities": spans, "relations": [{"head": 1, "tail": 2, "label": "from"}]}
    assert read(write(lines([record]))).documents[0].relations == [((0, 6, "PER"), (12, 16, "LOC"), "from")]


@pytest.mark.parametrize("third", ["I-ORG|B-LOC", "B-LOC|I-ORG", "I-ORG+B-LOC"])
def test_stacked_tags_are_nested_entities_in_either_order(write, third):
    documents = read(write(f"Bank B-ORG\nof I-ORG\nNew {third}\nYork I-ORG|I-LOC\nfell O\n")).documents
    assert mentions_of(documents) == [("Bank of New York", "ORG"), ("New York", "LOC")]


def test_the_tags_of_a_whole_sentence_are_no_stack(write):
    corpus = read(write("Ada left Oslo\tB-PER,O,B-LOC\nBo sang\tB-PER,O\n"))
    assert corpus.type_counts() == {}
    assert "add the header" in corpus.documents[0].ruined


def test_padding_is_never_a_type_and_never_takes_a_word_with_it(write):
    first, second = read(write("Ada PER\nsang O\n<PAD> <PAD>\n\nBo <PAD>\nsang O\n")).documents
    assert words_of([first, second]) == [["Ada", "sang"], ["Bo", "sang"]]
    assert mentions_of([first, second]) == ADA
    assert "'<PAD>' is not a tag" in second.ruined


def test_an_unclear_type_key_is_asked_for(cli, write):
    path = write(lines([{"text": TEXT, "spans": [{"start": 0, "end": 3, "by": "me", "kind": "PER"}]}]))
    with pytest.raises(UserError, match="line 1: .*'by' or 'kind'.*--type-key"):
        read(path)
    with pytest.raises(UserError, match="no span has the key 'sort'"):
        read(path, type_key="sort")
    assert mentions_of(read(path, type_key="kind").documents) == ADA
    assert "PER" in cli("inspect", path, "--type-key", "kind").out


def test_each_string_that_cannot_be_placed_is_counted_and_ruins_its_row(write):
    corpus = read(write(f"text,entity,type\n{TEXT},Ada,PER\n{TEXT},Os,LOC\n{TEXT},Bergen,LOC\n"))
    unplaced = [oddity for oddity in corpus.oddities if oddity.kind == "string that could not be placed"]
    assert [(oddity.place[-6:], oddity.detail) for oddity in unplaced] == [("line 3", "'Os'"), ("line 4", "'Bergen'")]
    assert corpus.documents[0].ruined
    assert mentions_of(corpus.documents) == ADA


def test_a_repeat_is_marked_unless_the_file_lists_every_mention(write):
    once, twice = ({"text": "Ada met Ada", "entities": ADA * count} for count in (1, 2))
    assert [len(document.entities) for document in read(write(lines([once]))).documents] == [2]
    assert [len(document.entities) for document in read(write(lines([once, twice]))).documents] == [1, 2]


def test_tagged_words_beside_their_sentence_are_no_strings(write):
    corpus = read(write(f"sentence,word,tag\n{TEXT},Ada,B-PER\n{TEXT},left,O\n{TEXT},Oslo,O\n"))
    assert corpus.documents[0].text is None


def test_a_slash_in_a_word_stays_and_a_word_without_a_tag_is_named(write):
    first, second = read(write("Ada/B-PER ate/O 1/2/O //O it/O\nBo/B-PER sang well/O\n")).documents
    assert words_of([first]) == [["Ada", "ate", "1/2", "/", "it"]]
    assert "'sang' has no tag" in second.ruined


@pytest.mark.parametrize(
    "content, options, name",
    [
        ("#begin document (a); part 1\na 0 0 Ada (PER)\n\na 1 0 Bo (PER*\na 1 1 Li *)\n", {}, "CoNLL-2012"),
        ("Ada (PER*\nLi *)\nsang *\n", {"tag_column": "2"}, "CoNLL-2012"),
        ("[('Ada sang', {'entities': [(0, 3, 'PER')]})]", {}, "Python"),
        ("<PER>Ada</PER> sang\n", {}, "inline"),
        ("I saw [Ada](PER) sing in the town hall\n", {}, "inline"),
        ('{"rasa_nlu_data": {"common_examples": []}}', {}, "Rasa"),
        ("[PER Ada] sang in the town hall\n", {}, "inline"),
        ("<START:person> Ada <END> sang in town\n", {}, "inline"),
        ('{"text": "https://example.com/a", "label": [{"start": 0, "end": 3, "labels": ["PER"]}]}', {}, "URL"),
        ('{"text": "Ada left Oslo", "entities": ["Ada", "Oslo"]}', {}, "neither tags nor types"),
        ('{"text": "<b>Ada</b> sang"}', {}, "no tags and no spans"),
    ],
)
def test_a_refusal_names_its_true_cause(write, content, options, name):
    with pytest.raises(UserError, match=name):
        read(write(content), **options)
