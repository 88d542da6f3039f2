"""The recipe with `relations.scope: document`: learn mentions, their grouping and the facts together, by article."""

import random
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ner.config.sections import Config
from ner.messages import UserError, counted, note, suggest, warn
from ner.relations.document.evaluate import facts_report, validate
from ner.relations.document.extractor import FactExtractor, load_fact_extractor, save_fact_extractor
from ner.relations.document.features import Article, candidate_pairs, is_within_reach
from ner.relations.document.model import ArticleExample, ArticleModel, FactHead, collate_articles
from ner.relations.pairs import Schema
from ner.runs.folder import Results
from ner.runs.run import Run
from ner.runs.splits import Splits, documents_of, load_splits
from ner.runs.task import LoadOptions
from ner.tagging.train import new_tagger, score_test_sets, types_in
from ner.text.document import Document, Fact
from ner.text.groups import type_of, with_facts

FIRST_THRESHOLD = 0.5  # until dev has chosen one
MOST_NEGATIVES = 2000  # of an article's unrelated pairs, which bounds the memory of a step


def load_data(config: Config) -> Splits:
    splits = replace(load_splits(config.data), with_relations=True)
    labels = sorted({fact.label for document in map(with_facts, splits.train) for fact in document.facts or []})
    if not labels:
        raise UserError(f"{splits.read[0].where} has no facts or relations; see what `ner inspect` reads")
    for name in config.relations.symmetric:
        if name not in labels:
            raise UserError(f"relations.symmetric: the training data has no relation {name!r}; {suggest(name, labels)}")
    if not any(with_facts(document).facts for document in documents_of(splits.dev)):
        warn("the dev set has no facts, so it can choose neither a checkpoint nor a threshold")
    return splits


def train(run: Run, splits: Splits) -> Results:
    settings = run.config.relations
    tagger = new_tagger(run, splits, types_in(splits.train))
    documents = [with_facts(document) for document in tagger.in_units(splits.train) if document.word_count]
    combinations = run.remember("combinations", lambda: sorted(_combinations(documents)))
    schema = Schema(combinations, settings.symmetric, settings.sentences_apart)
    head = FactHead(tagger.hidden_size, len(schema.types), len(schema.labels))
    extractor = FactExtractor(tagger, head, schema, settings.threshold or FIRST_THRESHOLD)
    _describe(schema, documents)

    examples = [make_example(extractor, document, run.config.seed) for document in documents]
    progress = run.fit(
        ArticleModel(tagger.model, head, settings.weight),
        run.batches(examples, partial(collate_articles, device=run.hardware.device)),
        tagger.hidden_size,
        validate=partial(validate, run, extractor, splits) if splits.dev else None,
        save=partial(save_fact_extractor, extractor),
    )
    best = load_fact_extractor(run.best_checkpoint(), LoadOptions.on(run.hardware))
    reports = score_test_sets(run, best, splits, progress.best_step, partial(facts_report, best, run.world))
    return run.finish(progress, {"test": reports})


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


def _combinations(documents: Sequence[Document]) -> set[tuple[str, str, str]]:
    return {
        (type_of(document.groups[head]), label, type_of(document.groups[tail]))
        for document in documents
        if document.groups
        for head, tail, label in document.facts or []
    }


def _describe(schema: Schema, documents: Sequence[Document]) -> None:
    reached = [is_within_reach(fact, item.groups or [], schema) for item in documents for fact in item.facts or []]
    note(
        f"facts: {len(reached):,} of {counted(len(schema.labels), 'relation')}, in {counted(len(documents), 'article')}"
    )
    if untaught := reached.count(False):
        warn(f"not teaching {counted(untaught, 'fact')} past relations.sentences_apart, or within one entity")
