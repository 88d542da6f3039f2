"""Scores and times taggers side by side on one thread, from CoNLL-2003's raw text to entities, and plots the result.

    python -m benchmarks.frontier spaCy=runs/spacy/model-best student=student-int8 --plot docs/frontier.png

A tagger is a spaCy pipeline, or anything that `ner.load` takes. Each text is a whole document, with a paragraph for
each sentence. The taggers take turns, and each is loaded anew for every round, so that no cache knows the text.
"""

import argparse
import os
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchmarks.raw_text import find, plain
from ner import tasks
from ner.data.corpora import read_corpus
from ner.data.source import Source
from ner.runs.task import LoadOptions
from ner.scoring.strict import micro_f1
from ner.serving.runtime import ExportedTagger
from ner.text.document import Span

SPACY_BATCH = 4  # documents. Of 1, 4, 16 and its default of 1,000, it is fastest with this.


class Loaded(NamedTuple):
    tag: Callable[[list[str]], list[list[Span]]]
    network_seconds: list[float]  # of each call so far, if the tagger is an export


class Point(NamedTuple):
    name: str
    f1: float
    words_per_second: float


def load(path: str) -> Loaded:
    if Path(path, "config.cfg").exists():
        import spacy

        pipeline = spacy.load(path)

        def tag(texts: list[str]) -> list[list[Span]]:
            docs = pipeline.pipe(texts, batch_size=SPACY_BATCH)
            return [[Span(each.start_char, each.end_char, each.label_) for each in doc.ents] for doc in docs]

        return Loaded(tag, [])

    tagger: Any = tasks.load(path, LoadOptions(device="cpu"))
    loaded = Loaded(lambda texts: find(tagger, texts), [])
    if isinstance(tagger, ExportedTagger):
        network = tagger.network

        def timed_network(inputs: Any) -> Any:
            start = time.process_time()
            scores = network(inputs)
            loaded.network_seconds.append(time.process_time() - start)
            return scores

        tagger.network = timed_network  # type: ignore[assignment]
    return loaded


def plot(points: list[Point], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import NullFormatter, StrMethodFormatter

    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, f1, speed in points:
        axes.scatter(speed, f1, color="tab:gray" if "spacy" in name.lower() else "tab:blue")
        axes.annotate(name, (speed, f1), xytext=(0, 7), textcoords="offset points", ha="center")
    axes.set(xscale="log", xlabel="words a second, on one thread", ylabel="F1 on CoNLL-2003's test set, as raw text")
    axes.set_xticks([250, 500, 1000, 2000, 4000, 8000, 16000])
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_formatter=NullFormatter())
    axes.margins(0.12)
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.frontier", description=__doc__.splitlines()[0])
    parser.add_argument("taggers", nargs="+", metavar="NAME=PATH", help="speeds are compared with the first one's")
    parser.add_argument("--split", default="test")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    if os.environ.get("OMP_NUM_THREADS") != "1":
        parser.error("set OMP_NUM_THREADS=1")
    paths = dict(tagger.rpartition("=")[::2] for tagger in options.taggers)
    documents = read_corpus(Source("conll2003"), options.split).documents
    texts, gold = map(list, zip(*map(plain, documents), strict=True))
    words = sum(document.word_count for document in documents)

    f1, seconds, outside = {}, defaultdict(list), defaultdict(list)
    for _ in range(options.rounds):
        for name, path in paths.items():
            tagger = load(path)
            tagger.tag(["Ada sang in Oslo."])
            tagger.network_seconds.clear()
            start = time.process_time()
            found = tagger.tag(texts)
            seconds[name].append(time.process_time() - start)
            f1[name] = 100 * micro_f1(gold, found)
            if tagger.network_seconds:
                outside[name].append(seconds[name][-1] - sum(tagger.network_seconds))

    first = next(iter(paths))
    points = [Point(name, f1[name], words / median(seconds[name])) for name in paths]
    print(f"| | F1 | words/s | against {first} (range) | µs a word outside the network |\n|---|---|---|---|---|")
    for name, score, speed in points:
        ratios = [theirs / own for theirs, own in zip(seconds[first], seconds[name], strict=True)]
        ratio = f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
        rest = f"{1e6 * median(outside[name]) / words:.1f}" if outside[name] else ""
        print(f"| {name} | {score:.2f} | {speed:,.0f} | {ratio} | {rest} |")
    if options.plot:
        plot(points, options.plot)


if __name__ == "__main__":
    main()
