"""Train a model on FILE, with settings that suit it."""

from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from pathlib import Path

from ner.cli import flags
from ner.messages import UserError, is_rank_zero, note, without_notes
from ner.storage import as_json_line


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE", help="the labelled data (default: the built-in sample)")
    flags.add_config_flags(parser)
    parser.add_argument("--noisy", action="store_true", help="FILE's labels are often wrong, as a model's are")
    parser.add_argument("--export", metavar="DIR", help="afterwards, export the tagger to this new folder in int8")
    parser.add_argument("--list", action="store_true", help="list the recipes for --config and the keys for --set")
    parser.add_argument("--quiet", action="store_true", help="print only warnings and the results")
    parser.add_argument("--resume", action="store_true", help="continue the run in --out, or start it if there is none")
    parser.add_argument("--overwrite", action="store_true", help="replace the run in --out")


def run(options: Namespace) -> None:
    from ner import tasks
    from ner.config.loading import describe_settings, parse_overrides
    from ner.runs.folder import default_folder

    if options.list:
        print(describe_settings())
        return
    overrides = parse_overrides(options.set)
    if options.file and "data.train" in overrides:
        raise UserError("FILE is data.train, so give only one of the two")
    if options.noisy and not options.file:
        raise UserError("--noisy is for FILE; in a config, give the source the option `noisy: true`")
    if options.file:
        overrides = {"data.train": {"path": options.file, "noisy": options.noisy}} | overrides
    config = tasks.read_config(options.config, overrides)
    out = Path(options.out or default_folder(options.config or options.file))
    if options.export:  # a mistake should show before the training
        from ner.serving.export import check_can_export

        check_can_export(config.task, config.tagging.head, Path(options.export))
        if out.resolve().is_relative_to(Path(options.export).resolve()):
            raise UserError("--export needs a folder of its own, apart from the run's")
    with without_notes() if options.quiet else nullcontext():
        results = tasks.train(config, out, options.resume, options.overwrite)
    if is_rank_zero():
        summary = tasks.recipe_for(config).summarise(results)
        print(as_json_line(results) if options.json else f"{summary}; the run is in {out}")
        if options.export:
            _export(out, options.export)


def _export(run: Path, out: str) -> None:
    from ner import tasks
    from ner.runs.folder import RunFolder
    from ner.runs.task import LoadOptions
    from ner.serving.export import dev_sets, export, format_export
    from ner.tagging.checkpoint import load_tagger

    files = tasks.open_checkpoint(str(run))
    tagger = load_tagger(files, LoadOptions(device="cpu", precision="fp32"))
    try:
        report = export(tagger, files.config, Path(out), int8=True, dev=dev_sets(tagger, RunFolder(run), []))
    except UserError as error:
        raise UserError(f"the run is finished, but `ner export --ckpt {run} --int8` failed: {error}") from error
    note(format_export(report))
