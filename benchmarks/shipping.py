"""Times a tagger and its exports against what transformers and ONNX Runtime give without ner-lab, on one thread.

The contenders take turns in one process. The peers label each subword, and build no entities.
"""

import argparse
import os
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import torch

import ner
from benchmarks.tagging import SORTED_BATCH
from benchmarks.workload import sample_sentences
from ner.cli import main
from ner.cpu import keep_freed_memory
from ner.runs.folder import checkpoint_of
from ner.serving.runtime import open_session

Tag = Callable[[list[str]], Any]

PEER = "transformers in ONNX Runtime, int8"


def ours(model: str, scratch: Path) -> dict[str, Tag]:
    names = {"ner-lab in torch, fp32": model}
    for weights, flags in (("fp32", []), ("int8", ["--int8"])):
        names[f"ner export, {weights}"] = str(scratch / weights)
        assert main(["export", "--ckpt", model, "--out", str(scratch / weights), *flags]) == 0
    taggers: dict[str, Any] = {row: ner.load(name, device="cpu", precision="fp32") for row, name in names.items()}
    return {row: tagger.predict for row, tagger in taggers.items()}


def peers(model: str, scratch: Path) -> dict[str, Tag]:
    import transformers
    from onnxruntime.quantization import QuantType, quantize_dynamic

    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    network = transformers.AutoModelForTokenClassification.from_pretrained(model, attn_implementation="eager").eval()
    names = ["input_ids", "attention_mask"]
    example = tokenizer(["An example.", "And a longer example."], padding=True, return_tensors="pt")
    # The older exporter gives the graph that ONNX Runtime's fusions were written for.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            tuple(example[name] for name in names),
            scratch / "peer.onnx",
            input_names=names,
            dynamic_axes={name: {0: "batch", 1: "length"} for name in names},
            dynamo=False,
        )
    quantised = scratch / "peer-int8.onnx"
    quantize_dynamic(scratch / "peer.onnx", quantised, per_channel=True, reduce_range=True, weight_type=QuantType.QInt8)

    def tagger(path: Path) -> Tag:
        session = open_session(path)

        def tag(texts: list[str]) -> list[Any]:
            ordered = sorted(tokenizer(texts)["input_ids"], key=len)
            labels = []
            for first in range(0, len(ordered), SORTED_BATCH):
                batch = tokenizer.pad({"input_ids": ordered[first : first + SORTED_BATCH]}, return_tensors="np")
                labels += session.run(None, {name: batch[name] for name in names})[0].argmax(-1).tolist()
            return labels

        return tag

    return {"transformers in ONNX Runtime, fp32": tagger(scratch / "peer.onnx"), PEER: tagger(quantised)}


def take_turns(contenders: dict[str, Tag], turns: list[list[str]]) -> dict[str, list[float]]:
    """Returns each contender's seconds of processor time for each turn."""
    seconds = defaultdict(list)
    for texts in turns:
        for name, tag in contenders.items():
            start = time.process_time()
            tag(texts)
            seconds[name].append(time.process_time() - start)
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="dslim/bert-base-NER")
    parser.add_argument("--sentences", type=int, default=800)
    parser.add_argument("--alone", type=int, default=60, help="how many of them are also tagged one at a time")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    keep_freed_memory()

    texts = [" ".join(sentence.words) for sentence in sample_sentences("conll2003", "test", options.sentences)]
    with tempfile.TemporaryDirectory() as folder:
        model = checkpoint_of(options.model)
        contenders = ours(model, Path(folder)) | peers(model, Path(folder))
        take_turns(contenders, [texts[:8]])
        bulk = take_turns(contenders, [texts])
        alone = take_turns(contenders, [[text] for text in texts[: options.alone]])
    print("| | sentences/s in bulk | against the last row | median ms for one sentence |\n|---|---|---|---|")
    for name, (seconds,) in bulk.items():
        cells = [f"{len(texts) / seconds:.1f}", f"{bulk[PEER][0] / seconds:.2f}x", f"{1000 * median(alone[name]):.0f}"]
        print(f"| {name} | {' | '.join(cells)} |")
