"""`--to redacted`: the input with its entities hidden, and with no copy of them in a field, a name or a message."""

import copy
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ner.data.formats.common.names import SPAN_KEYS
from ner.data.formats.common.text_rows import given_spans
from ner.data.source import GUESSED_HEADER, Corpus, option
from ner.messages import UserError
from ner.serving.rows import Rows
from ner.serving.table_writers import Row
from ner.tagging.predictor import Predictor
from ner.text.document import Document, sentence_key
from ner.text.redaction import redact

QUOTED_INPUT = re.compile(r"""(?<=not )(['"]).*\1|(?<= )(['"])[^'"]* .*?\2(?!\w)""")  # but for a column's name
PLAIN_TITLE = re.compile(r"[A-Za-z_][\w-]*|[^\W\d_]{1,4}")


def redacted_rows(tagger: Predictor, min_confidence: float) -> Rows:
    # A term that won over a longer entity would leave the rest of that one in sight, so both are hidden.
    model = copy.copy(tagger)
    model.terms = model.linker = None
    model.keeps_unsure = True

    def rows_of(part: Corpus) -> list[Row]:
        tagged = list(model.annotate(part.documents, min_confidence))
        ruled = tagger.terms.annotate(tagged) if tagger.terms else tagged
        rows = []
        for given, *found in zip(part.documents, tagged, ruled, strict=True):
            spans = {span for document in found for span in document.with_text().entities}
            kept = [span._replace(label=label) for span in spans if (label := part.source.renamed(span.label))]
            rows.append(_row_with(redact(given.with_text().text or "", kept), given))
        return rows

    return Rows("redacted", {}, rows_of)


def _row_with(text: str, document: Document) -> Row:
    """Returns a table's row with this text. Any other document loses its fields, such as its file's name or title."""
    if document.row is None:
        return {"text": text}
    row = {name: cell for name, cell in document.row.items() if not _quotes_the_text(name, document)}
    return row | {name: text for name in row if name not in document.fields and text != document.text}


def _quotes_the_text(name: str, document: Document) -> bool:
    """Says whether a cell lists the text's words, or its entities as `ner predict` does. It would quote every name."""
    cell = document.fields.get(name)
    if isinstance(cell, list) and cell and sentence_key(map(str, cell)) == sentence_key([document.text or ""]):
        return True
    if name.replace("input_", "") not in SPAN_KEYS:
        return False
    return bool(given_spans(replace(document, fields={"entities": cell})))


def without_leaks(parts: Iterable[Corpus]) -> Iterator[Corpus]:
    """Yields the input's parts with messages that quote none of it, and that name the columns which pass through."""
    told: set[str] = set()
    try:
        for part in parts:
            part = replace(part, oddities=[oddity._replace(detail="") for oddity in part.oddities])
            rows = [document for document in part.documents if document.row is not None]
            if rows and any(oddity.kind == GUESSED_HEADER for oddity in part.oddities):
                _check_has_a_header(rows[0], part)
            new = {name: _quotes_the_text(name, row) for row in rows for name in row.fields if name not in told}
            told.update(new)
            if passed := [repr(name) for name, is_left_out in new.items() if not is_left_out]:
                part.remark("other columns pass through as they are, and are not redacted", 0, ", ".join(passed))
            if left_out := [repr(name) for name, is_left_out in new.items() if is_left_out]:
                part.remark("words or spans of the original text, left out", 0, ", ".join(left_out))
            yield part
    except UserError as error:
        raise UserError(QUOTED_INPUT.sub("[...]", str(error))) from None


def _check_has_a_header(first: Document, part: Corpus) -> None:
    """Refuses to copy a first row that may be a text, and no header."""
    if not all(PLAIN_TITLE.fullmatch(name) for name in first.row or () if name not in first.fields):
        remedy = f"add a header, or give the title of the texts with {option('text_column')}"
        raise part.error(0, f"the first row may be a text, and as a header it would not be redacted; {remedy}")
