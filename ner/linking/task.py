"""The linking task's record, the checks of its config, and the scoring of its checkpoints."""

from dataclasses import replace

from ner.config.loading import refuse_keys, require_dev
from ner.config.sections import Config
from ner.data.source import Corpus, Source
from ner.linking.checkpoint import load_linker
from ner.linking.gold import gold_mentions
from ner.linking.predictions import compare, holds_links
from ner.linking.scores import link_gold, linking_tables, score_links
from ner.linking.train import load_data, train
from ner.messages import UserError
from ner.report.terminal import f1_interval, format_table, percent
from ner.runs.folder import Report, Results
from ner.runs.splits import kept_sets, read_sources
from ner.runs.sweep import Headlines
from ner.runs.task import EvaluateRequest, Recipe, Task

ENCODER_LR = 5e-5
HEAD_LR = 0.02  # the head is a few hundred weights on features from 0 to 1


def check_config(config: Config) -> Config:
    refuse_keys(config, ("train.score_train", "data.folds", "encoder.add_case", "encoder.labels"), "task: linking")
    require_dev(config, "task: linking")
    if not config.linking.vocabulary:
        raise UserError("linking.vocabulary is missing; name a table of ids, names and synonyms, or an OBO file")
    settings = config.train
    return replace(config, train=replace(settings, lr=settings.lr or ENCODER_LR, head_lr=settings.head_lr or HEAD_LR))


def evaluate(request: EvaluateRequest) -> tuple[list[Report], str]:
    if request.page or request.target_precision or request.ensemble or request.weights or request.load_options.decoding:
        raise UserError("a linker has no --report, --target-precision, --ensemble, --weights or --decoding")
    corpora = _test_sets(request)
    linker = load_linker(request.files, request.load_options)
    reports: list[Report] = []
    for corpus in corpora:
        mentions = gold_mentions(corpus.documents, linker.vocabulary, corpus.where)
        reports.append({"name": corpus.name, "linking": score_links(link_gold(linker, mentions, request.world))})
    return reports, "\n".join(map(_format, reports))


def _test_sets(request: EvaluateRequest) -> list[Corpus]:
    options = request.source_options
    if request.data:
        return read_sources([replace(options, path=path) for path in request.data], "test", allow_ruined=True)
    kept = kept_sets(request.run) if request.run else None
    if not (kept and kept.test):
        raise UserError(f"{request.name} has no test set of its own; name one with --data")
    if options != Source(options.path):
        raise UserError("a linker's own test sets take no source options; give --data too")
    return kept.test


def _format(report: Report) -> str:
    return "\n".join(format_table(table, report["name"]) for table in linking_tables(report))


def summarise(results: Results) -> str:
    assert results["dev"]
    dev = results["dev"]["linking"]
    verdict = f"best dev accuracy {percent(dev['accuracy'])} ({f1_interval(dev)}), at step {results['best_step']}"
    return "\n".join([*map(_format, results["test"].values()), verdict])


def headlines(results: Results) -> Headlines:
    tests = {name: report["linking"]["accuracy"] for name, report in results["test"].items()}
    return Headlines(results["dev"]["linking"]["accuracy"] if results["dev"] else None, tests)


TASK = Task(
    sections=("linking",),
    command="predict --ckpt TAGGER --linker RUN",
    recipes=(Recipe(check_config=check_config, load_data=load_data, train=train, summarise=summarise),),
    load=load_linker,
    evaluate=evaluate,
    headlines=headlines,
    compare=compare,
    owns_predictions=holds_links,
)
