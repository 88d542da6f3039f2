"""All that knows an earlier stored format. Each function returns what it is given in today's form.

Migrations run in memory, as a stored thing is opened, so an old run or checkpoint may lie on a read-only disk.
docs/training.md lists the formats.
"""

import glob
import io
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ner.config.sections import DataConfig
from ner.data.corpora import default_name
from ner.data.source import Corpus, Source
from ner.messages import UserError, import_extra
from ner.scoring.predictions import gold_of
from ner.storage import read_json
from ner.text.abbreviations import ABBREVIATIONS
from ner.text.document import Document, by_sentence
from ner.text.projection import project_onto_words

Json = dict[str, Any]

# Checkpoints

# Before format 3, a setting was left out while it had its default.
TAGGING_DEFAULTS = {"head": "softmax", "subwords": "first", "decoding": "viterbi", "context": 0, "smoothing": 0.1}
SPAN_THRESHOLD = 0.4


def tagger_settings(ner_json: Json) -> Json:
    """Migrates a tagger's ner.json. Format 1 had only the softmax head, and no calibration."""
    if ner_json["format"] >= 3:
        return ner_json
    tagging = TAGGING_DEFAULTS | (ner_json.get("tagging") or {})
    if tagging["head"] == "spans" and tagging.get("threshold") is None:
        tagging["threshold"] = SPAN_THRESHOLD
    word_rules = {"joins_compounds": ner_json.get("joins_compounds", False), "units": ner_json.get("units", [])}
    renamed = {"tagging": tagging, "word_rules": word_rules, "span_limits": ner_json.get("reach")}
    return {"max_length": 512} | ner_json | renamed


def orderer_shape(ner_json: Json) -> Json:
    """Migrates the key "ordering" of an orderer's ner.json. Format 1 had no matcher, and format 2 no reviser."""
    lacking = {1: ("matcher", "reviser"), 2: ("reviser",)}.get(ner_json["format"], ())
    return ner_json["ordering"] | dict.fromkeys(lacking, False)


# Training


def weight_name(name: str, version: int) -> str:
    """Migrates a key of a training state or of a Fisher file. Format 1 had other names for the output layers."""
    if version > 1:
        return name
    name = re.sub(r"(^|/|tagging\.)head\.", r"\1head_transform.", name)
    return re.sub(r"(^|/|tagging\.)classifier\.", r"\1head.classifier.", name)


def training_state(header: Json, names: Iterable[str]) -> tuple[Json, dict[str, str]]:
    """Migrates a state's header, and maps today's names to the file's. Before format 3 it held AdamW's state alone."""
    stored_as = {weight_name(name, header["format"]): name for name in names}
    if header["format"] >= 3:
        return header, stored_as
    state: dict[str, Json] = {}
    for name, stored in stored_as.items():
        key, _, weight = name.partition("/")
        if key in ("step", "exp_avg", "exp_avg_sq"):
            state.setdefault(weight, {})[key] = {"tensor": stored}
    return header | {"optimizer": {"state": state}}, stored_as


def teacher_output(tensors: Json, documents: Sequence[Document]) -> tuple[Any, list[int]]:
    """Returns the rows of a teacher's output, and how many belong to each sentence. Format 1 had one for each word."""
    if "log_probabilities" not in tensors:
        return tensors["rows"], tensors["counts"].tolist()
    return tensors["log_probabilities"], [len(part.words) for document in documents for part in document.sentences]


# Runs

# Before format 3, a run did not list what it wrote. These are all the files that any kind of run could write.
MODEL_FILES = ("config.json", "ner.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
CHECKPOINT_FILES = (*MODEL_FILES, "decoders.safetensors", *(f"markdown/{name}" for name in MODEL_FILES))
STAGE_FILES = ("state.json", "memory.json", "sets.json", "fisher.safetensors", "last/state.safetensors")
RUN_FILES = (
    *("results.json", "metrics.jsonl", "config.yaml", "last/state.safetensors", "last/vectors/[0-9a-f]*.safetensors"),
    *(f"{folder}/{name}" for folder in ("best", "last") for name in CHECKPOINT_FILES),
    *("tensorboard/events.out.tfevents.*", "wandb/id", "wandb/debug*.log", "wandb/latest-run", "wandb/*run-*/**/*"),
)


def run_record(record: Json, folder: Path) -> Any:
    """Migrates run.json. Before format 3, a run kept no copy of its dev and test sets, unless it had stages."""
    if record["format"] >= 3:
        return record
    results = _json_or_nothing(folder / "results.json")
    predictions = [*record.get("predictions", ())]
    predictions += [f"{name}{suffix}" for name in results.get("test", ()) for suffix in (".jsonl", ".csv")]
    files = [*RUN_FILES, *(glob.escape(f"predictions/{name}") for name in predictions)]
    derived = ["last/teacher/[0-9]*.safetensors"]
    sets = None
    if record["config"].get("data", {}).get("folds"):
        derived.append("folds/[0-9]*/run.json")
    if "stage_names" in record:
        files += [f"stages/[0-9]*/{name}" for name in (*STAGE_FILES, *(f"best/{name}" for name in MODEL_FILES))]
        derived.append("stages/[0-9]*/last/state.safetensors")
        finished = [path.parent.name for path in folder.glob("stages/*/state.json") if path.parent.name.isdecimal()]
        sets = f"stages/{max(finished, key=int, default=1)}/sets.json"
    return {key: record[key] for key in ("data", "encoder_revision", "card") if key in record} | {
        "format": 3,
        "config": _without_ignored_keys(record["config"]),
        "source_digests": sorted(set(results["data_sha256"].values())) if "data_sha256" in results else None,
        "files": files + derived,
        "derived": derived,
        "sets": sets,
        "memo": _memo(record, folder / "best"),
    }


def _without_ignored_keys(config: Json) -> Json:
    """Leaves out the keys that a run accepted and ignored, and that are now refused."""
    tagging = dict(config.get("tagging", {}))
    train = dict(config.get("train", {}))
    tagging.pop("decoding" if tagging.get("head") == "spans" else "smoothing", None)
    if train.get("schedule") == "constant":
        train.pop("lr_floor", None)
    is_inherited = bool(config.get("continual", {}).get("after"))  # the head is then not the one that is named
    return config | {"train": train} | ({} if is_inherited else {"tagging": tagging})


def _memo(record: Json, best: Path) -> Json:
    """Returns what a run's data settled about its model, which only its best checkpoint recorded."""
    memo = {"second_revision": record.get("second_revision")}
    if teacher := record.get("teacher"):
        word_rules = {"joins_compounds": teacher["joins_compounds"], "units": teacher.get("units", [])}
        memo["teacher"] = {"labels": teacher["labels"], "word_rules": word_rules, "limits": teacher.get("reach", {})}
    ner_json = _json_or_nothing(best / "ner.json")
    labels = _json_or_nothing(best / "config.json").get("id2label")
    if "tagging" in ner_json and labels:
        memo["types"] = sorted({label[2:] for label in labels.values() if label != "O"})
        memo["word_rules"] = tagger_settings(ner_json)["word_rules"]
    if relations := ner_json.get("relations") or ner_json.get("facts"):
        memo["combinations"] = relations["combinations"]
    return memo


def _json_or_nothing(path: Path) -> Json:
    with suppress(UserError, OSError):
        return read_json(path)
    return {}


def look_unedited(read: Iterable[str], run_json: Path) -> bool:
    """Tells whether files are older than an unfinished run. Before format 3, only a finished run had their digests."""
    return all(Path(path).stat().st_mtime <= run_json.stat().st_mtime for path in read)


def scored_sets(predictions: dict[str, Path], data: DataConfig) -> list[Corpus]:
    """Recovers a finished run's test sets from its predictions, which were its only copy of them before format 3."""
    corpora = []
    for name, path in predictions.items():
        sources = [source for source in data.test or data.train if default_name(source) in name or source.name == name]
        source = sources[0] if sources and name != "held-out" else Source(name)
        corpora.append(Corpus(source, name, str(path), documents=_scored_documents(path)))
    return corpora


def _scored_documents(predictions: Path) -> list[Document]:
    documents = [gold_of(json.loads(line)) for line in predictions.read_bytes().splitlines()]
    for document in documents:
        project_onto_words(document)
        if document.text == "\n".join(" ".join(sentence.words) for sentence in document.sentences):  # it came as words
            document.text, document.entities, document.relations = None, [], []
            for sentence in document.sentences:
                sentence.offsets = None
    return documents


# Continual learning


def kept_sets(stored: Json) -> Json:
    """Migrates sets.json. Before format 3 only a stage had one, and it gave each set's types in place of a source."""
    if stored["format"] >= 3:
        return stored
    return {
        role: [item | {"source": {"path": item["name"], "types": item["types"]}} for item in stored[role]]
        for role in ("dev", "test")
    }


def continual_state(stored: Json) -> Json:
    """Migrates a stage's state.json. A chain of stages that began in format 1 knows its texts by `spaced_keys`."""
    if stored["format"] >= 3:
        return stored
    return stored | {"releases": ["0.1.0"] * len(stored["stages"]), "spaced_keys": stored.get("text_rules", 1) == 1}


def spaced_keys(documents: Iterable[Document]) -> Iterable[tuple[Document, str]]:
    """Yields each document and sentence with the keys that it may have had in format 1: its words, with spaces."""
    with_dot = re.compile(rf"\b({'|'.join(ABBREVIATIONS)}|(?:[A-Za-z]\.)+[A-Za-z]) \.")  # "Inc." was one word
    for document in documents:
        for part in (document, *by_sentence(document)):
            spaced = " ".join(word for sentence in part.sentences for word in sentence.words)
            yield part, spaced.casefold()
            yield part, with_dot.sub(r"\1.", spaced).casefold()


# Exports


def export_description(stored: Json) -> Json:
    """Migrates the key "export" of ner.json. Format 1 has checksums of the network alone.

    Before format 3, an int8 graph scales a whole batch at once, so it is given one window at a time.
    """
    return {"settings_crc32": None, "scales_by_batch": stored["format"] < 3 and stored["weights"] == "int8"} | stored


# Batch jobs


def job_description(stored: Json, current: Json) -> Json:
    """Migrates job.json. Format 1 did not record the precision or the tokenizer, which are taken from `current`."""
    if stored["format"] >= 2:
        return stored
    *options, sources = stored["options"]
    types = [sources[0].get(key) for key in ("rename", "drop", "types")]
    return current | {"model": stored["model"], "options": options, "types": types}


def has_same_rows(stored: bytes, expected: bytes) -> bool:
    """Tells whether a job's part of format 1, which has no checksums, holds the input's rows as they are read today."""

    def given_cells(part: bytes) -> str:
        if part.startswith(b"PAR1"):
            rows = import_extra("pyarrow.parquet", "resuming").ParquetFile(io.BytesIO(part)).read().to_pylist()
        else:
            rows = map(json.loads, part.splitlines())
        added = ("entities", "relations", "groups", "facts", "file")
        return repr([{name: cell for name, cell in row.items() if name not in added} for row in rows])

    with suppress(ValueError, OSError):  # the part is damaged
        return given_cells(stored) == given_cells(expected)
    return False
