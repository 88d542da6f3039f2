"""Times `ner predict` on a Parquet file of short rows, with one thread for each rank, and gives its peak memory."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import pyarrow
from pyarrow import parquet

from ner.data.corpora import read_corpus
from ner.data.source import Source

ROWS_PER_GROUP = 100_000


def write_rows(path: Path, data: str, rows: int, words: int) -> None:
    """Writes numbered rows, each with the next few words of a corpus."""
    sentences = (
        sentence for document in read_corpus(Source(data), "train").documents for sentence in document.sentences
    )
    stream = cycle([word for sentence in sentences for word in sentence.words])
    schema = pyarrow.schema([("id", pyarrow.int64()), ("text", pyarrow.string())])
    with parquet.ParquetWriter(path, schema) as writer:
        for first in range(0, rows, ROWS_PER_GROUP):
            ids = range(first, min(first + ROWS_PER_GROUP, rows))
            writer.write_table(pyarrow.table([ids, [" ".join(islice(stream, words)) for _ in ids]], schema=schema))


def run(model: str, source: Path, out: Path, ranks: int) -> tuple[float, float, float]:
    """Returns the command's seconds, its CPU seconds, and the peak gigabytes of its largest process."""
    launcher = ["-m", "torch.distributed.run", "--standalone", f"--nproc_per_node={ranks}"] if ranks > 1 else []
    command = [sys.executable, *launcher, "-m", "ner", "predict", "--ckpt", model, str(source), "--out", str(out)]
    start = time.perf_counter()
    with subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"}) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", default="conll2003")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--words", type=int, default=4, help="in a row")
    parser.add_argument("--ranks", type=int, nargs="+", default=[1])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "rows.parquet")
        write_rows(source, options.data, options.rows, options.words)
        print("| ranks | seconds | CPU seconds | rows/s | peak GB of a process |\n|---|---|---|---|---|")
        for ranks in options.ranks:
            out = Path(folder, f"tagged-{ranks}.parquet")
            seconds, cpu, gigabytes = run(options.model, source, out, ranks)
            assert parquet.read_table(out, columns=["id"])["id"].to_pylist() == list(range(options.rows))
            print(
                f"| {ranks} | {seconds:.0f} | {cpu:.0f} | {options.rows / seconds:.0f} | {gigabytes:.2f} |", flush=True
            )
