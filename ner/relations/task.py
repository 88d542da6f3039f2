"""The relations task: its recipe, which trains the tagger and the pair head together, and its record."""

from dataclasses import replace
from functools import partial

from ner.config.loading import refuse_keys, require_dev
from ner.config.sections import Config, DataConfig
from ner.data.source import Source
from ner.encoder.files import CheckpointFiles
from ner.encoder.weights import StoredWeights
from ner.messages import UserError, counted, note, suggest, warn
from ner.relations.document import recipe as document_recipe
from ner.relations.document.evaluate import facts_report
from ner.relations.document.extractor import FactExtractor, load_fact_extractor
from ner.relations.document.scores import fact_tables
from ner.relations.evaluate import relations_report, validate
from ner.relations.extractor import WEIGHT_PREFIX, Extractor, load_extractor, new_classifier, save_extractor
from ner.relations.model import JointExample, JointModel, collate_joint
from ner.relations.pairs import Schema
from ner.report.terminal import format_scores, percent
from ner.runs.folder import Report, Results
from ner.runs.run import Run
from ner.runs.splits import Splits, documents_of, load_splits
from ner.runs.sweep import Headlines
from ner.runs.task import EvaluateRequest, LoadOptions, Recipe, Task
from ner.tagging import train as plain
from ner.tagging.evaluate import evaluate_tagger
from ner.tagging.examples import Example
from ner.tagging.task import card, compare
from ner.tagging.train import new_tagger, score_test_sets, types_in
from ner.text.document import Document

SAMPLE = (Source("sample-relations"), Source("sample-unrelated"))
FACT_HEAD_LR = 1e-3
FIRST_THRESHOLD = 0.5  # until dev has chosen one


def check_config(config: Config) -> Config:
    config = plain.check_config(config)
    refuse_keys(config, ("tagging.subwords", "data.folds"), "task: relations")
    if config.relations.scope == "document":
        config = _for_documents(config)
    else:
        refuse_keys(config, ("relations.sentences_apart",), "relations.scope: sentence")
    require_dev(config, "task: relations")
    if config.data.train == DataConfig.train:
        return replace(config, data=replace(config.data, train=SAMPLE))
    return config


def _for_documents(config: Config) -> Config:
    """Fills in a rate for the heads, and the widest windows unless the model is confined to sentences."""
    refuse_keys(config, ("relations.reach", "relations.negatives", "train.score_train"), "relations.scope: document")
    context = config.tagging.context or (config.encoder.max_length if config.relations.sentences_apart else 0)
    train = replace(config.train, head_lr=config.train.head_lr or FACT_HEAD_LR)
    return replace(config, train=train, tagging=replace(config.tagging, context=context))


def load_data(config: Config) -> Splits:
    splits = replace(load_splits(config.data), with_relations=True)
    labels = sorted({label for _, label, _ in _combinations(splits.train)})
    if not labels:
        raise UserError(f"{splits.read[0].where} has no relations within sentences; see what `ner inspect` reads")
    for name in config.relations.symmetric:
        if name not in labels:
            raise UserError(f"relations.symmetric: the training data has no relation {name!r}; {suggest(name, labels)}")
    if not any(document.all_relations for document in documents_of(splits.dev)):
        warn("the dev set has no relations, so it can choose neither a checkpoint nor a threshold")
    return splits


def train(run: Run, splits: Splits) -> Results:
    settings = run.config.relations
    tagger = new_tagger(run, splits, types_in(splits.train))
    combinations = run.remember("combinations", lambda: sorted(_combinations(splits.train)))
    schema = Schema(combinations, settings.symmetric, settings.reach)
    extractor = Extractor(
        tagger, new_classifier(schema, tagger.hidden_size, settings.threshold or FIRST_THRESHOLD, run.hardware)
    )
    _keep_pair_head(run.open_encoder(), extractor)

    tagging_examples = tagger.examples(splits.train)
    _describe(schema, splits.train, tagging_examples)
    pairs_in = partial(schema.training_pairs, negatives=settings.negatives, seed=run.config.seed)
    examples = [JointExample(example, list(map(pairs_in, example.sentences))) for example in tagging_examples]
    progress = run.fit(
        JointModel(tagger.model, extractor.classifier.head, settings.weight),
        run.batches(examples, partial(collate_joint, device=run.hardware.device)),
        tagger.hidden_size,
        validate=partial(validate, run, extractor, splits) if splits.dev else None,
        save=partial(save_extractor, extractor),
    )
    best = load_extractor(run.best_checkpoint(), LoadOptions.on(run.hardware))
    reports = score_test_sets(run, best, splits, progress.best_step, partial(relations_report, best, run.world))
    return run.finish(progress, {"test": reports})


def _combinations(documents: list[Document]) -> set[tuple[str, str, str]]:
    """Returns each head type, relation and tail type that occur together within a sentence."""
    relations = (
        relation for document in documents for sentence in document.sentences for relation in sentence.relations
    )
    return {(head.label, label, tail.label) for head, tail, label in relations}


def _keep_pair_head(files: CheckpointFiles, extractor: Extractor) -> None:
    """Goes on from the pair head of the starting checkpoint, if it has one for the same types and relations."""
    if not (stored := files.ner_json.get("relations")):
        return
    old = Schema(stored["combinations"], symmetric=(), max_distance=0)
    new = extractor.classifier.schema
    if old.types == new.types and old.labels == new.labels:
        StoredWeights(files, extractor.model.encoder.family).load_into(extractor.classifier.head, WEIGHT_PREFIX)
        note(f"relations: going on from the pair head of {files.name}")
    else:
        warn(f"{files.name} has other relations or types, so the pair head starts afresh")


def _describe(schema: Schema, documents: list[Document], examples: list[Example]) -> None:
    combinations = counted(len(schema.combinations), "combination")
    note(f"relations: {', '.join(schema.labels)}, in {combinations} with entity types")
    sentences = (sentence for example in examples for sentence in example.sentences)
    taught = sum(schema.reaches(relation) for sentence in sentences for relation in sentence.relations)
    if untaught := sum(len(document.all_relations) for document in documents) - taught:
        warn(f"not teaching {counted(untaught, 'relation')} across sentences or windows, or past relations.reach")


def load(files: CheckpointFiles, options: LoadOptions) -> Extractor | FactExtractor:
    return load_fact_extractor(files, options) if "facts" in files.ner_json else load_extractor(files, options)


def evaluate(request: EvaluateRequest) -> tuple[list[Report], str]:
    extractor = request.loaded or load(request.files, request.load_options)
    if isinstance(extractor, FactExtractor):
        return evaluate_tagger(request, extractor, partial(facts_report, extractor, request.world), fact_tables)
    return evaluate_tagger(request, extractor, partial(relations_report, extractor, request.world))


def summarise(results: Results) -> str:
    tables = [format_scores(report, confusion=False, more=fact_tables(report)) for report in results["test"].values()]
    dev_f1 = headlines(results).dev
    verdict = "no dev score" if dev_f1 is None else f"best dev relation F1 {percent(dev_f1)}"
    return "\n".join([*tables, f"{verdict}, at step {results['best_step']}"])


def headlines(results: Results) -> Headlines:
    """Returns the relations' F1, or the entities' for a data set that says nothing of relations."""
    key = "facts" if results["config"]["relations"].get("scope") == "document" else "relations"
    tests = {}
    for name, report in results["test"].items():
        if key in report:
            tests[name] = report[key]["micro"]["f1"]
        else:
            tests[f"{name} (entities)"] = report["micro"]["f1"]
    return Headlines(results["dev"][key]["micro"]["f1"] if results["dev"] else None, tests)


SENTENCES = Recipe(
    applies=lambda config: config.relations.scope == "sentence",
    check_config=check_config,
    load_data=load_data,
    train=train,
    summarise=summarise,
)
DOCUMENTS = Recipe(
    check_config=check_config, load_data=document_recipe.load_data, train=document_recipe.train, summarise=summarise
)
TASK = Task(
    sections=("tagging", "relations"),
    command="predict",
    recipes=(SENTENCES, DOCUMENTS),
    load=load,
    evaluate=evaluate,
    headlines=headlines,
    compare=compare,
    model_card=card,
)
