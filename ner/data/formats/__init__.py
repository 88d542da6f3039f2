"""The table of file formats. To add one, write a file with `matches` and `read`, and give it a line in `READERS`."""

from collections.abc import Callable
from typing import NamedTuple

from ner.data.formats import (
    arrow,
    bioc,
    brat,
    columns,
    conllu,
    delimited,
    foreign,
    hipe,
    json_records,
    plain_text,
    pubtator,
    slashed,
    webanno,
    xlsx,
)
from ner.data.formats.common.file import InputFile
from ner.data.source import Corpus, NoLabels, Source, option
from ner.messages import UserError, suggest
from ner.text.document import Document

# The source options that only some formats have a use for.
TAG_OPTIONS = ("word_column", "tag_column", "labels", "scheme")
RECORD_OPTIONS = (*TAG_OPTIONS, "text_column", "sentence_column", "type_key", "offsets", "approved")
FORMAT_OPTIONS = (*RECORD_OPTIONS, "sheet")


class Reader(NamedTuple):
    """A file format: whether a file is in it, and the file's documents."""

    matches: Callable[[InputFile, Corpus], bool]
    read: Callable[[InputFile, Corpus], list[Document]]
    options: tuple[str, ...] = ()  # those of FORMAT_OPTIONS that it obeys; the user is warned of any other


# The first that matches is used, so formats that declare themselves come before those that must be guessed.
READERS = {
    "xlsx": Reader(xlsx.matches, xlsx.read, FORMAT_OPTIONS),
    "parquet": Reader(arrow.matches, arrow.read, RECORD_OPTIONS),
    "brat": Reader(brat.matches, brat.read, ("offsets", "scheme")),
    "webanno": Reader(webanno.matches, webanno.read, ("tag_column", "scheme")),
    "bioc": Reader(bioc.matches, bioc.read, ("scheme",)),
    "conllu": Reader(conllu.matches, conllu.read, TAG_OPTIONS),
    "hipe": Reader(hipe.matches, hipe.read, TAG_OPTIONS),
    "json": Reader(json_records.matches, json_records.read, RECORD_OPTIONS),
    "pubtator": Reader(pubtator.matches, pubtator.read, ("offsets", "scheme")),
    "slashed": Reader(slashed.matches, slashed.read, ("tag_column", "labels", "scheme")),
    "table": Reader(delimited.matches, delimited.read, RECORD_OPTIONS),
    "columns": Reader(columns.matches, columns.read, TAG_OPTIONS),
    "text": Reader(plain_text.matches, plain_text.read),
}


def read_file(file: InputFile, corpus: Corpus) -> list[Document]:
    """Read one file in the format that the source names, or else in the first that matches."""
    corpus.unit = "line"
    corpus.label_column = None
    found: dict[str, str | None] = {}
    corpus.found.append(found)
    try:
        name = choose_format(file, corpus)
        corpus.how["format"] = name  # a reader may say more exactly
        documents = READERS[name].read(file, corpus)
    except UserError as error:
        is_unstructured = isinstance(error, NoLabels) and name in ("columns", "text")
        was_guessed = corpus.labelled and not corpus.source.format
        if was_guessed and (foreign_format := foreign.name_foreign_format(file, is_unstructured)):
            raise corpus.error(0, f"this format is not read: it looks like {foreign_format}") from error
        raise
    found = {"format": name, "tag_column": corpus.label_column, "sheet": corpus.how.get("sheet")} | found
    corpus.found[-1] = {key: value for key, value in found.items() if key not in unused_options(name)}
    remark_on_unused_options(name, corpus)
    for document in documents:
        document.origin = f"{corpus.where}, {corpus.unit}" if document.line else corpus.where
    return documents


def choose_format(file: InputFile, corpus: Corpus) -> str:
    # A workbook is a table too, so a binary file's own signature wins over the option.
    if corpus.source.format and not file.is_binary:
        return corpus.source.format
    return next(name for name, reader in READERS.items() if reader.matches(file, corpus))


def check_format_option(source: Source) -> None:
    if source.format is not None and source.format not in READERS:
        raise UserError(f"{source.path}: format cannot be {source.format!r}; {suggest(source.format, READERS)}")


def unused_options(name: str) -> list[str]:
    return [unused for unused in FORMAT_OPTIONS if unused not in READERS[name].options]


def remark_on_unused_options(name: str, corpus: Corpus) -> None:
    for unused in unused_options(name):
        if getattr(corpus.source, unused):
            detail = f"{option(unused)} does nothing in a file of the format {name!r}"
            if unused == "labels":
                detail += "; a model's labels are named with --model-labels"
            corpus.remark(f"unused option {unused}", 0, detail)
