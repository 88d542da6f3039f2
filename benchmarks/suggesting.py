"""Simulates labelling CoNLL-2003 with `ner suggest`, against labelling sentences at random."""

import argparse
import json
import random
import tempfile
from collections.abc import Iterable, Iterator

import ner
from ner.data.source import Corpus, Source
from ner.labelling.suggest import LabelledText, suggest
from ner.messages import silenced
from ner.tagging.predictor import Predictor
from ner.text.document import Document, by_sentence

ROUNDS = (2000, 4000, 6000, 9000, 12_000)  # words labelled so far; the first are chosen at random
RANDOM_WORDS = 20_000
BETWEEN_ROUNDS = {"epochs": 4}
AT_THE_END = {"steps": 700}  # about four epochs of the random choice. Both get as many, so only their data differs.


def up_to(words: int, documents: Iterable[Document]) -> list[Document]:
    taken = []
    for document in documents:
        if (words := words - document.word_count) < 0:
            break
        taken.append(document)
    return taken


def trained_on(documents: list[Document], seed: int, length: dict[str, int]) -> Predictor:
    config = {
        "seed": seed,
        "encoder": {"add_case": True, "freeze_embeddings": True},
        "data": {"train": documents, "dev_fraction": 0},
        "train": {"auto": False, "batch_size": 8, "head_lr": 2e-3} | length,
    }
    with tempfile.TemporaryDirectory() as folder:
        ner.train(config, folder)
        tagger = ner.load(folder)
    assert isinstance(tagger, Predictor)
    return tagger


def simulate(seed: int) -> Iterator[dict]:
    """Yields the F1 of both ways to choose, on dev and on test."""
    pool = [sentence for document in ner.read("conll2003:train") for sentence in by_sentence(document)]
    random.Random(seed).shuffle(pool)
    part = Corpus(Source("pool"), "pool", "pool", documents=pool)
    labelled = up_to(ROUNDS[0], pool)
    for words in ROUNDS[1:]:
        chosen = suggest(trained_on(labelled, seed, BETWEEN_ROUNDS), [part], LabelledText(labelled), count=words // 5)
        labelled = up_to(words, [*labelled, *(item.given for item in chosen)])

    choices = {"suggested": labelled, "random": up_to(RANDOM_WORDS, pool)}
    taggers = {name: trained_on(documents, seed, AT_THE_END) for name, documents in choices.items()}
    for split in ("dev", "test"):
        gold = ner.read("conll2003", split=split)
        scores = {name: ner.score(gold, list(tagger.annotate(gold)))["micro"]["f1"] for name, tagger in taggers.items()}
        yield {"seed": seed, "split": split} | scores


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    for seed in parser.parse_args().seeds:
        with silenced():
            for line in simulate(seed):
                print(json.dumps(line), flush=True)
