"""Folds, runs without dev, learning curves, augmentation and term lists."""

import json
import math
import random
import signal

import numpy as np
import pytest
import torch
from helpers import LABELS, ROOT, TINY_TRAINING, at_step, json_lines, losses, started, torchrun, words_of

import ner
from ner.config.sections import AugmentConfig
from ner.data.corpora import SAMPLE
from ner.data.holdout import GROUP, into_folds, share_of
from ner.data.source import Corpus, Source
from ner.data.terms import read_terms
from ner.methods.teacher.terms import TermModel
from ner.tagging.augment import Augmenter
from ner.text.document import Document, Sentence, Span

TRAIN = str(SAMPLE / "train.txt")


@pytest.fixture
def config(checkpoint):
    def make(encoder=None, **sections):
        base = {"encoder": {"name": str(encoder or checkpoint())}, "train": TINY_TRAINING, "data": {"train": TRAIN}}
        return base | {key: base.get(key, {}) | value for key, value in sections.items()}

    return make


def test_folds_hold_each_document_once_and_keep_repeats_and_groups_together():
    rng = random.Random(0)
    for seed in range(20):
        documents = [Document([Sentence([f"w{rng.randrange(60)}"])]) for _ in range(80)]
        for document in documents[:10]:
            document.fields[GROUP] = "one patient"
        folds = into_folds(documents, 4, seed)
        assert sorted(id(item) for _, held in folds for item in held) == sorted(map(id, documents))
        assert sum(any(GROUP in item.fields for item in held) for _, held in folds) == 1
        for kept, held in folds:
            assert held and len(kept) + len(held) == 80
            assert not set(map(tuple, words_of(kept))) & set(map(tuple, words_of(held)))
        small, large = (set(map(id, share_of(documents, share, seed))) for share in (0.25, 0.5))
        assert (len(small), len(large)) == (20, 40) and small < large
    with pytest.raises(ValueError, match="only 1 distinct text"):
        into_folds([Document([Sentence(["a"])])] * 30, 2, 0)


def test_folds_pool_one_score_calibrate_and_resume(config, trained, cli, tmp_path, monkeypatch):
    settings = config(trained, data={"folds": 3}, train={"lr": 1e-4})
    whole = ner.train(settings, tmp_path / "whole")
    gold = ner.read(TRAIN)
    pooled = whole["out_of_fold"]["micro"]
    assert pooled["gold"] == sum(len(document.spans) for document in gold) and whole["train_sentences"] == len(gold)
    assert whole["dev"] is None and 0.5 < pooled["interval"][0] <= pooled["f1"]
    assert json.loads(cli("score", tmp_path / "whole/predictions/out-of-fold.jsonl", "--json").out)["micro"] == pooled
    assert ner.load(tmp_path / "whole").calibration.entities == pooled["predicted"]
    assert not (tmp_path / "whole/folds").exists()

    for folder in ("resumed", "replaced"):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            at_step(patch, 11, lambda: signal.raise_signal(signal.SIGTERM))
            ner.train(settings, tmp_path / folder)
    assert ner.train(settings, tmp_path / "resumed", resume=True)["out_of_fold"] == whole["out_of_fold"]
    assert losses(tmp_path / "resumed") == losses(tmp_path / "whole")
    assert ner.train(config(data={"folds": 2}), tmp_path / "replaced", overwrite=True)["out_of_fold"]["folds"] == 2


def test_folds_and_augmentation_under_torchrun_learn_what_one_process_does(config, write, tmp_path):
    settings = config(data={"folds": 2}, augment={"mentions": 0.5, "case": 0.5}, train={"steps": 3})
    settings["encoder"]["dropout"] = 0
    ner.train(settings, tmp_path / "one")
    torchrun(write(json.dumps(settings), "config.yaml"), tmp_path / "two")
    assert losses(tmp_path / "two") == pytest.approx(losses(tmp_path / "one"), rel=1e-4)


def test_a_run_without_dev_keeps_its_last_step(config, cli, write, tmp_path):
    path = write(json.dumps(config(data={"dev_fraction": 0, "test": TRAIN})), "config.yaml")
    assert "with no dev set" in cli("train", "--config", path, "--out", tmp_path / "run").out
    best, last = ((tmp_path / "run" / name / "model.safetensors").stat().st_size for name in ("best", "last"))
    results = json.loads((tmp_path / "run/results.json").read_text())
    assert best == last and results["best_step"] == 8 and results["train_sentences"] == len(ner.read(TRAIN))
    cli("evaluate", "--ckpt", tmp_path / "run", "--report", tmp_path / "page.html")
    assert json.loads(cli("sweep", "--config", path, "--out", tmp_path / "sweep", "--json").out)["dev"] is None


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"task": "relations", "data": {"folds": 2}}, "data.folds does not work with task: relations"),
        ({"task": "ordering", "data": {"dev_fraction": 0}}, "needs a dev set"),
        ({"continual": {"stages": "sample"}, "augment": {"case": 0.1}}, "augment.case does not work with continual"),
        ({"teacher": {"terms": "a.csv", "ckpt": "b", "unlabelled": "c"}}, "one of teacher.ckpt and teacher.terms"),
        ({"teacher": {"terms": "a.csv", "unlabelled": "c"}, "tagging": {"head": "crf"}}, "use softmax"),
    ],
)
def test_settings_that_would_do_nothing_are_refused(settings, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        ner.train(settings, tmp_path)


def test_the_curve_scores_growing_shares_on_the_same_data(config, cli, write, tmp_path):
    path = write(json.dumps(config(data={"folds": 2})), "config.yaml")
    command = ["curve", "--config", path, "--out", tmp_path / "curve", "--shares", "1", "0.25"]
    small, full = json_lines(cli(*command, "--json").out)
    assert (small["sentences"], full["sentences"]) == (round(len(ner.read(TRAIN)) / 4), len(ner.read(TRAIN)))
    assert small["scores"]["out-of-fold"]["gold"] == full["scores"]["out-of-fold"]["gold"]
    assert f"going from {small['sentences']} to {full['sentences']} sentences" in cli(*command).out
    assert (tmp_path / "curve/curve.png").read_bytes().startswith(b"\x89PNG")
    unscored = ["--set", "data.folds=null", "data.dev_fraction=0"]
    assert "nothing to be scored on" in cli(*command, *unscored, status=2).err


def test_the_recipe_for_few_labels_takes_any_encoder(checkpoint, cli, tmp_path):
    settings = [f"encoder.name={checkpoint('roberta')}", f"data.train={TRAIN}", "train.steps=2"]
    printed = cli(
        "train", "--config", ROOT / "configs/few-labels.yaml", "--out", tmp_path, "--json", "--set", *settings
    )
    assert json.loads(printed.out)["train_sentences"] == len(ner.read(TRAIN))


def test_augmenting_moves_every_span_with_its_words(checkpoint):
    tagger = started(checkpoint(), LABELS, head="spans")
    nested = Sentence(
        ["The", "mayor", "of", "Rome", "met", "Bo"], [Span(0, 4, "PER"), Span(3, 4, "LOC"), Span(5, 6, "PER")]
    )
    crossing = Sentence(
        ["New", "York", "Smith", "left", "Oslo"], [Span(0, 2, "LOC"), Span(1, 3, "PER"), Span(4, 5, "LOC")]
    )
    examples = tagger.examples([Document([nested, crossing])])

    def mentions(sentences):
        return {(" ".join(item.words[a:b]).lower(), label) for item in sentences for a, b, label in item.spans}

    augment = Augmenter(tagger, examples, AugmentConfig(mentions=0.7, case=0.5))
    rng = np.random.default_rng(0)
    variants = [variant.sentences[0] for example in examples * 200 for variant in augment(example, rng)]
    assert mentions(variants) == mentions([nested, crossing]) and nested.words[0] == "The"
    texts = {" ".join(variant.words) for variant in variants}
    assert {"Bo met The mayor of Rome", "bo met bo", "NEW YORK SMITH LEFT OSLO"} <= texts


def terms_in(path):
    corpus = Corpus(Source(str(path)), "terms", str(path))
    return read_terms(path, corpus), corpus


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
    assert terms.find(text.split()) == expected


def test_what_a_term_list_leaves_open_is_named(write):
    terms, corpus = terms_in(write("cold,Disease\ncold,Weather\n"))
    assert terms.find(["cold"]) == [] and corpus.oddities[0].place.endswith("line 2")
    for content, message in [
        ("aspirin\n", "line 1: expected a term and its type"),
        ("a,Drug\n1,2-diol,Drug\n", "line 2: expected 2 columns"),
        ("Drug,a\nDrug,b\nDrug,c\n", "types seem to come before"),
        ('{"label": "A", "pattern": [{"LIKE_NUM": true}]}', "line 1: cannot match the token"),
        ("", "found no terms"),
    ]:
        with pytest.raises(ValueError, match=message):
            terms_in(write(content))


def test_an_unmatched_word_is_not_trusted_to_be_outside(checkpoint):
    tagger = started(checkpoint(), LABELS)
    sentence = Sentence(["in", "Oslo"], [Span(1, 2, "LOC")])
    documents = [Document([sentence], annotated=frozenset()), Document([sentence], annotated=frozenset(["LOC", "PER"]))]
    batch = tagger.collate(tagger.examples(documents))
    with torch.no_grad():
        loss, count = TermModel(tagger.model, {"LOC"}, coverage=0.6).eval()(batch)
        first, second = tagger.model.head(tagger.model.encoder(batch.tokens, batch.label_positions)).exp()[:2].tolist()
    matched = (first[0] + 0.4 * (first[1] + first[2]) + first[3] + first[4]) * (second[1] + 0.4 * second[2])
    assert count == 4 and float(loss) == pytest.approx(-math.log(matched * first[0] * second[1]), rel=1e-4)


def test_a_tagger_learns_from_terms_alone_or_beside_gold(config, write, tmp_path):
    gold = ner.read(TRAIN)
    rows = [(" ".join(s.words[a:b]), label) for d in gold for s in d.sentences for a, b, label in s.spans]
    terms = write("".join(f"{name}\t{label}\n" for name, label in rows if label == "PER"), "terms.tsv")
    teacher = {"terms": str(terms), "unlabelled": TRAIN}
    alone = config(teacher=teacher, train={"steps": 350, "batch_size": 16}) | {"data": {"test": "sample"}}
    alone["encoder"]["dropout"] = 0
    results = ner.train(alone, tmp_path / "alone")
    assert results["dev"] is None and results["matching"]["sample"]["micro"]["gold"] > 0
    assert ner.evaluate(tmp_path / "alone", TRAIN, types=["PER"])["micro"]["f1"] > 0.6

    mixed = config(teacher=teacher, data={"train": {"path": "sample:dev", "types": ["LOC"]}})
    ner.train(mixed, tmp_path / "mixed")
    assert ner.load(tmp_path / "mixed").types == ["LOC", "PER"]
    terms.write_text(f"{rows[0][0]}\tPER\n")
    with pytest.raises(ValueError, match="unlabelled data has changed"):
        ner.train(mixed, tmp_path / "mixed", resume=True)
