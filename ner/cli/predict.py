"""Tag text files, a folder of them, a table with a text in each row, or a corpus."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ner.cli import flags
from ner.messages import UserError, note, warn
from ner.storage import check_not_an_input

KINDS_OF_ROWS = ("mentions", "redacted")  # values of --to that leave the format to the suffix of --out


def add_flags(parser: ArgumentParser) -> None:
    flags.add_tagger_flags(parser)
    parser.add_argument("files", nargs="*", metavar="FILE", help="default: standard input")
    parser.add_argument("--terms", metavar="FILE", help="terms and patterns, whose matches win over the model's")
    flags.add_linker_flags(parser)
    flags.add_output_flags(parser, *KINDS_OF_ROWS)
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
    from ner.serving.mentions import mention_rows
    from ner.serving.output import check_output, read_input, tag_parts, types_to_write, write_tagged
    from ner.serving.redacted import redacted_rows
    from ner.serving.rows import write_folder, write_lines
    from ner.serving.table_writers import TABLE_FORMATS
    from ner.tagging.predictor import check_confidence

    check_confidence(options.min_confidence)
    out, style = output_from(options)
    sources = [flags.source_from(options, path) for path in options.files or ["-"]]
    load_options = flags.load_options_from(options)
    if out and options.terms:
        check_not_an_input(out, [Path(options.terms).expanduser()])
    tagger = tasks.load(options.ckpt, load_options, "predict", [out] if out else [])
    check_output(tagger, style, out)
    types = types_to_write(tagger, sources[0], options.ckpt)
    if not options.files and sys.stdin.isatty():
        note("type a line of text to tag it; Ctrl-D ends")

    redacts = options.to == "redacted"
    if redacts and options.min_confidence:
        warn("--min-confidence leaves the less certain names in the redacted text")
    rows = None
    if options.to in KINDS_OF_ROWS:
        rows = (redacted_rows if redacts else mention_rows)(tagger, options.min_confidence)

    with tasks.world_for(tagger.loaded_from, load_options) as world:
        if out and style in TABLE_FORMATS and (out.is_file() or not out.exists()):
            from ner.serving.job import Job, run_job

            job = Job(tagger, sources, options.documents, style, out, options.min_confidence, rows)
            run_job(job, options.resume, options.overwrite, world)
        elif options.resume or world.size > 1:
            raise UserError("--resume and torchrun need --out with a file of JSON Lines, CSV or Parquet")
        else:
            parts = read_input(sources, options.documents, [out] if out else [], redacts)
            if rows is None:
                write_tagged(tag_parts(tagger, parts, options.min_confidence), style, out, types)
            elif style == "folder" and out:
                write_folder(rows, parts, out)
            else:
                write_lines(rows, parts, style == "text", options.documents, out)


def output_from(options: Namespace) -> tuple[Path | None, str]:
    """Returns where to write, and the style. Redacted text may also go to a `folder`, with a file for each document."""
    if options.to not in KINDS_OF_ROWS:
        return flags.output_from(options)
    out = Path(options.out) if options.out else None
    suffix = Path(out.name.lower().removesuffix(".gz")).suffix if out else ""
    if options.to == "redacted" and not options.json:
        has_many_files = len(options.files) > 1 or any(Path(path).is_dir() for path in options.files)
        if out and (out.is_dir() or options.out.endswith("/") or (has_many_files and not suffix and not out.exists())):
            return out, "folder"
        names_a_format = suffix in flags.STYLES_BY_SUFFIX or flags.NEVER_WRITTEN.fullmatch(suffix)
        if suffix in (".html", ".htm") or not names_a_format:
            return out, "text"
    _, style = flags.output_from(Namespace(out=options.out, to=None, json=True))
    if style == "columns":
        raise UserError(f"--to {options.to} does not write a {suffix} file; give --out another suffix")
    return out, style
