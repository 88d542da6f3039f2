"""Reading, proposing, classifying and scoring relations."""

import json
from itertools import product

import numpy as np
import pytest
import torch
from helpers import TINY_TRAINING, json_lines, read, torchrun

import ner
from ner.messages import UserError
from ner.relations.model import range_maxima
from ner.relations.pairs import Pairs, Schema, collate_pairs
from ner.text.document import Document, Relation, Sentence, Span

TEXT = "Ada left Oslo. Bob sang."
ADA, OSLO, BOB = Span(0, 3, "PER"), Span(9, 13, "LOC"), Span(15, 18, "PER")
MARKS = [
    {"id": 7 + at, "start": start, "end": end, "label": label} for at, (start, end, label) in enumerate((OSLO, ADA))
]
STUDIO = [
    {"id": mark["id"], "value": {"start": mark["start"], "end": mark["end"], "labels": [mark["label"]]}}
    for mark in MARKS
]


@pytest.mark.parametrize(
    "record",
    [
        {"text": TEXT, "entities": MARKS, "relations": [{"head": 1, "tail": 0, "label": "left"}]},
        {"text": TEXT, "entities": MARKS, "relations": [{"id": 0, "from_id": 8, "to_id": 7, "type": "left"}]},
        {
            "text": TEXT,
            "spans": MARKS,
            "relations": [{"head": 0, "child": 2, "head_span": MARKS[1], "child_span": MARKS[0], "label": "left"}],
        },
        {
            "data": {"text": TEXT},
            "annotations": [
                {
                    "result": [
                        *STUDIO,
                        {"type": "relation", "from_id": 7, "to_id": 8, "direction": "left", "labels": ["left"]},
                    ]
                }
            ],
        },
        "R1\tleft Arg1:T2 Arg2:T1\nT1\tLOC 9 13\tOslo\nT2\tPER 0 3\tAda\n",
    ],
    ids=["ours", "doccano", "prodigy", "label studio", "brat"],
)
def test_relations_between_character_spans_are_read(write, record):
    write(TEXT, "a.txt")
    corpus = read(write(record, "a.ann") if isinstance(record, str) else write(json.dumps(record)))
    (document,) = corpus.documents
    assert document.relations == [Relation(ADA, OSLO, "left")] and not corpus.oddities
    assert document.sentences[0].relations == [Relation(Span(0, 1, "PER"), Span(2, 3, "LOC"), "left")]


def test_a_broken_relation_is_reported_and_its_entities_are_kept(write):
    broken = [{"head": 0, "tail": 9, "label": "x"}, {"from_id": 7, "to_id": 8}, "x", 4]
    corpus = read(write(json.dumps({"text": TEXT, "entities": MARKS, "relations": broken})))
    assert len(corpus.oddities) == 4 and corpus.documents[0].entities == [ADA, OSLO]


def record(spans, *relations):
    entities = [span._asdict() for span in spans]
    return {
        "text": TEXT,
        "entities": entities,
        "relations": [{"head": a, "tail": b, "label": name} for a, b, name in relations],
    }


@pytest.mark.parametrize(
    "spans, relation, symmetric, strict, boundaries",
    [
        ([ADA, OSLO], (0, 1, "left"), [], 1, 1),
        ([ADA, OSLO], (1, 0, "left"), [], 0, 0),
        ([ADA, OSLO], (1, 0, "left"), ["left"], 1, 1),
        ([ADA, OSLO], (0, 1, "saw"), [], 0, 0),
        ([ADA, Span(9, 13, "ORG")], (0, 1, "left"), [], 0, 1),
        ([ADA, Span(4, 13, "LOC")], (0, 1, "left"), [], 0, 0),
    ],
)
def test_strict_means_spans_types_direction_and_label(spans, relation, symmetric, strict, boundaries):
    gold = record([ADA, OSLO, BOB], (0, 1, "left"), (2, 0, "knows"))  # the second crosses a sentence break
    scores = ner.score([gold], [record(spans, relation)], symmetric=symmetric)["relations"]
    assert [scores["micro"][key] for key in ("correct", "predicted", "gold")] == [strict, 1, 2]
    assert scores["boundaries_only"]["micro"]["correct"] == boundaries


def test_relations_are_scored_only_if_they_were_looked_for():
    gold = record([ADA, OSLO], (0, 1, "left"))
    assert ner.score([gold], [record([ADA])])["relations"]["micro"]["recall"] == 0
    assert "relations" not in ner.score([gold], [{"text": TEXT, "entities": []}])
    respaced = record([Span(1, 4, "PER"), Span(10, 14, "LOC")], (0, 1, "left")) | {"text": " " + TEXT}
    assert ner.score([gold], [respaced])["relations"]["micro"]["f1"] == 1


def test_range_maxima_equal_plain_ones():
    generator, words = np.random.default_rng(0), torch.randn(60, 4)
    parts = [Pairs(np.sort(generator.integers(31, size=(50, 3, 2))), *[np.zeros((50, 1))] * 3) for _ in range(2)]
    batch = collate_pairs(parts, [0, 30], 60, torch.device("cpu"))
    ranges = np.concatenate([parts[0].ranges, parts[1].ranges + 30]).reshape(-1, 2)
    expected = torch.stack([words[a:b].amax(0) if a < b else torch.zeros(4) for a, b in ranges])
    assert torch.equal(range_maxima(words, batch.rows, batch.levels).flatten(0, 1), expected)


def test_only_seen_combinations_within_reach_are_proposed():
    schema = Schema([("PER", "in", "LOC"), ("PER", "with", "ORG")], ["with"], max_distance=2)
    spans = [Span(0, 1, "PER"), Span(1, 2, "ORG"), Span(3, 4, "LOC"), Span(4, 5, "LOC")]
    assert list(schema.candidates(spans)) == [(0, 1), (1, 0), (0, 2)]
    relations = [Relation(spans[0], spans[1], "with"), Relation(spans[0], spans[3], "in")]
    pairs = schema.training_pairs(Sentence(["w"] * 5, spans, relations=relations), negatives=9, seed=0)
    assert pairs.targets.tolist() == [[0, 1], [0, 1], [0, 0]] and pairs.allowed.tolist() == [[0, 1], [0, 1], [1, 0]]


def test_a_run_learns_and_every_way_of_scoring_it_agrees(linked, cli, tmp_path):
    results = json.loads((linked / "results.json").read_text())
    assert results["dev"]["relations"]["micro"]["f1"] > 0.8
    assert ner.load(linked).threshold == results["dev"]["relations"]["threshold"]
    data = "sample-relations:train"
    evaluated = json.loads(cli("evaluate", "--ckpt", linked, "--data", data, "--json").out)["relations"]
    assert evaluated["micro"] == results["dev"]["relations"]["micro"]
    assert evaluated["gold_entities"]["micro"]["f1"] > 0.8 and evaluated["unreachable"] == 0
    for style, out in (("json", tmp_path / "found.jsonl"), ("brat", tmp_path / "brat")):
        cli("predict", "--ckpt", linked, data, "--to", style, "--out", out)
        assert json.loads(cli("score", data, out, "--json").out)["relations"]["micro"] == evaluated["micro"]
    stored = json.loads(cli("score", linked / "predictions/sample-relations.jsonl", "--json").out)
    assert stored["relations"]["micro"] == results["test"]["sample-relations"]["relations"]["micro"]
    assert [each["of"] for each in json_lines(cli("compare", linked, linked, "--json").out)] == [
        "entities",
        "relations",
    ]


def test_a_tagger_does_not_pass_gold_relations_off_as_its_own(trained, cli, write, tmp_path):
    gold = write(json.dumps(record([ADA, OSLO], (0, 1, "left"))))
    cli("predict", "--ckpt", trained, gold, "--out", tmp_path / "found.jsonl")
    printed = cli("score", gold, tmp_path / "found.jsonl", "--json")
    assert "relations" not in json.loads(printed.out) and "says nothing of relations" in printed.err


def test_false_relations_count_where_the_gold_has_none(linked, cli):
    scores = json.loads(cli("evaluate", "--ckpt", linked, "--data", "sample-unrelated", "--json").out)["relations"]
    assert scores["micro"]["gold"] == 0 < scores["micro"]["predicted"]
    assert "relations" not in json.loads(cli("evaluate", "--ckpt", linked, "--data", "sample", "--json").out)


def test_a_run_can_go_on_from_another_s_pair_head(linked, tmp_path):
    config = {"task": "relations", "encoder": {"name": str(linked)}, "train": TINY_TRAINING | {"steps": 1, "lr": 1e-6}}
    assert (
        ner.train(config | {"data": {"dev": "sample-relations:train"}}, tmp_path)["dev"]["relations"]["micro"]["f1"]
        > 0.8
    )


def test_the_report_shows_relations(linked, browser, cli, tmp_path):
    printed = cli("evaluate", "--ckpt", linked, "--report", tmp_path / "page.html").out
    browser.goto((tmp_path / "page.html").as_uri())
    browser.select_option("[name=type]", "works_for")
    for text in (printed, browser.inner_text("body")):
        assert "trict relation scores" in text and "not strict, given gold entities" in text
    assert all("→ works_for →" in text for text in browser.locator("ol li").all_inner_texts())
    assert browser.locator("ol li").count() and not browser.problems


def test_hundreds_of_entities_take_one_pass_and_bounded_chunks(linked):
    extractor, passes, sizes = ner.load(linked), [], []
    extractor.model.encoder.register_forward_hook(lambda *_: passes.append(1))
    extractor.head.register_forward_hook(lambda module, inputs, output: sizes.append(len(output)))
    spans = [Span(at, at + 1, "LOC") for at in range(400)]
    extractor.link_gold([Document([Sentence(["in"] * 400, spans)])])
    assert len(passes) == 1 and max(sizes) < 1100 and sum(sizes) == 2 * sum(min(101, 399 - at) for at in range(400))


def test_the_pairs_of_many_sentences_share_a_pass_and_get_the_scores_they_would_alone(linked):
    extractor, passes = ner.load(linked, precision="fp32"), []
    extractor.head.register_forward_hook(lambda *_: passes.append(1))
    documents = ner.read("sample-relations:train")[:40]
    together = [document.sentences[0] for document in extractor.link_gold(documents)]
    assert len(passes) == 1 and sum(len(sentence.relations) for sentence in together) > 20
    for document, sentence in zip(documents, together, strict=True):
        (alone,) = extractor.link_gold([document])[0].sentences
        assert alone.relations == sentence.relations
        assert alone.relation_confidences == pytest.approx(sentence.relation_confidences, abs=1e-4)


def test_symmetric_relations_and_those_out_of_reach(checkpoint, write, tmp_path):
    def pair(gap, head):
        entities = [{"type": "PER", "start": at, "end": at + 1} for at in (0, gap + 1)]
        relations = [{"type": "met", "head": head, "tail": 1 - head}]
        return json.dumps({"tokens": ["Ada", *["and"] * gap, "Bob"], "entities": entities, "relations": relations})

    path = str(write("\n".join([pair(1, 0), pair(2, 1), pair(9, 0)])))
    config = {
        "task": "relations",
        "encoder": {"name": str(checkpoint())},
        "train": TINY_TRAINING | {"steps": 40, "eval_every": 40},
    }
    config |= {"data": {"train": path, "dev": path, "test": path}, "relations": {"symmetric": ["met"], "reach": 5}}
    scores = ner.train(config, tmp_path / "run")["test"]["data"]["relations"]
    assert [scores["micro"][key] for key in ("correct", "predicted", "gold")] == [2, 2, 3] and scores[
        "unreachable"
    ] == 1
    write("\n".join([pair(1, 1), pair(2, 1), pair(9, 0)]))
    with pytest.raises(UserError, match="train data has changed"):
        ner.train(config, tmp_path / "run", resume=True)


def test_with_context_each_sentence_s_pairs_are_read_from_its_own_words(checkpoint, tmp_path):
    # Both sentences have the same layout, so only their own verbs can tell the two relations apart.
    def article(verbs):
        spans = [Span(0, 1, "PER"), Span(2, 3, "LOC")]
        return Document([Sentence(["Ada", verb, "Oslo"], spans, relations=[Relation(*spans, verb)]) for verb in verbs])

    articles = [article(verbs) for verbs in product(("in", "and"), repeat=2)]
    config = {
        "task": "relations",
        "encoder": {"name": str(checkpoint())},
        "tagging": {"context": 32},
        "data": {"train": articles, "dev": articles},
        "train": TINY_TRAINING | {"steps": 60, "eval_every": 60},
    }
    assert ner.train(config, tmp_path)["dev"]["relations"]["micro"]["f1"] == 1
    assert [len(example.sentences) for example in ner.load(tmp_path).examples(articles)] == [2] * 4


def test_two_processes_with_a_share_that_has_no_pairs(checkpoint, write, tmp_path):
    config = {"task": "relations", "encoder": {"name": str(checkpoint()), "dropout": 0}}
    config["train"] = TINY_TRAINING | {"batch_size": 2, "steps": 30, "eval_every": 30}
    torchrun(write(json.dumps(config)), tmp_path / "run")
    results = json.loads((tmp_path / "run/results.json").read_text())
    gold = sum(len(each.all_relations) for each in ner.read("sample-relations:test"))
    assert results["test"]["sample-relations"]["relations"]["gold_entities"]["micro"]["gold"] == gold


def test_mistakes(linked, cli, tmp_path):
    for flags, message in [
        (["task=relations", "data.train=sample:train"], "has no relations"),
        (["task=relations", "relations.symmetric=born"], "did you mean 'born_in'"),
        (["relations.reach=5"], "is for task: relations"),
        (["task=relations", "relations.sentences_apart=3"], "does not work with"),
        ([f"continual.after={linked}", "data.train=sample"], "not a plain tagger"),
    ]:
        assert message in cli("train", "--out", tmp_path / "run", "--set", *flags, status=2).err
