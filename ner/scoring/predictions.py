"""Files that hold gold and prediction together: a run's own, and column files as conlleval takes them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ner.data.corpora import read_corpus, relabel, warn_of_oddities
from ner.data.document import Document, Relation, Sentence, Span, is_linked
from ner.data.records import PREDICTED
from ner.data.source import Corpus, Source
from ner.data.textfile import read_text
from ner.data.writers import to_record
from ner.messages import UserError, note, silenced
from ner.scoring.passages import Passage, pair_up
from ner.scoring.relations import undirected
from ner.scoring.scores import warn_of_unknown_types
from ner.storage import check_format

FORMAT = 1
OPENING = b'{"format": '


def prediction_lines(
    gold: Sequence[Document], predicted: Sequence[Document], source: Source, symmetric: Sequence[str] = ()
) -> Iterator[str]:
    """A line a document, as `ner predict` writes it, plus the gold and the words' offsets."""
    linked = is_linked(gold)
    for ours, theirs in zip((document.with_text() for document in gold), predicted, strict=True):
        theirs = replace(theirs, sentences=list(map(replace, theirs.sentences)))
        labels = {span.label for span in theirs.spans}
        scored = filter(source.renamed, labels if ours.annotated is None else labels & ours.annotated)
        relabel(theirs, Source("", drop=tuple(labels - set(scored))))
        found, words = to_record(theirs), [sentence.offsets for sentence in ours.sentences]
        record = {"format": FORMAT, "text": ours.text, "entities": found["entities"], "gold": ours.entities}
        if linked and theirs.linked:
            record |= {"relations": found["relations"], "gold_relations": ours.relations, "symmetric": symmetric}
        yield json.dumps(record | {"offsets": words}) + "\n"


def _read_predictions(path: Path, source: Source) -> list[Passage]:
    gold, predicted, symmetric = [], [], []
    for number, line in enumerate(read_text(path).text.splitlines(), 1):
        try:
            record = json.loads(line)
            text, spans = (
                record["text"],
                [Span(each["start"], each["end"], each["label"]) for each in record["entities"]],
            )
            offsets = [[(start, end) for start, end in sentence] for sentence in record["offsets"]]
            sentences = [Sentence([text[start:end] for start, end in own], offsets=own) for own in offsets]
            gold.append(Document(sentences, text, [Span(*span) for span in record["gold"]]))
            gold[-1].relations = [Relation(Span(*a), Span(*b), name) for a, b, name in record.get("gold_relations", [])]
            links = [Relation(spans[r["head"]], spans[r["tail"]], r["label"]) for r in record.get("relations", [])]
            gold[-1].linked = "gold_relations" in record
            symmetric = record.get("symmetric", [])
        except (ValueError, LookupError, TypeError) as error:
            raise UserError(f"{path}, line {number}: not a line of a run's predictions; restore the file") from error
        check_format(record, FORMAT, path)
        predicted.append(Document([], text, spans, relations=links, linked="relations" in record))
        for document in (gold[-1], predicted[-1]):
            relabel(document, source)
    return undirected(pair_up(gold, predicted), symmetric)


def read_passages(source: Source, gold: Source | None = None, column: str | None = None) -> list[Passage]:
    """The predictions in `source`, in `column` if that is given, beside their gold, which may be in the same file."""
    if gold is None and _is_from_a_run(Path(source.path)):
        return _read_predictions(Path(source.path), source)
    ours = read_corpus(gold or source)
    with silenced():  # a type that is renamed need not be on both sides
        theirs = read_corpus(replace(source, split=None, tag_column=column or source.tag_column)) if gold else ours
        chosen = column or _predicted_column(theirs, len(ours.label_columns) if gold else 0)
        if gold is None:
            others = [each for each in ours.label_columns if each != chosen]
            if not chosen or not (others or source.tag_column):
                raise ours.error(0, "found no two columns of gold and predicted tags; give the gold file too")
            if not source.tag_column and (ours.label_column not in others or chosen.isdecimal()):
                ours = read_corpus(replace(source, tag_column=others[-1]))
            ours.how.pop("ambiguity", None)
        if chosen and (theirs is ours or chosen != theirs.label_column):
            theirs = read_corpus(replace(theirs.source, tag_column=chosen))
    if chosen and not column:
        theirs.how["ambiguity"] = f"took the predictions from column {chosen}; choose with --predicted-column"
    for corpus in (ours, theirs):
        warn_of_oddities(corpus, as_gold=corpus is ours)
    if set(theirs.type_counts()) - set(ours.type_counts()):
        warn_of_unknown_types(ours.where, ours.type_counts(), theirs.type_counts(), "the prediction")
    if any(document.all_relations for document in ours.documents) and not is_linked(theirs.documents):
        note("the prediction says nothing of relations, so the gold's are not scored")
    return pair_up(ours.documents, theirs.documents, ours.source)


def _predicted_column(corpus: Corpus, in_gold: int) -> str | None:
    """Among several columns of labels: the one that is named so, or else the last, if the gold file has fewer."""
    columns = corpus.label_columns
    named = [each for each in columns if PREDICTED.search(each)] or [each for each in columns if each == "entities"]
    return None if len(columns) < 2 else named[-1] if named else columns[-1] if len(columns) > in_gold else None


def _is_from_a_run(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(OPENING)) == OPENING and b'"gold": ' in file.readline()
