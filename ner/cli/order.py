"""Put a notebook's markdown cells in order, with a checkpoint of task: ordering."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ner.cli import flags
from ner.storage import as_json_line


def add_flags(parser: ArgumentParser) -> None:
    flags.add_checkpoint_flags(parser)
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help=".ipynb files, Kaggle's JSON files, or folders of them"
    )
    parser.add_argument(
        "--out", metavar="PATH", help="an .ipynb file, a .csv file or a new folder (default: print the CSV)"
    )
    parser.add_argument("--decoding", choices=["expected", "argmax"], default="expected")
    flags.add_ensemble_flags(parser)


def run(options: Namespace) -> None:
    from ner import tasks
    from ner.ordering.ensemble import load_ensemble
    from ner.ordering.kaggle import as_csv
    from ner.ordering.output import order_files
    from ner.runs.folder import run_of
    from ner.runs.outputs import check_spares_runs

    out = Path(options.out) if options.out else None
    files = tasks.open_checkpoint(options.ckpt)
    if out:
        check_spares_runs(out, run_of(options.ckpt))
    hardware = flags.load_options_from(options).hardware
    ensemble = load_ensemble(files, options.ensemble, flags.listed(options.weights), hardware)
    notebooks, orders = order_files(ensemble, list(map(Path, options.files)), options.decoding, out)
    if options.json:
        for notebook, order in zip(notebooks, orders, strict=True):
            print(as_json_line({"id": notebook.name, "cell_order": [notebook.cells[index].id for index in order]}))
    elif not out:
        print(as_csv(notebooks, orders), end="")
