"""A tagger and a linker on one encoder: entities, relations and graphs from one pass over each sentence."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ner.data.corpora import relabel
from ner.data.document import Document, Sentence, in_buffers
from ner.data.source import Source
from ner.data.splitter import split_text
from ner.graph.build import build_graph
from ner.messages import UserError
from ner.report.graphs import check_graph_path, write_graph
from ner.tasks.relations.linker import Linker
from ner.tasks.tagging.checkpoint import save_tagger
from ner.tasks.tagging.tagger import Tagger


class Extractor(Tagger):
    def __init__(self, tagger: Tagger, linker: Linker) -> None:
        super().__init__(tagger.model, tagger.base, tagger.labels, tagger.settings, tagger.hardware)
        self.joins_compounds, self.linker = tagger.joins_compounds, linker

    def graph(
        self,
        articles: str | Iterable[str] | Mapping[str, str],
        *,
        min_confidence: float | None = None,
        out: str | Path | None = None,
    ) -> dict[str, Any]:
        """`{"nodes", "edges"}`, as `ner graph` writes it. Articles are named by their keys, or else numbered from 1."""
        if out:
            check_graph_path(Path(out))
        articles = [articles] if isinstance(articles, str) else articles
        named = articles.items() if isinstance(articles, Mapping) else enumerate(articles, 1)
        graph = self.graph_of((replace(split_text(text), fields={"id": name}) for name, text in named), min_confidence)
        if out:
            write_graph(graph, Path(out))
        return graph

    def graph_of(
        self, documents: Iterable[Document], min_confidence: float | None, options: Source | None = None
    ) -> dict[str, Any]:
        """Each document is named by its field `id`. `options` may rename types, or leave them out."""
        if min_confidence is not None and not 0 <= min_confidence <= 1:
            raise UserError(f"the least confidence should be from 0 to 1, not {min_confidence}")
        chosen = self if min_confidence is None else self.with_threshold(min_confidence)

        def annotated() -> Iterator[Document]:
            for document in chosen.annotate(documents):
                relabel(document, options or Source(""))
                yield document

        return build_graph(annotated(), self.linker.symmetric)

    def with_threshold(self, threshold: float) -> "Extractor":
        return Extractor(self, replace(self.linker, threshold=threshold))

    def run(self, documents: Sequence[Document]) -> tuple[list[np.ndarray], list[Document]]:
        scores, sentences = [], []
        for single, words, vectors in self._encoded(documents):
            scores.append(words)
            sentences.append(self.linker.link(self.decode([single], [words])[0].sentences[0], vectors))
        return scores, _regrouped(documents, sentences)

    def link_gold(self, documents: Sequence[Document]) -> list[Document]:
        """With predicted relations between the documents' own entities."""
        linked = [self.linker.link(single.sentences[0], vectors) for single, _, vectors in self._encoded(documents)]
        return _regrouped(documents, linked)

    def _encoded(self, documents: Sequence[Document]) -> Iterator[tuple[Document, np.ndarray, np.ndarray]]:
        """Each sentence with its log-probabilities and word vectors, a buffer at a time however long a document is."""
        for buffer in in_buffers(Document([sentence]) for document in documents for sentence in document.sentences):
            for single, rows in zip(buffer, self.log_probabilities(buffer, with_vectors=True), strict=True):
                yield single, rows[:, : len(self.labels)].copy(), rows[:, len(self.labels) :]

    def save(self, folder: Path) -> None:
        settings, weights = self.linker.stored()
        save_tagger(self, folder, {"task": "relations", "relations": settings}, weights)


def _regrouped(documents: Sequence[Document], sentences: list[Sentence]) -> list[Document]:
    remaining = iter(sentences)
    return [replace(each.with_sentences([next(remaining) for _ in each.sentences]), linked=True) for each in documents]
