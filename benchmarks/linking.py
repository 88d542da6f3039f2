"""Measures linking against a generated vocabulary: the time and the peak memory of the first use and of the second."""

import argparse
import os
import random
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from ner.data.source import Corpus, Source
from ner.linking.candidates import Finder
from ner.linking.index import index_of
from ner.linking.linker import Linker

NUM_MENTIONS = 500


def write_vocabulary(seed_vocabulary: Path, size: int, out: Path) -> dict[str, str]:
    """Writes a concept for each name, the worst case for memory. Returns some misspelt names with their ids."""
    generator = random.Random(0)
    words = [word for word in seed_vocabulary.read_text().replace("|", " ").split() if word.isalpha()]
    mentions = {}
    with out.open("w") as file:
        file.write("id\tname\n")
        for number in range(size):
            name = " ".join(generator.choices(words, k=generator.randint(3, 6)))
            file.write(f"X:{number}\t{name}\n")
            if number < NUM_MENTIONS:
                place = generator.randrange(len(name))
                mentions[name[:place] + name[place + 1 :]] = f"X:{number}"
    return mentions


def measure(path: Path, mentions: dict[str, str]) -> str:
    start = time.process_time()
    linker = Linker(Finder(index_of(path, Corpus(Source(str(path)), "", str(path)))), types=())
    loaded = time.process_time()
    links = linker.link(list(mentions))
    rate = len(mentions) / (time.process_time() - loaded)
    right = sum(link["id"] == wanted for link, wanted in zip(links, mentions.values(), strict=True))
    linker.vocabulary.find("0")  # builds the tables of ids, as scoring does
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # Linux counts kB
    return f"ready in {loaded - start:.1f} s, {rate:.0f} mentions/s, {right}/{len(mentions)} right, {peak:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.linking", description=__doc__)
    parser.add_argument("words", type=Path, help="a text or a vocabulary, from whose words the names are drawn")
    parser.add_argument("--names", type=int, default=1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        path = Path(scratch, "vocabulary.tsv")
        mentions = write_vocabulary(options.words, options.names, path)
        for use in ("first", "second"):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                print(f"{use} use: {process.submit(measure, path, mentions).result()}")
        print(f"index: {sum(file.stat().st_size for file in Path(scratch).rglob('*.npz')) / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
