"""Score a checkpoint on labelled data."""

from argparse import ArgumentParser, Namespace

from ner.cli import flags
from ner.messages import UserError
from ner.storage import as_json_line


def add_flags(parser: ArgumentParser) -> None:
    flags.add_tagger_flags(parser)
    parser.add_argument(
        "--data", nargs="+", action="extend", default=[], metavar="FILE", help="default: the run's test sets"
    )
    parser.add_argument(
        "--target-precision", type=float, metavar="P", help="find the --min-confidence that gives it, such as 0.95"
    )
    parser.add_argument("--join", type=int, metavar="N", help="make a document of each N lone sentences, for context")
    flags.add_linker_flags(parser)
    flags.add_ensemble_flags(parser)
    flags.add_report_flags(parser)
    flags.add_source_flags(parser)


def run(options: Namespace) -> None:
    from ner import tasks
    from ner.runs.folder import run_of
    from ner.runs.task import EvaluateRequest

    if options.target_precision is not None and not 0 < options.target_precision < 1:
        raise UserError(f"--target-precision should be between 0 and 1, such as 0.95, not {options.target_precision:g}")
    page = flags.page_from(options, options.data)
    files = tasks.open_checkpoint(options.ckpt)
    load_options = flags.load_options_from(options)
    with tasks.world_for(files, load_options) as world:
        request = EvaluateRequest(
            name=options.ckpt,
            files=files,
            run=run_of(options.ckpt),
            load_options=load_options,
            world=world,
            data=options.data,
            source_options=flags.source_from(options),
            page=page,
            page_has_text=not options.no_text,
            target_precision=options.target_precision,
            ensemble=options.ensemble,
            weights=flags.listed(options.weights),
        )
        reports, text = tasks.evaluate(request)
    if world.is_rank_zero:
        print("\n".join(map(as_json_line, reports)) if options.json else text)
