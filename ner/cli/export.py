"""Write a tagger for ONNX Runtime, which then runs without torch."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ner.cli import flags
from ner.messages import UserError
from ner.storage import as_json_line


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--ckpt", required=True, help="a run folder, a checkpoint folder or a Hub name")
    parser.add_argument("--out", required=True, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--int8", action="store_true", help="quantise the encoder's weights")
    parser.add_argument("--max-loss", type=float, metavar="POINTS", help="the F1 that --int8 may lose (default: 2)")
    parser.add_argument(
        "--data", nargs="+", action="extend", default=[], metavar="FILE", help="to check on (default: the run's dev)"
    )
    flags.add_decoding_flags(parser)
    flags.add_source_flags(parser)
    parser.set_defaults(device="cpu", precision="fp32")


def run(options: Namespace) -> None:
    from ner import tasks
    from ner.runs.folder import run_of
    from ner.serving.export import dev_sets, export, format_export
    from ner.tagging.checkpoint import load_tagger

    if options.max_loss is not None and not 0 <= options.max_loss <= 100:
        raise UserError(f"--max-loss should be from 0 to 100 points of F1, not {options.max_loss}")
    files = tasks.open_checkpoint(options.ckpt)
    if files.task != "tagging":
        raise UserError(f"{options.ckpt} is a checkpoint of task: {files.task}, and only taggers can be exported")
    tagger = load_tagger(files, flags.load_options_from(options))
    dev = dev_sets(tagger, run_of(options.ckpt), [flags.source_from(options, path) for path in options.data])
    report = export(tagger, files.config, Path(options.out), options.int8, dev, options.max_loss)
    print(as_json_line(report) if options.json else format_export(report))
