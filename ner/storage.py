"""Writing files so that a crash or a full disk leaves the old content whole; reading them back by version."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ner.messages import UserError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` once it is complete and on disk."""
    if path.is_dir():
        raise UserError(f"{path} is a folder; give the name of a file")
    if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/stdout
        yield path
        return
    path = path.resolve()
    # A folder, because safetensors makes temporary files of its own, which a kill would leave behind for good.
    folder = path.with_name(f".{path.name}.partial")
    folder.mkdir(parents=True, exist_ok=True)
    scratch = folder / path.name
    try:
        yield scratch
        scratch.chmod(folder.stat().st_mode & 0o666)  # as the umask wishes; safetensors makes its files private
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON ({error}); restore or download it again") from error
    if not isinstance(value, dict):
        raise UserError(f"{path} should hold a JSON object; restore or download it again")
    return value


def check_format(stored: dict[str, Any], newest: int, where: Path | str) -> None:
    version = stored.get("format")
    if not isinstance(version, int) or version > newest:
        raise UserError(f"{where} has format {version}, and this release reads up to {newest}; upgrade ner-lab")
