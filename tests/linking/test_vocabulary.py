"""Reading vocabularies, and their index."""

import gzip
import random

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from ner.data.source import Corpus, Source
from ner.linking import index as indexing
from ner.linking.index import Index, index_of
from ner.linking.names import name_key
from ner.linking.vocabulary import Entry, Vocabulary
from ner.messages import UserError

ENTRIES = [Entry(["D:1", "O:7"], ["Gout", "Podagra", "Gout, Ménière's"]), Entry(["D:2"], ["Cold"])]
OBO = """format-version: 1.2

[Term]
id: D:1 ! the first
name: Gout {source="x"}
alt_id: O:7
synonym: "Podagra" EXACT []
synonym: "Pain" BROAD []
synonym: "Gout\\, Ménière's" RELATED [a:b]
is_a: D:2 ! Cold

[Term]
id: D:3
name: Vapours
is_obsolete: true

[Typedef]
id: part_of
name: part of

[Term]
id: D:2
name: Cold
"""
FILES = {
    "tabs": "id\talt_ids\tname\tsynonyms\nD:1\tO:7\tGout\tPodagra|Gout, Ménière&apos;s\nD:2\t\tCold\n",
    "commas": 'Preferred Name,Concept ID,Other IDs,Aliases\nGout,D:1,O:7,"Podagra; Gout, Ménière\'s"\n\nCold,D:2,,\n',
    "a title": "Our diseases;;\n;;\nID;Name;Alt ID\nD:1;Gout;O:7\nD:2;Cold;\nD:1;Podagra;\nD:1;Gout, Ménière's;\n",
    "ctd": "# Fields:\n# DiseaseName\tDiseaseID\tAltDiseaseIDs\tParentIDs\tSynonyms\n#\n"
    "Gout\tD:1\tO:7\tD:2\tPodagra|Gout, Ménière's\nCold\tD:2\t\t\t\n",
    "obo": OBO,
}
SAVED_AS = [
    str.encode,
    lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    lambda text: gzip.compress(text.encode("utf-8-sig")),
]


def index_at(path):
    return index_of(path, Corpus(Source(str(path)), "", str(path)))


@pytest.mark.parametrize("name", FILES)
def test_each_layout_gives_the_same_concepts(write, name):
    for save in SAVED_AS:
        assert index_at(write(save(FILES[name]))).vocabulary.entries == ENTRIES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "a table with a header"),
        ("D:1\tGout\n", "a table with a header"),
        ("id,name\n", "found no concepts"),
        ("id,name\nD:1,Gout\n,Cold\n", "line 3: a concept needs one id"),
        ("id,name\nD:1,\n", "line 2: 'D:1' has no name"),
        ("id,name\nD:1,Gout, acute\n", "line 2: expected 2 columns"),
        ("[Term]\nid: D:1\nGout\n", "line 3: expected a tag"),
    ],
)
def test_a_mistake_is_named_with_its_line(write, content, message):
    with pytest.raises(UserError, match=message):
        index_at(write(content))


def test_an_id_is_found_without_its_prefix_but_never_under_another():
    vocabulary = Vocabulary([Entry(ids, ["x"]) for ids in (["MESH:D1", "OMIM:5"], ["77"], ["A:9"], ["B:9"])])
    found = [vocabulary.find(one) for one in ("D1", "mesh:D1", "5", "OMIM:77", "DOID:5", "9", "B:9")]
    assert found == [0, 0, 0, 1, None, None, 3]


def test_similarities_are_those_of_scikit_learn(monkeypatch):
    monkeypatch.setattr(indexing, "NAMES_AT_ONCE", 7)
    generator = random.Random(0)
    names = [" ".join("".join(generator.choices("bcdé中", k=k)) for k in (1, 3, 6)) for _ in range(30)]
    index = Index.build(Vocabulary([Entry([name], [name]) for name in names]))
    keys = list(map(name_key, names))
    vectors = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3)).fit_transform(keys)
    found = np.zeros((30, 30))
    for row, hits in zip(found, index.search(index.vectors(keys), ""), strict=True):
        row[list(hits)] = [hit.similarity for hit in hits.values()]
    assert found == pytest.approx((vectors @ vectors.T).toarray(), abs=1e-4)


def test_a_large_index_is_built_once_and_again_if_it_is_stale_or_damaged(write, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(indexing, "FEWEST_CACHED", 0)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def is_built(content):
        assert index_at(write(content)).vocabulary.entries == ENTRIES
        return "indexing" in capsys.readouterr().err

    assert is_built(OBO)
    assert not is_built(OBO)
    (cached,) = (tmp_path / "cache/ner-lab").iterdir()
    cached.write_bytes(cached.read_bytes()[:-100])
    assert is_built(OBO)
    assert is_built(FILES["tabs"])
    monkeypatch.setenv("XDG_CACHE_HOME", str(cached))  # a file, in which nothing can be written
    assert is_built(OBO)
