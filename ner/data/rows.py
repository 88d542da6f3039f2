"""Read a stream of records that are to be tagged, be they texts or a corpus of words."""

from collections.abc import Iterable, Iterator
from itertools import islice, tee

from ner.data.corpora import apply_options
from ner.data.formats import arrow
from ner.data.formats.common.tables import read_values
from ner.data.formats.common.text_rows import SAMPLE_ROWS, Numbered, RowReader
from ner.data.source import Corpus
from ner.text.document import Document


def stream_records(records: Iterable[Numbered], reader: RowReader, corpus: Corpus) -> Iterator[Document]:
    """Read the records of JSON Lines, of Parquet or of a program."""
    records, all_records = tee(records)
    return reader.read(records, corpus) or read_corpus_records(all_records, corpus)


def read_corpus_records(records: Iterator[Numbered], corpus: Corpus) -> Iterator[Document]:
    """Read a corpus some records at a time. Those with one word each stay together, since a sentence spans several."""
    for line, first in records:
        has_lists = isinstance(first, dict) and any(isinstance(cell, list) for cell in first.values())
        some = [(line, first), *islice(records, SAMPLE_ROWS - 1 if has_lists else None)]
        if corpus.arrow_schema:
            features = arrow.features_of(corpus.arrow_schema)
            corpus.documents = arrow.read_rows([row for _, row in some], features, corpus, line - 1)
        else:
            corpus.documents = read_values(some, corpus)
        apply_options(corpus)
        yield from corpus.documents
