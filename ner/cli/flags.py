"""The flags that several commands share, and reading their values."""

import re
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ner import schema
from ner.data.source import Source
from ner.messages import UserError, import_extra, note
from ner.runs.task import LoadOptions
from ner.storage import check_not_an_input, check_writable

SOURCE_FLAGS: dict[str, dict[str, Any]] = {
    "rename": {"action": "append", "metavar": "OLD=NEW", "help": "rename a type; repeat, or separate with commas"},
    "drop": {"action": "append", "metavar": "TYPE", "help": "leave a type out of the gold and the prediction"},
    "types": {"action": "append", "metavar": "A,B", "help": "keep only these types"},
    "labels": {"action": "append", "metavar": "O,B-PER,...", "help": "the names of tags that are numbers, in order"},
    "format": {
        "help": "xlsx, parquet, brat, webanno, bioc, conllu, hipe, json, pubtator, slashed, table, columns or text"
    },
    "encoding": {"help": "such as utf-8, cp1251 or gb18030"},
    "scheme": {"help": "io: whole tags are types; strict-iob2: only B- opens an entity"},
    "word_column": {"metavar": "COLUMN", "help": "a name, or a number from 1"},
    "tag_column": {"metavar": "COLUMN", "help": "of the tags or spans"},
    "text_column": {"metavar": "COLUMN", "help": "of whole texts"},
    "sentence_column": {"metavar": "COLUMN", "help": "of sentence ids, in a table with a word a row"},
    "type_key": {"metavar": "KEY", "help": "the key of a span's type, in JSON"},
    "sheet": {"help": "of an xlsx workbook"},
    "offsets": {"help": "0-exclusive, 0-inclusive, 1-exclusive, 1-inclusive or utf-16"},
    "split": {"help": "of a source that has several; SOURCE:dev is short for it"},
    "language": {"help": "of a corpus that has several"},
    "revision": {"help": "of a Hub data set"},
    "sample": {"type": int, "metavar": "N", "help": "a seeded sample of N sentences"},
    "skip_bad_rows": {"action": "store_true", "help": "leave out ruined rows, and count them"},
    "approved": {"action": "store_true", "help": "doccano's documents without spans were checked, and are gold"},
}
# The styles that may be written to a file with each suffix. The first is the default.
STYLES_BY_SUFFIX = {
    ".csv": ("csv", "tsv"),
    ".tsv": ("tsv", "columns"),
    ".parquet": ("parquet",),
    ".pq": ("parquet",),
    ".conll": ("columns",),
    ".json": ("json", "label-studio", "doccano"),
    ".jsonl": ("json", "doccano"),
}
NEVER_WRITTEN = re.compile(
    r"\.(xls[xmb]?|od[st]|docx?|rtf|pdf|html?|xml|ya?ml|zip|7z|tar|tgz|bz2|xz|zstd?"
    r"|arrow|feather|orc|avro|pkl|pickle|h5|db|sqlite3?|spacy|conllu)"
)


def add_config_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE_OR_RECIPE", help="a YAML file, or a recipe of `ner train --list`")
    parser.add_argument(
        "--set", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="such as train.lr=2e-5"
    )
    parser.add_argument("--out", metavar="DIR", help="default: a folder in runs/ named after the config")


def add_checkpoint_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--ckpt", required=True, help="a run folder, a checkpoint folder or a Hub name")
    add_hardware_flags(parser)


def add_hardware_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="auto, cpu, mps, cuda or cuda:N")
    parser.add_argument("--precision", choices=["auto", "bf16", "fp16", "fp32"], default="auto")


def add_tagger_flags(parser: ArgumentParser) -> None:
    add_checkpoint_flags(parser)
    add_decoding_flags(parser)


def add_decoding_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--decoding", choices=["viterbi", "argmax"], help="default: the checkpoint's, else viterbi")
    parser.add_argument(
        "--model-labels", action="append", metavar="O,B-PER,...", help="names for LABEL_0, LABEL_1, ..."
    )


def add_linker_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--linker", metavar="VOCABULARY_OR_RUN", help="give each entity an id, its name and a score")
    parser.add_argument("--link-types", action="append", metavar="A,B", help="the types that the linker is for")


def add_ensemble_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--ensemble",
        action="append",
        default=[],
        metavar="CKPT",
        help="another orderer to average with; may be repeated",
    )
    parser.add_argument(
        "--weights", action="append", metavar="2,1", help="of --ckpt and each --ensemble (default: equal)"
    )


def add_report_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--report", metavar="FILE.html", help="also write a self-contained page")
    parser.add_argument("--no-text", action="store_true", help="leave the corpus text out of the page")


def add_output_flags(parser: ArgumentParser, *more_styles: str) -> None:
    styles = ["json", "csv", "tsv", "parquet", "columns", "brat", "label-studio", "doccano", "text", *more_styles]
    parser.add_argument(
        "--to", choices=styles, help="default: by the suffix of --out; else json, or text on a terminal"
    )
    parser.add_argument("--out", metavar="PATH", help="a file to write; for brat, a new folder")


def add_documents_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--documents", choices=["lines", "paragraphs", "files"], help="what a document is, in text (default: detected)"
    )


def add_plot_flag(parser: ArgumentParser, default: str) -> None:
    parser.add_argument("--plot", metavar="FILE", help=f".png, .pdf or .svg (default: {default} in --out)")


def add_symmetric_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--symmetric", action="append", metavar="A,B", help="relations whose direction does not count")


def add_source_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("how to read the data (detected unless given)")
    for name, settings in SOURCE_FLAGS.items():
        group.add_argument("--" + name.replace("_", "-"), **settings)


def listed(flags: list[str] | None) -> list[str]:
    """Returns the items of a flag that may be repeated, or hold commas."""
    return [item.strip() for given in flags or [] for item in given.split(",")]


def source_from(options: Namespace, path: str = "") -> Source:
    """Returns the source at `path`, with the options that the flags give."""
    values: dict[str, Any] = {field.name: getattr(options, field.name, None) for field in fields(Source)}
    values["path"] = path
    for key in ("rename", "drop", "types", "labels"):
        values[key] = listed(values[key]) or None
    if values["rename"]:
        if not all("=" in pair for pair in values["rename"]):
            raise UserError("--rename takes OLD=NEW, such as --rename PERS=PER")
        pairs = (pair.split("=", 1) for pair in values["rename"])
        values["rename"] = {old: new or None for old, new in pairs}
    return schema.build(Source, {key: value for key, value in values.items() if value is not None})


def load_options_from(options: Namespace) -> LoadOptions:
    labels = tuple(listed(getattr(options, "model_labels", None)))
    terms = getattr(options, "terms", None)
    linker = getattr(options, "linker", None)
    link_types = tuple(listed(getattr(options, "link_types", None)))
    return LoadOptions(
        options.device, options.precision, options.decoding, labels, terms, linker, link_types, owns_process=True
    )


def output_from(options: Namespace) -> tuple[Path | None, str]:
    """Returns the file that tagged documents are to be written to, if any, and their style."""
    if not options.out:
        return None, options.to or ("text" if sys.stdout.isatty() and not options.json else "json")
    out = Path(options.out)
    name = out.name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    styles = STYLES_BY_SUFFIX.get(suffix, ())
    style = options.to or (styles[0] if styles else "json")
    if style != "brat" and (NEVER_WRITTEN.fullmatch(suffix) or (style == "parquet" and name.endswith(".gz"))):
        remedy = "end it in .jsonl, .csv or .tsv, with or without .gz, or in .parquet"
        raise UserError(f"--out {out} names a format that cannot be written; {remedy}")
    if styles and style not in styles:
        raise UserError(f"--to {style} does not write a {suffix} file; give --out another suffix")
    return out, style


def plot_from(options: Namespace, default: Path) -> Path | None:
    """Returns the file that `--plot` names, or else `default`, if it is fit to be written. None means no matplotlib."""
    plot = Path(options.plot or default)
    if plot.suffix not in (".png", ".pdf", ".svg"):
        raise UserError(f"--plot takes a .png, .pdf or .svg file, not {plot}")
    if options.plot:
        import_extra("matplotlib", "--plot")
        check_writable(plot)
    elif not find_spec("matplotlib"):
        note("for a plot too: pip install matplotlib")
        return None
    elif plot.exists() and not any(plot.parent.glob("*/seed-*/run.json")):
        raise UserError(f"{plot} is not from runs in {plot.parent}; name the plot with --plot, or choose another --out")
    return plot


def page_from(options: Namespace, inputs: list[str]) -> Path | None:
    """Returns the file that `--report` names, if it is fit to be written."""
    if not options.report:
        return None
    page = Path(options.report)
    if page.suffix.lower() not in (".html", ".htm"):  # so that a slip of the hand cannot write over a data file
        raise UserError(f"--report takes a file name that ends in .html, not {options.report}")
    check_not_an_input(page, map(Path, inputs))
    check_writable(page)
    # Data can come in by a folder or a run's config too, but it is never a web page.
    if page.is_file():
        with page.open("rb") as file:
            start = file.read(100).lstrip().lower()
        if start and not start.startswith((b"<!doctype html", b"<html")):
            raise UserError(f"{page} is not a web page, and the report would replace it; choose another file to write")
    return page
