"""Writes the links of a run's test sets, and compares those of two systems."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ner.data.textfile import read_text
from ner.data.to_record import concept_fields
from ner.linking.linker import Linker
from ner.linking.scores import Outcome, choose_units, resampled_accuracies
from ner.messages import UserError
from ner.report.terminal import format_comparison
from ner.runs.comparison import CompareRequest
from ner.runs.folder import Report
from ner.scoring.compare import paired_test
from ner.storage import check_format
from ner.text.document import Document

FORMAT = 1
OPENING = re.compile(rb'\W*format\W+\d+\W+task\W+linking"')
Place = tuple[int, int, int, str, str]  # of a mention: its document, start, end, type and text


def prediction_lines(documents: Sequence[Document], outcomes: Sequence[Outcome], linker: Linker) -> Iterator[str]:
    """Yields a line for each document, with its gold mentions as `ner predict` would link them, and their gold ids."""
    entities: list[list[dict[str, object]]] = [[] for _ in documents]
    for outcome in outcomes:
        mention = outcome.mention
        entity = mention.span._asdict() | {"text": mention.written} | concept_fields(linker.concept(outcome.link))
        entity["best_id"] = "|".join(linker.vocabulary.entries[one].ids[0] for one in outcome.link.best) or None
        entity["gold_id"] = "|".join(mention.ids) or None
        entity["best_is_right"] = outcome.is_right(outcome.link.best)
        entities[mention.document].append(entity)
    for document, own in zip(documents, entities, strict=True):
        record = {"format": FORMAT, "task": "linking", "text": document.with_text().text, "entities": own}
        yield json.dumps(record) + "\n"


def holds_links(path: Path) -> bool:
    """Tells whether a file starts as `prediction_lines` do, in UTF-8 or UTF-16."""
    with path.open("rb") as file:
        return OPENING.match(file.read(200).replace(b"\0", b"")) is not None


def compare(request: CompareRequest) -> tuple[list[Report], str]:
    """Compares the accuracy on gold mentions."""
    if request.gold:
        raise UserError("a linker's predictions hold their gold; leave out --gold")
    comparisons: list[Report] = []
    for test_set in request.test_sets:
        runs = [_read_outcomes(system.file_for(test_set)) for system in request.systems]
        if any(list(run) != list(runs[0]) for run in runs):
            raise UserError("the gold mentions differ; compare predictions on one and the same test set")
        unit_name, units = choose_units([document for document, *_ in runs[0]])
        accuracies, resampled = resampled_accuracies(np.array([list(run.values()) for run in runs]).T, units)
        result = paired_test("accuracy", accuracies, resampled, runs_of_a=len(request.a))
        comparisons.append({"name": test_set or request.a[0].path.stem, "of": "links", "resampled": unit_name} | result)
    return comparisons, "\n".join(format_comparison(result, "accuracy") for result in comparisons)


def _read_outcomes(path: Path) -> dict[Place, bool]:
    """Returns whether the first choice was right, for each mention that has a gold id."""
    if not holds_links(path):
        raise UserError(f"{path} is not from a run of task: linking, so it cannot be compared with one")
    outcomes = {}
    for number, line in enumerate(filter(str.strip, read_text(path).text.split("\n")), 1):
        try:
            record = json.loads(line)
            for entity in record["entities"]:
                place = (number, entity["start"], entity["end"], entity["label"], entity["text"])
                if entity["gold_id"]:
                    outcomes[place] = bool(entity["best_is_right"])
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path}, line {number}: not a line of a run's predictions; restore the file") from error
        check_format(record, FORMAT, path)
    return outcomes
