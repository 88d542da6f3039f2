"""A student of a teacher's per-word probabilities."""

import json
import shutil

import numpy as np
import pytest
from helpers import TINY_TRAINING, at_step, losses, torchrun, words_of

import ner
from ner.config.sections import TaggingConfig
from ner.messages import UserError
from ner.methods.teacher.soft_tags import make_soft_targets
from ner.methods.teacher.student import Student
from ner.tagging.heads import HEADS
from ner.tagging.model import TaggingModel

OURS = ["O", "B-PER", "I-PER"]


def student(checkpoint, teacher, unlabelled="sample", train=None, data=None, **more):
    config = {"encoder": {"name": str(checkpoint("roberta")), "dropout": 0}, "train": TINY_TRAINING | (train or {})}
    return config | {"teacher": {"ckpt": str(teacher), "unlabelled": str(unlabelled)} | more, "data": data or {}}


@pytest.mark.parametrize(
    "tags", ["B-PER I-PER O B-PER", "I-PER I-PER O I-PER", "B-PER E-PER S-LOC S-PER", "I-PER E-PER O E-PER"]
)
def test_any_scheme_is_taught_as_iob2(tags):
    theirs = sorted(set(tags.split()))
    scores = np.log(np.eye(len(theirs), dtype=np.float32)[[theirs.index(tag) for tag in tags.split()]] + 1e-9)
    (rows,) = make_soft_targets([scores], theirs, OURS)
    assert np.allclose(rows, np.eye(3)[[1, 2, 0, 1]], atol=1e-6)


def test_the_temperature_softens_and_the_filter_drops_doubtful_words():
    scores = np.log(np.array([[0.9, 0.1], [0.4, 0.6]], dtype=np.float32))
    (rows,) = make_soft_targets([scores], ["O", "B-PER"], OURS, temperature=2, confidence=0.7)
    assert np.allclose(rows, [[0.75, 0.25, 0], [0, 0, 0]])


def test_a_student_with_another_tokenizer_learns_from_plain_text_alone(trained, checkpoint, write, tmp_path):
    text = write("\n".join(map(" ".join, words_of(ner.read("sample:train")))))
    train = {"steps": 350, "eval_every": 350, "batch_size": 16, "log_every": 50}
    results = ner.train(student(checkpoint, trained, text, train), tmp_path / "run")
    assert results["config"]["data"]["train"] == [] and results["dev"]["micro"]["gold"] > 10
    gold = ner.read("sample:train")
    assert ner.score(gold, ner.load(tmp_path / "run").tag(words_of(gold)))["micro"]["f1"] > 0.6


def test_one_command_goes_from_a_teacher_and_raw_text_to_a_fast_export(trained, checkpoint, write, cli, tmp_path):
    text = write("\n".join(map(" ".join, words_of(ner.read("sample:train")))))
    settings = [f"encoder.name={checkpoint()}", f"teacher.ckpt={trained}", f"teacher.unlabelled={text}"]
    settings += ["encoder.freeze_embeddings=false", "train.epochs=30", "train.lr=0.01", "train.eval_every=1000"]
    command = ["train", "--config", "student-fast", "--out", tmp_path / "run", "--set", *settings, "--export"]
    assert "is there already" in cli(*command, trained, status=2).err
    assert "a folder of its own" in cli(*command, tmp_path / "run", status=2).err
    assert not (tmp_path / "run").exists()

    cli(*command, tmp_path / "export")
    gold = ner.read("sample:train")
    assert ner.score(gold, ner.load(tmp_path / "export").tag(words_of(gold)))["micro"]["f1"] > 0.7
    assert "library_name: ner-lab" in (tmp_path / "run/best/README.md").read_text()


def relabelled(run, folder, change):
    """Copies a tagger, and changes the list of names that its outputs have."""
    shutil.copytree(run / "best", folder)
    config = json.loads((folder / "config.json").read_text())
    labels = change(list(config["id2label"].values()))
    config |= {"id2label": dict(enumerate(labels)), "label2id": {label: index for index, label in enumerate(labels)}}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def swap_people_and_places(labels):
    return [label[:2] + {"PER": "LOC", "LOC": "PER"}.get(label[2:], label[2:]) for label in labels]


@pytest.mark.parametrize("head", ["softmax", "spans"])
def test_several_teachers_teach_the_mean_of_their_probabilities_by_name(head, trained, tmp_path):
    teachers = [ner.load(trained), ner.load(relabelled(trained, tmp_path / "other", swap_people_and_places))]
    labels, documents = teachers[0].labels, ner.read("sample:train")[:10]
    model = teachers[0].model
    model = TaggingModel(model.encoder, model.head_transform, HEADS[head](model.head.config, labels, TaggingConfig()))
    teaching = Student(model, labels, temperature=1.0, weight=1.0).teaching
    lengths = [len(words) for words in words_of(documents)]
    alone, together = (
        teaching.soft_targets(teaching.ask(some, documents), lengths, 1.0, 0.0) for some in (teachers[:1], teachers)
    )
    if head == "softmax":
        first = np.concatenate(alone)
        second = first[:, [labels.index(label) for label in swap_people_and_places(labels)]]
        assert np.allclose(np.concatenate(together), (first + second) / 2, atol=0.01)
        return
    people = [
        (value, both.probabilities[span], both.probabilities[span._replace(label="LOC")])
        for one, both in zip(alone, together, strict=True)
        for span, value in one.probabilities.items()
        if span.label == "PER" and value > 0.99
    ]
    assert people
    for value, person, place in people:
        assert [person, place] == pytest.approx([value / 2] * 2, abs=0.005)


def test_several_teachers_need_the_same_labels_and_stay_out_of_the_card(trained, checkpoint, tmp_path):
    other = relabelled(trained, tmp_path / "other", lambda labels: [label.replace("LOC", "GPE") for label in labels])
    with pytest.raises(UserError, match="need the same labels.*'B-GPE'"):
        ner.train(student(checkpoint, trained, ckpt=[str(trained), str(other)]), tmp_path / "run")
    ner.train(student(checkpoint, trained, ckpt=[str(trained), str(trained)]), tmp_path / "run")
    ner.train(student(checkpoint, trained), tmp_path / "one")
    assert losses(tmp_path / "run") == pytest.approx(losses(tmp_path / "one"), abs=1e-4)
    card = (tmp_path / "run/best/README.md").read_text()
    assert str(trained) not in card and card.count("- YOUR_MODEL") == 2


def test_labels_are_ignored_and_held_out_text_is_left_out(trained, checkpoint, write, tmp_path, capsys):
    sentences, logs = words_of([*ner.read("sample:train")[:30], *ner.read("sample:test")[:2]]), []
    for tag in ("O", "B-ODD"):
        path = write("\n".join("".join(f"{word} {tag}\n" for word in words) for words in sentences))
        config = student(
            checkpoint,
            trained,
            path,
            data={"train": {"path": "sample", "types": ["PER"]}},
            rename={"LOC": "PLACE", "ORG": None},
        )
        ner.train(config, tmp_path / tag)
        logs.append(losses(tmp_path / tag))
    assert logs[0] == logs[1] and "30 sentences (columns); left out 2" in capsys.readouterr().err
    assert ner.load(tmp_path / "O").types == ["PER", "PLACE"]


def test_resuming_needs_no_teacher(trained, checkpoint, cli, tmp_path, monkeypatch):
    teacher = shutil.copytree(trained / "best", tmp_path / "teacher")
    config = student(checkpoint, teacher, data={"train": None, "dev": "sample", "test": "sample"}, temperature=2)
    whole = ner.train(config, tmp_path / "whole")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        at_step(patch, 1, lambda: 1 / 0)
        ner.train(config, tmp_path / "run")
    shutil.rmtree(teacher)
    assert ner.train(config, tmp_path / "run", resume=True)["test"] == whole["test"]
    assert (tmp_path / "run/best/model.safetensors").read_bytes() == (
        tmp_path / "whole/best/model.safetensors"
    ).read_bytes()
    assert (
        json.loads(cli("evaluate", "--ckpt", tmp_path / "run", "--json").out)["micro"]
        == whole["test"]["sample"]["micro"]
    )


def test_resuming_refuses_what_would_not_fit_the_saved_state(trained, checkpoint, tmp_path):
    config = student(checkpoint, trained, rename={"PER": "A"}, confidence=1)
    with pytest.raises(UserError, match="lower teacher.confidence"):
        ner.train(config, tmp_path)
    config["teacher"]["confidence"] = 0.5
    ner.train(config, tmp_path, resume=True)
    for changed, message in [
        (config | {"data": {"dev_fraction": 0.2}}, "unlabelled data has changed"),
        (student(checkpoint, trained, confidence=0.5), "teacher.rename.PER was A"),
    ]:
        with pytest.raises(UserError, match=message):
            ner.train(changed, tmp_path, resume=True)


def test_two_processes_give_the_result_of_one(trained, checkpoint, write, tmp_path):
    config = student(checkpoint, trained, data={"train": "sample"})
    torchrun(write(json.dumps(config)), tmp_path / "two")
    ner.train(config, tmp_path / "one")
    assert losses(tmp_path / "two") == pytest.approx(losses(tmp_path / "one"), abs=1e-3)


def test_mistakes(trained, checkpoint, cli, tmp_path):
    both = [f"teacher.ckpt={trained}", "teacher.unlabelled=sample", f"encoder.name={checkpoint()}"]
    for flags, message in [
        (both[:1], "needs both"),
        ([*both, "teacher.rename={PERS: P}"], "did you mean 'PER'"),
        ([*both, "data.dev=sample:train"], "no text for the teacher"),
        ([*both, "task=relations"], "is for task: tagging"),
        (["data.train=null"], "data.train is empty"),
        ([*both, "--out", trained, "--overwrite"], "would overwrite"),
    ]:
        assert message in cli("train", "--out", tmp_path / "run", "--set", *flags, status=2).err
