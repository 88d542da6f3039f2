"""How relations within a sentence are learnt and scored."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ner.encoder.files import CheckpointFiles
from ner.encoder.weights import StoredWeights
from ner.messages import counted, note, warn
from ner.relations.model import JointExample, collate_joint
from ner.relations.pairs import Combination, Schema
from ner.relations.sentence.extractor import RelationExtractor
from ner.relations.train import Scope
from ner.runs.folder import Report
from ner.runs.run import Run
from ner.scoring.familiarity import TrainingText
from ner.scoring.passages import Passage, pair_up, pooled
from ner.scoring.relations import relations_as_spans, undirected
from ner.scoring.scores import strict_scores
from ner.tagging.evaluate import Evaluation, full_report
from ner.text.document import Document, Sentence
from ner.training.batches import Batches
from ner.training.distributed import World


def combinations(documents: Sequence[Document]) -> set[Combination]:
    sentences = (sentence for document in documents for sentence in document.sentences)
    return {(head.label, label, tail.label) for sentence in sentences for head, tail, label in sentence.relations}


def prepare(run: Run, extractor: RelationExtractor, documents: list[Document]) -> Batches:
    settings = run.config.relations
    schema = extractor.schema
    _keep_pair_head(run.open_encoder(), extractor)
    pairs_in = partial(schema.training_pairs, negatives=settings.negatives, seed=run.config.seed)
    tagging = extractor.examples_in_units(documents)
    examples = [JointExample(example, list(map(pairs_in, example.sentences))) for example in tagging]

    note(f"relations: {', '.join(schema.labels)}, in {counted(len(schema.combinations), 'combination')} of types")
    sentences = (sentence for example in tagging for sentence in example.sentences)
    taught = sum(schema.reaches(relation) for sentence in sentences for relation in sentence.relations)
    if untaught := sum(len(document.all_relations) for document in documents) - taught:
        warn(f"not teaching {counted(untaught, 'relation')} across sentences or windows, or past relations.reach")
    return run.batches(examples, partial(collate_joint, device=run.hardware.device))


def _keep_pair_head(files: CheckpointFiles, extractor: RelationExtractor) -> None:
    """Goes on from the pair head of the starting checkpoint, if it has one for the same types and relations."""
    if not (stored := files.ner_json.get("relations")):
        return
    old = Schema(stored["combinations"], symmetric=(), max_distance=0)
    new = extractor.schema
    if old.types == new.types and old.labels == new.labels:
        StoredWeights(files, extractor.model.encoder.family).load_into(extractor.head, f"{extractor.head_name}.")
        note(f"relations: going on from the pair head of {files.name}")
    else:
        warn(f"{files.name} has other relations or types, so the pair head starts afresh")


def passages(
    extractor: RelationExtractor, evaluations: Sequence[Evaluation], thresholds: Sequence[float]
) -> dict[float, list[Passage]]:
    return {value: pooled([_above(evaluation, value) for evaluation in evaluations]) for value in thresholds}


def _above(evaluation: Evaluation, threshold: float) -> list[Passage]:
    """Returns an evaluation's passages with only the predicted relations that pass a higher threshold."""

    def filtered(sentence: Sentence) -> Sentence:
        scored = zip(sentence.relations, sentence.relation_confidences or [], strict=True)
        return replace(sentence, relations=[relation for relation, confidence in scored if confidence >= threshold])

    predicted = [document.with_sentences(list(map(filtered, document.sentences))) for document in evaluation.predicted]
    return _paired(evaluation, predicted)


def _paired(evaluation: Evaluation, predicted: list[Document]) -> list[Passage]:
    """Pairs an evaluation's gold relations with those of these documents."""
    paired = pair_up(evaluation.corpus.documents, predicted, evaluation.corpus.source)
    return relations_as_spans(undirected(paired, evaluation.symmetric))


def relations_report(
    extractor: RelationExtractor, world: World, evaluation: Evaluation, training: TrainingText | None
) -> Report:
    """Returns a tagger's report, plus the relations' scores given gold entities and how many are out of reach."""
    report = full_report(evaluation, training)
    if "relations" not in report:
        return report
    gold = list(map(extractor.word_rules.apply, evaluation.corpus.documents))
    given_gold = _paired(evaluation, world.map(extractor.link_gold, gold))
    proposed = _paired(evaluation, list(map(extractor.within_reach, gold)))
    report["relations"]["gold_entities"] = strict_scores(given_gold)
    report["relations"]["unreachable"] = sum(len(set(passage.gold) - set(passage.predicted)) for passage in proposed)
    return report


SENTENCE = Scope(
    extractor=RelationExtractor,
    learns="relations within sentences",
    combinations=combinations,
    prepare=prepare,
    passages=passages,
    scores=strict_scores,
    report=relations_report,
)
