"""Every command and flag."""

import argparse
from typing import Any

from ner.cli import data, graph, models, order, predict, scores

SOURCE_FLAGS: dict[str, dict[str, Any]] = {
    "rename": {"action": "append", "metavar": "OLD=NEW", "help": "rename a type; repeat, or separate with commas"},
    "drop": {"action": "append", "metavar": "TYPE", "help": "leave a type out of the gold and the prediction"},
    "types": {"action": "append", "metavar": "A,B", "help": "keep only these types"},
    "labels": {"action": "append", "metavar": "O,B-PER,...", "help": "the names of tags that are numbers, in order"},
    "format": {"help": "columns, json, table, pubtator or text"},
    "encoding": {"help": "such as utf-8, cp1251 or gb18030"},
    "scheme": {"help": "io: whole tags are types; strict-iob2: only B- opens an entity"},
    "word_column": {"metavar": "COLUMN", "help": "a name, or a number from 1"},
    "tag_column": {"metavar": "COLUMN", "help": "of the tags or spans"},
    "text_column": {"metavar": "COLUMN", "help": "of whole texts"},
    "sentence_column": {"metavar": "COLUMN", "help": "of sentence ids, in a table with a word a row"},
    "sheet": {"help": "of an xlsx workbook"},
    "offsets": {"help": "0-exclusive, 0-inclusive, 1-exclusive, 1-inclusive or utf-16"},
    "split": {"help": "of a source that has several; SOURCE:dev is short for it"},
    "language": {"help": "of a corpus that has several"},
    "revision": {"help": "of a Hub data set"},
    "sample": {"type": int, "metavar": "N", "help": "a seeded sample of N sentences"},
    "skip_bad_rows": {"action": "store_true", "help": "leave out ruined rows, and count them"},
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "ner", description="Named-entity recognition in plain PyTorch.", allow_abbrev=False
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Any, name: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(run=run)
        sub.add_argument("--json", action="store_true", help="print JSON, with scores as fractions")
        return sub

    sub = command(models.train, "train", "fine-tune an encoder; with no arguments, on the built-in sample")
    _config_flags(sub)
    sub.add_argument("--resume", action="store_true", help="continue the run in --out, or start it if there is none")
    sub.add_argument("--overwrite", action="store_true", help="replace the run in --out")

    sub = command(models.evaluate, "evaluate", "score a checkpoint on labelled data")
    _checkpoint_flags(sub)
    sub.add_argument(
        "--data", nargs="+", action="extend", default=[], metavar="FILE", help="default: the run's test sets"
    )
    _ensemble_flags(sub)
    _report_flags(sub)
    _source_flags(sub)

    sub = command(predict.predict, "predict", "tag plain text (a document a line), a folder of .txt files, or a corpus")
    _checkpoint_flags(sub)
    sub.add_argument("files", nargs="*", metavar="FILE", help="default: standard input")
    sub.add_argument("--to", choices=["json", "columns", "brat", "text"], help="default: json, or text on a terminal")
    sub.add_argument("--out", metavar="PATH", help="a file to write; for brat, a new folder")
    _source_flags(sub)

    sub = command(graph.graph, "graph", "turn articles into a knowledge graph, with a checkpoint of task: relations")
    _checkpoint_flags(sub)
    sub.add_argument("files", nargs="*", metavar="FILE", help="a text file is one article; default: standard input")
    sub.add_argument(
        "--out",
        action="append",
        metavar="FILE",
        help=".json, .graphml, .csv or .html; may be repeated (default: print)",
    )
    sub.add_argument("--min-confidence", type=float, metavar="P", help="default: the threshold chosen on dev")
    _source_flags(sub)

    sub = command(order.order, "order", "put a notebook's markdown cells in order, with a checkpoint of task: ordering")
    sub.add_argument("--ckpt", required=True, help="a run folder, a checkpoint folder or a Hub name")
    sub.add_argument("files", nargs="+", metavar="FILE", help=".ipynb files, Kaggle's JSON files, or folders of them")
    sub.add_argument(
        "--out", metavar="PATH", help="an .ipynb file, a .csv file or a new folder (default: print the CSV)"
    )
    sub.add_argument("--decoding", choices=["expected", "argmax"], default="expected")
    _ensemble_flags(sub)
    _hardware_flags(sub)

    sub = command(scores.score, "score", "score predictions against gold, with no model")
    sub.add_argument("gold", metavar="GOLD", help="alone: a file whose last two columns are gold and predicted")
    sub.add_argument("predicted", metavar="PREDICTED", nargs="?")
    sub.add_argument("--predicted-column", metavar="COLUMN", help="where a file has several columns of tags")
    sub.add_argument("--symmetric", action="append", metavar="A,B", help="relations whose direction does not count")
    _report_flags(sub)
    _source_flags(sub)

    sub = command(data.inspect, "inspect", "say what is read from a file, and how")
    sub.add_argument("files", nargs="+", metavar="FILE")
    sub.add_argument("--encoder", metavar="NAME", help="also show this encoder's subwords and unknown-token rate")
    _source_flags(sub)

    sub = command(models.sweep, "sweep", "run a config over seeds and a grid of settings, resuming where it stopped")
    _config_flags(sub)
    sub.add_argument("--seeds", nargs="+", type=int, default=[], metavar="N", help="default: the config's seed")
    values: dict[str, Any] = {"nargs": "+", "default": [], "metavar": "KEY=A,B"}
    sub.add_argument("--grid", action="extend", help="try every combination of these", **values)
    sub.add_argument("--link", action="append", help="settings that change together, as one axis of the grid", **values)
    sub.add_argument("--index", type=int, metavar="N", help="run only this cell, counted from 0")
    sub.add_argument("--list", action="store_true", help="list the cells, and train nothing")
    sub.add_argument("--table", choices=["markdown", "csv", "latex"], default="markdown")
    sub.add_argument("--plot", metavar="FILE", help=".png, .pdf or .svg (default: sweep.png in --out)")

    sub = command(scores.compare, "compare", "test whether B is better than A")
    for side in "ab":
        sub.add_argument(side, metavar=side.upper(), help="a run, a prediction file, or a folder or pattern of several")
    sub.add_argument(
        "--gold", metavar="FILE", help="for prediction files that do not hold it; or a folder of notebooks"
    )
    sub.add_argument("--test", metavar="NAME", help="only this test set of the runs")
    sub.add_argument("--symmetric", action="append", metavar="A,B", help="relations whose direction does not count")
    _source_flags(sub)
    return parser


def _config_flags(sub: argparse.ArgumentParser) -> None:
    sub.add_argument("--config", metavar="FILE", help="a YAML file; every key has a default")
    sub.add_argument("--set", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="such as train.lr=2e-5")
    sub.add_argument("--out", metavar="DIR", help="default: a folder in runs/ named after the config")


def _checkpoint_flags(sub: argparse.ArgumentParser) -> None:
    sub.add_argument("--ckpt", required=True, help="a run folder, a checkpoint folder or a Hub name")
    sub.add_argument("--decoding", choices=["viterbi", "argmax"], help="default: the checkpoint's, else viterbi")
    sub.add_argument("--model-labels", action="append", metavar="O,B-PER,...", help="names for LABEL_0, LABEL_1, ...")
    _hardware_flags(sub)


def _ensemble_flags(sub: argparse.ArgumentParser) -> None:
    sub.add_argument(
        "--ensemble", action="append", metavar="CKPT", help="another orderer to average with; may be repeated"
    )
    sub.add_argument("--weights", action="append", metavar="2,1", help="of --ckpt and each --ensemble (default: equal)")


def _hardware_flags(sub: argparse.ArgumentParser) -> None:
    sub.add_argument("--device", default="auto", help="auto, cpu, mps, cuda or cuda:N")
    sub.add_argument("--precision", choices=["auto", "bf16", "fp32"], default="auto")


def _report_flags(sub: argparse.ArgumentParser) -> None:
    sub.add_argument("--report", metavar="FILE.html", help="also write a self-contained page")
    sub.add_argument("--no-text", action="store_true", help="leave the corpus text out of the page")


def _source_flags(sub: argparse.ArgumentParser) -> None:
    group = sub.add_argument_group("how to read the data (detected unless given)")
    for name, settings in SOURCE_FLAGS.items():
        group.add_argument("--" + name.replace("_", "-"), **settings)
