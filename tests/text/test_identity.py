"""When two sentences or two types count as the same, and what a sentence keeps of its document's spans."""

import json

from helpers import read

from ner.data.corpora import unify_types
from ner.data.holdout import identities
from ner.text.document import Relation, Span, sentence_key
from ner.text.span_limits import count_unreachable
from ner.text.splitter import split_text
from ner.text.tags import type_key

NESTED = {
    "text": "Bank of Oslo hired Ada. Bo Li left. He joined Norva Inc.",
    "entities": [[0, 12, "ORG"], [8, 12, "LOC"], [19, 26, "PER"], [24, 29, "PER"], [46, 56, "ORG"]],
    "relations": [{"head": 0, "tail": 1, "label": "in"}],
}


def test_sentences_keep_nested_spans_and_the_relations_between_them(write):
    (document,) = read(write(json.dumps(NESTED))).documents
    bank, oslo = Span(0, 3, "ORG"), Span(2, 3, "LOC")
    assert document.sentences[0].spans == [bank, oslo, Span(4, 6, "PER")]
    assert document.sentences[0].relations == [Relation(bank, oslo, "in")]
    assert document.sentences[1].spans == [Span(0, 1, "PER"), Span(0, 2, "PER")]
    assert count_unreachable(document) == 2  # Oslo, and the span across the sentence break


def test_the_same_sentence_may_differ_in_case_and_spacing():
    assert sentence_key(["Jean-Paul", "sang"]) == sentence_key(["JEAN", "-", "paul sang"]) != sentence_key(["Jean"])
    assert identities(split_text("Dr. Li sang")) == identities(split_text("DR . LI SANG"))


def test_near_equal_type_names_share_a_key():
    assert len({type_key(name) for name in ("PER", "per", "PER.", " Per", "ＰＥＲ", "PER\u200b")}) == 1
    assert type_key("Médicament") == type_key("Me\u0301dicament") and type_key("cell line") == type_key("Cell_Line")
    assert len({type_key(name) for name in ("C", "C++", "C#", "A+", "A-", "PERS", "PER")}) == 7


def drugs(write, *labels):
    return write(
        "\n".join(json.dumps({"text": "Ada", "label": [[0, 3, label]]}) for label in labels), f"{labels[0]}.json"
    )


def test_near_equal_types_get_one_spelling(write):
    path = drugs(write, "Drug", "Drug", "DRUG")
    corpus = read(path)
    assert corpus.type_counts() == {"Drug": 3} and corpus.oddities[0].detail == "'DRUG' is read as 'Drug'"
    assert read(path, rename={"DRUG": "Brand"}).type_counts() == {"Brand": 1, "Drug": 2}
    assert read(path, types=("DRUG",)).type_counts() == {"DRUG": 3}


def test_types_are_unified_across_corpora_and_with_a_checkpoint(write):
    train, test = read(drugs(write, "Drug", "Drug")), read(drugs(write, "drug."))
    unify_types([train, test])
    assert test.type_counts() == {"Drug": 1} and test.documents[0].sentences[0].spans == [Span(0, 1, "Drug")]
    unify_types([train, test], known=["DRUG"])
    assert (train.type_counts(), test.type_counts()) == ({"DRUG": 2}, {"DRUG": 1})
    unify_types([train], known=["Drug", "DRUG"])
    assert train.type_counts() == {"DRUG": 2}
