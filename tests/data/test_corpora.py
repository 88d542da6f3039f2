"""Real corpora read to their published counts; sampling and splitting."""

import json

import pytest
from helpers import json_lines, read, words_of

from ner.data.holdout import hold_out, mark_groups
from ner.data.summary import summarise

# pattern: (names, sentences, words, entities)
SPLITS = ("train", "dev", "test")
COUNTS = {
    "conll2003/{}.txt": (SPLITS, (14041, 3250, 3453), (203621, 51362, 46435), (23499, 5942, 5648)),
    "afrikaans/{}.txt": (("full",), (8961,), (229818,), (13947,)),
    "ncbi_disease/{}.tsv": (SPLITS, (5432, 923, 940), (136086, 23969, 24497), (5145, 787, 960)),
    "wikiann_en/{}.tsv": (SPLITS, (20000, 10000, 10000), (160394, 80536, 80326), (27931, 14146, 13958)),
    "conll2002/es/{}.txt": (SPLITS, (8323, 1915, 1517), (264715, 52923, 51533), (18798, 4352, 3559)),
    "conll2002/nl/{}.txt": (SPLITS, (15806, 2895, 5195), (202644, 37687, 68875), (13344, 2616, 3941)),
    "conll04/conll04.json:{}": (SPLITS, (922, 231, 288), (26525, 6993, 8336), (3377, 893, 1079)),
    "scierc/{}.json": (SPLITS, (1861, 275, 551), (45412, 6521, 13401), (5598, 811, 1685)),
    "wnut17/{}.conll": (SPLITS, (3394, 1009, 1287), (62730, 15733, 23394), (1975, 836, 1079)),
    "bc5cdr/{}.tsv": (SPLITS, (4560, 4581, 4797), (118170, 117453, 124750), (9385, 9593, 9809)),
    "masakhaner/{}/test.txt": (("swa", "yor", "amh"), (604, 645, 500), (15409, 19896, 7449), (1179, 1133, 558)),
    "resume_zh/{}.bmes": (SPLITS, (3821, 463, 477), (124099, 13890, 15100), (13440, 1497, 1630)),
}
FURTHER = {
    "conll2003/{}.txt": {"documents": (946, 216, 231)},
    "conll2002/nl/{}.txt": {"documents": (287, 74, 119)},
    "conll04/conll04.json:{}": {"relations": (1283, 343, 422)},
    "scierc/{}.json": {"documents": (350, 50, 100), "relations": (3219, 455, 974)},
    "afrikaans/{}.txt": {"types": ({"LOC": 1818, "MISC": 6533, "ORG": 3557, "PERS": 2039},)},
}


@pytest.mark.parametrize("pattern", COUNTS)
def test_corpora_read_with_no_options(corpora, pattern):
    names, *counts = COUNTS[pattern]
    expected = dict(zip(("sentences", "words", "entities"), counts, strict=True)) | FURTHER.get(pattern, {})
    summaries = [summarise(read(corpora / pattern.format(name))) for name in names]
    assert {key: tuple(summary[key] for summary in summaries) for key in expected} == expected


def test_pubtator_abstracts(corpora):
    summary = summarise(read(corpora / "ncbi_disease/NCBItestset_corpus.txt"))
    assert (summary["documents"], summary["ruined_rows"], summary["unreachable"]) == (100, 0, 0)
    assert summary["types"] == {"CompositeMention": 20, "DiseaseClass": 121, "Modifier": 264, "SpecificDisease": 555}


@pytest.mark.parametrize(
    "name, rows, words, spans, ruined",
    [
        ("G1", 7356, 102915, 14289, ["1688", "1689", "4403"]),
        ("G2", 6455, 89273, 13162, ["3336", "3472", "4061"]),
        ("G3", 6277, 89013, 13073, []),
    ],
)
def test_clinical_sheets(corpora, name, rows, words, spans, ruined):
    corpus = read(corpora / f"clinical_trials/{name}.xlsx", group="ID")
    documents = corpus.documents
    assert (len(documents), sum(len(each.text.split()) for each in documents), sum(corpus.type_counts().values())) == (
        rows,
        words,
        spans,
    )
    assert [each.fields["column 1"] for each in documents if each.ruined] == ruined
    mark_groups(corpus)
    kept, held = hold_out(documents, 0.2, seed=0)
    assert len(held) / rows == pytest.approx(0.2, abs=0.01)
    for key in (lambda each: each.text, lambda each: each.fields["ID"]):
        assert set(map(key, kept)).isdisjoint(map(key, held))


def test_well_known_names_are_found_under_ner_data(corpora, cli):
    assert json.loads(cli("inspect", "conll2002:dev", "--language", "es", "--json").out)["entities"] == 4352
    assert "several languages" in cli("inspect", "wikiann", status=2).err


def test_holding_out_keeps_groups_and_repeats_together_and_the_largest_in_train(write):
    rows = [("big" if number < 40 else f"g{number // 2}", f"Ada number {number}") for number in range(100)]
    rows += [(f"copy{number}", f"ADA number {number}") for number in range(90, 100)]
    corpus = read(
        write("trial,text,tags\n" + "".join(f"{group},{text},0:3:PER\n" for group, text in rows)), group="trial"
    )
    mark_groups(corpus)
    outcomes = set()
    for seed in range(10):
        kept, held = hold_out(corpus.documents, 0.4, seed)
        assert len(kept) + len(held) == 110 and abs(len(held) - 44) <= 2
        for key in (lambda each: each.text.lower(), lambda each: each.fields["trial"]):
            assert set(map(key, kept)).isdisjoint(map(key, held))
        assert all(each.fields["trial"] != "big" for each in held)
        outcomes.add(tuple(each.line for each in held))
    assert len(outcomes) > 5


def test_a_sample_is_seeded_and_keeps_character_spans_right(write):
    text = " ".join(f"Then Ada{number} sang." for number in range(10, 40))
    path = write(json.dumps({"text": text, "label": [[17 * at + 5, 17 * at + 10, "PER"] for at in range(30)]}))
    first, again, other = (read(path, sample=5, seed=seed).documents for seed in (0, 0, 1))
    assert len(first) == 5 and words_of(first) == words_of(again) != words_of(other)
    assert all([each.text[a:b] for a, b, _ in each.entities] == [each.sentences[0].words[1]] for each in first)


def test_join_keeps_every_sentence_in_order_and_never_crosses_a_file(write, tmp_path):
    for name, count in (("a.txt", 5), ("b.txt", 3)):
        write("".join(f"{name}{number} B-PER\nsang O\n\n" for number in range(count)), name)
    alone, joined = read(tmp_path).documents, read(tmp_path, join=2).documents
    assert [len(document.sentences) for document in joined] == [2, 2, 1, 2, 1]
    assert [item for each in joined for item in each.sentences] == [each.sentences[0] for each in alone]


@pytest.mark.parametrize(
    ("content", "size"),
    [
        ("Ada B-PER\n", 0),
        ("-DOCSTART- O\n\nAda B-PER\n\nBo B-PER\n", 2),
        ('{"text": "Ada sang", "label": [[0, 3, "PER"]]}', 2),
        ('{"id": 7, "tokens": ["Ada"], "ner_tags": ["B-PER"]}', 2),
    ],
)
def test_join_refuses_data_of_which_it_would_lose_something(write, content, size):
    with pytest.raises(ValueError, match="join (is for|should be)"):
        read(write(content), join=size)


def test_inspect(cli, write, checkpoint):
    first, second = write("Ada B-PER\nsang O\n\nin O\nOsl☃ I-LOC\n", "a.txt"), write("Ada B-PER\nsang O\n", "b.txt")
    summary = json_lines(cli("inspect", first, second, "--json", "--encoder", checkpoint()).out)[0]
    assert [summary[key] for key in ("documents", "sentences", "words", "entities")] == [2, 2, 4, 2]
    assert summary["shared"] == {str(second): 1} and 0 < summary["subwords"]["unknown_rate"] < 0.5
    printed = cli("inspect", first, "--encoder", checkpoint()).out
    assert all(part in printed for part in ("IOB2", "utf-8", "words in 1, tags in 2", "a.txt, line 5: I-LOC", "[UNK]"))
