"""Stored runs keep their words, fingerprints and hold-outs under text rules 1. The digests are those of release 0.1."""

import json

import pytest
from helpers import words_of

from ner.data.corpora import read_corpus, unify_types
from ner.data.fingerprint import fingerprint
from ner.data.holdout import hold_out, identities
from ner.data.source import Source
from ner.text.compounds import with_text_rules
from ner.text.document import Relation, Span, sentence_key
from ner.text.span_limits import count_unreachable
from ner.text.splitter import split_text
from ner.text.tags import type_key

NESTED = {
    "text": "Bank of Oslo hired Ada. Bo Li left. He joined Norva Inc.",
    "entities": [[0, 12, "ORG"], [8, 12, "LOC"], [19, 26, "PER"], [24, 29, "PER"], [46, 56, "ORG"]],
    "relations": [{"head": 0, "tail": 1, "label": "in"}],
}


def read_under(text_rules, path, **options):
    return read_corpus(Source(str(path), **options), text_rules=text_rules)


@pytest.mark.parametrize(
    "options, digests, identity",
    [
        ({}, ["af6e187ba8fc88e7", "80a9998a1f8456a0"], "dd999b72629ca1d5"),
        ({"sample": 2}, ["21a9beb9d80a2767", "20e1b61bc770d3e0"], "1531626509d133b0"),
    ],
)
def test_stored_digests_still_match(write, options, digests, identity):
    documents = read_under(1, write(json.dumps(NESTED)), **options).documents
    assert [fingerprint(documents, with_relations)[:16] for with_relations in (False, True)] == digests
    assert identities(documents[0]) == [identity]


@pytest.mark.parametrize(
    "path, options, digest",
    [("litbank:test", {}, "31ae9c09008e"), ("clinical_trials/G1.xlsx", {"part": "1/2"}, "f664aa17adb6")],
)
def test_stored_fingerprints_of_real_corpora_still_match(corpora, path, options, digest):
    assert fingerprint(read_under(1, corpora / path, **options).documents).startswith(digest)


def test_a_seeded_hold_out_is_drawn_as_it_was():
    _, held = hold_out(read_under(1, "sample-relations:dev").documents, 0.2, seed=1)
    assert [document.line for document in held] == [11, 12, 23, 24, 25]


def test_sentences_keep_nested_spans_and_the_relations_between_them(write):
    (document,) = read_under(2, write(json.dumps(NESTED))).documents
    bank, oslo = Span(0, 3, "ORG"), Span(2, 3, "LOC")
    assert document.sentences[0].spans == [bank, oslo, Span(4, 6, "PER")]
    assert document.sentences[0].relations == [Relation(bank, oslo, "in")]
    assert document.sentences[1].spans == [Span(0, 1, "PER"), Span(0, 2, "PER")]
    assert count_unreachable(document) == 2  # Oslo, and the span across the sentence break


def test_a_document_moves_between_rules(write):
    path = write(json.dumps(NESTED))
    (old,), (new,) = read_under(1, path).documents, read_under(2, path).documents
    assert (words_of([old])[-1][-1], words_of([new])[-1][-2:]) == ("Inc.", ["Inc", "."])
    assert with_text_rules(new, 1) == old and with_text_rules(old, 2) == new
    assert with_text_rules(new, 2) is new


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


def test_near_equal_types_get_one_spelling_except_under_rules_1(write):
    path = drugs(write, "Drug", "Drug", "DRUG")
    corpus = read_under(2, path)
    assert corpus.type_counts() == {"Drug": 3} and corpus.oddities[0].detail == "'DRUG' is read as 'Drug'"
    assert read_under(2, path, rename={"DRUG": "Brand"}).type_counts() == {"Brand": 1, "Drug": 2}
    assert read_under(2, path, types=("DRUG",)).type_counts() == {"DRUG": 3}
    assert read_under(1, path).type_counts() == {"DRUG": 1, "Drug": 2}


def test_types_are_unified_across_corpora_and_with_a_checkpoint(write):
    train, test = read_under(2, drugs(write, "Drug", "Drug")), read_under(2, drugs(write, "drug."))
    unify_types([train, test])
    assert test.type_counts() == {"Drug": 1} and test.documents[0].sentences[0].spans == [Span(0, 1, "Drug")]
    unify_types([train, test], known=["DRUG"])
    assert (train.type_counts(), test.type_counts()) == ({"DRUG": 2}, {"DRUG": 1})
    both = read_under(1, drugs(write, "Drug", "DRUG"))
    unify_types([both], known=["Drug", "DRUG"])
    assert both.type_counts() == {"DRUG": 1, "Drug": 1}
