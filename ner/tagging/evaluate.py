"""Runs a tagger on labelled data, shared out over the ranks, and scores it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NotRequired

from ner.data.corpora import apply_options, unify_types
from ner.data.source import Corpus, Source
from ner.messages import UserError, counted, note, warn
from ner.report.page import MoreTables, write_report
from ner.report.terminal import format_scores, format_table
from ner.runs.folder import Report
from ner.runs.splits import kept_sets, read_sources
from ner.runs.task import EvaluateRequest
from ner.scoring.calibration import ConfidenceReport, Judged, confidence_report, judge
from ner.scoring.familiarity import Familiarity, TrainingText
from ner.scoring.hidden import HiddenReport, hidden_report
from ner.scoring.passages import Passage, pair_up
from ner.scoring.predictions import prediction_lines
from ner.scoring.relations import undirected
from ner.scoring.scores import ScoreReport, score_passages, warn_of_unknown_types
from ner.scoring.strict import micro_f1
from ner.tagging.predictor import Predictions, Predictor
from ner.tagging.repeats import carry
from ner.text.document import Document, in_buffers
from ner.text.span_limits import count_unreachable
from ner.training.distributed import World

FEWEST_TO_CALIBRATE = 20  # predicted entities in dev
ENOUGH_TO_CALIBRATE = 200


class SetReport(ScoreReport):
    """Every score of a tagger on one data set. docs/scoring.md describes the keys."""

    name: str
    unreachable: int
    skipped_rows: int
    confidence: ConfidenceReport
    redaction: NotRequired[HiddenReport]
    training: NotRequired[Familiarity]


@dataclass
class Evaluation:
    """A tagger's output on one data set."""

    corpus: Corpus
    predicted: list[Document]
    passages: list[Passage]  # each sentence with its gold and predicted spans
    judged: list[Judged]
    unreachable: int  # gold spans that this model could not find even if it were perfect
    symmetric: Sequence[str] = ()
    loss_sum: float = 0.0
    loss_count: int = 0
    target_precision: float | None = None  # for which the report is to find a threshold

    def as_lines(self) -> str:
        """Returns the content of a file in predictions/."""
        return "".join(prediction_lines(self.corpus.documents, self.predicted, self.corpus.source, self.symmetric))


def run_tagger(tagger: Predictor, corpus: Corpus, world: World, with_loss: bool = False) -> Evaluation:
    documents = list(map(tagger.word_rules.apply, corpus.documents))
    # The types that a source's options leave out are unlabelled, rather than absent.
    kept_types = frozenset(filter(corpus.source.renamed, tagger.types))
    if with_loss and len(kept_types) < len(tagger.types):
        documents = [replace(document, annotated=document.annotated or kept_types) for document in documents]
    own_parts: list[Predictions] = []  # of this rank; `tag` leaves them here for the sake of their losses

    def tag(own: Sequence[Document]) -> list[Document]:
        own_parts.extend(tagger.run(buffer, with_loss) for buffer in in_buffers(own))
        return [document for part in own_parts for document in part.documents]

    evaluation = evaluation_of(tagger, corpus, documents, world.map(tag, documents))
    evaluation.loss_sum = sum(world.gather(sum(part.loss_sum for part in own_parts)))
    evaluation.loss_count = sum(world.gather(sum(part.loss_count for part in own_parts)))
    return evaluation


def evaluation_of(tagger: Predictor, corpus: Corpus, in_words: list[Document], predicted: list[Document]) -> Evaluation:
    """Pairs a set with its predictions. `in_words` are its documents in the tagger's own words."""
    passages = undirected(pair_up(corpus.documents, predicted, corpus.source), tagger.symmetric)
    judged = list(judge(corpus.documents, predicted, corpus.source))
    unreachable = sum(count_unreachable(document, tagger.limits) for document in in_words)
    return Evaluation(corpus, predicted, passages, judged, unreachable, tagger.symmetric)


def with_carried(evaluation: Evaluation, rule: str) -> Evaluation:
    """Returns the evaluation that a tagger would have had with one more rule of repeats.py."""
    corpus = evaluation.corpus
    predicted = [carry(document, {rule: 1.0}) for document in evaluation.predicted]
    passages = pair_up(corpus.documents, predicted, corpus.source)
    judged = list(judge(corpus.documents, predicted, corpus.source))
    return replace(evaluation, predicted=predicted, passages=passages, judged=judged)


def note_of_calibration(tagger: Predictor) -> None:
    """Tells the user if a tagger's confidences cannot be taken at their word."""
    if not (entities := tagger.calibration.entities):
        needed = f"{FEWEST_TO_CALIBRATE} predicted entities in gold dev or data.folds, or any in data.trial"
        note(f"confidences are not calibrated; that takes {needed}")
    elif entities < ENOUGH_TO_CALIBRATE:
        note(f"confidences are rough: they were calibrated on only {entities} entities; {ENOUGH_TO_CALIBRATE} would do")


def f1_of(passages: Sequence[Passage]) -> float:
    """Returns the strict micro F1 alone, without the cost of its interval."""
    return micro_f1([passage.gold for passage in passages], [passage.predicted for passage in passages])


def full_report(evaluation: Evaluation, training: TrainingText | None) -> SetReport:
    """Returns every score of a test set. With the `training` text, that includes recall on seen and unseen names."""
    corpus = evaluation.corpus
    scores = score_passages(evaluation.passages)
    report: SetReport = {
        "name": corpus.name,
        **scores,
        "unreachable": evaluation.unreachable,
        "skipped_rows": corpus.skipped_rows,
        "confidence": confidence_report(evaluation.judged, scores["micro"]["gold"], evaluation.target_precision),
    }
    if evaluation.predicted:  # a union of sets has only their passages
        report["redaction"] = hidden_report(corpus.documents, evaluation.predicted, corpus.source)
    if training:
        report["training"] = training.familiarity(evaluation.passages)
        if repeated := report["training"]["sentences_in_train"]:
            also_occur = counted(repeated, "sentence also occurs", "sentences also occur")
            warn(f"{corpus.where}: {also_occur} in the training data")
    return report


MakeReport = Callable[[Evaluation, TrainingText | None], Report]


def warn_of_unknown_gold(tagger: Predictor, corpus: Corpus) -> None:
    warn_of_unknown_types(corpus.where, corpus.type_counts(), tagger.types)


def warn_if_no_context(tagger: Predictor, documents: Sequence[Document], where: str) -> None:
    """Warns if the tagger reads context, but no sentence has a neighbour, as in a file without document marks."""
    if tagger.context and len(documents) > 1 and all(len(document.sentences) < 2 for document in documents):
        warn(
            f"tagging.context does nothing for {where}, where each sentence is a document; "
            "if they are running text, set the source option join: 50, or give `ner evaluate` --join 50"
        )


def evaluate_tagger(
    request: EvaluateRequest,
    tagger: Predictor,
    make_report: MakeReport = full_report,
    more_tables: MoreTables = lambda report: (),
) -> tuple[list[Report], str]:
    """Scores a tagger on the data that is named, or else on its run's own test sets."""
    if request.ensemble or request.weights:
        raise UserError("--ensemble and --weights are for checkpoints that order notebooks")
    run = request.run
    kept = kept_sets(run) if run else None
    corpora = _named_sets(request, tagger) if request.data else _own_test_sets(request, kept.test if kept else [])
    training = kept.training if kept else None

    note_of_calibration(tagger)
    scored = []
    for corpus in corpora:
        warn_of_unknown_gold(tagger, corpus)
        warn_if_no_context(tagger, corpus.documents, corpus.where)
        evaluation = run_tagger(tagger, corpus, request.world)
        evaluation.target_precision = request.target_precision
        scored.append((make_report(evaluation, training), evaluation.passages))

    if request.page and request.world.is_rank_zero:
        metrics = run.metrics if run else None
        write_report(request.page, request.name, scored, metrics, request.page_has_text, request.overview, more_tables)
    reports = [report for report, _ in scored]
    tables = [format_scores(report, more=more_tables(report)) for report in reports]
    if request.overview and not request.data:
        tables.append(format_table(request.overview))
    return reports, "\n".join(tables)


def _named_sets(request: EvaluateRequest, tagger: Predictor) -> list[Corpus]:
    sources = [replace(request.source_options, path=path) for path in request.data]
    corpora = read_sources(sources, "test", allow_ruined=True)
    unify_types(corpora, tagger.types)
    return corpora


def _own_test_sets(request: EvaluateRequest, corpora: list[Corpus]) -> list[Corpus]:
    options = request.source_options
    if not corpora:
        raise UserError(f"{request.name} has no test set of its own; name one with --data")
    if replace(options, drop=(), types=()) != Source(options.path):
        raise UserError("a run's own test sets take only --drop and --types; for other options, give --data")
    if options.drop or options.types:
        for corpus in corpora:
            types = options.types or corpus.source.types
            left_out_already = [name for name in types if not corpus.source.renamed(name)]
            drop = (*corpus.source.drop, *options.drop, *left_out_already)
            corpus.source = Source(corpus.source.path, drop=drop, types=types)
            apply_options(corpus)
    return corpora
