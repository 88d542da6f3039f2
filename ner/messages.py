"""What the user is told: one kind of error, and notes and warnings on standard error."""

import difflib
import importlib
import io
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stderr
from contextvars import ContextVar
from types import ModuleType

from tqdm import tqdm

CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # every one but the tab and the newline
_IS_QUIET = ContextVar("is_quiet", default=False)


class UserError(ValueError):
    """A mistake that the user can mend. The message names the place and the remedy."""


def is_rank_zero() -> bool:
    return os.environ.get("RANK", "0") == "0"


def printable(message: str) -> str:
    """Spells out control characters, so that text which a message quotes cannot drive the terminal."""
    return CONTROL_CHARACTER.sub(lambda found: ascii(found[0])[1:-1], message)


def note(message: str) -> None:
    """Prints progress on standard error. Under torchrun only rank 0 speaks."""
    if shows_progress():
        tqdm.write(printable(message), file=sys.stderr)


def warn(message: str) -> None:
    if is_rank_zero():
        tqdm.write(printable(f"warning: {message}"), file=sys.stderr)


def shows_progress() -> bool:
    return is_rank_zero() and not _IS_QUIET.get()


@contextmanager
def without_notes() -> Iterator[None]:
    """Hides notes and progress bars, and leaves warnings."""
    token = _IS_QUIET.set(True)
    try:
        yield
    finally:
        _IS_QUIET.reset(token)


def silenced() -> AbstractContextManager[object]:
    """Hides notes and warnings, for work whose notes the user has seen before."""
    return redirect_stderr(io.StringIO())


def counted(count: int, one: str, many: str = "") -> str:
    """Writes a count with words that agree with it: "1 step", "2,500 steps". Give `many` where an s is not enough."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def suggest(word: str, choices: Iterable[str]) -> str:
    """Returns a phrase that offers the nearest of `choices`, or lists them all if none is near."""
    choices = list(choices)
    same_but_for_case = [choice for choice in choices if choice.lower() == word.lower()]
    nearest = same_but_for_case or difflib.get_close_matches(word, choices, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from: {', '.join(choices)}"


def import_extra(name: str, purpose: str, packages: str = "") -> ModuleType:
    """Imports an optional module, or says which `packages` to install for it."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        packages = packages or name.partition(".")[0]
        raise UserError(f"{purpose} needs {name.partition('.')[0]}: pip install {packages}") from error
