"""The relations task's record, and the checks of its config."""

from dataclasses import replace
from functools import partial

from ner.config.loading import refuse_keys, require_dev
from ner.config.sections import Config, DataConfig
from ner.data.source import Source
from ner.encoder.files import CheckpointFiles
from ner.relations.document.extractor import FactExtractor
from ner.relations.document.scores import fact_tables
from ner.relations.extractor import Extractor
from ner.relations.sentence import RelationExtractor
from ner.relations.train import load_data, train
from ner.report.terminal import format_scores, percent
from ner.runs.folder import Report, Results
from ner.runs.sweep import Headlines
from ner.runs.task import EvaluateRequest, LoadOptions, Recipe, Task
from ner.tagging import train as plain
from ner.tagging.evaluate import evaluate_tagger
from ner.tagging.task import card, compare

SCOPES: dict[str, type[Extractor]] = {"sentence": RelationExtractor, "document": FactExtractor}
SAMPLE = (Source("sample-relations"), Source("sample-unrelated"))
FACT_HEAD_LR = 1e-3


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


def load(files: CheckpointFiles, options: LoadOptions) -> Extractor:
    return (FactExtractor if FactExtractor.key in files.ner_json else RelationExtractor).load(files, options)


def evaluate(request: EvaluateRequest) -> tuple[list[Report], str]:
    extractor = request.loaded or load(request.files, request.load_options)
    return evaluate_tagger(request, extractor, partial(extractor.report, request.world), fact_tables)


def summarise(results: Results) -> str:
    tables = [format_scores(report, confusion=False, more=fact_tables(report)) for report in results["test"].values()]
    dev_f1 = headlines(results).dev
    verdict = "no dev score" if dev_f1 is None else f"best dev relation F1 {percent(dev_f1)}"
    return "\n".join([*tables, f"{verdict}, at step {results['best_step']}"])


def headlines(results: Results) -> Headlines:
    """Returns the relations' F1, or the entities' for a data set that says nothing of relations."""
    tests = {}
    for name, report in results["test"].items():
        linked = _relation_scores(report)
        tests[name if linked else f"{name} (entities)"] = (linked or report)["micro"]["f1"]
    dev = _relation_scores(results["dev"] or {})
    return Headlines(dev["micro"]["f1"] if dev else None, tests)


def _relation_scores(report: Report) -> Report | None:
    return report.get("facts") or report.get("relations")


TASK = Task(
    sections=("tagging", "relations"),
    command="predict",
    recipes=(
        Recipe(
            check_config=check_config,
            load_data=lambda config: load_data(SCOPES[config.relations.scope], config),
            train=lambda run, splits: train(SCOPES[run.config.relations.scope], run, splits),
            summarise=summarise,
        ),
    ),
    load=load,
    evaluate=evaluate,
    headlines=headlines,
    compare=compare,
    model_card=card,
)
