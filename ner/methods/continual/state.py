"""All that a stage hands on, whether to the next one in its run or to a run months later."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ner import migrations
from ner.config.sections import ContinualConfig
from ner.data.source import Corpus, Source
from ner.messages import UserError, warn
from ner.methods.continual.ewc import Fisher
from ner.runs import kept
from ner.runs.folder import RunFolder
from ner.runs.kept import KeptSets, document_from_json, document_to_json, read_kept, write_kept
from ner.runs.splits import HELD_OUT
from ner.storage import check_format, read_json, write_text
from ner.tensorfile import TensorFile, write_tensors
from ner.text.document import Document

FORMAT = 3
STATE_FILE = "state.json"
FISHER_FILE = "fisher.safetensors"
MEMORY_FILE = "memory.json"
FIELDS_IN_STATE_FILE = ("method", "stages", "learnt", "trained", "held", "log_size", "releases", "spaced_keys")
STAGE_FILES = (STATE_FILE, FISHER_FILE, MEMORY_FILE, kept.FILE)


@dataclass
class ContinualState:
    checkpoint: str | None = None  # where the next stage starts, which is also its anchor and its teacher
    method: dict[str, Any] = field(default_factory=dict)  # the settings that a later run inherits
    stages: list[dict[str, Any]] = field(default_factory=list)  # the record of each so far, as in results.json
    learnt: list[str] = field(default_factory=list)  # fingerprints of their training data
    trained: list[str] = field(default_factory=list)  # identities of the documents that were trained on
    held: dict[str, str] = field(default_factory=dict)  # those of the others, each to "dev" or "test"
    log_size: int = 0
    releases: list[str] = field(default_factory=list)  # the version of ner-lab that read each stage's data
    spaced_keys: bool = False  # whether some identities are those of `migrations.spaced_keys`
    fisher: Fisher = field(default_factory=dict)
    memory: list[Document] = field(default_factory=list)
    devs: list[Corpus] = field(default_factory=list)  # one for each data set learnt so far
    tests: list[Corpus] = field(default_factory=list)


def scored_on(types: set[str], name: str, documents: list[Document], is_drawn: bool = False) -> Corpus:
    """Makes a dev or test set that is scored on these types only."""
    source = Source(HELD_OUT.path if is_drawn else name, types=tuple(sorted(types)))
    return Corpus(source, name, name, documents=documents)


def stage_folder(run: RunFolder, number: int) -> RunFolder:
    """Returns the folder of a stage, which has a best/ and a training state of its own."""
    return RunFolder(run.path / "stages" / str(number))


def finished_stages(run: RunFolder) -> list[Path]:
    folders = [path.parent for path in run.path.glob(f"stages/*/{STATE_FILE}") if path.parent.name.isdecimal()]
    return sorted(folders, key=lambda folder: int(folder.name))


def save_state(state: ContinualState, folder: Path) -> None:
    """Writes the state into a stage's folder. state.json comes last, and marks the stage as finished."""
    if state.fisher:
        write_tensors(folder / FISHER_FILE, state.fisher, {"format": str(FORMAT)})
    if state.memory:
        documents = list(map(document_to_json, state.memory))
        write_text(folder / MEMORY_FILE, json.dumps({"format": FORMAT, "documents": documents}))
    write_kept(KeptSets(state.devs, state.tests), folder / kept.FILE)
    fields = {name: getattr(state, name) for name in FIELDS_IN_STATE_FILE}
    write_text(folder / STATE_FILE, json.dumps({"format": FORMAT} | fields))


def load_state(run: RunFolder) -> ContinualState:
    """Reads the state of a run's latest finished stage. The files that hold text may have been deleted on purpose."""
    folder = finished_stages(run)[-1]
    stored = read_json(folder / STATE_FILE)
    check_format(stored, FORMAT, folder / STATE_FILE)
    try:
        stored = migrations.continual_state(stored)
        state = ContinualState(str(folder / "best"), **{name: stored[name] for name in FIELDS_IN_STATE_FILE})
        if (folder / FISHER_FILE).exists():
            fisher = TensorFile(folder / FISHER_FILE).read_all()
            state.fisher = {migrations.weight_name(name, stored["format"]): fisher[name] for name in fisher}
        if (folder / MEMORY_FILE).exists():
            state.memory = list(map(document_from_json, read_json(folder / MEMORY_FILE)["documents"]))
    except (KeyError, TypeError) as error:
        raise UserError(f"the continual state in {folder} is damaged ({error!r}); restore it") from error
    if (folder / kept.FILE).exists():
        sets = read_kept(folder / kept.FILE)
        state.devs, state.tests = sets.dev, sets.test
    else:
        warn(f"{folder / kept.FILE} is gone, so the earlier tasks cannot be scored")
    return state


def check_protected(state: ContinualState, method: ContinualConfig) -> None:
    """Refuses to go on from earlier stages without what the method needs to protect them."""
    stage = Path(str(state.checkpoint)).parent
    if state.stages and method.ewc and not state.fisher:
        remedy = "restore it, or start a run with continual.ewc=0. Only a run that uses EWC writes that file"
        raise UserError(f"EWC needs {stage / FISHER_FILE}; {remedy}")
    if state.stages and method.replay and method.replay_batch and not state.memory:
        remedy = "continual.replay=0, or with continual.replay_batch=0 to keep sentences for later runs"
        raise UserError(f"replay needs {stage / MEMORY_FILE}; restore it, or start a run with {remedy}")


def clear_superseded(run: RunFolder) -> None:
    """Deletes what finished stages no longer need. Each keeps its checkpoint, and the latest all that it hands on."""
    finished = finished_stages(run)
    for stage in map(RunFolder, finished):
        stage.state.unlink(missing_ok=True)
        if stage.last.exists() and not any(stage.last.iterdir()):
            stage.last.rmdir()
    for folder in finished[:-1]:
        for name in (FISHER_FILE, MEMORY_FILE, kept.FILE):
            (folder / name).unlink(missing_ok=True)
