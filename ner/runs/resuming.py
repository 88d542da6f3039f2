"""Whether a run may go on with this config and this data, and what it then takes over."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol, Self, TypeVar

from ner import schema
from ner.config.changes import asks_for_the_same_data, changed_settings
from ner.config.loading import load_stored_config
from ner.config.paths import sources_of, with_absolute_paths
from ner.config.sections import Config
from ner.messages import UserError, note, warn
from ner.runs import kept
from ner.runs.folder import RunFolder, RunRecord
from ner.runs.kept import write_kept
from ner.runs.splits import Splits, has_same_files
from ner.storage import write_json
from ner.training.distributed import World


class SourceRead(Protocol):
    hashes: dict[str, str]  # the SHA-256 of each file, by its path
    skipped_rows: int


class Data(Protocol):
    """What a run needs to know of a task's data."""

    @property
    def read(self) -> Sequence[SourceRead]: ...

    def fingerprints(self) -> dict[str, str]:
        """Returns a digest of each data set's content, by which a resumed run knows that it is unchanged."""

    def reconciled(self, run: RunFolder) -> Self:
        """Returns the data for a run that was begun on another reading of the same files, and keeps to its sides."""


D = TypeVar("D", bound=Data)


def source_digests(data: Data) -> list[str]:
    return sorted({digest for source in data.read for digest in source.hashes.values()})


def changed_roles(run: RunFolder, data: Data) -> list[str]:
    fingerprints = data.fingerprints()
    return [role for role, digest in run.record()["data"].items() if digest != fingerprints.get(role)]


def earlier_choices(run: RunFolder) -> dict[str, Any]:
    """Returns the settings that a run chose when it began. It keeps them, though the device or the rules change."""
    stored = schema.flatten(schema.plain(run.config()))
    return {key: stored[key] for key in stored["chosen"]}


def check_unchanged(run: RunFolder, config: Config, data: Data) -> None:
    """Refuses to resume with other data, or with settings that would change what is learnt."""
    given = run.config()
    resolved = load_stored_config(run.config_path) if run.config_path.exists() else given
    changes = changed_settings(config, given, resolved, run.state.exists() or run.results.exists())
    is_complete = run.record()["source_digests"] in (None, source_digests(data))
    asks_the_same = asks_for_the_same_data(config, given) or asks_for_the_same_data(config, resolved)
    if run.record()["source_digests"] is None:  # then nothing shows that a file in another place is the same one
        asks_the_same = sources_of(config) == sources_of(with_absolute_paths(given)) and asks_the_same
    if not (asks_the_same and has_same_files(run, data.read) and is_complete):
        changes += [f"the {role} data has changed" for role in changed_roles(run, data)]
    if changes:
        raise UserError(f"cannot resume {run.path}: {'; '.join(changes)}. Undo that, or choose another --out")


def follow_sources(run: RunFolder, config: Config) -> None:
    """Records where a run's data is now. All else in the config is as it was, or changes nothing that is learnt."""
    stored = run.config()
    moved = replace(stored, data=config.data, teacher=config.teacher, linking=config.linking)
    if moved != stored:
        run.update_record(config=schema.plain(moved))


def go_on(run: RunFolder, config: Config, data: D, world: World) -> tuple[D, RunRecord]:
    """Returns the data and the record with which an unfinished run continues, and clears what a kill left."""
    record = run.record()
    changed = changed_roles(run, data)
    record["data"] = data.fingerprints()
    record["source_digests"] = source_digests(data)
    if changed or record.get("is_reread"):
        record["is_reread"] = True
        data = data.reconciled(run)
    world.barrier()  # every rank has read the folder as it was

    def tidy() -> RunRecord:
        run.delete_scratch_folders()
        if changed:
            warn(f"this release reads the run's data differently ({', '.join(changed)}); the run goes on with that")
            if run.own_files(record["derived"]):
                note("what it had worked out from the earlier reading, such as folds or a stage, is done again")
                run.delete(record["derived"])
        if changed and isinstance(data, Splits) and not record["sets"]:  # before the old fingerprints go
            run.update_record(files=[*record["files"], kept.FILE])
            write_kept(data.to_keep(), run.path / kept.FILE)
            record["sets"], record["files"] = kept.FILE, run.record()["files"]
        write_json(run.record_path, record)
        follow_sources(run, config)
        return run.record()

    return data, world.on_rank_zero(tidy)
