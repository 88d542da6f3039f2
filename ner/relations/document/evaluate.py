"""Scores facts: on dev, which also chooses the threshold, and on test sets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ner.data.corpora import copy_for_relabelling, relabel
from ner.data.source import Corpus, Source
from ner.relations.document.extractor import FactExtractor
from ner.relations.document.features import is_within_reach
from ner.relations.document.scores import score_facts, scores_by_document, strict_facts
from ner.relations.evaluate import THRESHOLDS
from ner.runs.folder import Report
from ner.runs.run import Run
from ner.runs.splits import Splits
from ner.scoring.calibration import Calibration
from ner.scoring.familiarity import TrainingText
from ner.scoring.passages import pooled
from ner.scoring.scores import strict_scores
from ner.scoring.strict import micro_f1
from ner.tagging.evaluate import Evaluation, full_report, run_tagger
from ner.tagging.train import calibration_on, dev_figures
from ner.text.document import Document
from ner.text.groups import with_facts
from ner.training.distributed import World
from ner.training.loop import Validation


def validate(run: Run, extractor: FactExtractor, splits: Splits) -> Validation:
    """Scores dev end to end, and sets the extractor's threshold to the best there: of equals, the nearest to 0.5."""
    fixed = run.config.relations.threshold
    thresholds = THRESHOLDS if fixed is None else [fixed]
    extractor.calibration = Calibration()
    lenient = extractor.with_threshold(min(thresholds))
    evaluations = [run_tagger(lenient, corpus, run.world, with_loss=True) for corpus in splits.dev]
    gold = [strict_facts(item, extractor.symmetric) for corpus in splits.dev for item in _gold(extractor, corpus)]
    predicted = [document for evaluation in evaluations for document in _predicted(evaluation)]
    found = {
        value: [strict_facts(_above(item, value), extractor.symmetric) for item in predicted] for value in thresholds
    }
    extractor.threshold = max(thresholds, key=lambda value: (micro_f1(gold, found[value]), -abs(value - 0.5)))
    extractor.calibration = calibration_on(evaluations)

    entities = strict_scores(pooled([evaluation.passages for evaluation in evaluations]))
    facts = scores_by_document(zip(gold, found[extractor.threshold], strict=True)) | {"threshold": extractor.threshold}
    figures = dev_figures(evaluations, facts) | {
        "dev_entity_f1": entities["micro"]["f1"],
        "threshold": facts["threshold"],
    }
    return Validation(figures["dev_f1"], figures, entities | {"facts": facts})


def facts_report(
    extractor: FactExtractor, world: World, evaluation: Evaluation, training: TrainingText | None
) -> Report:
    """Returns a tagger's report, plus the scores of the facts if the gold has any."""
    report: dict[str, Any] = dict(full_report(evaluation, training))
    gold = _gold(extractor, evaluation.corpus)
    if any(document.facts or document.linked for document in gold):
        given_gold = world.map(extractor.link_gold, gold)
        report["facts"] = score_facts(gold, _predicted(evaluation), given_gold, training, extractor.symmetric)
        report["facts"]["unreachable"] = sum(
            not is_within_reach(fact, document.groups or [], extractor.schema)
            for document in gold
            for fact in document.facts or []
        )
    return report


def _gold(extractor: FactExtractor, corpus: Corpus) -> list[Document]:
    return [with_facts(extractor.word_rules.apply(document)) for document in corpus.documents]


def _predicted(evaluation: Evaluation) -> Sequence[Document]:
    """Returns the predictions without the types that the gold's source leaves out."""
    source = evaluation.corpus.source
    documents = list(map(copy_for_relabelling, evaluation.predicted))
    for document in documents:
        relabel(
            document, Source("", drop=tuple(span.label for span in document.spans if not source.renamed(span.label)))
        )
    return documents


def _above(document: Document, threshold: float) -> Document:
    supported = zip(document.facts or [], document.supports or [], strict=True)
    return replace(document, facts=[fact for fact, support in supported if support.confidence >= threshold])
