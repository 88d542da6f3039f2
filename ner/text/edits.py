"""Change a text while remembering which of the original characters each new one stands for."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

Edit = tuple[int, int, str]  # the start and end of at least one character, and what to put there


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
        """Apply edits that are in order and do not overlap. One that keeps the length also keeps each offset."""
        pieces = []
        starts = array("q")
        ends = array("q")
        position = 0
        for start, end, new in edits:
            pieces += [self.text[position:start], new]
            kept = end if len(new) == end - start else start
            starts.extend(self.starts[position:kept])
            ends.extend(self.ends[position:kept])
            if kept == start:
                starts.extend([self.starts[start]] * len(new))
                ends.extend([self.ends[end - 1]] * len(new))
            position = end
        if not pieces:
            return self
        starts.extend(self.starts[position:])
        ends.extend(self.ends[position:])
        return EditedText("".join(pieces) + self.text[position:], starts, ends)

    def sub(self, pattern: re.Pattern[str], new: Callable[[re.Match[str]], str]) -> "EditedText":
        """Replace each match, as `re.sub` does."""
        return self.edited((*found.span(), new(found)) for found in pattern.finditer(self.text))

    def without(self, pattern: re.Pattern[str]) -> "EditedText":
        """Remove what the pattern's groups capture."""
        groups = range(1, pattern.groups + 1)
        return self.edited((*found.span(group), "") for found in pattern.finditer(self.text) for group in groups)

    def to_original(self, stretches: list[tuple[int, int]]) -> list[tuple[int, int]]:
        """Convert stretches of this text, none of them empty, to offsets in the original."""
        return stretches if self.is_original else [(self.starts[start], self.ends[end - 1]) for start, end in stretches]

    def position_of(self, offset: int) -> int:
        """Convert an offset in the original to a position in this text."""
        return bisect_left(self.starts, offset)
