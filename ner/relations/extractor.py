"""A tagger and a relation classifier on one encoder: entities, relations and graphs from one pass over the text."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ner.encoder.files import CheckpointFiles
from ner.hardware import Hardware
from ner.messages import UserError
from ner.relations.classifier import RelationClassifier
from ner.relations.graph.articles import Grapher
from ner.relations.model import PairHead
from ner.relations.pairs import Schema
from ner.runs.task import LoadOptions
from ner.tagging.checkpoint import read_tagger, save_tagger
from ner.tagging.tagger import Chunk, Tagger
from ner.text.document import Document, Sentence, in_buffers

WEIGHT_PREFIX = "pairs."  # of the pair head, in a checkpoint


class Extractor(Grapher):
    def __init__(self, tagger: Tagger, classifier: RelationClassifier) -> None:
        super().__init__(tagger)
        self.classifier = classifier
        self.symmetric = classifier.schema.symmetric

    def with_threshold(self, threshold: float) -> "Extractor":
        return Extractor(self, replace(self.classifier, threshold=threshold))

    def label_sentences(self, chunk: Chunk) -> list[Sentence]:
        return self.classifier.link(super().label_sentences(chunk), chunk.word_vectors)

    def link_gold(self, documents: Sequence[Document]) -> list[Document]:
        """Returns the documents with predicted relations between their own entities."""
        sentences = []
        for buffer in in_buffers(documents):
            for chunk in self.encode(buffer):
                sentences += self.classifier.link(chunk.sentences, chunk.word_vectors)
        return self.with_predictions(documents, sentences)


def new_classifier(schema: Schema, hidden_size: int, threshold: float, hardware: Hardware) -> RelationClassifier:
    head = PairHead(hidden_size, len(schema.types), len(schema.labels))
    return RelationClassifier(head.to(hardware.device), schema, threshold, hardware)


def save_extractor(extractor: Extractor, folder: Path) -> None:
    """Writes a tagger's checkpoint, with the pair head's weights and settings added."""
    classifier = extractor.classifier
    settings = {
        "combinations": classifier.schema.combinations,
        "symmetric": classifier.schema.symmetric,
        "reach": classifier.schema.max_distance,
        "threshold": classifier.threshold,
    }
    weights = classifier.head.state_dict(prefix=WEIGHT_PREFIX)
    save_tagger(extractor, folder, {"task": "relations", "relations": settings}, weights)


def load_extractor(files: CheckpointFiles, options: LoadOptions) -> Extractor:
    tagger, weights = read_tagger(files, options)
    try:
        settings = files.ner_json["relations"]
        schema = Schema(settings["combinations"], settings["symmetric"], settings["reach"])
        classifier = new_classifier(schema, tagger.hidden_size, float(settings["threshold"]), options.hardware)
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{files.name}/ner.json is damaged ({error!r}); restore it") from error
    weights.load_into(classifier.head, WEIGHT_PREFIX)
    return Extractor(tagger, classifier)
