"""Measures what dividing words into smaller units gains on Korean, where particles are written onto names.

    python -m benchmarks.units klue-ner-v1.1_dev.tsv runs/units

The file is the dev set of KLUE's NER task, which has a character and its tag on each line. It is turned back into
text with character spans, as a user's data would be. A seeded sample trains, and another is the test set.
"""

import argparse
import json
import math
import random
from pathlib import Path
from typing import Any

import ner
from ner.text import units

TRAIN_SENTENCES = 1000
TEST_SENTENCES = 1000
ENCODER = {"name": "google-bert/bert-base-multilingual-cased", "freeze_layers": 3}
TRAINING = {"auto": False, "epochs": 3, "batch_size": 8, "lr": 1e-4, "head_lr": 2e-3}


def as_record(block: str) -> dict[str, Any]:
    rows = [line.split("\t") for line in block.split("\n") if line and not line.startswith("## ")]
    entities: list[dict[str, Any]] = []
    for position, (_, tag) in enumerate(rows):
        if tag.startswith("B-"):
            entities.append({"start": position, "label": tag[2:]})
        if tag != "O":
            entities[-1]["end"] = position + 1
    return {"text": "".join(character for character, _ in rows), "entities": entities}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.units", description=__doc__.splitlines()[0])
    parser.add_argument("klue", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()

    records = list(map(as_record, options.klue.read_text(encoding="utf-8").strip().split("\n\n")))
    random.Random(0).shuffle(records)
    options.out.mkdir(parents=True)
    data: dict[str, Any] = {"dev_fraction": 0}
    for split, part in (("train", records[:TRAIN_SENTENCES]), ("test", records[-TEST_SENTENCES:])):
        path = options.out / f"{split}.jsonl"
        path.write_text("".join(json.dumps(record) + "\n" for record in part))
        data[split] = str(path)

    config = {"encoder": ENCODER, "data": data, "train": TRAINING}
    ner.train(config, options.out / "syllables")
    units.LEAST_CUTS_PER_SPAN = math.inf  # no number of cuts is now enough to divide words
    ner.train(config, options.out / "words")
    print(f"Now run: ner compare {options.out / 'words'} {options.out / 'syllables'}")


if __name__ == "__main__":
    main()
