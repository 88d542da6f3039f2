"""Read predictions from files, beside their gold, and write the file in which a run keeps both."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ner.data.corpora import copy_for_relabelling, read_corpus, relabel, unify_types, warn_of_oddities
from ner.data.formats.common.names import PREDICTED
from ner.data.formats.json_records import parse_values
from ner.data.source import Corpus, Source
from ner.data.textfile import decode, read_bytes
from ner.data.to_record import to_record
from ner.messages import UserError, note, silenced
from ner.scoring.passages import Passage, is_scored, pair_up
from ner.scoring.relations import undirected
from ner.scoring.scores import warn_of_unknown_types
from ner.storage import check_format
from ner.text.document import Document, Relation, Sentence, Span, is_linked
from ner.text.tags import type_key

FORMAT = 1
RUN_KEYS = ("format", "gold")  # a record that has both is a run's, however it has been saved since

read_side = partial(read_corpus, keeps_unlabelled=True)  # `pair_up` leaves those texts out of both sides


def prediction_lines(
    gold: Sequence[Document], predicted: Sequence[Document], source: Source, symmetric: Sequence[str] = ()
) -> Iterator[str]:
    """Yield a line for each document, as `ner predict` writes it, with the gold and the words' offsets added."""
    linked = is_linked(gold)
    for gold_document, prediction in zip(gold, predicted, strict=True):
        gold_document = gold_document.with_text()
        found = to_record(without_unscored_types(prediction, gold_document, source))
        record = {
            "format": FORMAT,
            "text": gold_document.text,
            "entities": found["entities"],
            "gold": gold_document.entities,
        }
        if linked and prediction.linked:
            record["relations"] = found["relations"]
            record["gold_relations"] = gold_document.relations
            record["symmetric"] = symmetric
        if prediction.supports is not None:
            record |= {key: found[key] for key in ("groups", "facts")}
        record["offsets"] = [sentence.offsets for sentence in gold_document.sentences]
        yield json.dumps(record) + "\n"


def without_unscored_types(prediction: Document, gold: Document, source: Source) -> Document:
    """Copy a prediction without the types that the source leaves out, or that the gold is not annotated for."""
    unscored = {span.label for span in prediction.spans if not is_scored(span.label, gold, source)}
    prediction = copy_for_relabelling(prediction)
    relabel(prediction, Source("", drop=tuple(unscored)))
    return prediction


def read_passages(source: Source, gold: Source | None, column: str | None = None) -> list[Passage]:
    """Read the predictions in `source`, from `column` if that is given, beside their gold.

    Without `gold`, the one file holds both: it is a run's own, or has two columns of labels as conlleval takes them.
    """
    if gold is None and (records := run_records(Path(source.path))):
        return read_run_predictions(records, source)

    gold_corpus = read_side(gold or source, of_guesses=gold is None)
    with silenced():  # a type that is renamed need not be on both sides
        if gold is None:
            chosen = column or choose_predicted_column(gold_corpus, columns_in_gold=0)
            gold_corpus = read_gold_beside(chosen, gold_corpus)
        else:
            source = replace(source, split=None)
            chosen = column
        # The types that the options leave out are the gold's too, and must be known by their near-equals.
        named_in_options = {*source.drop, *source.types, *(source.rename or {})}
        gold_types = gold_corpus.type_counts()
        spelt_as_gold = set(map(type_key, gold_types))
        known = {*gold_types, *(name for name in named_in_options if type_key(name) not in spelt_as_gold)}
        prediction = read_side(
            replace(source, tag_column=chosen or source.tag_column), known_types=known, of_guesses=True
        )
        if chosen is None:
            chosen = choose_predicted_column(prediction, len(gold_corpus.label_columns))
            if chosen and chosen != prediction.label_column:
                prediction = read_side(replace(source, tag_column=chosen), known_types=known)
    if chosen and not column:
        prediction.how["ambiguity"] = f"took the predictions from column {chosen}; choose with --predicted-column"

    warn_of_oddities(gold_corpus)
    warn_of_oddities(prediction, as_gold=False)
    if set(prediction.type_counts()) - set(gold_types):
        warn_of_unknown_types(gold_corpus.where, gold_types, prediction.type_counts(), "the prediction")
    if any(document.all_relations for document in gold_corpus.documents) and not is_linked(prediction.documents):
        note("the prediction says nothing of relations, so the gold's are not scored")
    return pair_up(gold_corpus.documents, prediction.documents, gold_corpus.source)


def choose_predicted_column(corpus: Corpus, columns_in_gold: int) -> str | None:
    """Choose among several columns of labels: the one that is named so, or else the last, if the gold has fewer."""
    columns = corpus.label_columns
    if len(columns) < 2:
        return None
    if named := [column for column in columns if PREDICTED.search(column)]:
        return named[-1]
    if "entities" in columns:  # where `ner predict` writes them
        return "entities"
    return columns[-1] if len(columns) > columns_in_gold else None


def read_gold_beside(predicted_column: str | None, corpus: Corpus) -> Corpus:
    """Return the gold of a file that also holds predictions, reading it again if `corpus` took the wrong column."""
    source = corpus.source
    others = [column for column in corpus.label_columns if column != predicted_column]
    if not predicted_column or not (others or source.tag_column):
        raise corpus.error(0, "found no two columns of gold and predicted tags; give the gold file too")
    # Among columns without names the gold is the last before the prediction, as conlleval has it.
    if not source.tag_column and (corpus.label_column not in others or predicted_column.isdecimal()):
        corpus = read_side(replace(source, tag_column=others[-1]))
    corpus.how.pop("ambiguity", None)
    return corpus


def run_records(path: Path) -> list[tuple[int, Any]]:
    """Return the records of a run's predictions, each after its line. Any other file has none."""
    if not path.is_file():
        return []
    data = read_bytes(path)
    if not all(f'"{key}"'.encode() in data.replace(b"\0", b"") for key in RUN_KEYS):  # UTF-16 pads with zeros
        return []
    text = decode(data, str(path)).text
    if not text.lstrip().startswith(("{", "[")):
        return []
    values = parse_values(text, Corpus(Source(str(path)), "", str(path)))
    if len(values) == 1 and isinstance(values[0][1], list):  # the lines were gathered into an array
        values = [(values[0][0], record) for record in values[0][1]]
    match values:
        case [(_, {"format": int(), "gold": list()}), *_]:
            return values
    return []


def read_run_predictions(records: list[tuple[int, Any]], source: Source) -> list[Passage]:
    gold = Corpus(source, "", source.path)
    prediction = Corpus(source, "", source.path)
    symmetric = []
    for line, record in records:
        if isinstance(record, dict):
            check_format(record, FORMAT, source.path)
        try:
            gold.documents.append(gold_of(record))
            prediction.documents.append(prediction_of(record))
            symmetric = record.get("symmetric", [])
        except (ValueError, LookupError, TypeError) as error:
            raise UserError(f"{gold.place(line)}: not a line of a run's predictions; restore the file") from error
    unify_types([prediction], known=gold.type_counts())
    for document in (*gold.documents, *prediction.documents):
        relabel(document, source)
    return undirected(pair_up(gold.documents, prediction.documents), symmetric)


def gold_of(record: dict[str, Any]) -> Document:
    text = record["text"]
    sentences = []
    for pairs in record["offsets"]:
        offsets = [(start, end) for start, end in pairs]
        sentences.append(Sentence([text[start:end] for start, end in offsets], offsets=offsets))
    entities = [Span(*span) for span in record["gold"]]
    relations = [Relation(Span(*head), Span(*tail), label) for head, tail, label in record.get("gold_relations", [])]
    return Document(sentences, text, entities, relations=relations, linked="gold_relations" in record)


def prediction_of(record: dict[str, Any]) -> Document:
    entities = [Span(entity["start"], entity["end"], entity["label"]) for entity in record["entities"]]
    relations = [
        Relation(entities[relation["head"]], entities[relation["tail"]], relation["label"])
        for relation in record.get("relations", [])
    ]
    return Document([], record["text"], entities, relations=relations, linked="relations" in record)
