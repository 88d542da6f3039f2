"""A tagger that `ner export` wrote. ONNX Runtime runs its network, and all else is shared with the torch tagger."""

import os
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from ner.encoder.files import CheckpointFiles
from ner.encoder.subwords import load_subwords
from ner.encoder.windows import Window, batches_by_length
from ner.messages import UserError, import_extra
from ner.runs.task import LoadOptions
from ner.storage import check_format
from ner.tagging.decoding import DECODERS
from ner.tagging.decoding.decoder import Decoder
from ner.tagging.examples import make_examples
from ner.tagging.ner_json import read_settings
from ner.tagging.predictor import Predictions, Predictor, by_sentence, in_chunks
from ner.text.document import Document, Sentence
from ner.text.span_limits import SpanLimits

FORMAT = 1  # of the key "export" in ner.json, and of the graph's inputs
GRAPH_FILE = "model.onnx"
WEIGHTS_FILE = "model.onnx.data"
DECODER_FILE = "decoder.safetensors"
CHECKED_FILES = (GRAPH_FILE, WEIGHTS_FILE, DECODER_FILE)
BATCH_TOKENS = 256  # the matmuls are at full speed by now, and a batch's activations still fit the cache


class ExportedTagger(Predictor):
    def __init__(self, files: CheckpointFiles, options: LoadOptions) -> None:
        if options.device not in ("auto", "cpu") or options.precision not in ("auto", "fp32") or options.labels:
            raise UserError(f"{files.name} is an export: it runs on the CPU, with its own precision and labels")
        stored = read_settings(files, options.decoding)
        try:
            export = files.ner_json["export"]
            check_format(export, FORMAT, f"{files.name}/ner.json")
            labels = export["labels"]
            decoder_class = DECODERS[stored.tagging.head]
            paths = {name: _checked_path(files, name, export["crc32"][name]) for name in CHECKED_FILES}
        except (KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{files.name}/ner.json is damaged ({error!r}); export the tagger again") from error

        super().__init__(labels, stored.tagging, stored.word_rules, stored.max_length)
        self.calibration = stored.calibration
        self.may_be_iob1 = bool(export.get("may_be_iob1"))
        self.subwords = load_subwords(files)
        self.own_decoder = decoder_class(labels, stored.tagging, stored.span_limits, load_file(paths[DECODER_FILE]))
        self.session = open_session(paths[GRAPH_FILE])
        self.input_names = [graph_input.name for graph_input in self.session.get_inputs()]

    @property
    def limits(self) -> SpanLimits:
        return self.own_decoder.limits

    def decoder(self) -> Decoder:
        return self.own_decoder

    def run(self, documents: Sequence[Document], with_loss: bool = False) -> Predictions:
        sentences = [sentence for chunk in self._scored_chunks(documents) for sentence in self.decode(*chunk)]
        return Predictions(self.with_predictions(documents, sentences), 0.0, 0)

    def sentence_scores(self, documents: Sequence[Document]) -> Iterator[np.ndarray]:
        for _, scores in self._scored_chunks(documents):
            yield from scores

    def _scored_chunks(self, documents: Sequence[Document]) -> Iterator[tuple[list[Sentence], list[np.ndarray]]]:
        for examples in in_chunks(make_examples(documents, self.types, self, self.context, all_subwords=False)):
            windows = [window for example in examples for window in example.windows]
            by_window: dict[int, np.ndarray] = {}
            for indices in batches_by_length([len(window.ids) for window in windows], BATCH_TOKENS):
                batch = [windows[index] for index in indices]
                inputs = graph_inputs(batch)
                (scores,) = self.session.run(None, {name: inputs[name] for name in self.input_names})
                ends = np.cumsum([len(window.label_positions) for window in batch])
                by_window.update(zip(indices, np.split(scores, ends[:-1]), strict=True))
            sentences = [sentence for example in examples for sentence in example.sentences]
            yield sentences, by_sentence(np.concatenate([by_window[index] for index in range(len(windows))]), sentences)


def graph_inputs(windows: Sequence[Window]) -> dict[str, np.ndarray]:
    """Packs windows as encoder/collate.py does, with all of them in one group for attention."""
    lengths = np.array([len(window.ids) for window in windows])
    mask = np.arange(lengths.max()) < lengths[:, None]
    starts = np.cumsum(lengths) - lengths
    label_positions = [window.label_positions + start for window, start in zip(windows, starts, strict=True)]
    return {
        "ids": np.concatenate([window.ids for window in windows], dtype=np.int64),  # [tokens]
        "positions": np.nonzero(mask)[1].astype(np.int64),  # [tokens]
        "padded_indices": np.flatnonzero(mask).astype(np.int64),  # [tokens]
        "mask": mask,  # [sequences, longest]
        "packed_indices": mask.cumsum(dtype=np.int64).reshape(mask.shape) - 1,  # [sequences, longest]
        "label_positions": np.concatenate(label_positions, dtype=np.int64),  # [words]
    }


def open_session(path: Path) -> Any:
    runtime = import_extra("onnxruntime", "running an export")
    runtime.disable_telemetry_events()  # for a program that imported it before ner, too early for ORT_DISABLE_TELEMETRY
    options = runtime.SessionOptions()
    options.enable_mem_pattern = False  # a plan of memory serves one shape, and hardly two batches have the same
    # torchrun and most schedulers set this, which ONNX Runtime would not look at. 0 takes every core.
    threads = os.environ.get("OMP_NUM_THREADS", "")
    options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
    return runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def crc32_of(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _checked_path(files: CheckpointFiles, name: str, crc32: int) -> Path:
    if not (path := files.find(name)):
        raise files.error(f"lacks {name}; copy the whole folder, or export the tagger again")
    if crc32_of(path) != crc32:
        raise UserError(f"{path} is damaged: its checksum is wrong; copy it again, or export the tagger again")
    return path
