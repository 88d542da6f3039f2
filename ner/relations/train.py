"""The recipe of both scopes: train the tagger and the second head together, and choose the threshold on dev."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ner.config.sections import Config
from ner.data.source import Corpus
from ner.messages import UserError, suggest, warn
from ner.relations.extractor import Extractor
from ner.relations.model import JointModel
from ner.relations.pairs import Schema
from ner.runs.folder import Results
from ner.runs.run import Run
from ner.runs.splits import Splits, documents_of, load_splits
from ner.runs.task import LoadOptions
from ner.scoring.calibration import Calibration
from ner.scoring.passages import pooled
from ner.scoring.scores import strict_scores
from ner.storage import read_json
from ner.tagging.evaluate import f1_of, run_tagger
from ner.tagging.train import as_corpus, calibration_on, dev_figures, new_tagger, score_test_sets, types_in
from ner.training.loop import Validation

FIRST_THRESHOLD = 0.5  # until dev has chosen one
THRESHOLDS = [step / 20 for step in range(2, 20)]


def load_data(scope: type[Extractor], config: Config) -> Splits:
    splits = replace(load_splits(config.data), with_relations=True)
    labels = sorted({label for _, label, _ in scope.combinations_in(splits.train)})
    if not labels:
        raise UserError(f"{splits.read[0].where} has no {scope.learns}; see what `ner inspect` reads")
    for name in config.relations.symmetric:
        if name not in labels:
            raise UserError(f"relations.symmetric: the training data has no relation {name!r}; {suggest(name, labels)}")
    if not scope.combinations_in(documents_of(splits.dev)):
        warn(f"the dev set has no {scope.learns}, so it can choose neither a checkpoint nor a threshold")
    return splits


def train(scope: type[Extractor], run: Run, splits: Splits) -> Results:
    settings = run.config.relations
    tagger = new_tagger(run, splits, types_in(splits.train))
    documents = tagger.in_units(splits.train)
    combinations = run.remember("combinations", lambda: sorted(scope.combinations_in(documents)))
    schema = Schema(combinations, settings.symmetric, getattr(settings, scope.distance_key))
    extractor = scope(tagger, schema, settings.threshold or FIRST_THRESHOLD)
    extractor.properties = properties_in(splits.read, schema.labels)
    model = JointModel(tagger.model, extractor.head, extractor.head_name, settings.weight)
    batches = extractor.batches(run, documents)
    validator = partial(validate, run, extractor, splits) if splits.dev else None
    progress = run.fit(model, batches, tagger.hidden_size, validator, extractor.save)

    best = scope.load(run.best_checkpoint(), LoadOptions.on(run.hardware))
    reports = score_test_sets(run, best, splits, progress.best_step, partial(best.report, run.world))
    return run.finish(progress, {"test": reports})


def properties_in(corpora: Sequence[Corpus], labels: Collection[str]) -> dict[str, str]:
    """Returns the id, such as P19, of each label that a file of relation names has put in that id's place."""
    paths = [corpus.how["relation names"] for corpus in corpora if "relation names" in corpus.how]
    return {str(name): key for path in paths for key, name in read_json(Path(path)).items() if str(name) in labels}


def validate(run: Run, extractor: Extractor, splits: Splits) -> Validation:
    """Scores dev end to end, and sets the extractor's threshold to the best there: of equals, the nearest to 0.5."""
    fixed = run.config.relations.threshold
    thresholds = THRESHOLDS if fixed is None else [fixed]
    extractor.calibration = Calibration()
    lenient = extractor.with_threshold(min(thresholds))
    evaluations = [run_tagger(lenient, corpus, run.world, with_loss=True) for corpus in splits.dev]
    passages = extractor.passages(evaluations, thresholds)
    best = max(thresholds, key=lambda value: (f1_of(passages[value]), -abs(value - 0.5)))
    extractor.threshold = best
    extractor.calibration = calibration_on(evaluations)

    entities = strict_scores(pooled([evaluation.passages for evaluation in evaluations]))
    relations = extractor.score_passages(passages[best])
    figures = dev_figures(evaluations, relations) | {"dev_entity_f1": entities["micro"]["f1"], "threshold": best}
    if run.config.train.score_train:
        on_train = run_tagger(extractor, as_corpus(splits.train), run.world)
        figures["train_f1"] = f1_of(extractor.passages([on_train], [best])[best])
    return Validation(figures["dev_f1"], figures, {**entities, extractor.key: {**relations, "threshold": best}})
