"""A tagger as a component of a spaCy pipeline. Run it as `python spacy_component.py CHECKPOINT TEXT...`."""

import sys
from collections.abc import Iterable, Iterator

import spacy
from spacy.language import Language
from spacy.tokens import Doc, SpanGroup
from spacy.util import filter_spans, minibatch

import ner


@Language.factory("ner_lab")
class NerLab:
    """Puts every entity in `doc.spans[name]`, and in `doc.ents` the longest of any that overlap."""

    def __init__(self, nlp: Language, name: str, ckpt: str) -> None:
        self.name = name
        self.tagger = ner.load(ckpt)

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], batch_size: int = 128) -> Iterator[Doc]:
        for batch in minibatch(docs, batch_size):
            records = self.tagger.predict([doc.text for doc in batch])
            for doc, record in zip(batch, records, strict=True):
                self.annotate(doc, record["entities"])
                yield doc

    def annotate(self, doc: Doc, entities: list[dict]) -> None:
        # An entity that ends inside one of spaCy's tokens grows to hold it. By default it would be dropped.
        spans = [doc.char_span(each["start"], each["end"], each["label"], alignment_mode="expand") for each in entities]
        doc.spans[self.name] = SpanGroup(doc, spans=spans, attrs={"scores": [each["score"] for each in entities]})
        doc.ents = filter_spans(spans)


if __name__ == "__main__":
    nlp = spacy.blank("en")
    nlp.add_pipe("ner_lab", config={"ckpt": sys.argv[1]})
    for doc in nlp.pipe(sys.argv[2:]):
        print([(entity.text, entity.label_) for entity in doc.ents])
