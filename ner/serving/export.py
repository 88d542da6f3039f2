"""The work of `ner export`: writes a tagger's network as an ONNX graph, and checks the result against the original."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import save_file
from torch import Tensor, nn

from ner.data.corpora import read_corpus, unify_types
from ner.data.source import Corpus, NoLabels, Source
from ner.encoder.collate import TokenBatch
from ner.encoder.files import CheckpointFiles
from ner.encoder.windows import Window
from ner.messages import UserError, counted, import_extra, note
from ner.report.escaping import for_terminal
from ner.report.terminal import percent
from ner.runs.folder import Report, RunFolder
from ner.runs.splits import kept_sets, read_sources
from ner.runs.task import LoadOptions
from ner.scoring.passages import pooled
from ner.scoring.strict import micro_f1
from ner.serving import runtime
from ner.serving.runtime import ExportedTagger, graph_inputs
from ner.storage import check_new_folder, replacing_folder, write_json
from ner.tagging.checkpoint import settings_of
from ner.tagging.decoding import DECODERS
from ner.tagging.evaluate import f1_of, run_tagger
from ner.tagging.model import TaggingModel
from ner.tagging.predictor import Predictor
from ner.tagging.tagger import Tagger
from ner.text.document import Document, by_sentence
from ner.training.distributed import World

PACKAGES = "onnx onnxscript onnxruntime"
OPSET = 20  # the first with a GELU
CHECKED_SENTENCES = 100
SCORED_SENTENCES = 1000  # of text without labels
LARGEST_DIFFERENCE = 1e-3  # between the scores of the original and of an export in fp32, as a share of the largest
# The points of F1 that int8 may lose. One entity's share is added, so that a close call cannot fail a small set.
MOST_LOST_ON_DEV = 2.0
MOST_LOST_TO_ORIGINAL = 10.0  # larger, since here every change counts as an error
FEWEST_ENTITIES = 10  # that the original must find in text without labels, for agreement with it to mean anything


class Graph(nn.Module):
    """The model, from the arrays of `graph_inputs` to the head's output. It is traced, so any family is covered."""

    def __init__(self, model: TaggingModel) -> None:
        super().__init__()
        self.model = model

    def forward(
        self,
        ids: Tensor,
        positions: Tensor,
        padded_indices: Tensor,
        mask: Tensor,
        packed_indices: Tensor,
        label_positions: Tensor,
    ) -> Tensor:
        token_indices = torch.arange(ids.shape[0])  # the ids come packed already
        batch = TokenBatch(ids, mask, token_indices, positions, [mask], packed_indices.flatten(), padded_indices)
        # The heads that can be exported score each word on its own, so they need no lengths and no words.
        return self.model.scores(self.model.encoder(batch, label_positions), lengths=(), words=())


def dev_sets(tagger: Predictor, run: RunFolder | None, sources: Sequence[Source]) -> list[Corpus]:
    """Returns the data to check an export on: the sources, or else the run's dev sets, or else its training text."""
    if sources:
        try:
            corpora = read_sources(sources, "dev")
        except NoLabels:
            return [read_corpus(source, "dev", labelled=False) for source in sources]
        unify_types(corpora, tagger.types)
        return corpora
    kept = kept_sets(run) if run else None
    if kept and kept.dev:
        return kept.dev
    return _training_text(run) if run else []


def _training_text(run: RunFolder) -> list[Corpus]:
    """Returns what is still there of a run's training text. Its labels were learnt, so they prove nothing."""
    config = run.config()
    corpora = []
    for source in (*config.data.train, *config.teacher.unlabelled):
        with suppress(UserError):
            source = replace(source, language=source.language or config.data.language)
            corpora.append(read_corpus(source, "train", labelled=False))
    return corpora


def check_can_export(task: str, head: str, out: Path) -> None:
    if task != "tagging":
        raise UserError(f"this model is of task: {task}, and only taggers can be exported")
    if head not in DECODERS:
        raise UserError(f"the {head} head has no decoder in DECODERS, so it cannot be exported")
    for package in PACKAGES.split():
        import_extra(package, "ner export", PACKAGES)
    check_new_folder(out)


def export(
    tagger: Tagger, config: dict[str, Any], out: Path, int8: bool, dev: Sequence[Corpus], max_loss: float | None = None
) -> Report:
    """Writes the folder `out`, unless the export fails its check. Returns what the check found.

    `max_loss` is in points of F1, and replaces the default limits on what int8 may lose.
    """
    check_can_export("tagging", tagger.settings.head, out)
    corpora = dev or [read_corpus(Source("sample"))]
    sentences = [part for corpus in corpora for document in corpus.documents for part in by_sentence(document)]
    if not any(sentence.words for part in sentences for sentence in part.sentences):
        raise UserError(f"{corpora[0].where} has no text to check the export on; give other --data")
    sample = list(map(tagger.word_rules.apply, _spread(sentences, CHECKED_SENTENCES)))

    with replacing_folder(out) as folder:
        note("tracing the model")
        _write(tagger, config, folder, _trace(tagger), "fp32")
        report: dict[str, Any] = {"out": str(out), "weights": "int8" if int8 else "fp32", "sentences": len(sample)}
        report["difference"] = _largest_difference(tagger, _load(folder), sample)
        if not report["difference"] <= LARGEST_DIFFERENCE:
            raise UserError(f"the export's scores differ from the original's by {report['difference']:.2g}")
        if int8:
            note("quantising")
            _write(tagger, config, folder, _quantised(folder / runtime.GRAPH_FILE), "int8")
        exported = _load(folder)
        report |= _compare_entities(tagger, exported, sample)
        if int8 and any(corpus.labelled and corpus.type_counts() for corpus in dev):
            report["dev_f1"] = _check_on_dev(tagger, exported, dev, max_loss)
        elif int8:
            report["agreement"] = _check_agreement(tagger, exported, _spread(sentences, SCORED_SENTENCES), max_loss)
    return report


def _spread(sentences: list[Document], count: int) -> list[Document]:
    """Returns about `count` of the sentences, evenly spaced."""
    return sentences[:: max(len(sentences) // count, 1)]


def _trace(tagger: Tagger) -> Any:
    # No two sizes are equal, and none is 1, since the tracer would take that for a rule.
    opening = tagger.pretrained.subwords.opening
    windows = [Window([opening] * length, np.arange(1, 3)) for length in (7, 5, 4)]
    inputs = {name: torch.from_numpy(array) for name, array in graph_inputs(windows).items()}
    shapes = {name: dict.fromkeys(range(tensor.ndim), torch.export.Dim.DYNAMIC) for name, tensor in inputs.items()}
    with _quiet(), torch.no_grad():
        program = torch.onnx.export(
            Graph(tagger.model).eval(),
            kwargs=inputs,
            dynamic_shapes=shapes,
            output_names=["scores"],
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    # The tracer notes each node's place in the source, with this machine's paths.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    return program.model_proto


def _quantised(path: Path) -> Any:
    import onnx

    from ner.serving.int8 import quantise

    return quantise(onnx.load(path))


def _write(tagger: Tagger, config: dict[str, Any], folder: Path, model: Any, weights: str) -> None:
    import onnx

    (folder / runtime.WEIGHTS_FILE).write_bytes(b"")  # onnx appends to it
    onnx.external_data_helper.convert_model_to_external_data(model, location=runtime.WEIGHTS_FILE)
    onnx.save(model, folder / runtime.GRAPH_FILE)
    save_file(tagger.decoder().weights, folder / runtime.DECODER_FILE)
    tagger.pretrained.subwords.save(folder, tagger.pretrained.max_length)
    write_json(folder / "config.json", {key: value for key, value in config.items() if key != "_name_or_path"})
    description = {
        "format": runtime.FORMAT,
        "weights": weights,
        "labels": tagger.labels,
        "may_be_iob1": tagger.may_be_iob1,
        "crc32": {name: runtime.crc32_of(folder / name) for name in runtime.CHECKED_FILES},
    }
    ner_json = settings_of(tagger) | {"export": description}
    description["settings_crc32"] = runtime.crc32_of_settings(ner_json)
    write_json(folder / "ner.json", ner_json)


def _load(folder: Path) -> ExportedTagger:
    return ExportedTagger(CheckpointFiles(str(folder)), LoadOptions())


def _largest_difference(original: Predictor, export: Predictor, sample: Sequence[Document]) -> float:
    expected, found = (np.concatenate(list(tagger.sentence_scores(sample))) for tagger in (original, export))
    return float(np.abs(expected - found).max() / np.abs(expected).max())


def _compare_entities(original: Predictor, export: Predictor, sample: Sequence[Document]) -> Report:
    """Counts the sentences whose entities differ from the original's, and those that differ when tagged alone."""
    expected = [document.spans for document in original.run(sample).documents]
    in_batches = [document.spans for document in export.run(sample).documents]
    alone = [export.run([document]).documents[0].spans for document in sample]
    return {
        "changed": sum(map(list.__ne__, expected, in_batches)),
        "changed_by_batch": sum(map(list.__ne__, alone, in_batches)),
    }


def _check_on_dev(original: Predictor, export: Predictor, dev: Sequence[Corpus], max_loss: float | None) -> Report:
    """Returns the F1 of both, unless the export has lost too much."""
    note("scoring the original and the export on dev")
    before, after = (
        f1_of(pooled([run_tagger(tagger, corpus, World()).passages for corpus in dev])) for tagger in (original, export)
    )
    entities = sum(sum(corpus.type_counts().values()) for corpus in dev)
    _check_loss("dev F1", before, after, MOST_LOST_ON_DEV + 100 / entities if max_loss is None else max_loss)
    return {"original": before, "export": after}


def _check_agreement(original: Predictor, export: Predictor, text: Sequence[Document], max_loss: float | None) -> float:
    """Returns the export's F1 with the original's entities for gold, unless that is too low."""
    note("there is no labelled dev set, so the export is scored against the original's entities")
    expected, found = ([document.spans for document in tagger.annotate(text)] for tagger in (original, export))
    entities = sum(map(len, expected))
    if entities < FEWEST_ENTITIES:
        raise UserError(
            f"int8 cannot be checked on text in which the tagger finds {counted(entities, 'entity', 'entities')}; "
            "give --data with more text of the kind that it is meant for, with labels or without"
        )
    agreement = micro_f1(expected, found)
    allowed = MOST_LOST_TO_ORIGINAL + 100 / entities if max_loss is None else max_loss
    _check_loss("F1 against the original's entities", 1.0, agreement, allowed)
    return agreement


def _check_loss(measure: str, before: float, after: float, allowed: float) -> None:
    if 100 * (before - after) > allowed:
        raise UserError(
            f"with int8, {measure} falls from {percent(before)} to {percent(after)}, so nothing was written; "
            f"leave out --int8, or allow more than {allowed:.1f} points with --max-loss"
        )


@contextmanager
def _quiet() -> Iterator[None]:
    """Hides the exporter's remarks on its own internals. The check afterwards says whether the export is sound."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)


def format_export(report: Report) -> str:
    """Say how closely an export follows its original."""
    checked = f"of {report['sentences']:,} sentences"
    lines = [
        f"wrote {report['out']}, in {report['weights']}",
        f"{report['changed']} {checked} get other entities than from the original",
        f"{report['changed_by_batch']} {checked} get other entities alone than in a batch",
    ]
    if f1 := report.get("dev_f1"):
        change = f"{100 * (f1['export'] - f1['original']):+.2f}"
        lines.append(f"dev F1 is {percent(f1['export'])}, and the original's {percent(f1['original'])} ({change})")
    if "agreement" in report:
        lines.append(f"F1 against the original's entities is {percent(report['agreement'])}")
    return for_terminal("\n".join(lines))
