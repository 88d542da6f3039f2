"""Trains spaCy's small pipeline on CoNLL-2003, so that its F1 compares with ours. It needs `pip install spacy`.

    python -m benchmarks.train_spacy runs/spacy

The config is spaCy's own for efficiency on a CPU, which has the network of en_core_web_sm. It learns from the same form
of raw text that benchmarks.frontier scores it on, and keeps the best checkpoint on dev in OUT/model-best.
"""

import argparse
from pathlib import Path

from benchmarks.raw_text import plain
from ner.data.corpora import read_corpus
from ner.data.source import Source


def write_split(split: str, path: Path) -> None:
    import spacy
    from spacy.tokens import DocBin

    tokenize = spacy.blank("en")
    docs = DocBin()
    for text, entities in map(plain, read_corpus(Source("conll2003"), split).documents):
        doc = tokenize(text)
        spans = [doc.char_span(*entity, alignment_mode="expand") for entity in entities]
        doc.ents = spacy.util.filter_spans(spans)
        docs.add(doc)
    docs.to_disk(path)


def main() -> None:
    from spacy.cli.init_config import init_config
    from spacy.cli.train import train

    parser = argparse.ArgumentParser("python -m benchmarks.train_spacy", description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--epochs", type=int, default=15)
    options = parser.parse_args()

    options.out.mkdir(parents=True)
    config = init_config(lang="en", pipeline=["ner"], optimize="efficiency")
    for split in ("train", "dev"):
        config["paths"][split] = str(options.out / f"{split}.spacy")
        write_split(split, options.out / f"{split}.spacy")
    config["training"]["max_epochs"] = options.epochs
    config.to_disk(options.out / "config.cfg")
    train(options.out / "config.cfg", options.out)


if __name__ == "__main__":
    main()
