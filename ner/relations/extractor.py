"""What the models of both scopes share: a second head on a tagger's encoder, its checkpoint, and its graphs."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import tee
from pathlib import Path
from typing import Any, Self

from torch import nn

from ner.data.corpora import relabel
from ner.data.source import Source
from ner.encoder.files import CheckpointFiles
from ner.messages import UserError
from ner.relations.graph.build import Graph, build_graph, with_given_ids
from ner.relations.graph.files import check_graph_path, write_graph
from ner.relations.pairs import Combination, Schema
from ner.runs.folder import Report
from ner.runs.run import Run
from ner.runs.task import LoadOptions
from ner.scoring.familiarity import TrainingText
from ner.scoring.passages import Passage
from ner.scoring.scores import strict_scores
from ner.tagging.checkpoint import read_tagger, save_tagger
from ner.tagging.evaluate import Evaluation
from ner.tagging.predictor import check_confidence, numbered
from ner.tagging.tagger import Tagger
from ner.text.document import Document
from ner.training.batches import Batches
from ner.training.distributed import World


class Extractor(Tagger):
    """Finds entities and the relations between them, in one pass over the text. Each scope is a subclass."""

    finds_relations = True
    learns: str  # for messages
    head_class: Callable[[int, int, int], nn.Module]
    key: str  # of its settings in ner.json, and of its scores in a report
    distance_key: str  # of the schema's `max_distance`, in ner.json and in the config
    head_name: str  # with which the head's weights start, in a checkpoint and in a saved state
    score_passages = staticmethod(strict_scores)

    def __init__(self, tagger: Tagger, schema: Schema, threshold: float) -> None:
        super().__init__(tagger.model, tagger.pretrained, tagger.word_rules, tagger.hardware)
        self.calibration = tagger.calibration
        self.head = self.head_class(self.hidden_size, len(schema.types), len(schema.labels)).to(self.hardware.device)
        self.schema = schema
        self.symmetric = schema.symmetric
        self.threshold = threshold  # the least confidence of a relation
        self.properties: dict[str, str] = {}  # Wikidata's ids, by the labels that the training data named them with

    @staticmethod
    @abstractmethod
    def combinations_in(documents: Sequence[Document]) -> set[Combination]:
        """Returns each head type, relation and tail type that occur together."""

    @abstractmethod
    def batches(self, run: Run, documents: list[Document]) -> Batches:
        """Returns the training batches of documents that are in the tagger's units."""

    @abstractmethod
    def passages(self, evaluations: Sequence[Evaluation], thresholds: Sequence[float]) -> dict[float, list[Passage]]:
        """Returns, for each threshold, passages that hold the gold relations and the predicted ones that pass it."""

    @abstractmethod
    def report(self, world: World, evaluation: Evaluation, training: TrainingText | None) -> Report:
        """Returns every score of a test set."""

    def with_threshold(self, threshold: float) -> Self:
        view = copy.copy(self)
        view.threshold = threshold
        return view

    def stored_settings(self) -> dict[str, Any]:
        return {
            "combinations": self.schema.combinations,
            "symmetric": self.symmetric,
            self.distance_key: self.schema.max_distance,
            "threshold": self.threshold,
            "properties": self.properties,
        }

    def save(self, folder: Path) -> None:
        """Writes a tagger's checkpoint, with the head's weights and settings added."""
        weights = self.head.state_dict(prefix=f"{self.head_name}.")
        save_tagger(self, folder, {"task": "relations", self.key: self.stored_settings()}, weights)

    @classmethod
    def load(cls, files: CheckpointFiles, options: LoadOptions) -> Self:
        tagger, weights = read_tagger(files, options)
        try:
            stored = files.ner_json[cls.key]
            schema = Schema(stored["combinations"], stored["symmetric"], int(stored[cls.distance_key]))
            extractor = cls(tagger, schema, float(stored["threshold"]))
            extractor.properties = dict(stored.get("properties", {}))
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"{files.name}/ner.json is damaged ({error!r}); restore it") from error
        weights.load_into(extractor.head, f"{cls.head_name}.")
        return extractor

    def graph(
        self,
        articles: str | Iterable[str] | Mapping[str, str],
        *,
        min_confidence: float | None = None,
        out: str | Path | None = None,
    ) -> Graph:
        """Returns the nodes and the edges, as `ner graph` writes it. Articles are named by their keys, or from 1."""
        if out:
            check_graph_path(Path(out))
        if isinstance(articles, Mapping):
            named = ((name, self.split(text, f"articles[{name!r}]")) for name, text in articles.items())
        else:
            named = ((index + 1, self.split(text, f"articles[{index}]")) for index, text in numbered(articles))
        documents = (replace(document, fields={"id": name}) for name, document in named)
        return self.graph_of(documents, min_confidence, Source(""), [Path(out)] if out else [])

    def graph_of(
        self, documents: Iterable[Document], min_confidence: float | None, options: Source, outs: Sequence[Path]
    ) -> Graph:
        """Returns the graph of documents that each have an `id`, and writes it to `outs`. `options` rename types."""
        threshold = self.threshold if min_confidence is None else min_confidence
        check_confidence(threshold)
        has_page = any(out.suffix.lower() == ".html" for out in outs)
        articles: dict[str, str] = {}  # only a page shows their text

        def annotated() -> Iterator[Document]:
            to_tag, as_given = tee(documents)
            for tagged, given in zip(self.with_threshold(threshold).annotate(to_tag), as_given, strict=True):
                document = with_given_ids(tagged, given)
                relabel(document, options)
                if has_page:
                    articles[str(document.fields["id"])] = document.with_text().text or ""
                yield document

        graph = build_graph(annotated(), self.symmetric, self.properties)
        for out in outs:
            write_graph(graph, out, articles)
        return graph
