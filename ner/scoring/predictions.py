"""Files that hold gold and prediction together: a run's own, and column files as conlleval takes them."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ner.data.corpora import read_corpus, relabel, warn_of_oddities
from ner.data.document import Document, Sentence, Span
from ner.data.source import Source
from ner.data.textfile import read_text
from ner.data.writers import to_record
from ner.messages import UserError, silenced
from ner.scoring.passages import Passage, pair_up
from ner.scoring.scores import warn_of_unknown_types
from ner.storage import check_format, write_text

FORMAT = 1
OPENING = b'{"format": '


def write_predictions(path: Path, gold: Sequence[Document], predicted: Sequence[Document], source: Source) -> None:
    """A line a document, as `ner predict` writes it, plus the gold and the words' offsets."""
    lines = []
    for ours, theirs in zip((document.with_text() for document in gold), predicted, strict=True):
        found = [entity for entity in to_record(theirs)["entities"] if source.renamed(entity["label"])]
        words = [sentence.offsets for sentence in ours.sentences]
        record = {"format": FORMAT, "text": ours.text, "entities": found, "gold": ours.entities, "offsets": words}
        lines.append(json.dumps(record) + "\n")
    write_text(path, "".join(lines))


def _read_predictions(path: Path, source: Source) -> list[Passage]:
    gold, predicted = [], []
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
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path}, line {number}: not a line of a run's predictions; restore the file") from error
        check_format(record, FORMAT, path)
        predicted.append(Document([], text, spans))
        for document in (gold[-1], predicted[-1]):
            relabel(document, source)
    return pair_up(gold, predicted)


def read_passages(source: Source, gold: Source | None = None) -> list[Passage]:
    """The predictions in `source` beside their gold, which is in the same file unless it is given."""
    if gold is None and _is_from_a_run(Path(source.path)):
        return _read_predictions(Path(source.path), source)
    if gold is None:
        whole = read_corpus(replace(source, tag_column=None))
        if whole.tag_columns[-2:] != [-2, -1]:
            raise whole.error(0, "its last two columns are not gold and predicted tags; give the gold file too")
        gold, source = replace(source, tag_column="-2"), replace(source, tag_column="-1")
    ours = read_corpus(gold)
    with silenced():  # a type that is renamed need not be on both sides
        theirs = read_corpus(replace(source, split=None))
        if not source.tag_column and theirs.tag_columns[-2:] == [-2, -1]:
            theirs = read_corpus(replace(theirs.source, tag_column="-1"))  # however few entities were predicted
    for corpus in (ours, theirs):
        warn_of_oddities(corpus, as_gold=corpus is ours)
    if set(theirs.type_counts()) - set(ours.type_counts()):
        warn_of_unknown_types(ours.where, ours.type_counts(), theirs.type_counts(), "the prediction")
    return pair_up(ours.documents, theirs.documents, gold)


def _is_from_a_run(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(OPENING)) == OPENING and b'"gold": ' in file.readline()
