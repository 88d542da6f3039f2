"""Fine-tune an encoder; with no arguments, on the built-in sample."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ner.cli import flags
from ner.messages import is_rank_zero
from ner.storage import as_json_line


def add_flags(parser: ArgumentParser) -> None:
    flags.add_config_flags(parser)
    parser.add_argument("--resume", action="store_true", help="continue the run in --out, or start it if there is none")
    parser.add_argument("--overwrite", action="store_true", help="replace the run in --out")


def run(options: Namespace) -> None:
    from ner import tasks
    from ner.config.loading import parse_overrides
    from ner.runs.folder import default_folder

    config = tasks.read_config(options.config, parse_overrides(options.set))
    out = Path(options.out or default_folder(options.config))
    results = tasks.train(config, out, options.resume, options.overwrite)
    if is_rank_zero():
        summary = tasks.recipe_for(config).summarise(results)
        print(as_json_line(results) if options.json else f"{summary}; the run is in {out}")
