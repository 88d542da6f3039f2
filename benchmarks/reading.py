"""Times the reading of a column file. There is no peer: this is for comparing sizes."""

import tempfile
from pathlib import Path

import ner
from benchmarks.measure import Job
from benchmarks.turns import Contender, Stopwatch
from benchmarks.workload import sample_sentences
from ner.text.tags import spans_to_tags


def ours(job: Job, watch: Stopwatch) -> None:
    """Reads a file of four columns, as CoNLL-2003's are."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "columns.txt")
        with path.open("w", encoding="utf-8") as file:
            for sentence in sample_sentences(job.data, "train", job.sentences):
                rows = zip(sentence.words, spans_to_tags(sentence.spans, len(sentence.words)), strict=True)
                file.write("".join(f"{word} NNP I-NP {tag}\n" for word, tag in rows) + "\n")
        watch.start()
        ner.read(path)
        watch.stop()


CONTENDERS: dict[str, Contender] = {"ner-lab": ours}
