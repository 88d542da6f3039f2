"""The tagging task's record. Whatever needs torch is imported when it is used, so that an export runs without."""

import importlib
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from ner.data.corpora import apply_options, unify_types
from ner.data.source import Corpus, Source
from ner.encoder.files import CheckpointFiles
from ner.messages import UserError
from ner.report.card import model_card
from ner.report.page import write_report
from ner.report.terminal import f1_interval, format_matrix, format_scores, percent
from ner.runs.comparison import CompareRequest, System
from ner.runs.folder import Results
from ner.runs.splits import Splits, read_sources, reload_splits
from ner.runs.sweep import Headlines
from ner.scoring.compare import compare as compare_passages
from ner.scoring.errors import TrainingText
from ner.scoring.forgetting import UNION
from ner.scoring.passages import Passage
from ner.scoring.predictions import read_passages
from ner.scoring.relations import has_relations, undirected
from ner.storage import read_json
from ner.tasks import EvaluateRequest, LoadOptions, Report, Task
from ner.tasks.tagging.decoding.decoder import types_of
from ner.tasks.tagging.evaluation import (
    MakeReport,
    full_report,
    note_of_calibration,
    run_tagger,
    warn_if_no_context,
    warn_of_unknown_gold,
)
from ner.tasks.tagging.exported import ExportedTagger
from ner.tasks.tagging.predictor import Predictor


def recipes() -> ModuleType:
    return importlib.import_module("ner.tasks.tagging.recipes")


def load(files: CheckpointFiles, options: LoadOptions) -> Predictor:
    if files.is_export:
        return ExportedTagger(files, options)
    from ner.tasks.tagging.checkpoint import load_tagger

    return load_tagger(files, options)


def evaluate(request: EvaluateRequest) -> tuple[list[Report], str]:
    return evaluate_tagger(request, request.loaded or load(request.files, request.load_options), full_report)


def evaluate_tagger(request: EvaluateRequest, tagger: Predictor, make_report: MakeReport) -> tuple[list[Report], str]:
    """Scores a tagger on the data that is named, or else on its run's own test sets."""
    if request.ensemble or request.weights:
        raise UserError("--ensemble and --weights are for checkpoints that order notebooks")
    run = request.run
    has_splits = run is not None and not run.has_stages()
    splits = reload_splits(run, not request.data, tagger.finds_relations) if run and has_splits else None
    corpora = _named_sets(request, tagger) if request.data else _own_test_sets(request, splits)
    training = TrainingText(splits.train) if splits else None

    note_of_calibration(tagger)
    scored = []
    for corpus in corpora:
        warn_of_unknown_gold(tagger, corpus)
        warn_if_no_context(tagger, corpus.documents, corpus.where)
        evaluation = run_tagger(tagger, corpus, request.world)
        evaluation.target_precision = request.target_precision
        scored.append((make_report(evaluation, training), evaluation.passages))

    results = read_json(run.results) if run and run.has_stages() and run.results.exists() else {}
    if request.page and request.world.is_rank_zero:
        write_report(request.page, request.name, scored, run.metrics if run else None, request.page_has_text, results)
    reports = [report for report, _ in scored]
    tables = list(map(format_scores, reports))
    if "matrix" in results and not request.data:
        tables.append(format_matrix(results))
    return reports, "\n".join(tables)


def _named_sets(request: EvaluateRequest, tagger: Predictor) -> list[Corpus]:
    sources = [replace(request.source_options, path=path) for path in request.data]
    corpora = read_sources(sources, "test", tagger.word_rules.text_rules, allow_ruined=True)
    unify_types(corpora, tagger.types)
    return corpora


def _own_test_sets(request: EvaluateRequest, splits: Splits | None) -> list[Corpus]:
    options = request.source_options
    corpora = splits.test if splits else []
    if request.run and request.run.has_stages():
        from ner.tasks.tagging.continual.state import load_state

        corpora = load_state(request.run).tests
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


def summarise(results: Results) -> str:
    if "matrix" in results:
        tables = [format_scores(results["test"][UNION], confusion=False), format_matrix(results)]
        return "\n".join([*tables, f"F1 on the union of the dev sets {_f1_with_interval(results['dev'])}"])
    reports = list(results["test"].values())
    verdicts = []
    if pooled := results.get("out_of_fold"):
        reports.insert(0, pooled)
        verdicts.append(f"F1 over {pooled['folds']} folds {_f1_with_interval(pooled)}")
    if results["dev"]:
        verdicts.append(f"best dev F1 {_f1_with_interval(results['dev'])}, at step {results['best_step']}")
    for name, report in results.get("matching", {}).items():
        verdicts.append(f"on {name} the term list alone has F1 {_f1_with_interval(report)}")
    tables = [format_scores(report, confusion=False) for report in reports]
    return "\n".join([*tables, "; ".join(verdicts) or f"trained for {results['steps']:,} steps, with no dev set"])


def _f1_with_interval(report: Report) -> str:
    return f"{percent(report['micro']['f1'])} ({f1_interval(report['micro'])})"


def headlines(results: Results) -> Headlines:
    tests = {name: report["micro"]["f1"] for name, report in results["test"].items()}
    dev = results.get("out_of_fold") or results["dev"]
    return Headlines(dev and dev["micro"]["f1"], tests)


def card(results: Results, files: CheckpointFiles) -> str:
    types = sorted(types_of(list(files.config["id2label"].values())))
    is_plain = files.ner_json.get("tagging", {}).get("head", "softmax") == "softmax" and files.task == "tagging"
    return model_card(results, types, loads_in_transformers=is_plain)


def compare(request: CompareRequest) -> list[Report]:
    """Compares entities on each test set, and relations too if every system has them."""

    def read(system: System, test_set: str) -> list[Passage]:
        gold = replace(request.options, path=request.gold) if request.gold and not system.run else None
        passages = read_passages(replace(request.options, path=str(system.file_for(test_set))), gold)
        return undirected(passages, request.symmetric, check=True)

    comparisons = []
    for test_set in request.test_sets:
        a = [read(system, test_set) for system in request.a]
        b = [read(system, test_set) for system in request.b]
        name = test_set or Path(request.gold or request.a[0].path).stem
        comparisons.append({"name": name, "of": "entities"} | compare_passages(a, b))
        if all(map(has_relations, (*a, *b))):
            comparisons.append({"name": name, "of": "relations"} | compare_passages(a, b, of_relations=True))
    return comparisons


TASK = Task(
    sections=("tagging", "augment", "teacher", "continual"),
    command="predict",
    check_config=lambda config: recipes().check_config(config),
    load_data=lambda config, text_rules: recipes().recipe_for(config).load_data(config, text_rules),
    train=lambda run, data: recipes().recipe_for(run.config).train(run, data),
    load=load,
    evaluate=evaluate,
    summarise=summarise,
    headlines=headlines,
    compare=compare,
    model_card=card,
)
