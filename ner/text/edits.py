"""Change a text while remembering which of the original characters each new one stands for."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Edit(NamedTuple):
    """An order to put `new` in place of the characters from `start` up to `end`, which are at least one."""

    start: int
    end: int
    new: str = ""


class EditedText(NamedTuple):
    """A text whose character at position `i` stands for `original[starts[i] : ends[i]]`."""

    text: str
    starts: Sequence[int]
    ends: Sequence[int]

    @classmethod
    def of(cls, original: str) -> "EditedText":
        return cls(original, range(len(original)), range(1, len(original) + 1))

    @property
    def is_original(self) -> bool:
        return isinstance(self.starts, range)

    def edited(self, edits: Iterable[Edit]) -> "EditedText":
        """Apply edits that are in order and do not overlap."""
        pieces = []
        starts = array("q")
        ends = array("q")
        position = 0
        for start, end, new in edits:
            pieces += [self.text[position:start], new]
            starts.extend(self.starts[position:start])
            starts.extend([self.starts[start]] * len(new))
            ends.extend(self.ends[position:start])
            ends.extend([self.ends[end - 1]] * len(new))
            position = end
        if not pieces:
            return self
        starts.extend(self.starts[position:])
        ends.extend(self.ends[position:])
        return EditedText("".join(pieces) + self.text[position:], starts, ends)

    def to_original(self, start: int, end: int) -> tuple[int, int]:
        """Convert a stretch of this text, which is not empty, to offsets in the original."""
        return self.starts[start], self.ends[end - 1]

    def position_of(self, offset: int) -> int:
        """Convert an offset in the original to a position in this text."""
        return bisect_left(self.starts, offset)
