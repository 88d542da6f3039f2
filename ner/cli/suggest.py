"""Choose the documents that are most worth labelling next, and write them pre-labelled."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ner.cli import flags
from ner.data.source import Source
from ner.messages import UserError
from ner.storage import check_not_an_input


def add_flags(parser: ArgumentParser) -> None:
    flags.add_tagger_flags(parser)
    parser.add_argument("files", nargs="*", metavar="FILE", help="the pool to choose from (default: standard input)")
    parser.add_argument("--count", type=int, default=50, metavar="N", help="how many to choose (default: 50)")
    parser.add_argument(
        "--labelled", action="append", default=[], metavar="FILE", help="text to leave out, besides the run's own data"
    )
    flags.add_output_flags(parser)
    flags.add_documents_flag(parser)
    flags.add_source_flags(parser)


def run(options: Namespace) -> None:
    from ner import tasks
    from ner.data.corpora import locate
    from ner.labelling.suggest import LabelledText, labelled_documents, suggest
    from ner.runs.folder import run_of
    from ner.serving.output import check_output, read_input, types_to_write, write_tagged

    if options.count < 1:
        raise UserError(f"--count should be at least 1, not {options.count}")
    out, style = flags.output_from(options)
    outs = [out] if out else []
    more = list(map(Source, options.labelled))
    if out:
        paths = filter(None, map(locate, more))
        check_not_an_input(out, (file for path in paths for file in (path, *Path(path).rglob("*"))))
    tagger = tasks.load(options.ckpt, flags.load_options_from(options), "predict", outs)
    check_output(tagger, style, out)
    labelled = LabelledText(labelled_documents(run_of(options.ckpt), more))
    sources = [flags.source_from(options, path) for path in options.files or ["-"]]
    types = types_to_write(tagger, sources[0], options.ckpt)
    pool = read_input(sources, options.documents, outs)
    write_tagged(suggest(tagger, pool, labelled, options.count), style, out, types)
