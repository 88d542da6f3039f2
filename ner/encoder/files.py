"""The files of a checkpoint, from a folder or from the Hugging Face Hub."""

from functools import cached_property
from pathlib import Path
from typing import Any

from ner.messages import UserError
from ner.storage import read_json

NOT_FOUND = 404
NOT_ALLOWED = (401, 403)  # the Hub does not tell strangers whether a model is private or does not exist


def is_ours(config: dict[str, Any]) -> bool:
    """Tells whether we wrote a config.json: any other writer that gives a `dtype` adds `transformers_version`."""
    return "dtype" in config and "transformers_version" not in config


class CheckpointFiles:
    """Fetches only the files that are asked for, and all of them from one commit."""

    def __init__(self, name: str, revision: str | None = None, subfolder: str = "") -> None:
        self.name = name
        self.revision = revision
        self.subfolder = subfolder
        self.folder = Path(name).expanduser() if Path(name).expanduser().is_dir() else None
        config = self.find("config.json")
        if config is None and subfolder:
            raise self.error(f"lacks {subfolder}/config.json; the checkpoint is incomplete")
        if config is None and self.folder:
            raise UserError(f"{name} has no config.json; give a checkpoint folder, or a run folder that has a best/")
        if config is None:
            raise UserError(
                f"{name} is not a folder, and no such model could be had from the Hugging Face Hub or its cache; "
                "check the name and HF_HUB_OFFLINE, and log in if the model is private"
            )
        self.config = read_json(config)
        self.revision = None if self.folder else config.parents[bool(subfolder)].name

    @cached_property
    def ner_json(self) -> dict[str, Any]:
        """Returns our own file in a checkpoint. It is empty for a model that was made elsewhere."""
        content = self.json("ner.json")
        # transformers never asks for ner.json, so a cache that it filled does not say whether there is one.
        if not content and is_ours(self.config) and self.is_offline and not self._is_known_absent("ner.json"):
            raise self.error("was saved by ner-lab, and cannot be loaded without the settings in its ner.json")
        return content

    @property
    def task(self) -> str:
        """Names the task that saved this checkpoint. From elsewhere, only taggers can be run."""
        return str(self.ner_json.get("task")) if self.ner_json else "tagging"

    @property
    def is_export(self) -> bool:
        """Tells whether `ner export` wrote this, for ONNX Runtime."""
        return "export" in self.ner_json

    @property
    def is_offline(self) -> bool:
        """Tells whether the cache stands in for the Hub, so that a file may be missing only from the cache."""
        if self.folder:
            return False
        from huggingface_hub import constants

        return constants.HF_HUB_OFFLINE

    def find(self, filename: str) -> Path | None:
        """Returns a file's path, or None if the checkpoint has no such file. A failed request is an error."""
        if self.folder:
            path = self.folder / self.subfolder / filename
            return path if path.is_file() else None
        # The client is slow to import, which a folder is spared.
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import HfHubHTTPError, HFValidationError, LocalEntryNotFoundError

        try:
            if self._is_known_absent(filename):
                return None
            return Path(hf_hub_download(self.name, self._in_repository(filename), revision=self.revision))
        except HFValidationError:  # not even the name of a repository
            return None
        except Exception as error:  # the client passes on the errors of whichever library does its transport
            cause = (error.__cause__ or error) if isinstance(error, LocalEntryNotFoundError) else error
            status = cause.response.status_code if isinstance(cause, HfHubHTTPError) else None
            if self.is_offline or status == NOT_FOUND or (status in NOT_ALLOWED and filename == "config.json"):
                return None
            reason = f"HTTP {status}" if status else f"{type(cause).__name__}: {cause}"
            raise UserError(
                f"{self.name} is not a folder, and the Hugging Face Hub did not deliver its {filename} ({reason}); "
                "try again, or set HF_HUB_OFFLINE=1 if the model is in the cache"
            ) from error

    def json(self, filename: str) -> dict[str, Any]:
        """Returns the content of an optional file, or nothing."""
        path = self.find(filename)
        return read_json(path) if path else {}

    def error(self, lack: str) -> UserError:
        """Returns the error for a file that is needed and was not found. `lack` follows the checkpoint's name."""
        offline = "; HF_HUB_OFFLINE is set and only the cache was searched, so load it once with a network"
        return UserError(f"{self.name} {lack}{offline if self.is_offline else ''}")

    def _is_known_absent(self, filename: str) -> bool:
        """Tells whether the cache remembers a 404. config.json is always asked for, since it pins the commit."""
        from huggingface_hub import _CACHED_NO_EXIST, try_to_load_from_cache

        if filename == "config.json":
            return False
        cached = try_to_load_from_cache(self.name, self._in_repository(filename), revision=self.revision)
        return cached is _CACHED_NO_EXIST

    def _in_repository(self, filename: str) -> str:
        return f"{self.subfolder}/{filename}" if self.subfolder else filename
