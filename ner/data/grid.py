"""A table's rows, divided into its header and its body."""

import re
from collections import Counter

from ner.data.cells import SPAN_LIST, Rows, find_header, plain_name
from ner.data.layout import numbered_column, tag_evidence
from ner.data.source import Corpus


class Table:
    def __init__(self, rows: Rows, corpus: Corpus) -> None:
        self.corpus = corpus
        filled = [row for row in rows if any(cell.strip() for cell in row[1])]
        header = find_header(filled, corpus.source, need_labels=True)
        header = find_header(filled, corpus.source, need_labels=False) if header is None else header
        header = _unfamiliar_header(filled) if header is None else header
        line, titles = filled[header] if header is not None else (0, [])
        body = [(number, cells) for number, cells in rows if number > line and (not titles or cells != titles)]
        body = [
            (number, cells) for number, cells in body if not (len(cells) == 1 < len(titles) and cells[0][:2] == "# ")
        ]
        self.width = max([len(titles), *(_used(cells) for _, cells in body)])
        for number, cells in body if titles and corpus.unit == "line" else []:
            if _used(cells) > len(titles):
                raise corpus.error(number, "more cells than the header has; put quotes round a cell with the separator")
        self.rows = [(number, (cells + [""] * self.width)[: self.width]) for number, cells in body]
        self.filled = [cells for _, cells in self.rows if any(cell.strip() for cell in cells)]
        self.titles = [title.strip() for title in titles] + [""] * (self.width - len(titles))
        self.names = [plain_name(title) for title in self.titles]
        if line:
            corpus.how["header"] = f"{corpus.unit} {line}"

    def column(self, given: str | None, usual: tuple[str, ...] = ()) -> int | None:
        """The column that an option names or numbers, or else the first with one of the `usual` names."""
        if given and plain_name(given) not in self.names and not re.fullmatch(r"-?\d+", given):
            raise self.corpus.error(0, f"there is no column {given!r}; found {', '.join(filter(None, self.titles))}")
        if given and re.fullmatch(r"-?\d+", given):
            return numbered_column(given, self.width, self.corpus)
        wanted = [plain_name(given)] if given else usual
        return next((self.names.index(name) for name in wanted if name in self.names), None)

    def values(self, column: int) -> Counter[str]:
        return Counter(cells[column].strip() for cells in self.filled)


def _used(cells: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)


def _is_labels(cell: str) -> bool:
    return bool(
        SPAN_LIST.fullmatch(cell) or cell.startswith("[") or (cell != "0" and tag_evidence(Counter(cell.split())))
    )


def _unfamiliar_header(rows: Rows) -> int | None:
    """A first full row of short cells without labels, above rows that have labels or longer texts."""
    width = Counter(_used(cells) for _, cells in rows).most_common(1)[0][0] if rows else 0
    for index, (_, cells) in enumerate(rows[:-1]):
        if any(_is_labels(cell.strip()) for cell in cells) or any(cell.strip()[:1].isdigit() for cell in cells[1:]):
            return None
        if _used(cells) >= width:
            bare = any(
                cells[at] == row[at] != "" for _, row in rows[index + 1 :] for at in range(1, _used(row[:width]))
            )
            return None if bare or max(len(cell.split()) for cell in cells) > 3 else index
    return None
