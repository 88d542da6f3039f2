"""How facts across a document are learnt and scored. Mentions, their grouping and the facts are learnt together."""

import random
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ner.data.corpora import copy_for_relabelling, relabel
from ner.data.source import Source
from ner.messages import counted, note, warn
from ner.relations.document.extractor import FactExtractor
from ner.relations.document.features import Article, candidate_pairs, is_within_reach
from ner.relations.document.model import ArticleExample, collate_articles
from ner.relations.document.scores import as_passages, score_facts, scores_by_document, strict_facts
from ner.relations.pairs import Combination, Schema
from ner.relations.train import Scope
from ner.runs.folder import Report
from ner.runs.run import Run
from ner.scoring.familiarity import TrainingText
from ner.scoring.passages import Passage
from ner.tagging.evaluate import Evaluation, full_report
from ner.text.document import Document, Fact
from ner.text.groups import type_of, with_facts
from ner.training.batches import Batches
from ner.training.distributed import World

MOST_NEGATIVES = 2000  # of an article's unrelated pairs, which bounds the memory of a step


def combinations(documents: Sequence[Document]) -> set[Combination]:
    found: set[Combination] = set()
    for document in map(with_facts, documents):
        types = list(map(type_of, document.groups or []))
        found.update((types[head], label, types[tail]) for head, tail, label in document.facts or [])
    return found


def prepare(run: Run, extractor: FactExtractor, documents: list[Document]) -> Batches:
    documents = [with_facts(document) for document in documents if document.word_count]
    facts = counted(sum(len(document.facts or []) for document in documents), "fact")
    note(f"{facts} of {counted(len(extractor.schema.labels), 'relation')}, in {counted(len(documents), 'article')}")
    if untaught := _count_unreachable(documents, extractor.schema):
        warn(f"not teaching {counted(untaught, 'fact')} past relations.sentences_apart, or within one entity")
    examples = [make_example(extractor, document, run.config.seed) for document in documents]
    return run.batches(examples, partial(collate_articles, device=run.hardware.device))


def make_example(extractor: FactExtractor, document: Document, seed: int) -> ArticleExample:
    """Describes a document's gold: every pair of entities with a fact, and a seeded sample of the others."""
    schema = extractor.schema
    article = Article(document)
    groups = document.groups or []
    members = article.members(groups)
    links = article.links(0, len(article.mentions))
    group_of = np.zeros(len(article.mentions), dtype=np.int64)
    group_of[members[1]] = members[0]
    is_earlier_mention = (links.antecedents >= 0) & (group_of[links.antecedents] == group_of[:, None])
    is_antecedent = np.column_stack([~is_earlier_mention.any(axis=1), is_earlier_mention])

    facts = {fact for fact in document.facts or [] if is_within_reach(fact, groups, schema)}
    facts |= {Fact(tail, head, label) for head, tail, label in facts if label in schema.symmetric}
    related = {(head, tail) for head, tail, _ in facts}
    unrelated = [pair for pair in candidate_pairs(groups, schema) if pair not in related]
    pairs = [*sorted(related), *random.Random(seed).sample(unrelated, min(MOST_NEGATIVES, len(unrelated)))]
    row_of = {pair: row for row, pair in enumerate(pairs)}
    is_fact = np.zeros((len(pairs), len(schema.labels)), dtype=bool)
    for head, tail, label in facts:
        is_fact[row_of[head, tail], schema.labels.index(label)] = True
    instances = article.instances(groups, pairs, schema)
    tagging = extractor.examples_in_units([document])
    return ArticleExample(tagging, article.ranges, members, len(groups), links, is_antecedent, instances, is_fact)


def _count_unreachable(documents: Sequence[Document], schema: Schema) -> int:
    return sum(not is_within_reach(fact, item.groups or [], schema) for item in documents for fact in item.facts or [])


def passages(
    extractor: FactExtractor, evaluations: Sequence[Evaluation], thresholds: Sequence[float]
) -> dict[float, list[Passage]]:
    keyed = partial(strict_facts, symmetric=extractor.symmetric)
    gold = [keyed(document) for evaluation in evaluations for document in _gold(extractor, evaluation)]
    predicted = [document for evaluation in evaluations for document in _predicted(evaluation)]
    return {value: as_passages(gold, (keyed(_above(item, value)) for item in predicted)) for value in thresholds}


def facts_report(
    extractor: FactExtractor, world: World, evaluation: Evaluation, training: TrainingText | None
) -> Report:
    """Returns a tagger's report, plus the scores of the facts if the gold has any."""
    report = full_report(evaluation, training)
    gold = _gold(extractor, evaluation)
    if not any(document.facts or document.linked for document in gold):
        return report
    given_gold = world.map(extractor.link_gold, gold)
    facts = score_facts(gold, _predicted(evaluation), given_gold, training, extractor.symmetric)
    return {**report, "facts": {**facts, "unreachable": _count_unreachable(gold, extractor.schema)}}


def _gold(extractor: FactExtractor, evaluation: Evaluation) -> list[Document]:
    return [with_facts(extractor.word_rules.apply(document)) for document in evaluation.corpus.documents]


def _predicted(evaluation: Evaluation) -> Sequence[Document]:
    """Returns the predictions without the types that the gold's source leaves out."""
    source = evaluation.corpus.source
    documents = list(map(copy_for_relabelling, evaluation.predicted))
    for document in documents:
        left_out = tuple(span.label for span in document.spans if not source.renamed(span.label))
        relabel(document, Source("", drop=left_out))
    return documents


def _above(document: Document, threshold: float) -> Document:
    supported = zip(document.facts or [], document.supports or [], strict=True)
    return replace(document, facts=[fact for fact, support in supported if support.confidence >= threshold])


DOCUMENT = Scope(
    extractor=FactExtractor,
    learns="facts or relations",
    combinations=combinations,
    prepare=prepare,
    passages=passages,
    scores=scores_by_document,
    report=facts_report,
)
