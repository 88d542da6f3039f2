"""Keeps every reply on disk as it comes, so that none is paid for twice."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from ner.labelling.llm.prompt import Message
from ner.labelling.llm.reply import Reply
from ner.messages import counted, warn
from ner.storage import check_format, write_text

FORMAT = 1


def digest_of(model: str, prompt: Sequence[Message]) -> str:
    """Names a request by all that decides its reply. The prompt holds the types, the examples and the text."""
    return hashlib.sha256(json.dumps([model, prompt]).encode()).hexdigest()


def replies_file(out: Path) -> Path:
    """Returns where the replies for an output are kept. `labels.jsonl` and `labels.json` share theirs."""
    stem = Path(out.resolve().name.removesuffix(".gz")).stem
    return out.resolve().parent / f"{stem}.replies" / "replies.jsonl"


def read_replies(path: Path) -> dict[str, Reply]:
    """Returns the latest reply to each request, by its digest."""
    replies = {}
    damaged = 0
    for line in filter(None, path.read_bytes().splitlines() if path.exists() else ()):
        try:
            record = json.loads(line)
            request, reply = record["request"], record["reply"]
        except (ValueError, KeyError, TypeError):
            damaged += 1
            continue
        check_format(record, FORMAT, path)
        strings = reply["strings"] and [(string, label) for string, label in reply["strings"]]
        replies[request] = Reply(**reply | {"strings": strings})
    if damaged:
        warn(f"{path}: passed over {counted(damaged, 'damaged line')}, as a job that is killed may leave")
    return replies


def keep_reply(path: Path, digest: str, reply: Reply) -> None:
    """Appends a reply. The line break comes first, and so ends any line that a kill has left unfinished."""
    with path.open("a", encoding="utf-8") as file:
        file.write("\n" + json.dumps({"format": FORMAT, "request": digest, "reply": asdict(reply)}))


def keep_checksum(out: Path) -> None:
    """Records an output as it was written, so that a later job can tell whether somebody has corrected it."""
    write_text(_checksum_file(out), hashlib.sha256(out.read_bytes()).hexdigest())


def is_as_written(out: Path) -> bool:
    path = _checksum_file(out)
    return path.is_file() and path.read_text(encoding="utf-8") == hashlib.sha256(out.read_bytes()).hexdigest()


def _checksum_file(out: Path) -> Path:
    return replies_file(out).with_name(f"{out.resolve().name}.sha256")
