"""Term lists, and learning from one."""

import pytest

import ner
from ner.data.corpora import SAMPLE
from ner.data.source import Corpus, Source
from ner.data.terms import read_terms
from ner.text.document import Document, Sentence

TRAIN = str(SAMPLE / "train.txt")


def terms_in(path):
    corpus = Corpus(Source(str(path)), "terms", str(path))
    return read_terms(path, corpus), corpus


def matches(terms, words):
    return terms.label([Document([Sentence(words)])])[0].sentences[0].spans


@pytest.mark.parametrize(
    "content",
    [
        "renal failure,Disease\nacute renal failure,Disease\nNO,Drug\n5-FU,Drug\n北京,Place\n",
        "\ufeffTerms\r\nid;Type;Term\r\n1;Disease;renal failure\r\n2;Disease;acute renal failure\r\n\r\n3;Drug;NO\r\n"
        "4;Drug;5-FU\r\n5;Place;北京",
        "term\tlabel\nrenal failure\tDisease\nacute renal failure\tDisease\nNO\tDrug\n5-FU\tDRUG\n"
        "北京\tPlace\nNO\tDrug".encode("utf-16"),
        '{"label": "Disease", "pattern": [{"LOWER": "acute"}, {"lower": "renal"}, {"LOWER": "failure"}]}\n'
        '{"label": "Drug", "pattern": "NO"}\n{"label": "Drug", "pattern": [{"ORTH": "5-FU"}]}\n'
        '{"label": "Place", "pattern": "北京"}\n',
    ],
)
def test_a_term_list_matches_the_longest_whole_words(write, content):
    terms, _ = terms_in(write(content))
    text = "Acute renal failure , no NO , 5 - FU or 5-FU but NOT 5-FUs 北 京"
    expected = [(0, 3, "Disease"), (5, 6, "Drug"), (7, 10, "Drug"), (11, 12, "Drug"), (15, 17, "Place")]
    assert matches(terms, text.split()) == expected


@pytest.mark.parametrize(
    "content",
    [
        "disease,entity_type\nflu,Disease\nblood type,Test\n",
        "My list\nKrankheit;Label\nflu;Disease\nblood type;Test\n",
        "term,kind\nflu,Disease\nblood type,Test\n",
        "Disease name,Semantic Type\nflu,Disease\nblood type,Test\n",
        "label,disease\nDisease,flu\nTest,blood type\n",
        "blood type,Test\nflu,Disease\n",
    ],
)
def test_one_usual_title_shows_a_header(write, content):
    terms, _ = terms_in(write(content))
    assert terms.types == {"Disease", "Test"}
    assert matches(terms, ["disease", "flu", "blood", "type"]) == [(1, 2, "Disease"), (2, 4, "Test")]


def test_what_a_term_list_leaves_open_is_named(write):
    terms, corpus = terms_in(write("cold,Disease\ncold,Weather\n"))
    assert matches(terms, ["cold"]) == [] and corpus.oddities[0].place.endswith("line 2")
    for content, message in [
        ("aspirin\n", "line 1: expected a term and its type"),
        ("a,Drug\n1,2-diol,Drug\n", "line 2: expected 2 columns"),
        ("Drug,a\nDrug,b\nDrug,c\n", "types seem to come before"),
        ('{"label": "A", "pattern": [{"LEMMA": "be"}]}', "line 1: cannot match the token"),
        ("", "found no terms"),
    ]:
        with pytest.raises(ValueError, match=message):
            terms_in(write(content))


def test_a_tagger_learns_from_terms_alone_or_beside_gold(one_file_config, write, tmp_path):
    gold = ner.read(TRAIN)
    rows = [(" ".join(s.words[a:b]), label) for d in gold for s in d.sentences for a, b, label in s.spans]
    terms = write("".join(f"{name}\t{label}\n" for name, label in rows if label == "PER"), "terms.tsv")
    teacher = {"terms": str(terms), "unlabelled": TRAIN}
    alone = one_file_config(teacher=teacher, train={"steps": 350, "batch_size": 16}) | {"data": {"test": "sample"}}
    alone["encoder"]["dropout"] = 0
    results = ner.train(alone, tmp_path / "alone")
    assert results["dev"] is None and results["matching"]["sample"]["micro"]["gold"] > 0
    assert ner.evaluate(tmp_path / "alone", TRAIN, types=["PER"])["micro"]["f1"] > 0.6

    mixed = one_file_config(teacher=teacher, data={"train": {"path": "sample:dev", "types": ["LOC"]}})
    ner.train(mixed, tmp_path / "mixed")
    assert ner.load(tmp_path / "mixed").types == ["LOC", "PER"]
    terms.write_text(f"{rows[0][0]}\tPER\n")
    with pytest.raises(ValueError, match="unlabelled data has changed"):
        ner.train(mixed, tmp_path / "mixed", resume=True)


def test_a_title_above_types_in_capitals_shows_a_header(write):
    terms, _ = terms_in(write("Krankheit;Typ\nGrippe;DISEASE\nGicht;DISEASE\n"))
    assert terms.types == {"DISEASE"}
