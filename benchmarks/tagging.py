"""Times the tagging of the same sentences, from text to labels, with the model already loaded and warm."""

from collections.abc import Callable
from typing import Any

import torch

from benchmarks.measure import Job
from benchmarks.turns import Contender, Stopwatch
from benchmarks.workload import sample_sentences
from ner import tasks
from ner.cpu import keep_freed_memory
from ner.hardware import DTYPES
from ner.runs.task import LoadOptions

SORTED_BATCH = 32
GPU_WARM_UP_SENTENCES = 256
WARM_UP_SENTENCES = 8


def _timed(job: Job, watch: Stopwatch, tag: Callable[[list[str]], Any]) -> None:
    texts = [" ".join(sentence.words) for sentence in sample_sentences(job.data, "test", job.sentences)]
    # A GPU loads a kernel when it first needs it, so its warm-up has to reach full batches.
    tag(texts[:GPU_WARM_UP_SENTENCES] if torch.cuda.is_initialized() else texts[:WARM_UP_SENTENCES])
    watch.start()
    tag(texts)
    watch.stop()


def ours(job: Job, watch: Stopwatch, model: str | None = None) -> None:
    keep_freed_memory()
    tagger = tasks.load(model or job.model, LoadOptions.on(job.hardware()))
    _timed(job, watch, lambda texts: sum(len(record["entities"]) for record in tagger.stream(texts)))


def pipeline(job: Job, watch: Stopwatch) -> None:
    import transformers

    hardware = job.hardware()
    dtype = DTYPES[hardware.precision]
    _timed(job, watch, transformers.pipeline("ner", model=job.model, device=hardware.device, dtype=dtype))


def sorted_loop(job: Job, watch: Stopwatch) -> None:
    """Runs the loop that a careful user writes by hand. It labels each subword, and builds no entities."""
    import transformers

    hardware = job.hardware()
    tokenizer = transformers.AutoTokenizer.from_pretrained(job.model)
    model = transformers.AutoModelForTokenClassification.from_pretrained(job.model).to(hardware.device).eval()

    @torch.inference_mode()
    def tag(texts: list[str]) -> list[Any]:
        ordered = sorted(tokenizer(texts)["input_ids"], key=len)
        labels = []
        for first in range(0, len(ordered), SORTED_BATCH):
            batch = tokenizer.pad({"input_ids": ordered[first : first + SORTED_BATCH]}, return_tensors="pt")
            with hardware.autocast():
                labels += model(**batch.to(hardware.device)).logits.argmax(-1).tolist()
        return labels

    _timed(job, watch, tag)


CONTENDERS: dict[str, Contender] = {"ner-lab": ours, "pipeline": pipeline, "sorted, batched loop": sorted_loop}
