"""Plain text, which has no labels. A file that is in no other format is read as this."""

from dataclasses import replace

from ner.data.formats.common.file import InputFile
from ner.data.source import Corpus, option
from ner.text.document import Document
from ner.text.splitter import split_text


def matches(file: InputFile, corpus: Corpus) -> bool:
    return True


def read(file: InputFile, corpus: Corpus) -> list[Document]:
    if corpus.labelled and file.text.strip():
        if corpus.source.format:
            raise corpus.no_labels(1, "no labels, since plain text has none; name another format, or leave it out")
        raise corpus.no_labels(1, f"no labels: this reads as plain text; if it is not, set {option('format')}")
    if file.document_id is not None:
        return [replace(split_text(file.text), fields={"id": file.document_id})]
    lines = file.lines()
    if not lines[-1]:  # what follows the last line end is no line
        lines.pop()
    return [replace(split_text(line), line=number) for number, line in enumerate(lines, 1)]
