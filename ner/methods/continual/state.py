"""All that a stage hands on, whether to the next one in its run or to a run months later."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ner.data.source import Corpus, Source
from ner.messages import UserError, warn
from ner.methods.continual.ewc import Fisher
from ner.runs.folder import RunFolder
from ner.storage import check_format, read_json, write_text
from ner.tensorfile import TensorFile, write_tensors
from ner.text.document import Document, Sentence, Span
from ner.training.state import renamed_since_format_1

FORMAT = 2  # 1 had no text_rules, which means rules 1, and other names in the Fisher file
STATE_FILE = "state.json"
FISHER_FILE = "fisher.safetensors"
MEMORY_FILE = "memory.json"
SETS_FILE = "sets.json"
FIELDS_IN_STATE_FILE = ("method", "stages", "learnt", "trained", "held", "log_size")


@dataclass
class ContinualState:
    checkpoint: str | None = None  # where the next stage starts, which is also its anchor and its teacher
    method: dict[str, Any] = field(default_factory=dict)  # the settings that a later run inherits
    stages: list[dict[str, Any]] = field(default_factory=list)  # the record of each so far, as in results.json
    learnt: list[str] = field(default_factory=list)  # fingerprints of their training data
    trained: list[str] = field(default_factory=list)  # identities of the documents that were trained on
    held: dict[str, str] = field(default_factory=dict)  # those of the others, each to "dev" or "test"
    log_size: int = 0
    fisher: Fisher = field(default_factory=dict)
    memory: list[Document] = field(default_factory=list)
    devs: list[Corpus] = field(default_factory=list)  # one for each data set learnt so far
    tests: list[Corpus] = field(default_factory=list)


def scored_on(types: set[str], name: str, documents: list[Document]) -> Corpus:
    """Makes a dev or test set that is scored on these types only."""
    return Corpus(Source(name, types=tuple(sorted(types))), name, name, documents=documents)


def save_state(state: ContinualState, folder: Path) -> None:
    """Writes the state into a stage's folder. state.json comes last, and marks the stage as finished."""
    files = []
    if state.fisher:
        write_tensors(folder / FISHER_FILE, state.fisher, {"format": str(FORMAT)})
        files.append(FISHER_FILE)
    if state.memory:
        _write(folder / MEMORY_FILE, {"documents": list(map(_document_to_json, state.memory))})
        files.append(MEMORY_FILE)
    _write(
        folder / SETS_FILE, {"dev": list(map(_set_to_json, state.devs)), "test": list(map(_set_to_json, state.tests))}
    )
    files.append(SETS_FILE)
    _write(folder / STATE_FILE, {"files": files} | {name: getattr(state, name) for name in FIELDS_IN_STATE_FILE})


def load_state(run: RunFolder) -> ContinualState:
    """Reads the state of a run's latest finished stage. The files that hold text may have been deleted on purpose."""
    if not (finished := finished_stages(run)):
        raise UserError(f"{run.path} has not finished its first stage; continue it with --resume")
    folder = finished[-1]
    try:
        stored = _read(folder / STATE_FILE)
        state = ContinualState(str(folder / "best"), **{name: stored[name] for name in FIELDS_IN_STATE_FILE})
        if FISHER_FILE in stored["files"]:
            state.fisher = TensorFile(folder / FISHER_FILE).read_all()
            if stored["format"] == 1:
                state.fisher = {renamed_since_format_1(name): values for name, values in state.fisher.items()}
        if (folder / MEMORY_FILE).exists():
            state.memory = [_document(item) for item in _read(folder / MEMORY_FILE)["documents"]]
        elif MEMORY_FILE in stored["files"]:
            warn(f"{folder / MEMORY_FILE} is gone, so nothing from the earlier stages can be replayed")
        if (folder / SETS_FILE).exists():
            sets = _read(folder / SETS_FILE)
            state.devs = [_set(item) for item in sets["dev"]]
            state.tests = [_set(item) for item in sets["test"]]
        else:
            warn(f"{folder / SETS_FILE} is gone, so the earlier tasks cannot be scored")
    except (KeyError, TypeError) as error:
        raise UserError(f"the continual state in {folder} is damaged ({error!r}); restore it") from error
    return state


def finished_stages(run: RunFolder) -> list[Path]:
    folders = [path.parent for path in run.stages.glob(f"*/{STATE_FILE}") if path.parent.name.isdecimal()]
    return sorted(folders, key=lambda folder: int(folder.name))


def clear_superseded(run: RunFolder) -> None:
    """Deletes what finished stages no longer need. Each keeps its checkpoint, and the latest all that it hands on."""
    finished = finished_stages(run)
    for stage in map(RunFolder, finished):
        stage.state.unlink(missing_ok=True)
        if stage.last.exists() and not any(stage.last.iterdir()):
            stage.last.rmdir()
    for folder in finished[:-1]:
        for name in (FISHER_FILE, MEMORY_FILE, SETS_FILE):
            (folder / name).unlink(missing_ok=True)


def _write(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps({"format": FORMAT} | content))


def _read(path: Path) -> dict[str, Any]:
    stored = read_json(path)
    check_format(stored, FORMAT, path)
    return stored


def _set_to_json(corpus: Corpus) -> dict[str, Any]:
    documents = list(map(_document_to_json, corpus.documents))
    return {"name": corpus.name, "types": corpus.source.types, "documents": documents}


def _set(stored: dict[str, Any]) -> Corpus:
    documents = [_document(item) for item in stored["documents"]]
    return scored_on(set(stored["types"]), stored["name"], documents)


def _document_to_json(document: Document) -> dict[str, Any]:
    """Keeps the words and the labels, and none of a record's other fields."""
    return {
        "sentences": [
            {"words": sentence.words, "spans": sentence.spans, "offsets": sentence.offsets}
            for sentence in document.sentences
        ],
        "text": document.text,
        "entities": document.entities,
        "annotated": None if document.annotated is None else sorted(document.annotated),
    }


def _document(stored: dict[str, Any]) -> Document:
    sentences = []
    for sentence in stored["sentences"]:
        offsets = sentence["offsets"] and [(start, end) for start, end in sentence["offsets"]]
        sentences.append(Sentence(sentence["words"], [Span(*span) for span in sentence["spans"]], offsets))
    entities = [Span(*span) for span in stored["entities"]]
    annotated = None if stored["annotated"] is None else frozenset(stored["annotated"])
    return Document(sentences, stored["text"], entities, annotated=annotated)
