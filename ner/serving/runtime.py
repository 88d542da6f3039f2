"""A tagger that `ner export` wrote. ONNX Runtime runs its network, and all else is shared with the torch tagger."""

import json
import os
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from ner import migrations
from ner.encoder.files import CheckpointFiles
from ner.encoder.subwords import load_subwords
from ner.encoder.windows import Window
from ner.messages import UserError, import_extra
from ner.runs.task import LoadOptions
from ner.storage import check_format, read_json
from ner.tagging.decoding import DECODERS
from ner.tagging.decoding.decoder import Decoder
from ner.tagging.examples import make_examples
from ner.tagging.ner_json import read_settings
from ner.tagging.predictor import Predictions, Predictor, by_sentence, in_chunks
from ner.text.document import Document, Sentence
from ner.text.span_limits import SpanLimits

FORMAT = 3  # of the key "export" in ner.json, and of the graph's inputs
GRAPH_FILE = "model.onnx"
WEIGHTS_FILE = "model.onnx.data"
DECODER_FILE = "decoder.safetensors"
CHECKED_FILES = (GRAPH_FILE, WEIGHTS_FILE, DECODER_FILE, "tokenizer.json", "tokenizer_config.json", "config.json")
BATCH_TOKENS = 512  # the matmuls are at full speed by now, and a batch's activations still fit the cache


class ExportedTagger(Predictor):
    def __init__(self, files: CheckpointFiles, options: LoadOptions) -> None:
        if options.device not in ("auto", "cpu") or options.precision not in ("auto", "fp32") or options.labels:
            raise UserError(f"{files.name} is an export: it runs on the CPU, with its own precision and labels")
        try:
            check_format(files.ner_json["export"], FORMAT, f"{files.name}/ner.json")
            export = migrations.export_description(files.ner_json["export"])
            if export["settings_crc32"] not in (None, crc32_of_settings(files.ner_json)):
                raise _damaged(f"{files.name}/ner.json")
            stored = read_settings(files, options.decoding)
            labels = export["labels"]
            decoder_class = DECODERS[stored.tagging.head]
            checked = {name: _checked_file(files, name, crc32) for name, crc32 in export["crc32"].items()}
            decoder_weights = load_file(checked[DECODER_FILE].path)
            self.network = Network(checked[GRAPH_FILE], checked[WEIGHTS_FILE])
        except (KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{files.name}/ner.json is damaged ({error!r}); export the tagger again") from error

        super().__init__(labels, stored.tagging, stored.word_rules, stored.max_length)
        self.calibration = stored.calibration
        self.carried = stored.carried or {}
        self.may_be_iob1 = bool(export.get("may_be_iob1"))
        self.batch_tokens = 1 if export["scales_by_batch"] else BATCH_TOKENS
        self.subwords = load_subwords(files)
        self.own_decoder = decoder_class(labels, stored.tagging, stored.span_limits, decoder_weights)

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
            for indices in batches_of_one_length([len(window.ids) for window in windows], self.batch_tokens):
                batch = [windows[index] for index in indices]
                scores = self.network(graph_inputs(batch))
                edges = accumulate((len(window.label_positions) for window in batch), initial=0)
                by_window.update(zip(indices, (scores[first:last] for first, last in pairwise(edges)), strict=True))
            sentences = [sentence for example in examples for sentence in example.sentences]
            yield sentences, by_sentence(np.concatenate([by_window[index] for index in range(len(windows))]), sentences)


@dataclass(frozen=True)
class CheckedFile:
    path: Path
    crc32: int

    def read(self) -> bytes:
        content = self.path.read_bytes()
        if zlib.crc32(content) != self.crc32:
            raise UserError(f"{self.path} has changed since it was loaded; load the export again")
        return content


class Network:
    """The graph in ONNX Runtime. A pickle holds the graph and its weights, so it works where the files are not."""

    def __init__(self, graph: CheckedFile | bytes, weights: CheckedFile | bytes) -> None:
        self.sources = (graph, weights)
        self.session = open_session(*(each.path if isinstance(each, CheckedFile) else each for each in self.sources))
        self.input_names = [graph_input.name for graph_input in self.session.get_inputs()]

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, tuple(source.read() if isinstance(source, CheckedFile) else source for source in self.sources)

    def __call__(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        """Returns the head's output, [words, its width]."""
        (scores,) = self.session.run(None, {name: inputs[name] for name in self.input_names})
        return scores


def batches_of_one_length(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Yields the indices of equally long windows, with up to `budget` tokens in all, or of one longer window.

    Padding would change the last bit of attention's sums, and rounding to int8 can make another entity of that.
    """
    for length, group in groupby(sorted(range(len(lengths)), key=lengths.__getitem__), lengths.__getitem__):
        indices = list(group)
        size = max(budget // length, 1)
        yield from (indices[first : first + size] for first in range(0, len(indices), size))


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


def open_session(graph: Path | bytes, weights: Path | bytes | None = None) -> Any:
    """Starts ONNX Runtime on a graph's file, with the weights beside it, or on the bytes of both."""
    runtime = import_extra("onnxruntime", "running an export")
    runtime.disable_telemetry_events()  # for a program that imported it before ner, too early for ORT_DISABLE_TELEMETRY
    options = runtime.SessionOptions()
    options.enable_mem_pattern = False  # a plan of memory serves one shape, and hardly two batches have the same
    options.intra_op_num_threads = _thread_count()
    if isinstance(weights, bytes):
        options.add_external_initializers_from_files_in_memory([WEIGHTS_FILE], [weights], [len(weights)])
    return runtime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _thread_count() -> int:
    """Returns how many threads to run. With 0, ONNX Runtime pins one to each core of the machine, allowed or not."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")  # torchrun and most schedulers set it, and ONNX Runtime ignores it
    if asked.isdecimal() and int(asked) > 0:
        return min(int(asked), allowed)
    return 0 if allowed == os.cpu_count() else allowed


def crc32_of(path: Path) -> int:
    """Returns a file's checksum. That of JSON is of its content, so git may change the line ends."""
    if path.suffix == ".json":
        return _crc32_of_json(read_json(path))
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def crc32_of_settings(ner_json: dict[str, Any]) -> int:
    """Returns the checksum of all in ner.json but that checksum itself."""
    return _crc32_of_json(ner_json | {"export": ner_json["export"] | {"settings_crc32": None}})


def _crc32_of_json(content: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(content, sort_keys=True).encode())


def _checked_file(files: CheckpointFiles, name: str, crc32: int) -> CheckedFile:
    if not (path := files.find(name)):
        raise files.error(f"lacks {name}; copy the whole folder, or export the tagger again")
    if crc32_of(path) != crc32:
        raise _damaged(path)
    return CheckedFile(path.absolute(), crc32)


def _damaged(path: Path | str) -> UserError:
    return UserError(f"{path} is damaged: its checksum is wrong; copy it again, or export the tagger again")
