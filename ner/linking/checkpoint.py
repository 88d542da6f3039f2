"""Saves and loads a learnt linker.

A checkpoint is the encoder's model folder, with the head among its weights, and with ner.json, the vocabulary's index
and the training mentions. It does not need the vocabulary's own file.
"""

import json
from pathlib import Path

from ner.config.sections import EncoderConfig, LinkingConfig
from ner.encoder.files import CheckpointFiles
from ner.encoder.pretrained import load_pretrained
from ner.linking.candidates import Finder, Taught
from ner.linking.index import Index
from ner.linking.model import LearntLinker, LinkingModel
from ner.messages import UserError
from ner.runs.task import LoadOptions
from ner.storage import check_format, read_json, write_json, write_text

FORMAT = 1
INDEX_FILE = "index.npz"
MENTIONS_FILE = "mentions.json"
OWN_FILES = (INDEX_FILE, MENTIONS_FILE)
HEAD_PREFIX = "linking."


def save_linker(linker: LearntLinker, folder: Path) -> None:
    pretrained = linker.model.pretrained
    settings = {
        "types": linker.types,
        "candidates": linker.num_candidates,
        "threshold": linker.threshold,
        "max_length": pretrained.max_length,
    }
    write_json(folder / "ner.json", {"format": FORMAT, "task": "linking", "linking": settings})
    linker.finder.index.save(folder / INDEX_FILE)
    write_text(folder / MENTIONS_FILE, json.dumps({"mentions": linker.finder.taught}))
    pretrained.save(folder, "Model", config_keys={}, head_weights=linker.model.head.state_dict(prefix=HEAD_PREFIX))


def load_linker(files: CheckpointFiles, options: LoadOptions) -> LearntLinker:
    check_format(files.ner_json, FORMAT, f"{files.name}/ner.json")
    index_path, mentions_path = map(files.find, OWN_FILES)
    if not (index_path and mentions_path):
        raise files.error(f"lacks {MENTIONS_FILE if index_path else INDEX_FILE}; the checkpoint is incomplete")
    index = Index.load(index_path)
    mentions = read_json(mentions_path)
    try:
        stored = files.ner_json["linking"]
        settings = LinkingConfig(candidates=int(stored["candidates"]), threshold=float(stored["threshold"]))
        encoder = EncoderConfig(max_length=int(stored["max_length"]))
        types = list(map(str, stored["types"]))
        finder = Finder(index, [Taught(name, tuple(answer), number) for name, answer, number in mentions["mentions"]])
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{files.name} has a damaged ner.json or {MENTIONS_FILE} ({error!r}); restore it") from error
    pretrained, weights = load_pretrained(files, encoder)
    model = LinkingModel(pretrained)
    weights.load_into(model.head, HEAD_PREFIX)
    return LearntLinker(finder, types, model, settings, options.hardware)
