"""Columns of tags that are layers of nested entities, and those that only look so. The labels are model-written."""

import json

import pytest
from helpers import mentions_of, read, words_of

from ner.data.corpora import read_corpus
from ner.data.source import Source
from ner.messages import UserError

# As in LitBank: the innermost entities come first, and each row ends in a tab.
OUTWARDS = (
    "the\tO\tB-PER\tB-FAC\tO\t\nKing\tO\tI-PER\tI-FAC\tO\t\nof\tO\tI-PER\tI-FAC\tO\t\nSpain\tB-GPE\tI-PER\tI-FAC\tO\t\n"
    "'s\tO\tO\tI-FAC\tO\t\nhouse\tO\tO\tI-FAC\tO\t\n\nAda\tB-PER\tO\tO\tO\t\nsang\tO\tO\tO\tO\t\n\n"
)
# As in GermEval: a comment, and then a number, the word, the outer tag and the inner tag.
INWARDS = (
    "#\thttp://example.org/a\t[2010-07-04]\t\n"
    "1\tUni\tB-ORG\tO\n2\tBonn\tI-ORG\tB-LOC\n3\t#\tO\tO\n4\tin\tO\tO\n5\tKöln\tB-LOC\tO\n\n"
)
INWARD_MENTIONS = [("Uni Bonn", "ORG"), ("Bonn", "LOC"), ("Köln", "LOC")]


def test_layers_that_grow_outwards(write):
    corpus = read(write(OUTWARDS))
    assert mentions_of(corpus.documents) == [
        ("the King of Spain", "PER"),
        ("the King of Spain 's house", "FAC"),
        ("Spain", "GPE"),
        ("Ada", "PER"),
    ]
    assert "ambiguity" not in corpus.how and corpus.how["scheme"] == "IOB2"


def test_layers_that_grow_inwards(cli, write):
    path = write(INWARDS * 5)
    corpus = read(path)
    assert words_of(corpus.documents) == [["Uni", "Bonn", "#", "in", "Köln"]] * 5
    assert mentions_of(corpus.documents) == INWARD_MENTIONS * 5
    assert "ambiguity" not in corpus.how
    assert "columns 3,4 read as layers" in cli("inspect", path).out
    assert json.loads(cli("score", path, path, "--json").out)["micro"]["f1"] == 1


def test_thin_evidence_is_told(write):
    corpus = read(write(INWARDS))
    assert mentions_of(corpus.documents) == INWARD_MENTIONS
    assert "few entities nest" in corpus.how["ambiguity"] and "--tag-column" in corpus.how["ambiguity"]


def test_the_option_takes_one_column_or_several(write):
    path = write(INWARDS * 5)
    assert mentions_of(read(path, tag_column="4").documents) == [("Bonn", "LOC")] * 5
    table = write("word,outer,inner\nUni,B-ORG,O\nBonn,I-ORG,B-LOC\n", "table.csv")
    assert mentions_of(read(table, tag_column="2,3").documents) == INWARD_MENTIONS[:2]
    with pytest.raises(UserError, match="no column '9'"):
        read(path, tag_column="3,9")


@pytest.mark.parametrize(
    "rows",
    [
        "New B-LOC B-LOC\nYork I-LOC O\nand O O\nAda B-PER B-PER\n",  # predictions, one of them right
        "New B-LOC O\nYork I-LOC B-PER\nand O B-LOC\n",  # one stands apart
        "New B-LOC B-LOC\nYork I-LOC O\nsang O O\n",  # wrong boundaries
        "Ada B-PER B-SINGER\nsang O O\n",  # fine types
        "Ada B-PER B-SINGER\nof O O\nNew B-LOC O\nYork I-LOC B-CITY\n",
        "the B-NP O\nOslo I-NP B-LOC\nran B-VERBAL O\n",  # chunks, one of an unknown type
    ],
)
def test_other_columns_are_not_layers_unless_the_option_says_so(write, rows):
    path = write((rows + "\n") * 6)
    corpus = read_corpus(Source(str(path)), of_guesses=True)  # as gold, those that share a type are refused
    assert "layers" not in corpus.how and "--tag-column 2,3" in corpus.how["ambiguity"]
    apart = [mention for column in "23" for mention in mentions_of(read(path, tag_column=column).documents)]
    assert sorted(mentions_of(read(path, tag_column="2,3").documents)) == sorted(apart)


def test_conll_chunks_are_not_a_layer(write):
    corpus = read(write("the DT B-NP O\nOslo NNP I-NP B-LOC\nfell VBD B-VP O\n\n" * 6))
    assert mentions_of(corpus.documents) == [("Oslo", "LOC")] * 6 and "ambiguity" not in corpus.how


def test_score_keeps_gold_and_predictions_apart_even_if_they_nest(cli, write):
    both = write(INWARDS * 5)
    gold = write("Uni B-ORG\nBonn I-ORG\n# O\nin O\nKöln B-LOC\n\n" * 5, "gold.txt")
    for files in ([both], [gold, both]):
        assert json.loads(cli("score", *files, "--json").out)["micro"]["f1"] == 0


def test_a_bad_tag_in_a_later_layer_ruins_its_row(write):
    corpus = read(write(INWARDS * 5 + "1\tAda\tB-PER\t???\n"))
    assert [document.ruined is not None for document in corpus.documents] == [False] * 5 + [True]
