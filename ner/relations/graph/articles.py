"""What the models of both scopes share: turning articles into a graph."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ner.data.corpora import relabel
from ner.data.source import Source
from ner.messages import warn
from ner.relations.graph.build import build_graph
from ner.relations.graph.files import check_graph_path, write_graph
from ner.serving.output import id_of, read_input
from ner.serving.stream import stream_articles
from ner.tagging.predictor import check_confidence, numbered
from ner.tagging.tagger import Tagger
from ner.text.document import Document


class Grapher(Tagger):
    finds_relations = True

    def __init__(self, tagger: Tagger) -> None:
        super().__init__(tagger.model, tagger.pretrained, tagger.word_rules, tagger.hardware)
        self.calibration = tagger.calibration

    @abstractmethod
    def with_threshold(self, threshold: float) -> "Grapher":
        """Returns a view of this model with another least confidence for relations."""

    def graph(
        self,
        articles: str | Iterable[str] | Mapping[str, str],
        *,
        min_confidence: float | None = None,
        out: str | Path | None = None,
    ) -> dict[str, Any]:
        """Returns `{"nodes", "edges"}`, as `ner graph` writes it. Articles are named by their keys, or from 1."""
        if out:
            check_graph_path(Path(out))
        if isinstance(articles, Mapping):
            named = ((name, self.split(text, f"articles[{name!r}]")) for name, text in articles.items())
        else:
            named = ((index + 1, self.split(text, f"articles[{index}]")) for index, text in numbered(articles))
        documents = (replace(document, fields={"id": name}) for name, document in named)
        return self.graph_of(documents, min_confidence, outs=[Path(out)] if out else [])

    def graph_of(
        self,
        documents: Iterable[Document],
        min_confidence: float | None,
        options: Source | None = None,
        outs: Sequence[Path] = (),
    ) -> dict[str, Any]:
        """Returns the graph of documents that each have a field `id`, and writes it to `outs`.

        `options` may rename types, or leave them out.
        """
        if min_confidence is not None:
            check_confidence(min_confidence)
        extractor = self if min_confidence is None else self.with_threshold(min_confidence)

        has_page = any(out.suffix.lower() == ".html" for out in outs)
        articles: dict[str, str] = {}  # only a page shows their text

        def annotated() -> Iterator[Document]:
            for document in extractor.annotate(documents):
                relabel(document, options or Source(""))
                if has_page:
                    articles[str(document.fields["id"])] = document.with_text().text or ""
                yield document

        graph = build_graph(annotated(), self.symmetric)
        for out in outs:
            write_graph(graph, out, articles)
        return graph


def title_of(document: Document) -> str | None:
    return title if isinstance(title := document.fields.get("title"), str) and document.groups is not None else None


def read_articles(sources: Sequence[Source], outs: Sequence[Path]) -> Iterator[Document]:
    """Yields the input of `ner graph`. Each article gets an `id` of its own: its record's, or else its place."""
    times_seen: Counter[str] = Counter()
    for source in sources:
        count = 0
        for part in read_input(source, stream_articles, outs):
            for document in part.documents:
                if not document.word_count:
                    continue
                count += 1
                name = id_of(document) or title_of(document) or f"{source.path}:{document.line or count}"
                times_seen[name] += 1
                yield replace(document, fields={"id": name if times_seen[name] == 1 else f"{name}#{times_seen[name]}"})
        if not count:
            warn(f"{source.path}: found no text")
