"""DocRED's format, the scores of facts, and the model with `relations.scope: document`."""

import json
import random
from dataclasses import replace

import pytest
import torch
from helpers import TINY_TRAINING, json_lines, losses, torchrun

import ner
from ner.relations.document.features import candidate_pairs
from ner.relations.document.model import adaptive_threshold_loss
from ner.relations.document.scores import score_facts
from ner.relations.pairs import Schema
from ner.scoring.familiarity import TrainingText
from ner.text.document import Fact, Mention, Span
from ner.text.groups import with_facts

PEOPLE = ["Ada King", "Bo Lund", "Cy Moss", "Di Park", "Ed Shaw", "Fay West"]
PLACES = ["Oslo", "Rome", "Lima", "Bern", "Cork"]


def record(name, born, died):
    """An article whose first fact has no sentence that names both ends."""
    first, last = name.split()
    sents = [
        [first, last, "was", "a", "poet", "."],
        ["She", "was", "born", "in", born, "."],
        [last, "died", "in", died, "."],
    ]

    def mention(sentence, start, end, label):
        return {"name": " ".join(sents[sentence][start:end]), "sent_id": sentence, "pos": [start, end], "type": label}

    entities = [
        [mention(0, 0, 2, "PER"), mention(2, 0, 1, "PER")],
        [mention(1, 4, 5, "LOC")],
        [mention(2, 3, 4, "LOC")],
    ]
    labels = [{"h": 0, "t": 1, "r": "P19", "evidence": []}, {"h": 0, "t": 2, "r": "P20", "evidence": [2]}]
    return {"title": name, "sents": sents, "vertexSet": entities, "labels": labels}


@pytest.fixture(scope="module")
def articles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("articles")
    rng = random.Random(0)
    (folder / "rel_info.json").write_text('{"P19": "place of birth"}')
    for split, count in (("train", 40), ("dev", 8), ("test", 8)):
        records = [record(rng.choice(PEOPLE), *rng.sample(PLACES, 2)) for _ in range(count)]
        (folder / f"{split}.json").write_text(json.dumps(records))
    return folder


def config(encoder, data, steps=150, **relations):
    train = TINY_TRAINING | {"steps": steps, "eval_every": steps, "head_lr": 3e-3}
    settings = {"task": "relations", "encoder": {"name": str(encoder), "dropout": 0}, "train": train}
    return settings | {"data": {"train": str(data)}, "relations": {"scope": "document"} | relations}


@pytest.fixture(scope="module")
def run(checkpoint, articles, tmp_path_factory):
    out = tmp_path_factory.mktemp("facts") / "run"
    ner.train(config(checkpoint(), articles), out)
    return out


def test_docred_is_read_with_its_groups_facts_and_names(articles, write):
    document = ner.read(articles / "dev.json")[0]
    assert document.groups[0] == (Mention(0, Span(0, 2, "PER")), Mention(2, Span(0, 1, "PER")))
    assert document.facts == [(0, 1, "place of birth"), (0, 2, "P20")] and len(document.all_relations) == 1
    places = ner.read(articles / "dev.json", rename={"LOC": "GPE", "PER": None})[0]
    assert [[mention.span.label for mention in group] for group in places.groups] == [
        ["GPE"]
    ] * 2 and places.facts == []

    for damage in (
        {"labels": [{"h": 0, "t": 3, "r": "P1"}]},
        {"vertexSet": [[{"sent_id": 9, "pos": [0, 1], "type": "A"}]]},
    ):
        good = record("Ada King", "Oslo", "Rome")
        path = write(json.dumps([good, good | damage]), "two.json")
        assert [item.ruined is None for item in ner.read(path)] == [True, False]
        assert len(ner.read(path, skip_bad_rows=True)) == 1


def test_clusters_and_relations_become_groups_and_facts(write):
    abstract = {
        "sentences": [["Parsers", "help"], ["They", "use", "rules"]],
        "ner": [[[0, 0, "Method"]], [[2, 2, "Generic"], [4, 4, "Term"]]],
        "relations": [[], [[4, 4, 2, 2, "USED-FOR"]]],
        "clusters": [[[0, 0], [2, 2]]],
    }
    document = with_facts(ner.read(write(json.dumps(abstract), "one.json"))[0])
    assert list(map(len, document.groups)) == [2, 1] and document.facts == [(1, 0, "USED-FOR")]
    write("Ada sang. Then came Oslo.", "brat/a.txt")
    annotations = write("T1\tPER 0 3\tAda\nT2\tLOC 20 24\tOslo\nR1\tsaw Arg1:T1 Arg2:T2\n", "brat/a.ann")
    assert with_facts(ner.read(annotations.parent)[0]).facts == [(0, 1, "saw")]


def test_each_score_of_facts_counts_what_it_says(write):
    gold, seen = ner.read([record("Ada King", "Oslo", "Rome"), record("Ada King", "Oslo", "Lima")])
    apart = replace(gold, groups=[gold.groups[0][:1], *gold.groups[1:], gold.groups[0][1:]])
    given = replace(gold, facts=[Fact(0, 1, "P19"), Fact(2, 0, "P20"), Fact(1, 2, "P20")])
    report = score_facts([gold], [apart], [given], TrainingText.of([seen]), symmetric=["P20"])

    def counts(scores):
        return [scores["micro"][key] for key in ("correct", "predicted", "gold")]

    assert counts(report) == [0, 2, 2] and counts(report["groups"]) == [2, 4, 3]
    scores = report["gold_entities"]
    assert counts(scores) == [2, 3, 2] and counts(scores["unseen"]) == [1, 2, 1]
    assert counts(scores["within_sentences"]) == [1, 1, 1] and counts(scores["across_sentences"]) == [1, 2, 1]


def test_the_loss_ranks_true_labels_above_the_threshold():
    margins = torch.tensor([[2.0, -1.0, 0.5]])
    expected = -margins[0, 0].sigmoid().log() + (1 + margins[0, 1:].exp().sum()).log()
    torch.testing.assert_close(adaptive_threshold_loss(margins, torch.tensor([[True, False, False]])), expected)


def test_the_pairs_of_a_long_article_grow_with_its_length_alone():
    groups = [(Mention(sentence, Span(0, 1, "A")),) for sentence in range(1000)]
    pairs = list(candidate_pairs(groups, Schema([("A", "r", "A")], [], max_distance=2)))
    assert len(set(pairs)) == len(pairs) == 2 * (999 + 998) and max(abs(a - b) for a, b in pairs) == 2


def test_so_do_those_of_a_text_without_sentence_ends():
    def count_pairs(words):
        groups = [(Mention(0, Span(word, word + 1, "A")),) for word in range(0, words, 5)]
        return sum(1 for _ in candidate_pairs(groups, Schema([("A", "r", "A")], [], max_distance=2)))

    assert count_pairs(100) == 20 * 19
    assert count_pairs(10_000) < 10 * count_pairs(1_000)


def test_facts_across_sentences_are_learnt_scored_and_drawn(run, articles, cli, write, tmp_path):
    report = json.loads((run / "results.json").read_text())["test"][articles.name]
    facts = report["facts"]
    assert (
        min(scores["micro"]["f1"] for scores in (facts, facts["groups"], facts["gold_entities"]["across_sentences"]))
        > 0.9
    )
    scored = cli("evaluate", "--ckpt", run, "--json", "--precision", "fp32", "--report", tmp_path / "page.html")
    assert json.loads(scored.out) == report
    assert "given gold entities" in cli("evaluate", "--ckpt", run).out

    text = "Ada King was a poet. She was born in Oslo. King died in Rome."
    found = ner.load(run).predict(text)
    assert found["groups"] == [[0, 2], [1], [3]]
    assert [(fact["head"], fact["tail"], fact["label"]) for fact in found["facts"]] == [
        (0, 1, "place of birth"),
        (0, 2, "P20"),
    ]
    assert "→ place of birth → Oslo" in cli("predict", "--ckpt", run, write(text), "--to", "text").out
    assert ner.load(run).predict(["", "and so"], min_confidence=1)[1]["facts"] == []
    assert json_lines(cli("predict", "--ckpt", run, write(text), "--drop", "LOC").out)[0]["groups"] == [[0, 1]]

    graph = ner.load(run).graph({"a": text, "b": text.replace("Rome", "Lima")})
    assert [(node["name"], len(node["mentions"])) for node in graph["nodes"]][:2] == [("Ada King", 4), ("Oslo", 2)]
    assert {(edge["label"], edge["property"]) for edge in graph["edges"]} == {("place of birth", "P19"), ("P20", "P20")}
    assert "She was born in Oslo." in [each["sentence"] for each in graph["edges"][0]["evidence"]]
    assert len(ner.load(run).predict(" ".join([text] * 200))["entities"]) > 400


def test_a_model_confined_to_sentences_counts_what_it_cannot_reach(checkpoint, articles, tmp_path):
    results = ner.train(config(checkpoint(), articles, steps=2, sentences_apart=0), tmp_path)
    facts = results["test"][articles.name]["facts"]
    assert facts["unreachable"] == 8 and facts["gold_entities"]["across_sentences"]["micro"]["predicted"] == 0


def test_prediction_counts_the_pairs_that_are_too_far_apart(run, capsys):
    extractor = ner.load(run)
    text = "Ada King was a poet. She was born in Oslo. King died in Rome."
    extractor.predict(text)
    assert "left out" not in capsys.readouterr().err
    extractor.schema.max_distance = 0
    extractor.graph([text, text])
    assert "left out 4 pairs of entities that are more than 0 sentences apart" in capsys.readouterr().err


def test_two_ranks_train_on_articles_with_and_without_entities(checkpoint, write, tmp_path):
    empty = {"sents": [["Nothing", "here"]], "vertexSet": [], "labels": []}
    data = write(json.dumps([empty, empty, *(record(name, "Oslo", "Rome") for name in PEOPLE[:3])]), "few.json")
    settings = config(checkpoint(), data, steps=4)
    settings["train"] |= {"batch_size": 2}
    torchrun(write(json.dumps(settings), "config.yaml"), tmp_path / "run")
    assert len(losses(tmp_path / "run")) == 4


def test_redocred_reads_to_its_counts(corpora, cli):
    summary = json.loads(cli("inspect", corpora / "redocred/dev_revised.json", "--json").out)
    counts = [summary[key] for key in ("documents", "words", "groups", "entities", "facts")]
    assert counts == [500, 101_970, 9684, 13_189, 17_284] and "place of birth" in summary["relation_types"]
