"""Makes the archives in this folder's subfolders: what users stored with the commit that each is named after.

Run it with a checkout of that commit first on the path: `PYTHONPATH=CHECKOUT python make_runs.py COMMIT [KIND ...]`.
The imports from ner are therefore those of the releases. Most archives hold a finished and an interrupted run of one
config, with their data, their encoder, and what that release printed. The data is model-labelled.
"""

import contextlib
import io
import json
import os
import random
import shutil
import signal
import string
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import torch
import transformers
from own_model import fit_curve

import ner
from ner.cli import main
from ner.training.log import Log

PLACEHOLDER = "@ROOT@"  # stands for the folder that an archive is unpacked into
CHECKOUT = Path(ner.__file__).parents[1]
PEOPLE = ["Ada", "Bo Li", "Ian", "Mara"]
PLACES = ["Oslo", "Rome", "Lima", "New Bern"]
FILLERS = ["today", "again", "once", "late", "early", "alone", "twice", "there"]
TEXTS = ["Ada left Oslo today. Ian runs Bank of Rome.", "Mara runs Norva Inc.", "R. K. Ian left NORVA MFG. Lima"]
PROSE = [TEXTS[0], TEXTS[1], "Bo Li left New Bern late. Bo Li runs Bank of Lima.", "Ada left Romessa."]
PROSE.append("Ada left Lima today. Bank of Oslo left Lima.")
TRAINING = {"steps": 80, "batch_size": 4, "lr": 0.02, "eval_every": 20, "save_every": 10, "log_every": 10}
TRAINING |= {"device": "cpu", "precision": "fp32"}


def make_encoder(more_words=()):
    words = " ".join([*PEOPLE, *PLACES, *FILLERS, "left runs Bank of Norva Inc . #", *more_words]).split()
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words, *string.digits]
    shape = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=len(vocabulary), max_position_embeddings=24, **shape)
    torch.manual_seed(0)
    transformers.BertModel(config, add_pooling_layer=False).save_pretrained("encoder")
    Path("encoder/vocab.txt").write_text("\n".join(vocabulary) + "\n")


def column_file(name, count, chance):
    """Some sentences differ from others only in letter case, or in where their words part."""
    blocks = []
    for number in range(count):
        rows = []
        for mention, label, after in ((chance.choice(PEOPLE), "PER", "left"), (chance.choice(PLACES), "LOC", None)):
            rows += [f"{word} {'I' if place else 'B'}-{label}" for place, word in enumerate(mention.split())]
            rows.append(f"{after or chance.choice(FILLERS)} O")
        blocks.append(rows)
        if number % 5 == 0:
            blocks.append([*rows[:-1], rows[-1].upper()])
            blocks.append([*rows[:-1], f"{rows[-1][:2]} O", rows[-1][2:]])
    Path(name).write_text("".join("\n".join(rows) + "\n\n" for rows in blocks))


def span_file(name, count, chance):
    """Raw text with nested spans, a span across a sentence break, abbreviations, and relations."""
    lines = []
    for _ in range(count):
        person, place, seat = chance.choice(PEOPLE), chance.choice(PLACES), chance.choice(PLACES)
        text = f"{person} left {place} {chance.choice(FILLERS)}. Ian runs Bank of {seat}. Mara runs Norva Inc."
        bank, norva = text.index("Bank"), text.index("Norva")
        spans = [
            [0, len(person), "PER"],
            [len(person) + 6, len(person) + 6 + len(place), "LOC"],
            [bank, bank + 8 + len(seat), "ORG"],
            [bank + 8, bank + 8 + len(seat), "LOC"],
            [bank - 9, bank - 6, "PER"],
            [norva, norva + 9, "ORG"],
        ]
        if chance.random() < 0.2:
            spans.append([bank + 8, norva - 6, "LOC"])
        links = [(0, 1, "left"), (4, 2, "runs"), (2, 3, "in")]
        relations = [{"head": head, "tail": tail, "label": label} for head, tail, label in links]
        lines.append(json.dumps({"text": text, "entities": spans, "relations": relations}) + "\n")
    Path(name).write_text("".join(lines))


def notebooks(chance):
    for number in range(12):
        cells = []
        for topic in chance.sample(FILLERS, 3):
            cells += [{"cell_type": "markdown", "source": f"# {topic}"}, {"cell_type": "code", "source": topic}]
        path = Path("notebooks", f"repository-{number % 6}", f"{number}.ipynb")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"cells": cells}))


def suffix_file(name, count, chance):
    """The raw text of `span_file`, with a last sentence whose place ends inside a word."""
    span_file(name, count, chance)
    records = [json.loads(line) for line in Path(name).read_text().splitlines()]
    for record in records:
        place, start = chance.choice(PLACES), len(record["text"]) + 1
        record["text"] += f" Ada left {place}ssa."
        record["entities"] += [[start, start + 3, "PER"], [start + 9, start + 9 + len(place), "LOC"]]
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))


def article_file(name, count, chance):
    """Articles in DocRED's format, with a fact across sentences.

    The place that is named twice is in no fact, since pooling two mentions would wake the units that `thin` silences.
    """
    articles = []
    for _ in range(count):
        person, (place, seat) = chance.choice(PEOPLE), chance.sample(PLACES, 2)
        texts = [f"{person} left {place} {chance.choice(FILLERS)} .", f"Bank of {seat} left {place} ."]
        first, second = (text.split() for text in texts)
        name_end, bank_end = first.index("left"), second.index("left")
        groups = [[(0, 0, name_end, "PER")], [(1, 0, bank_end, "ORG")]]
        groups.append([(0, name_end + 1, len(first) - 2, "LOC"), (1, bank_end + 1, len(second) - 1, "LOC")])
        entities = [[{"sent_id": at, "pos": pos, "type": label} for at, *pos, label in group] for group in groups]
        facts = [{"h": 0, "t": 1, "r": "runs" if person in PEOPLE[:2] else "left"}]
        articles.append({"sents": [first, second], "vertexSet": entities, "labels": facts})
    Path(name).write_text(json.dumps(articles))


def thin(head_class):
    """Starts a head with 15 of every 16 units at zero, where they get no gradient, so that its weights compress.

    The span head and the fact head have fixed widths, and would fill megabytes. Their shapes and their code are the
    release's own, so a run resumes without this.
    """
    original = head_class.__init__

    def start(head, *arguments):
        original(head, *arguments)
        for weight in head.parameters():
            for axis, size in enumerate(weight.shape):
                if size >= 32:
                    weight.data.movedim(axis, 0)[torch.arange(size) % 16 > 0] = 0

    head_class.__init__ = start


def config_of_217c0db(kind):
    """Writes the data of one kind of run. Every config holds out its dev and test sets with a seed."""
    make_encoder()
    chance = random.Random(0)
    config = {"encoder": {"name": "encoder", "dropout": 0}, "train": TRAINING}
    held_out = {"dev_fraction": 0.2, "test_fraction": 0.2, "seed": 3}
    if kind == "ordering":
        notebooks(chance)
        ordering = {"layers": 1, "dropout": 0, "matcher": True}
        config["train"] = TRAINING | {"lr": 0.002}
        return config | {"task": kind, "data": held_out | {"train": "notebooks"}, "ordering": ordering}
    if kind in ("words", "teacher", "continual"):
        column_file("words.txt", 40, chance)
    if kind != "words":
        span_file("spans.jsonl", 15, chance)
    if kind == "words":
        return config | {"data": held_out | {"train": "words.txt"}, "tagging": {"subwords": "all"}}
    if kind == "teacher":
        ner.train(config | {"data": {"train": "spans.jsonl"}}, "first")
        Path("first/best").rename("teacher")
        lines = [" ".join(document.sentences[0].words) for document in ner.read("words.txt")]
        Path("raw.txt").write_text("\n".join([*lines, *TEXTS]))
        config["encoder"]["freeze_embeddings"] = True
        teacher = {"ckpt": "teacher", "unlabelled": "raw.txt", "temperature": 2}
        return config | {"data": held_out | {"train": "words.txt"}, "teacher": teacher}
    if kind == "continual":
        stages = [{"path": "words.txt", "types": ["PER", "LOC"]}, {"path": "spans.jsonl", "types": ["ORG", "LOC"]}]
        method = {"ewc": 10, "replay": 5, "distil": 1, "fisher_examples": 5}
        return config | {"data": held_out, "continual": {"stages": stages} | method}
    task = "relations" if kind == "relations" else "tagging"
    return config | {"task": task, "data": held_out | {"train": "spans.jsonl"}}


def config_of_64922a3(kind):
    """Writes the data of one kind of run. Some configs name their dev and test files, and the others hold them out."""
    if kind in ("continual", "relations", "ordering"):
        return config_of_217c0db(kind)
    make_encoder(["ssa", "##ssa"])
    chance = random.Random(0)
    config = {"encoder": {"name": "encoder", "dropout": 0}, "train": TRAINING}
    if kind in ("spans", "teacher", "facts"):
        config["train"] = TRAINING | {"head_lr": 0.03}  # a thin head learns slowly at its default rate

    def held_out(make, suffix, count):
        make(f"train.{suffix}", count, chance)
        return {"data": {"train": f"train.{suffix}", "dev_fraction": 0.2, "test_fraction": 0.2, "seed": 3}}

    def named(make, suffix, **counts):
        for split, count in counts.items():
            make(f"{split}.{suffix}", count, chance)
        return {"data": {split: f"{split}.{suffix}" for split in counts}}

    if kind == "crf":
        return config | held_out(column_file, "txt", 40) | {"tagging": {"head": "crf"}}
    if kind == "spans":
        return config | held_out(suffix_file, "jsonl", 20) | {"tagging": {"head": "spans"}}
    if kind == "context":
        return config | named(span_file, "jsonl", train=15, dev=4, test=4) | {"tagging": {"context": 20}}
    if kind == "folds":
        data = named(column_file, "txt", train=40, test=8)["data"]
        return config | {"data": data | {"folds": 3, "seed": 3}}
    if kind == "facts":
        data = named(article_file, "json", train=15, dev=4, test=4)
        return config | data | {"task": "relations", "relations": {"scope": "document"}}
    raw = [f"{person} left {place} {chance.choice(FILLERS)}." for person in PEOPLE for place in PLACES]
    Path("raw.txt").write_text("\n".join([*raw, *PROSE]))
    if kind == "terms":
        Path("terms.csv").write_text("term,type\nAda,PER\nBo Li,PER\nIan,PER\nOslo,LOC\nRome,LOC\nNew Bern,LOC\n")
        teacher = {"terms": "terms.csv", "unlabelled": "raw.txt", "coverage": 0.7}
        return config | named(column_file, "txt", dev=8, test=8) | {"teacher": teacher}
    config |= held_out(suffix_file, "jsonl", 20) | {"tagging": {"head": "spans"}}
    ner.train(config, "first")
    Path("first/best").rename("teacher")
    return config | {"teacher": {"ckpt": "teacher", "unlabelled": "raw.txt", "temperature": 2}}


def printed(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert main([*arguments, "--json"]) == 0
    return [json.loads(line) for line in out.getvalue().splitlines()]


@contextlib.contextmanager
def interrupting(owner, method, after):
    """Sends SIGTERM once the method has been called this many times."""
    original, calls = getattr(owner, method), []

    def counting(*arguments):
        original(*arguments)
        calls.append(None)
        if len(calls) == after:
            signal.raise_signal(signal.SIGTERM)

    with mock.patch.object(owner, method, counting), contextlib.suppress(KeyboardInterrupt):
        yield


def make_runs(kind, config, texts):
    """Interrupts the second run at step 50, which with stages or folds is a step of the second one."""
    Path("config.json").write_text(json.dumps(config))
    ner.train(config, "finished")
    with interrupting(Log, "add_step", after=129 if kind in ("continual", "folds") else 49):
        ner.train(config, "interrupted")
    flags = ["--ckpt", "finished", "--precision", "fp32"]
    Path("texts.txt").write_text("\n".join(texts))
    command = ["order", "notebooks"] if kind == "ordering" else ["predict", "texts.txt"]
    return {"evaluate": printed("evaluate", *flags), "predict": printed(*command, *flags)}


def make_exports():
    """Exports a tagger with each head, and keeps none of the runs."""
    Path("texts.txt").write_text("\n".join(PROSE))
    expected = {}
    for kind, precision in [("context", "fp32"), ("context", "int8"), ("crf", "fp32"), ("spans", "int8")]:
        ner.train(config_of_64922a3(kind), "first", overwrite=True)
        name = f"{kind}-{precision}"
        printed("export", "--ckpt", "first", "--out", name, *(["--int8"] if precision == "int8" else []))
        expected[name] = {
            "evaluate": printed("evaluate", "--ckpt", name, "--data", "test.jsonl"),
            "predict": printed("predict", "--ckpt", name, "texts.txt"),
        }
    return expected


def make_fits():
    with interrupting(Log, "add_step", after=49):
        fit_curve("interrupted")
    return fit_curve("finished")


def make_job():
    """Stops a job after the first of its three parts. The lines are numbered, so that no two are alike."""
    from ner.tasks.tagging.batch import JobFolder

    ner.train(config_of_64922a3("crf"), "first")
    shutil.copytree("first/best", "tagger")
    lines = (f"{PROSE[number % len(PROSE)]} {'Alone ' * 40}she counted {number}.\n" for number in range(240))
    Path("texts.txt").write_text("".join(lines))
    command = ["predict", "--ckpt", "tagger", "--precision", "fp32", "texts.txt", "--resume", "--out"]
    assert main([*command, "unbroken.jsonl"]) == 0
    with interrupting(JobFolder, "add", after=1):
        main([*command, "tagged.jsonl"])
    (part,) = Path("tagged.jsonl.partial").glob("part-*")
    return {"done": len(part.read_text().splitlines())}


def pack(archive):
    """Archives the working folder, and checks that no file names it, the checkout or the installed packages."""
    shutil.rmtree("first", ignore_errors=True)
    for path in filter(Path.is_file, Path().rglob("*")):
        if path.suffix in (".json", ".yaml"):
            path.write_text(path.read_text().replace(str(Path.cwd()), PLACEHOLDER))
        for folder in (Path.cwd(), CHECKOUT, sys.prefix):
            assert os.fsencode(folder) not in path.read_bytes(), f"{path} names {folder}"
    with tarfile.open(archive, "w:xz", preset=9) as file:
        for path in sorted(Path().iterdir()):
            file.add(path)


RUNS = {
    "217c0db": (config_of_217c0db, TEXTS, "words spans teacher continual relations ordering"),
    "64922a3": (config_of_64922a3, PROSE, "crf spans context folds terms teacher continual relations facts ordering"),
}
OTHERS = {"217c0db": {}, "64922a3": {"export": make_exports, "fit": make_fits, "job": make_job}}

if __name__ == "__main__":
    release, *chosen = sys.argv[1:]
    head = subprocess.check_output(["git", "-C", CHECKOUT, "rev-parse", "HEAD"], text=True)
    assert head.startswith(release), f"{ner.__file__} is not from {release}"
    here = Path(__file__).parent.absolute()
    torch.set_num_threads(1)
    if release == "64922a3":
        from ner.tasks.relations.document.model import FactHead
        from ner.tasks.tagging.heads.spans import SpanHead

        thin(FactHead)
        thin(SpanHead)
    make_config, texts, kinds = RUNS[release]
    others = OTHERS[release]
    for kind in chosen or [*kinds.split(), *others]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            expected = others[kind]() if kind in others else make_runs(kind, make_config(kind), texts)
            Path("expected.json").write_text(json.dumps(expected))
            pack(here / release / f"{kind}.tar.xz")
