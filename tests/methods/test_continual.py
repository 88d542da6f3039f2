"""Stages, the three ways to protect earlier ones, and continuing from a finished run."""

import json
import shutil

import numpy as np
import pytest
import torch
from helpers import TINY_TRAINING, json_lines, losses, torchrun, words_of
from safetensors.torch import load_file
from torch import nn

import ner
from ner.config.loading import load_config
from ner.data.corpora import SAMPLE
from ner.messages import UserError
from ner.methods.continual import recipe as continual
from ner.methods.continual import stage
from ner.methods.continual.data import expand_stages, load_stages
from ner.methods.continual.ewc import Penalty, add_fishers, estimate_fisher
from ner.methods.continual.replay import choose_memory
from ner.methods.continual.scores import summarise_matrix
from ner.methods.continual.state import ContinualState, load_state
from ner.methods.teacher.soft_tags import make_soft_targets
from ner.methods.teacher.student import Student
from ner.runs.folder import RunFolder
from ner.tagging.model import collate
from ner.text.document import Document, Sentence, Span
from ner.training import loop
from ner.training.batches import Batches
from ner.training.distributed import World

CPU = torch.device("cpu")
STAGES = [{"name": name, "path": "sample", "types": [name]} for name in ("LOC", "PER", "ORG")]
EVERYTHING = {"ewc": 10, "replay": 6, "distil": 1, "fisher_examples": 5}


def settings(checkpoint, stages=STAGES, train=None, **continual):
    encoder = {"name": str(checkpoint()), "dropout": 0}
    return {"encoder": encoder, "train": TINY_TRAINING | (train or {}), "continual": {"stages": stages} | continual}


def weights(run):
    return load_file(run / "best/model.safetensors")


def same_bits(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


@pytest.fixture(scope="module")
def staged(checkpoint, tmp_path_factory):
    out = tmp_path_factory.mktemp("staged") / "run"
    ner.train(settings(checkpoint, **EVERYTHING), out)
    return out


class Line(nn.Module):
    def __init__(self):
        super().__init__()
        self.slope, self.dropout = nn.Parameter(torch.zeros(2)), nn.Dropout(0.9)

    def forward(self, batch):
        return self.dropout(self.slope * sum(batch)).sum(), 1


def test_opposite_gradients_do_not_cancel_in_the_fisher():
    gradient = torch.tensor([3.0, -0.5])
    assert estimate_fisher(Line(), [gradient, -gradient], list, World())["slope"].tolist() == [9.0, 0.25]


@pytest.mark.parametrize("sparse", [False, True])
def test_the_fisher_and_the_penalty_agree_with_autograd(trained, sparse):
    tagger = ner.load(trained, device="cpu")
    model, examples = tagger.model, tagger.examples([Document([Sentence(["the", "the", "Oslo"], [Span(2, 3, "LOC")])])])
    fisher = estimate_fisher(model, examples, lambda some: collate(some, CPU), World())
    model.encoder.embeddings.words.sparse = sparse
    model(collate(examples, CPU))[0].backward()
    before = {name: weight.grad.to_dense().clone() for name, weight in model.named_parameters()}
    assert all(torch.allclose(fisher[name], gradient**2, atol=1e-9) for name, gradient in before.items())

    fisher = {name: (values > 0) * torch.rand_like(values) for name, values in fisher.items()}
    penalty, expected = Penalty(model, fisher, strength=3.0), 0.0
    moves = {name: 0.1 * torch.randn_like(weight) for name, weight in model.named_parameters()}
    for name, weight in model.named_parameters():
        weight.data += moves[name]
        expected += 3.0 / 2 * (fisher[name] * moves[name] ** 2).sum()
    assert penalty(2.0).item() == pytest.approx(expected.item(), rel=1e-4)
    assert model.encoder.embeddings.words.weight.grad.is_sparse == sparse
    for name, weight in model.named_parameters():
        assert torch.allclose(weight.grad.to_dense() - before[name], 2.0 * 3.0 * fisher[name] * moves[name], atol=1e-4)


def test_fishers_add_up_over_a_growing_head():
    summed = add_fishers({"head": torch.ones(1), "frozen": torch.ones(1)}, {"head": torch.tensor([2.0, 5.0])})
    assert {name: values.tolist() for name, values in summed.items()} == {"head": [3, 5], "frozen": [1]}


def test_the_memory_covers_rare_types_and_joins_every_batch():
    types = [{"common"}] * 500 + [set()] * 500 + [{"rare"}, {"rarer", "common"}]
    chosen = choose_memory(types, 4, seed=1)
    assert len(chosen) == 4 and {1000, 1001} <= set(chosen)
    assert chosen == choose_memory(types, 4, seed=1) != choose_memory(types, 4, seed=2)
    assert choose_memory(types[-2:], 9, seed=0) == [0, 1]
    batches = Batches(range(10), list, 4, 0, memory="abcdef", replayed=2)
    replayed = [[each for each in batches.at(step) if isinstance(each, str)] for step in range(3)]
    assert list(map(len, replayed)) == [2, 2, 2] and sorted(sum(replayed, [])) == list("abcdef")


def test_an_unannotated_type_is_not_taught_as_outside(trained):
    tagger = ner.load(trained, device="cpu")
    document = Document([Sentence(["Ada", "Oslo"], [Span(0, 1, "PER")])], annotated=frozenset(["PER", "ORG"]))
    batch = collate(tagger.examples([document]), CPU)

    tagger.model.head.classifier = nn.Identity()

    def loss(*tags):
        logits = 30.0 * torch.eye(7)[[tagger.labels.index(tag) for tag in tags]]
        return tagger.model.head.loss(logits.log_softmax(dim=-1), batch.gold)[0].item()

    assert loss("B-PER", "O") == loss("B-PER", "B-LOC") == pytest.approx(0, abs=1e-6)
    assert loss("B-PER", "B-ORG") > 20 and loss("B-LOC", "O") > 20


def test_distillation_leaves_room_for_a_new_type(trained):
    tagger = ner.load(trained, device="cpu")
    teacher = np.log(np.array([[0.2, 0.8, 1e-9], [0.1, 0.9, 1e-9]], dtype=np.float32))
    student = Student(tagger.model, ["O", "B-LOC", "I-LOC"], temperature=1.0, weight=1.0)
    soft_targets = make_soft_targets([teacher], ["O", "B-LOC", "I-LOC"], tagger.labels)
    document = Document([Sentence(["Oslo", "Ada"], [Span(1, 2, "PER")])], annotated=frozenset())
    _, taught = student.collate(student.taught(tagger.examples([document]), soft_targets))

    def loss(first):
        rows = [[given.get(label, 1e-9) for label in tagger.labels] for given in (first, {"B-PER": 1})]
        return student.head.soft_loss(torch.tensor(rows).log(), taught, 1.0)[0].item()

    assert loss({"O": 0.2, "B-LOC": 0.8}) == pytest.approx(0, abs=1e-5)
    assert loss({"O": 0.1, "B-ORG": 0.1, "B-LOC": 0.8}) == pytest.approx(0, abs=1e-5)
    assert loss({"O": 0.5, "B-LOC": 0.5}) == pytest.approx(0.2 * np.log(0.4) + 0.8 * np.log(1.6), abs=1e-5)


def test_forgetting_and_backward_transfer():
    matrix = [[0.8, 0.1, None], [0.9, 0.7, 0.2], [0.6, 0.75, 0.9]]
    expected = {"average": 0.75, "forgetting": (0.3 - 0.05) / 2, "backward_transfer": (-0.2 + 0.05) / 2}
    assert summarise_matrix(matrix, [0, 1, 2]) == pytest.approx(expected)
    assert summarise_matrix([[0.5, 0.7]], [0, 0]) == {"average": 0.6, "forgetting": None, "backward_transfer": None}


def trials(write, name, ids, texts):
    rows = [{"id": trial, "text": text, "entities": [[0, 3, "PER"]]} for trial, text in zip(ids, texts, strict=True)]
    return write("\n".join(map(json.dumps, rows)), name)


def test_a_folder_or_a_pattern_is_stages_in_natural_order(write, tmp_path):
    for number in (10, 2, 1):
        write("Ada B-PER\n", f"all/data{number}.txt")
    for given in (tmp_path / "all", tmp_path / "all/data*"):
        stages = expand_stages(load_config({"continual": {"stages": str(given)}}).continual.stages)
        assert [stage.train[0].path.rpartition("/")[2] for stage in stages] == ["data1.txt", "data2.txt", "data10.txt"]
    assert len(expand_stages(load_config({"continual": {"stages": str(SAMPLE)}}).continual.stages)) == 1


def test_no_text_or_group_is_on_both_sides_of_any_stage(write, tmp_path):
    generator = np.random.default_rng(0)
    for number in range(3):
        texts = [f"Ada {each}" for each in generator.integers(3000, size=200)]
        trials(write, f"g/{number}.jsonl", generator.integers(500, size=200).tolist(), texts)
    tasks = load_stages(
        load_config({"continual": {"stages": {"path": str(tmp_path / "g"), "group": "id"}}}), ContinualState()
    )
    sides = [[task.train, task.dev.documents, task.test.documents] for task in tasks]
    assert all(sum(map(len, own)) == 200 and 35 <= len(own[2]) <= 45 for own in sides)
    keys = [{key for own in sides for each in own[at] for key in (each.text, each.fields["id"])} for at in range(3)]
    assert not (keys[0] & keys[1] or keys[0] & keys[2] or keys[1] & keys[2])


def test_parts_are_disjoint_and_whole():
    parts = [words_of(ner.read("sample", part=f"{number}/3")) for number in (1, 2, 3)]
    assert sorted(sum(parts, [])) == sorted(words_of(ner.read("sample")))
    with pytest.raises(UserError, match="like 2/4"):
        ner.read("sample", part="4/3")


def test_results_and_reports(staged, cli, tmp_path):
    results = json.loads((staged / "results.json").read_text())
    assert results["tasks"] == ["LOC", "PER", "ORG"] and np.shape(results["matrix"]) == (3, 3)
    assert results["matrix"][-1] == [results["test"][name]["micro"]["f1"] for name in results["tasks"]]
    assert [list(stage["union"]["types"]) for stage in results["stages"]] == [
        ["LOC"],
        ["LOC", "PER"],
        ["LOC", "ORG", "PER"],
    ]
    assert ner.load(staged).labels == ["O", "B-LOC", "I-LOC", "B-PER", "I-PER", "B-ORG", "I-ORG"]
    log = [each for each in json_lines((staged / "metrics.jsonl").read_text()) if "lr" in each]
    assert [(each["step"], each["stage"]) for each in log] == [(step + 1, step // 8 + 1) for step in range(24)]

    whole = json.loads(cli("evaluate", "--ckpt", staged, "--data", "sample", "--json").out)
    assert whole["micro"] == results["test"]["union"]["micro"]
    assert json.loads(cli("score", staged / "predictions/union.jsonl", "--json").out)["micro"] == whole["micro"]
    assert "after stage" in cli("evaluate", "--ckpt", staged, "--report", tmp_path / "page.html").out
    assert "after stage" in (tmp_path / "page.html").read_text()


def test_plain_fine_tuning_forgets_and_the_default_does_not(trained, tmp_path):
    sources = [{"name": name, "path": "sample:train", "types": [name]} for name in ("LOC", "PER")]
    stages = [{"train": source, "dev": source | {"sample": 20}, "test": source} for source in sources]
    train = {"steps": 50, "eval_every": 50, "batch_size": 16, "lr": 3e-3}
    plain, kept, joint = (
        ner.train(settings(lambda: trained, stages, train, baseline=name, fisher_examples=0), tmp_path / str(name))
        for name in ("plain", None, "joint")
    )
    assert plain["forgetting"] > 0.6 and kept["forgetting"] < 0.1 and kept["matrix"][1][1] > 0.6
    assert len(joint["matrix"]) == 1 and joint["steps"] == 100 and min(joint["matrix"][0]) > 0.6


def test_ewc_holds_the_weights_that_matter(checkpoint, tmp_path):
    drift = []
    for strength in (0, 1000):
        out = tmp_path / str(strength)
        ner.train(settings(checkpoint, STAGES[:2], ewc=strength, replay=0, distil=0, fisher_examples=20), out)
        before, after = (weights(out / f"stages/{number}")["classifier.weight"][:3] for number in (1, 2))
        drift.append((after - before).norm())
    assert drift[1] < drift[0] / 2


def test_continuing_later_equals_one_run_and_needs_no_old_data(staged, checkpoint, tmp_path):
    old = shutil.copytree(SAMPLE, tmp_path / "old")
    first = [stage | {"path": str(old)} for stage in STAGES[:2]]
    ner.train(settings(checkpoint, first, **EVERYTHING), tmp_path / "first")
    shutil.rmtree(old)
    moved = shutil.move(tmp_path / "first", tmp_path / "moved")
    later = {
        "data": {"train": STAGES[2]},
        "train": TINY_TRAINING,
        "continual": {"after": str(moved), "fisher_examples": 5},
    }
    results, whole = ner.train(later, tmp_path / "later"), json.loads((staged / "results.json").read_text())
    assert same_bits(weights(tmp_path / "later"), weights(staged))
    assert same_bits(*(load_state(RunFolder(run)).fisher for run in (tmp_path / "later", staged)))
    assert results["matrix"] == [[*row[:2], None] for row in whole["matrix"][:2]] + whole["matrix"][2:]

    for name in ("memory.json", "sets.json"):
        (moved / "stages/2" / name).unlink()
    with pytest.raises(ValueError, match="replay needs .*memory.json; restore it"):
        ner.train(later, tmp_path / "without")
    (moved / "stages/2/fisher.safetensors").unlink()
    later["continual"]["replay"] = 0
    with pytest.raises(ValueError, match="EWC needs .*fisher.safetensors; restore it"):
        ner.train(later, tmp_path / "without")
    later["continual"]["ewc"] = 0
    assert ner.train(later, tmp_path / "without")["tasks"] == ["ORG"]


def test_a_later_file_keeps_to_the_earlier_split(checkpoint, write, tmp_path, capsys):
    trials(write, "all/1.jsonl", range(50), [f"Ada {number}" for number in range(50)])
    config = settings(checkpoint, {"path": str(tmp_path / "all"), "group": "id"}, fisher_examples=0)
    ner.train(config, tmp_path / "first")
    trials(write, "all/2.jsonl", range(100), [f"Bob {number}" for number in range(100)])
    config["continual"]["after"] = str(tmp_path / "first")
    plan = continual.load_data(load_config(config))
    (task,), said = plan.new, capsys.readouterr().err
    held = {int(each.text[4:]) for corpus in (*plan.earlier.devs, *plan.earlier.tests) for each in corpus.documents}
    assert "1 was learnt" in said
    assert held.isdisjoint(each.fields["id"] for each in task.train)
    assert {each.fields["id"] for each in (*task.dev.documents, *task.test.documents)} & set(range(50)) == held


def test_old_text_stays_on_its_side_when_it_is_labelled_again_or_its_file_grows(checkpoint, write, tmp_path, capsys):
    def documents(count, tags, name):
        sentences = [[f"Ada{one} {tags[0]}\nOslo{two} {tags[1]}\n\n" for two in range(5)] for one in range(count)]
        return str(write("".join("-DOCSTART- O\n\n" + "".join(each) for each in sentences), name))

    own_test = str(write("Bob B-PER\nsang O\n", "test.txt"))
    stages = [documents(10, ("B-PER", "O"), "first.txt"), {"train": "sample:dev", "test": own_test}]
    ner.train(settings(checkpoint, stages, fisher_examples=0), tmp_path / "run")
    earlier = load_state(RunFolder(tmp_path / "run"))
    tested = words_of(earlier.tests[0].documents)
    old = words_of(ner.read(stages[0]))
    for count in (10, 15, 30):
        config = {"continual": {"stages": [[documents(count, ("O", "B-LOC"), "second.txt"), own_test]]}}
        (task,) = load_stages(load_config(config), earlier)
        assert not [words for words in words_of(task.train) if words in (*tested, ["Bob", "sang"])]
        assert sorted(words for words in words_of(task.test.documents) if words in old) == sorted(tested)


def test_a_document_is_scored_only_on_what_it_is_annotated_for():
    gold = Document([Sentence(["Ada", "Oslo"], [Span(0, 1, "PER")])], annotated=frozenset(["PER"]))
    predicted = Document([Sentence(["Ada", "Oslo"], [Span(0, 1, "PER"), Span(1, 2, "LOC")])])
    assert ner.score([gold], [predicted])["micro"]["f1"] == 1


def test_what_a_later_run_inherits(checkpoint, tmp_path):
    ner.train(
        settings(checkpoint, STAGES[:1], fisher_examples=0, distil=3) | {"tagging": {"subwords": "all"}}, tmp_path / "a"
    )
    later = settings(checkpoint, STAGES[1:2], after=str(tmp_path / "a"), replay=0, fisher_examples=0)
    config = ner.train(later | {"tagging": {"decoding": "argmax"}}, tmp_path / "b")["config"]
    assert config["tagging"] == vars(ner.load(tmp_path / "b").settings)
    assert (config["tagging"]["subwords"], config["tagging"]["decoding"]) == ("all", "argmax")
    assert config["continual"]["distil"] == 3 and not list((tmp_path / "b").rglob("memory.json"))


def test_continuing_from_an_ordinary_run_or_any_tagger(trained, write, tmp_path, capsys):
    new = write("".join(f"Take O\ndrug{number} B-DRUG\n\n" for number in range(30)), "drugs.txt")
    config = {"data": {"train": str(new)}, "train": TINY_TRAINING | {"lr": 1e-3}}
    results = ner.train(config | {"continual": {"after": str(trained), "fisher_examples": 3}}, tmp_path / "run")
    before = json.loads((trained / "results.json").read_text())["test"]["sample"]["micro"]["f1"]
    assert results["tasks"] == ["sample", "drugs"] and results["matrix"][0] == [before, 0.0]
    assert len(load_state(RunFolder(tmp_path / "run")).memory) > 100

    bare = shutil.copytree(trained / "best", tmp_path / "bare")
    ner.train(config | {"continual": {"after": str(bare)}}, tmp_path / "other")
    assert "only distillation" in capsys.readouterr().err
    assert ner.load(tmp_path / "other").types == ["DRUG", "LOC", "ORG", "PER"]


@pytest.mark.parametrize("where, calls", [("derived_seed", 14), ("save_state", 2), ("_finish_run", 1)])
def test_resuming_ends_with_the_same_bits(staged, checkpoint, tmp_path, monkeypatch, where, calls):
    module = {"derived_seed": loop, "save_state": stage, "_finish_run": continual}[where]
    original, left = getattr(module, where), iter(range(calls - 1, -1, -1))

    def failing(*arguments):
        if not next(left):
            raise MemoryError
        return original(*arguments)

    monkeypatch.setattr(module, where, failing)
    with pytest.raises(MemoryError):
        ner.train(settings(checkpoint, **EVERYTHING), tmp_path)
    monkeypatch.undo()
    results = ner.train(settings(checkpoint, **EVERYTHING), tmp_path, resume=True)
    assert same_bits(weights(tmp_path), weights(staged))
    assert results["matrix"] == json.loads((staged / "results.json").read_text())["matrix"]
    assert losses(tmp_path) == losses(staged)


def test_two_processes_give_the_result_of_one(staged, checkpoint, write, tmp_path):
    config = write(json.dumps(settings(checkpoint, **EVERYTHING)))
    torchrun(config, tmp_path / "run")
    assert losses(tmp_path / "run") == pytest.approx(losses(staged), abs=1e-3)
    ours, theirs = (load_state(RunFolder(run)).fisher["head.classifier.weight"] for run in (tmp_path / "run", staged))
    assert torch.allclose(ours, theirs, rtol=0.02, atol=1e-3)


def test_mistakes(staged, checkpoint, cli, write, tmp_path):
    (tmp_path / "mine/stages").mkdir(parents=True)
    for flags, message in [
        (["continual.ewc=5"], "needs continual.stages"),
        (["continual.stages=a.txt", "data.train=b.txt"], "takes the place of data.train"),
        (["continual.stages=nothing*"], "matches this pattern"),
        ([f"continual.after={staged}", "data.train={path: sample, types: LOC}"], "has learnt every one"),
        ([f"continual.after={staged}"], "needs the new data"),
        ([f"continual.after={staged}", "data.train=sample", "--out", staged, "--overwrite"], "would overwrite"),
        (["continual.stages=sample", f"encoder.name={checkpoint()}", "--out", tmp_path / "mine"], "not part of a run"),
    ]:
        assert message in cli("train", "--out", tmp_path / "run", "--set", *flags, status=2).err
    changed = write(json.dumps(settings(checkpoint, STAGES[::-1], **EVERYTHING)))
    assert "train data has changed" in cli("train", "--config", changed, "--out", staged, "--resume", status=2).err


def test_the_fisher_is_estimated_only_once_ewc_has_been_on(checkpoint, tmp_path):
    def fisher(name, stages, **method):
        ner.train(settings(checkpoint, stages, fisher_examples=3, **method), tmp_path / name)
        return load_state(RunFolder(tmp_path / name)).fisher

    assert fisher("without", STAGES[:1]) == {}
    first = fisher("with", STAGES[:1], ewc=1)
    second = fisher("then-without", STAGES[1:2], after=str(tmp_path / "with"), ewc=0)
    assert 0 < sum(map(torch.sum, first.values())) < sum(map(torch.sum, second.values()))
