"""Plain text, which has no labels. A file that is in no other format is read as this."""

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
    if file.document_id is None:
        return read_lines(file.lines(), corpus)
    document = split_text(file.text)
    document.fields["id"] = file.document_id
    return [document]


def read_lines(lines: list[str], corpus: Corpus, lines_before: int = 0) -> list[Document]:
    """Make a document of each line. An empty line is an empty document, so that output lines match input lines."""
    if not lines[-1]:  # what follows the last line end is no line
        lines = lines[:-1]
    documents = []
    for number, line in enumerate(lines, lines_before + 1):
        documents.append(split_text(line))
        documents[-1].line = number
    return documents
