"""The scorer, on worked examples and against seqeval and nervaluate."""

import json
import random

import numpy as np
import pytest
from nervaluate import Evaluator
from seqeval.metrics import accuracy_score, classification_report
from seqeval.scheme import IOB2
from sklearn.metrics import precision_recall_fscore_support

import ner
from ner.messages import UserError
from ner.scoring.familiarity import TrainingText
from ner.scoring.passages import pair_up
from ner.scoring.strict import micro_f1
from ner.text.document import Document, Relation, Sentence, Span
from ner.text.tags import spans_to_tags, tags_to_spans

TAGS = ["O"] * 4 + [f"{prefix}-{name}" for prefix in "BI" for name in ("PER", "LOC", "creative-work")]


def tags(text):
    return [sentence.split() for sentence in text.split(",")]


def counts(report):
    return tuple(report["micro"][key] for key in ("correct", "predicted", "gold"))


def random_pair(seed, alphabet=TAGS):
    chance = random.Random(seed)
    gold = [chance.choices(alphabet, k=chance.randint(1, 12)) for _ in range(chance.randint(3, 12))]
    return gold, [[chance.choice(alphabet) if chance.random() < 0.25 else tag for tag in row] for row in gold]


@pytest.mark.parametrize(
    "gold, predicted, expected",
    [
        ("O O B-PER I-PER I-PER O B-ORG O B-LOC", "O O B-PER I-PER I-PER O B-ORG O O", (1, 2 / 3, 4 / 5)),
        ("O B-LOC I-LOC I-LOC O B-PER, O B-ORG O O", "O B-LOC I-LOC O O B-PER, O B-ORG O B-PER", (1 / 2, 2 / 3, 4 / 7)),
        ("B-LOC I-LOC", "I-LOC I-LOC", (1, 1, 1)),
        ("O O", "O O", (0, 0, 0)),
    ],
)
def test_worked_examples(gold, predicted, expected):
    report = ner.score(tags(gold), tags(predicted))
    assert [report["micro"][key] for key in ("precision", "recall", "f1")] == pytest.approx(expected)
    json.dumps(report, allow_nan=False)


def test_counts_at_boundaries():
    assert counts(ner.score(tags("B-LOC I-LOC"), tags("I-LOC I-LOC"), scheme="strict-iob2")) == (0, 0, 1)
    assert counts(ner.score(tags("B-LOC B-LOC"), tags("B-LOC I-LOC"))) == (0, 1, 2)
    assert counts(ner.score(tags("O B-PER, I-PER O"), tags("O B-PER, I-PER O"))) == (2, 2, 2)
    assert counts(ner.score([], [])) == (0, 0, 0)


def test_micro_f1_is_the_report_s():
    for seed in range(10):
        gold, predicted = random_pair(seed)
        gold_spans = [tags_to_spans(row) for row in gold]
        predicted_spans = [tags_to_spans(row) for row in predicted]
        assert micro_f1(gold_spans, predicted_spans) == ner.score(gold, predicted)["micro"]["f1"]


def test_micro_f1_takes_relations_and_counts_a_repeat_once():
    ada = Span(0, 1, "PER")
    oslo = Span(2, 3, "LOC")
    lives_in = Relation(ada, oslo, "Live_In")
    assert micro_f1([[lives_in]], [[lives_in, lives_in, Relation(oslo, ada, "Live_In")]]) == pytest.approx(2 / 3)
    assert micro_f1([[ada], []], [[], [ada]]) == 0
    assert micro_f1([], []) == 0
    with pytest.raises(ValueError):
        micro_f1([[ada]], [])


@pytest.mark.parametrize("mode", ["default", "bioes", "strict"])
def test_equal_to_seqeval(mode):
    for seed in range(40):
        gold, predicted = random_pair(seed, TAGS + ["E-PER", "S-PER", "E-LOC"] * (mode == "bioes"))
        strict = {"mode": "strict", "scheme": IOB2} if mode == "strict" else {}
        theirs = classification_report(gold, predicted, output_dict=True, zero_division=0, **strict)
        report = ner.score(gold, predicted, scheme="strict-iob2" if strict else None)
        ours = report["types"] | {f"{name} avg": report[name] for name in ("micro", "macro", "weighted")}
        assert set(ours) == set(theirs)
        for name, row in theirs.items():
            assert [ours[name][key] for key in ("precision", "recall", "f1", "gold")] == pytest.approx(
                list(row.values())
            )


def test_equal_to_nervaluate_and_word_level_oracles_on_well_formed_tags():
    for seed in range(40):
        gold, predicted = ([spans_to_tags(tags_to_spans(row), len(row)) for row in side] for side in random_pair(seed))
        report = ner.score(gold, predicted)
        theirs = Evaluator(gold, predicted, tags=["PER", "LOC", "creative-work"], loader="list").evaluate()
        strict = theirs["overall"]["strict"]
        assert counts(report) == (strict.correct, strict.actual, strict.possible)
        assert report["micro"]["f1"] == pytest.approx(strict.f1)
        macro = precision_recall_fscore_support(sum(gold, []), sum(predicted, []), average="macro", zero_division=0)
        assert list(report["words"]["macro"].values()) == pytest.approx(macro[:3])
        assert report["words"]["accuracy"] == pytest.approx(accuracy_score(gold, predicted))


def test_each_error_has_one_kind():
    gold = tags("B-PER, B-PER I-PER, B-PER I-PER, B-LOC, O, B-LOC")
    report = ner.score(gold, tags("B-LOC, B-PER O, O B-LOC, O, B-PER, B-LOC"))
    assert report["errors"] == {
        "wrong_type": 1,
        "wrong_boundary": 1,
        "wrong_type_and_boundary": 1,
        "missed": 1,
        "spurious": 1,
    }
    assert report["confusion"] == {"PER": {"LOC": 2, "PER": 1}, "LOC": {"LOC": 1, "(none)": 1}, "(none)": {"PER": 1}}
    assert [report["lenient"][name]["f1"] for name in ("untyped", "overlap")] == pytest.approx([0.4, 0.4])


def test_errors_account_for_every_span():
    for seed in range(40):
        report = ner.score(*random_pair(seed))
        correct, predicted, gold = counts(report)
        errors = sum(report["errors"].values())
        assert (correct + errors - report["errors"]["spurious"], correct + errors - report["errors"]["missed"]) == (
            gold,
            predicted,
        )


def test_the_interval_is_seeded_and_agrees_with_a_plain_bootstrap():
    gold, predicted = (sum(side, []) for side in zip(*map(random_pair, range(30)), strict=True))
    report = ner.score(gold, predicted)
    assert report == ner.score(gold, predicted) and report["resampled"] == "sentences"
    spans = [(set(tags_to_spans(a)), set(tags_to_spans(b))) for a, b in zip(gold, predicted, strict=True)]
    table = np.array([(2 * len(a & b), len(a) + len(b)) for a, b in spans])
    draws = table[np.random.default_rng(1).integers(len(table), size=(4000, len(table)))].sum(axis=1)
    assert report["micro"]["interval"] == pytest.approx(
        np.percentile(draws[:, 0] / draws[:, 1], [2.5, 97.5]), abs=0.005
    )


def test_documents_are_resampled_whole_where_there_are_enough():
    def interval(documents, sentences):
        gold = [Document([Sentence(["a"], tags_to_spans(["B-X"]))] * sentences) for _ in range(documents)]
        report = ner.score(
            gold, [["B-X" if 2 * at < documents * sentences else "B-Y"] for at in range(documents * sentences)]
        )
        return report["resampled"], report["micro"]["interval"][1] - report["micro"]["interval"][0]

    assert interval(40, 10) == ("documents", pytest.approx(0.31, abs=0.03))
    assert interval(4, 100) == ("sentences", pytest.approx(0.1, abs=0.01))


def test_seen_and_unseen_entities(write):
    train, test = (
        ner.read(write("Ada B-PER\nsang O\n")),
        ner.read(write("Ada B-PER\nsang O\n\nAda B-PER\nmet O\nBo B-PER\n")),
    )
    predicted = ner.read(write("Ada B-PER\nsang O\n\nAda O\nmet O\nBo B-PER\n"))
    assert TrainingText.of(train).familiarity(pair_up(test, predicted)) == {
        "seen": {"recall": 0.5, "correct": 1, "gold": 2},
        "unseen": {"recall": 1.0, "correct": 1, "gold": 1},
        "sentences_in_train": 1,
    }


def test_case_makes_a_new_mention_but_not_a_new_sentence():
    train = [Document([Sentence(["New", "York", "won"], [Span(0, 2, "LOC")])])]
    test = [Document([Sentence(["NEW", "YORK", "won"], [Span(0, 2, "LOC")])])]
    report = TrainingText.of(train).familiarity(pair_up(test, test))
    assert (report["sentences_in_train"], report["seen"]["gold"], report["unseen"]["gold"]) == (1, 0, 1)


def test_a_nested_mention_counts_as_seen():
    train = [Document([Sentence(["Bank", "of", "Oslo"], [Span(0, 3, "ORG"), Span(2, 3, "LOC")])])]
    test = [Document([Sentence(["Oslo", "won"], [Span(0, 1, "LOC")])])]
    assert TrainingText.of(train).familiarity(pair_up(test, test))["seen"]["gold"] == 1


@pytest.mark.parametrize(
    "gold, predicted, message",
    [
        ([["O"]], [["O", "O"]], "sentence 1 has 1 word in"),
        ([["O"]], [], "1 sentence and"),
        (["O"], ["O"], "list of tag"),
        ([[1]], [[1]], "tag names"),
    ],
)
def test_mismatched_lists(gold, predicted, message):
    with pytest.raises(UserError, match=message):
        ner.score(gold, predicted)


def test_files_that_differ_give_an_error_at_the_first_difference(cli, write):
    gold = write("Ada B-PER\nsang O\n\nin O\nOslo B-LOC\n", "gold.txt")
    said = cli("score", gold, write("\nAda B-PER\nsang O\n\nin O\nRome B-LOC\n"), status=2).err
    assert "gold.txt, line 5 has 'Oslo'" in said and "data.txt, line 6 has 'Rome'" in said
    assert "gold.txt, line 4: the prediction ends" in cli("score", gold, write("Ada B-PER\nsang O\n"), status=2).err
    assert "no more words" in cli("score", gold, write("Ada B-PER\n\nsang O\nin O\nOslo B-LOC\n"), status=2).err
    assert "'Rome'" in cli("score", gold, write('{"text": "Ada sang in Rome", "entities": []}'), status=2).err


@pytest.mark.parametrize("last, expected", [("B-PER O B-ORG", (1, 2, 2)), ("O O O", (0, 0, 2))])
def test_one_file_with_gold_and_prediction(cli, write, last, expected):
    rows = ["Ada NNP B-NP B-PER", "left VBD B-VP O", "Oslo NNP B-NP B-LOC"]
    gold = write("\n".join(rows), "gold.txt")
    both = write("\n".join(map(" ".join, zip(rows, last.split(), strict=True))))
    assert counts(json.loads(cli("score", both, "--json").out)) == expected
    assert counts(json.loads(cli("score", gold, both, "--json").out)) == expected
    assert "give the gold file too" in cli("score", gold, status=2).err


@pytest.mark.parametrize(
    "both",
    [
        "word,label,prediction\nAda,B-PER,O\nsang,O,O\n",
        "word,predicted,gold\nAda,O,B-PER\nsang,O,O\n",
        "Ada B-PER O 0.99\nsang O O 0.98\n",
        '{"tokens": ["Ada", "sang"], "ner_tags": ["B-PER", "O"], "predictions": ["O", "O"]}',
        '{"text": "Ada sang", "label": [[0, 3, "PER"]], "entities": []}',
    ],
)
def test_gold_is_never_taken_for_the_prediction(cli, write, both):
    for files in ([write(both)], [write("Ada B-PER\nsang O\n", "gold.txt"), write(both)]):
        printed = cli("score", *files, "--json")
        assert counts(json.loads(printed.out)) == (0, 0, 1) and "took the predictions from" in printed.err


def test_a_file_with_a_column_of_nested_tags_agrees_with_itself(cli, write):
    path = write("1\tAda\tB-PER\tO\n2\tsang\tO\tO\n")
    assert counts(json.loads(cli("score", path, path, "--json").out)) == (1, 1, 1)
    assert counts(json.loads(cli("score", path, path, "--json", "--predicted-column", "4").out)) == (0, 0, 1)
    assert "no type 'per'; did you mean 'PER'?" in cli("score", path, path, "--drop", "per").err


def test_gold_in_characters_is_scored_in_characters(cli, write):
    spans = [[0, 9, "X"], [5, 9, "Y"], [14, 19, "X"], [22, 26, "Y"]]  # nested, and stopping before a plural s
    gold = write(json.dumps({"text": "lung mass and tumors, Oslo.", "label": spans}), "gold.jsonl")
    predicted = write("lung B-X\nmass I-X\nand O\ntumors B-X\n, O\nOslo B-Y\n. O\n")
    printed = cli("score", gold, predicted, "--json")
    assert counts(json.loads(printed.out)) == (2, 3, 4)
    assert "cannot reach 2 gold spans" in printed.err


def test_renaming_and_dropping_types(cli, write):
    gold, predicted = write("Ada B-PERS\nMay B-DATE\n", "gold.txt"), write("Ada B-PER\nMay B-MISC\n")
    plain = cli("score", gold, predicted, "--json")
    assert counts(json.loads(plain.out)) == (0, 2, 2) and "--rename PERS=PER" in plain.err
    for flags, expected in (([], (1, 2, 2)), (["--drop", "DATE"], (1, 2, 1)), (["--types", "PER"], (1, 1, 1))):
        assert (
            counts(json.loads(cli("score", gold, predicted, "--json", "--rename", "PERS=PER", *flags).out)) == expected
        )


def test_invisible_characters_need_not_be_on_both_sides():
    gold = [{"text": "Ada \u200b left Oslo\u200e .", "entities": [[0, 3, "PER"], [11, 15, "LOC"]]}]
    predicted = [Document([Sentence(["Ada", "left", "Oslo", "."], [Span(0, 1, "PER"), Span(2, 3, "LOC")])])]
    assert counts(ner.score(gold, predicted)) == (2, 2, 2)
    # A span that takes in an invisible character at its edge still matches its like.
    gold = [{"text": "to  \u200eOslo\u200e", "entities": [[4, 10, "LOC"]]}]
    predicted = [Document([Sentence(["to", "\u200eOslo\u200e"], [Span(1, 2, "LOC")])])]
    assert counts(ner.score(gold, predicted)) == (1, 1, 1)
    assert counts(ner.score(predicted, gold)) == (1, 1, 1)
