"""Parquet files, `save_to_disk` folders and Hub data sets. Their rows are read as JSON's records are."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ner.data.formats.common.file import InputFile
from ner.data.formats.common.header import distinct_names
from ner.data.formats.common.names import TAG_KEYS
from ner.data.formats.common.tables import read_values
from ner.data.source import Corpus, pick_splits
from ner.messages import UserError, import_extra
from ner.text.document import Document

CONVERTED = "refs/convert/parquet"  # the Hub's own copy of a data set whose loading script `datasets` now refuses


class ArrowCell(str):
    """The text of a value that Python has no type for, such as a date before the year 1."""

    scalar: Any  # the value itself, for a Parquet file to be written


def arrow_rows(table: Any) -> list[dict[str, Any]]:
    """Return the rows of an Arrow table or batch."""
    names = distinct_names(table.schema.names)
    return [dict(zip(names, cells, strict=True)) for cells in zip(*map(arrow_values, table.columns), strict=True)]


def arrow_values(column: Any) -> list[Any]:
    try:
        return column.to_pylist()
    except (OverflowError, ValueError):
        if len(column) > 1:
            return [value for index in range(len(column)) for value in arrow_values(column.slice(index, 1))]
        cell = ArrowCell(" ".join(column.to_string().split()).strip("[ ]"))
        cell.scalar = column[0]
        return [cell]


def matches(file: InputFile, corpus: Corpus) -> bool:
    return file.is_parquet


def read(file: InputFile, corpus: Corpus) -> list[Document]:
    parquet = import_extra("pyarrow.parquet", f"reading {corpus.where}")
    with explained_parquet_errors(corpus):
        table = parquet.read_table(io.BytesIO(file.data))
    corpus.how["format"] = "Parquet"
    corpus.arrow_schema = table.schema
    return read_rows(arrow_rows(table), features_of(table.schema), corpus)


@contextmanager
def explained_parquet_errors(corpus: Corpus) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError) as error:
        raise corpus.error(0, f"not a readable Parquet file ({error}); copy or export it again") from error


def features_of(schema: Any) -> dict[str, Any]:
    """Return what `datasets` noted of a table's columns, if that gives names to numbered tags."""
    if b"ClassLabel" not in (schema.metadata or {}).get(b"huggingface", b""):
        return {}
    return import_extra("datasets", "reading the names of tags").Features.from_arrow_schema(schema)


def is_saved_dataset(folder: Path) -> bool:
    return (folder / "dataset_dict.json").exists() or (folder / "state.json").exists()


def read_saved_dataset(folder: Path, corpus: Corpus, split: str | None) -> list[Document]:
    datasets = import_extra("datasets", f"reading {corpus.where}")
    for path in sorted(folder.rglob("*.arrow")):
        with path.open("rb") as file:
            corpus.hashes[str(path)] = hashlib.file_digest(file, "sha256").hexdigest()
    try:
        loaded = datasets.load_from_disk(str(folder))
    except (ValueError, OSError) as error:
        raise corpus.error(0, f"not a readable save_to_disk folder ({error}); save it again") from error
    corpus.how["format"] = "datasets folder"
    return read_splits(loaded, corpus, split)


def read_hub_dataset(
    name: str, revision: str | None, language: str | None, corpus: Corpus, split: str | None, remedy: str
) -> list[Document]:
    """Download a data set, or find it in the cache. `remedy` ends the message if neither works."""
    datasets = import_extra("datasets", f"reading {corpus.where}")
    try:
        if language and revision == CONVERTED:
            loaded = datasets.load_dataset("parquet", data_files=converted_files(name, language))
        else:
            loaded = datasets.load_dataset(name, name=language, revision=revision)
    except Exception as error:  # the network, the Hub and `datasets` each raise their own kinds
        reason = str(error).strip().partition("\n")[0][:200]
        raise corpus.error(0, f"could not load {name} from the Hugging Face Hub ({reason}); {remedy}") from error
    corpus.how["format"] = f"Hub data set {name}"
    return read_splits(loaded, corpus, split)


def converted_files(name: str, language: str) -> dict[str, list[str]]:
    """Fetch one language's Parquet files from a converted copy, which has a folder for each language and split.

    `load_dataset(name, data_dir=language)` would not find them again offline: it names its cache after the files that
    it found, and without a network looks for one named after the folder. The Hub's own cache has no such trouble.
    """
    hub = import_extra("huggingface_hub", f"reading {name}")
    snapshot = hub.snapshot_download(name, repo_type="dataset", revision=CONVERTED, allow_patterns=f"{language}/*")
    files: dict[str, list[str]] = {}
    for path in sorted(Path(snapshot, language).glob("*/*.parquet")):
        files.setdefault(path.parent.name, []).append(str(path))
    if not files:
        raise UserError(f"it has no language {language!r}, or that one has not been downloaded")
    return files


def read_splits(loaded: Any, corpus: Corpus, split: str | None) -> list[Document]:
    """Read a Dataset, or the wanted split of a DatasetDict."""
    corpus.found.append({})
    parts = [loaded]
    if isinstance(loaded, dict):
        parts = [loaded[name] for name in pick_splits(list(loaded), split, corpus)]
    return read_rows([row for part in parts for row in part.to_list()], parts[0].features, corpus)


def read_rows(
    rows: list[dict[str, Any]], features: dict[str, Any], corpus: Corpus, rows_before: int = 0
) -> list[Document]:
    """Read rows whose tags may be numbers that a ClassLabel names. The `labels` option wins over those names."""
    source = corpus.source
    for key in [source.tag_column] if source.tag_column else TAG_KEYS:
        class_label = getattr(features.get(key), "feature", None)
        if names := getattr(class_label, "names", None):
            corpus.source = replace(source, labels=source.labels or tuple(names))
            break
    corpus.unit = "row"
    documents = read_values(list(enumerate(rows, rows_before + 1)), corpus)
    corpus.source = source
    return documents
