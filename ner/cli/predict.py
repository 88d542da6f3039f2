"""Tag text files, a folder of them, a table with a text in each row, or a corpus."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ner.cli import flags
from ner.messages import UserError, note
from ner.storage import check_not_an_input


def add_flags(parser: ArgumentParser) -> None:
    flags.add_tagger_flags(parser)
    parser.add_argument("files", nargs="*", metavar="FILE", help="default: standard input")
    flags.add_terms_flag(parser)
    flags.add_linker_flags(parser)
    flags.add_output_flags(parser)
    parser.add_argument(
        "--min-confidence", type=float, default=0.0, metavar="P", help="leave out entities with a lower score"
    )
    job = parser.add_mutually_exclusive_group()
    job.add_argument("--resume", action="store_true", help="continue the job that was writing --out, if there is one")
    job.add_argument("--overwrite", action="store_true", help="delete such a job, and start afresh")
    flags.add_documents_flag(parser)
    flags.add_source_flags(parser)


def run(options: Namespace) -> None:
    from ner import tasks
    from ner.serving.output import check_output, read_input, tag_parts, types_to_write, write_tagged
    from ner.serving.table_writers import TABLE_FORMATS
    from ner.tagging.predictor import check_confidence

    check_confidence(options.min_confidence)
    out, style = flags.output_from(options)
    sources = [flags.source_from(options, path) for path in options.files or ["-"]]
    load_options = flags.load_options_from(options)
    if out and options.terms:
        check_not_an_input(out, [Path(options.terms).expanduser()])
    tagger = tasks.load(options.ckpt, load_options, "predict", [out] if out else [])
    check_output(tagger, style, out)
    types = types_to_write(tagger, sources[0], options.ckpt)
    if not options.files and sys.stdin.isatty():
        note("type a line of text to tag it; Ctrl-D ends")

    with tasks.world_for(tagger.loaded_from, load_options) as world:
        if out and style in TABLE_FORMATS and (out.is_file() or not out.exists()):
            from ner.serving.job import Job, run_job

            job = Job(tagger, sources, options.documents, style, out, options.min_confidence)
            run_job(job, options.resume, options.overwrite, world)
        elif options.resume or world.size > 1:
            raise UserError("--resume and torchrun need --out with a file of JSON Lines, CSV or Parquet")
        else:
            parts = read_input(sources, options.documents, [out] if out else [])
            write_tagged(tag_parts(tagger, parts, options.min_confidence), style, out, types)
