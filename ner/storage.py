"""Writes files so that a crash or a full disk leaves the old content whole, and reads them back by version."""

import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

from ner.messages import UserError, warn

SCRATCH_PATTERN = ".ner-*.partial"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path, which takes the place of `path` once it is complete and on disk."""
    if path.is_dir():
        raise UserError(f"{path} is a folder; give the name of a file")
    if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/stdout
        yield path
        return
    path = path.resolve()
    # Each writer gets a folder of its own, which also holds the temporary files that safetensors makes.
    folder = path.with_name(SCRATCH_PATTERN.replace("*", uuid.uuid4().hex))
    scratch = folder / path.name
    try:
        folder.mkdir(parents=True)
        yield scratch
        scratch.chmod(folder.stat().st_mode & 0o666)  # as the umask wishes; safetensors makes its files private
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Yields a scratch folder, which becomes `path` once it is complete. That must be new or empty."""
    check_new_folder(path)
    path = path.resolve()
    scratch = path.with_name(SCRATCH_PATTERN.replace("*", uuid.uuid4().hex))
    try:
        scratch.mkdir(parents=True)
        yield scratch
        for file in scratch.iterdir():
            file.chmod(scratch.stat().st_mode & 0o666)
        scratch.replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def locked(folder: Path, message_if_taken: str) -> Iterator[None]:
    """Keeps other processes out of a folder. The lock dies with this process, however that ends."""
    from filelock import FileLock, Timeout  # it brings asyncio, which would slow every command's start

    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise UserError(message_if_taken) from error
    except (OSError, NotImplementedError) as error:  # some network file systems have no locks
        warn(f"{folder} cannot be locked ({error}), so take care that only one process writes to it")
    try:
        yield
    finally:
        lock.release()


def check_new_folder(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise UserError(f"{path} is there already; choose a new or empty folder")


def check_not_an_input(out: Path, inputs: Iterable[Path]) -> None:
    """Refuses to write to `out` if that would replace one of the input files, under whatever name."""
    if out.is_file() and any(path.is_file() and out.samefile(path) for path in inputs):
        raise UserError(f"{out} is also the input; choose another file to write")


def check_writable(out: Path) -> None:
    """Refuses a file that `replacing` could not write, so that a command can say so before its work."""
    if out.is_dir():
        raise UserError(f"{out} is a folder; give the name of a file")
    if out.exists() and not out.is_file():  # a pipe or a device
        return
    folder = next(parent for parent in out.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        problem = "is read-only" if folder.is_dir() else "is not a folder"
        raise UserError(f"{out} cannot be written, since {folder} {problem}; choose another file to write")


class Writer:
    """Writes files in a thread of its own, in the order in which they were asked for, and none after one that fails.

    So whenever the process dies, the disk holds what it would have held a little earlier without the thread.
    """

    def __init__(self, unchanging: Collection[int] = ()) -> None:
        self.unchanging = unchanging  # the addresses of the tensors that need no copy while they wait
        self.thread = ThreadPoolExecutor(1)
        self.last: Future[None] = self.thread.submit(lambda: None)

    def run(self, save: Callable[..., None], *arguments: Any) -> None:
        """Calls `save`, whose calls of `write_text`, `write_json` and `write_tensors` then return at once."""
        token = WRITER.set(self)
        try:
            save(*arguments)
        finally:
            WRITER.reset(token)

    def add(self, write: Callable[[], None]) -> None:
        def write_after(previous: Future[None]) -> None:
            previous.result()
            write()

        self.last = self.thread.submit(write_after, self.last)

    def wait(self) -> None:
        """Returns once all is on disk, or raises the error that prevented it."""
        self.last.result()

    def close(self) -> None:
        """Lets the files that were asked for reach the disk, even if the caller has failed."""
        self.thread.shutdown()


WRITER: ContextVar[Writer | None] = ContextVar("writer", default=None)


def write_text(path: Path, text: str) -> None:
    if writer := WRITER.get():
        return writer.add(partial(write_text, path, text))
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def as_json_line(value: Any) -> str:
    """Returns JSON for one line of output. Characters that end a line, or that drive a terminal, are escaped."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return re.sub("[\x7f-\x9f\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text)


def read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON ({error}); restore or download it again") from error
    if not isinstance(value, dict):
        raise UserError(f"{path} should hold a JSON object; restore or download it again")
    return value


def check_format(stored: dict[str, Any], newest: int, where: Path | str) -> None:
    """Refuses a stored file whose format is later than the `newest` that this release knows."""
    version = stored.get("format")
    if not isinstance(version, int) or version > newest:
        raise UserError(f"{where} has format {version}, and this release reads up to {newest}; upgrade ner-lab")
