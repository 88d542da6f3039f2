"""Scores relations: on dev, which also chooses the threshold, and on test sets, also given the gold entities."""

from dataclasses import replace

from ner.relations.extractor import Extractor
from ner.runs.folder import Report
from ner.runs.run import Run
from ner.runs.splits import Splits
from ner.scoring.calibration import Calibration
from ner.scoring.familiarity import TrainingText
from ner.scoring.passages import Passage, pair_up, pooled
from ner.scoring.relations import relations_as_spans, undirected
from ner.scoring.scores import strict_scores
from ner.tagging.evaluate import Evaluation, f1_of, full_report, run_tagger
from ner.tagging.train import as_corpus, calibration_on, dev_figures
from ner.text.document import Document, Sentence
from ner.training.distributed import World
from ner.training.loop import Validation

THRESHOLDS = [step / 20 for step in range(2, 20)]


def validate(run: Run, extractor: Extractor, splits: Splits) -> Validation:
    """Scores the dev sets, and sets the extractor's threshold to the best there: of equals, the nearest to 0.5."""
    fixed = run.config.relations.threshold
    thresholds = THRESHOLDS if fixed is None else [fixed]
    extractor.calibration = Calibration()
    lenient = extractor.with_threshold(min(thresholds))
    evaluations = [run_tagger(lenient, corpus, run.world, with_loss=True) for corpus in splits.dev]
    passages = {value: pooled([_above(evaluation, value) for evaluation in evaluations]) for value in thresholds}
    best = max(thresholds, key=lambda value: (f1_of(relations_as_spans(passages[value])), -abs(value - 0.5)))
    extractor.classifier.threshold = best
    extractor.calibration = calibration_on(evaluations)

    entities = strict_scores(passages[best])
    relations = strict_scores(relations_as_spans(passages[best]))
    figures = dev_figures(evaluations, relations) | {"dev_entity_f1": entities["micro"]["f1"], "threshold": best}
    if run.config.train.score_train:
        on_train = run_tagger(extractor, as_corpus(splits.train), run.world)
        figures["train_f1"] = f1_of(relations_as_spans(on_train.passages))
    return Validation(figures["dev_f1"], figures, entities | {"relations": relations | {"threshold": best}})


def _above(evaluation: Evaluation, threshold: float) -> list[Passage]:
    """Returns an evaluation's passages with only the predicted relations that pass a higher threshold."""

    def filtered(sentence: Sentence) -> Sentence:
        scored = zip(sentence.relations, sentence.relation_confidences or [], strict=True)
        return replace(sentence, relations=[relation for relation, confidence in scored if confidence >= threshold])

    predicted = [document.with_sentences(list(map(filtered, document.sentences))) for document in evaluation.predicted]
    return _paired(evaluation, predicted)


def _paired(evaluation: Evaluation, predicted: list[Document]) -> list[Passage]:
    return undirected(pair_up(evaluation.corpus.documents, predicted, evaluation.corpus.source), evaluation.symmetric)


def relations_report(
    extractor: Extractor, world: World, evaluation: Evaluation, training: TrainingText | None
) -> Report:
    """Returns a tagger's report, plus the relations' scores given gold entities and how many are out of reach."""
    report = full_report(evaluation, training)
    if "relations" not in report:
        return report
    gold = list(map(extractor.word_rules.apply, evaluation.corpus.documents))
    given_gold = relations_as_spans(_paired(evaluation, world.map(extractor.link_gold, gold)))
    within_reach = [extractor.classifier.within_reach(document, extractor.limits) for document in gold]
    proposed = relations_as_spans(_paired(evaluation, within_reach))
    report["relations"]["gold_entities"] = strict_scores(given_gold)
    report["relations"]["unreachable"] = sum(len(set(passage.gold) - set(passage.predicted)) for passage in proposed)
    return report
