"""Parquet files, `save_to_disk` folders and Hub data sets, through `datasets`."""

import io
from dataclasses import replace
from pathlib import Path
from typing import Any

from ner.data.document import Document
from ner.data.records import TAG_KEYS
from ner.data.source import Corpus, pick_splits
from ner.data.tables import read_rows_or_records
from ner.messages import import_extra


def read_parquet(data: bytes, corpus: Corpus) -> list[Document]:
    datasets, parquet = (import_extra(name, f"reading {corpus.where}") for name in ("datasets", "pyarrow.parquet"))
    try:
        table = parquet.read_table(io.BytesIO(data))
    except (ValueError, OSError) as error:
        raise corpus.error(0, f"not a readable Parquet file ({error}); copy or export it again") from error
    corpus.how["format"] = "Parquet"
    return _read_rows(table.to_pylist(), datasets.Features.from_arrow_schema(table.schema), corpus)


def read_saved(folder: Path, corpus: Corpus, split: str | None) -> list[Document]:
    datasets = import_extra("datasets", f"reading {corpus.where}")
    try:
        loaded = datasets.load_from_disk(str(folder))
    except (ValueError, OSError) as error:
        raise corpus.error(0, f"not a readable save_to_disk folder ({error}); save it again") from error
    corpus.how["format"] = "datasets folder"
    return _read_splits(loaded, corpus, split)


def read_hub(name: str, arguments: dict[str, Any], corpus: Corpus, split: str | None, remedy: str) -> list[Document]:
    datasets = import_extra("datasets", f"reading {corpus.where}")
    try:
        loaded = datasets.load_dataset(name, **arguments)
    except Exception as error:  # the network, the Hub and `datasets` each raise their own kinds
        reason = str(error).strip().partition("\n")[0][:200]
        raise corpus.error(0, f"could not load {name} from the Hugging Face Hub ({reason}); {remedy}") from error
    corpus.how["format"] = f"Hub data set {name}"
    return _read_splits(loaded, corpus, split)


def _read_splits(loaded: Any, corpus: Corpus, split: str | None) -> list[Document]:
    parts = (
        [loaded[name] for name in pick_splits(list(loaded), split, corpus)] if isinstance(loaded, dict) else [loaded]
    )
    return _read_rows([row for part in parts for row in part.to_list()], parts[0].features, corpus)


def _read_rows(rows: list[dict[str, Any]], features: dict[str, Any], corpus: Corpus) -> list[Document]:
    """The `labels` option wins over the names in a ClassLabel."""
    source = corpus.source
    for key in [source.tag_column] if source.tag_column else TAG_KEYS:
        if names := getattr(getattr(features.get(key), "feature", None), "names", None):
            corpus.source = replace(source, labels=source.labels or tuple(names))
            break
    corpus.unit = "row"
    documents = read_rows_or_records(list(enumerate(rows, 1)), corpus)
    corpus.source = source
    return documents
