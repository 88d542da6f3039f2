"""Have a language model label raw text, from descriptions of the types."""

from argparse import ArgumentParser, Namespace
from itertools import islice
from pathlib import Path

from ner.cli import flags
from ner.messages import UserError, counted, warn
from ner.storage import as_json_line, check_not_an_input

STYLES = ("json", "label-studio", "doccano", "brat")
READING_FLAGS = ("format", "encoding", "text_column", "sheet", "split", "language", "sample", "skip_bad_rows")
RANGES = {
    "limit": (0, 10**9),
    "examples": (0, 100),
    "piece_size": (50, 100_000),
    "max_tokens": (1, 10**6),
    "parallel": (1, 256),
    "timeout": (0.01, 86_400),
    "retries": (0, 100),
}


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="the text, in any form that `ner predict` takes")
    parser.add_argument(
        "--types", dest="types_file", required=True, metavar="TYPES.yaml", help="each type's name and description"
    )
    parser.add_argument("--endpoint", metavar="URL", help="an OpenAI-compatible server; there is no default")
    parser.add_argument("--model", default="", metavar="NAME", help="as that server names it")
    parser.add_argument("--key-env", metavar="VARIABLE", help="the environment variable that holds the server's key")
    parser.add_argument("--out", metavar="FILE.jsonl", help="the corpus to write; the replies are kept beside it")
    parser.add_argument("--to", choices=STYLES, help="default: json, which is JSON Lines")
    parser.add_argument("--resume", action="store_true", help="ask only for what has no usable reply yet")
    parser.add_argument("--limit", type=int, metavar="N", help="label only the first N texts")
    parser.add_argument("--dry-run", action="store_true", help="show a prompt and the job's size, and send nothing")
    parser.add_argument("--gold", metavar="FILE", help="labelled data: half for examples, and half to score the model")
    parser.add_argument("--examples", type=int, default=5, metavar="N", help="from --gold, in a prompt (default: 5)")

    group = parser.add_argument_group("the requests")
    group.add_argument("--piece-size", type=int, default=1500, metavar="N", help="characters in each (default: 1500)")
    group.add_argument("--max-tokens", type=int, default=4096, metavar="N", help="of a reply (default: 4096)")
    group.add_argument("--parallel", type=int, default=8, metavar="N", help="how many at a time (default: 8)")
    group.add_argument("--timeout", type=float, default=300, metavar="SECONDS", help="for each try (default: 300)")
    group.add_argument("--retries", type=int, default=4, metavar="N", help="after the first try (default: 4)")

    group = parser.add_argument_group("how to read the text (detected unless given)")
    for name in READING_FLAGS:
        group.add_argument("--" + name.replace("_", "-"), **flags.SOURCE_FLAGS[name])
    flags.add_documents_flag(parser)


def run(options: Namespace) -> None:
    from ner.labelling.llm.address import find_address
    from ner.labelling.llm.endpoint import Limits
    from ner.labelling.llm.gold import Gold, read_gold
    from ner.labelling.llm.job import check_out, estimate_job, plan_job, run_job
    from ner.labelling.llm.prompt import read_types
    from ner.labelling.llm.summary import format_estimate, format_summary, format_unlabelled
    from ner.serving.output import read_input

    _check_flags(options)
    out, style = flags.output_from(options)
    types_file = Path(options.types_file).expanduser()
    types = read_types(types_file)
    gold = read_gold(options.gold, types) if options.gold else Gold()
    address = None if options.dry_run else find_address(options.endpoint, options.key_env)
    if out and style not in STYLES:
        raise UserError(f"--out {out} names a format that cannot say which texts are unlabelled; end it in .jsonl")
    if out:
        check_not_an_input(out, [types_file, *map(Path, gold.files)])

    sources = [flags.source_from(options, path) for path in options.files]
    parts = read_input(sources, options.documents, [out] if out else [])
    documents = islice((document for part in parts for document in part.documents), options.limit)
    job = plan_job(documents, options.model, types, gold, options.examples, options.piece_size)
    if not (address and out):
        estimate = estimate_job(job, out)
        print(as_json_line(estimate) if options.json else format_estimate(estimate).rstrip())
        return

    check_out(out, style, options.resume)
    limits = Limits(options.parallel, options.timeout, options.retries, options.max_tokens)
    summary = run_job(job, address, limits, out, style)
    print(as_json_line(summary) if options.json else format_summary(summary).rstrip())
    if unlabelled := summary["unlabelled"]:
        fate = "marked as unlabelled in" if style == "json" else "left out of"
        texts = counted(len(unlabelled), "text has no usable reply, and is", "texts have no usable reply, and are")
        message = f"{texts} {fate} {out}; --resume asks again\n{format_unlabelled(unlabelled)}"
        if len(unlabelled) == summary["texts"]:
            raise UserError(message)
        warn(message)


def _check_flags(options: Namespace) -> None:
    missing = [f"--{name}" for name in ("endpoint", "model", "out") if not getattr(options, name)]
    if missing and not options.dry_run:
        raise UserError(f"give {' and '.join(missing)}, for which there is no default; or --dry-run, to send nothing")
    for name, (least, most) in RANGES.items():
        value = getattr(options, name)
        if value is not None and not least <= value <= most:
            raise UserError(f"--{name.replace('_', '-')} should be from {least:,} to {most:,}, not {value}")
