"""The tagging task's record, with the plain recipe. The other ways to train a tagger are in ner/methods."""

from dataclasses import replace
from pathlib import Path

from ner.config.loading import changed_sections
from ner.config.sections import Config
from ner.encoder.families.convolutions import MODEL_TYPE
from ner.encoder.files import CheckpointFiles
from ner.report.card import model_card
from ner.report.terminal import format_comparison
from ner.runs.comparison import CompareRequest, System
from ner.runs.folder import Report, Results
from ner.runs.run import Run
from ner.runs.splits import Splits
from ner.runs.sweep import Headlines
from ner.runs.task import EvaluateRequest, Recipe, Task
from ner.scoring.compare import compare as compare_passages
from ner.scoring.passages import Passage
from ner.scoring.predictions import read_passages
from ner.scoring.relations import has_relations, undirected
from ner.tagging import train as plain
from ner.tagging import trial
from ner.tagging.checkpoint import load_tagger
from ner.tagging.decoding.decoder import types_of
from ner.tagging.evaluate import evaluate_tagger


def is_plain(config: Config) -> bool:
    """Tells whether a config asks for nothing that only another recipe can do."""
    is_noisy = any(source.noisy for source in config.data.train)
    return not (config.data.folds or is_noisy) and changed_sections(config) <= {"tagging", "augment"}


def train(run: Run, splits: Splits) -> Results:
    return trial.train(run, splits) if run.config.data.trial else plain.train(run, splits)


def evaluate(request: EvaluateRequest) -> tuple[list[Report], str]:
    return evaluate_tagger(request, request.loaded or load_tagger(request.files, request.load_options))


def headlines(results: plain.TaggingResults) -> Headlines:
    tests = {name: report["micro"]["f1"] for name, report in results["test"].items()}
    dev = results.get("out_of_fold") or results.get("trial") or results["dev"]
    return Headlines(dev["micro"]["f1"] if dev else None, tests)


def card(results: Results, files: CheckpointFiles) -> str:
    types = sorted(types_of(list(files.config["id2label"].values())))
    is_plain = files.ner_json.get("tagging", {}).get("head", "softmax") == "softmax" and files.task == "tagging"
    return model_card(results, types, loads_in_transformers=is_plain and files.config["model_type"] != MODEL_TYPE)


def compare(request: CompareRequest) -> tuple[list[Report], str]:
    """Compares entities on each test set, and relations too if every system has them."""

    def read(system: System, test_set: str) -> list[Passage]:
        gold = replace(request.options, path=request.gold) if request.gold and not system.run else None
        passages = read_passages(replace(request.options, path=str(system.file_for(test_set))), gold)
        return undirected(passages, request.symmetric, check=True)

    comparisons: list[Report] = []
    for test_set in request.test_sets:
        a = [read(system, test_set) for system in request.a]
        b = [read(system, test_set) for system in request.b]
        name = test_set or Path(request.gold or request.a[0].path).stem
        comparisons.append({"name": name, "of": "entities"} | compare_passages(a, b))
        if all(map(has_relations, (*a, *b))):
            comparisons.append({"name": name, "of": "relations"} | compare_passages(a, b, of_relations=True))
    return comparisons, "\n".join(map(format_comparison, comparisons))


PLAIN = Recipe(
    applies=is_plain, check_config=plain.check_config, load_data=plain.load_data, train=train, summarise=plain.summarise
)
TASK = Task(
    sections=("tagging", "augment", "teacher", "continual"),
    command="predict",
    recipes=(PLAIN,),
    load=load_tagger,
    evaluate=evaluate,
    headlines=headlines,
    compare=compare,
    model_card=card,
)
