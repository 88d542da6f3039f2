"""Rank labelled sentences by how likely their labels are to be wrong."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

from ner.cli import flags
from ner.messages import UserError
from ner.storage import as_json_line


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="labelled data")
    parser.add_argument("--ckpt", help="a tagger that was not trained on it (default: train one briefly)")
    flags.add_hardware_flags(parser)
    flags.add_decoding_flags(parser)
    parser.add_argument("--config", metavar="FILE", help="without --ckpt, how to train that tagger")
    parser.add_argument(
        "--set", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="such as data.folds=3"
    )
    parser.add_argument("--report", metavar="FILE.html", help="also write a self-contained page")
    flags.add_source_flags(parser)


def run(options: Namespace) -> None:
    from ner import tasks
    from ner.config.loading import parse_overrides
    from ner.labelling.findings import format_audit, write_audit
    from ner.labelling.judges import audit_by_training, audit_with
    from ner.runs.folder import run_of

    page = flags.page_from(options, [options.file])
    source = flags.source_from(options, options.file)
    if options.ckpt and (options.config or options.set):
        raise UserError("--config and --set are for the tagger that is trained when there is no --ckpt")
    if options.ckpt:
        tagger = tasks.load(options.ckpt, flags.load_options_from(options), "predict")
        findings, names = audit_with(tagger, run_of(options.ckpt), source)
    else:
        given = {"train.device": options.device, "train.precision": options.precision}
        overrides = {key: value for key, value in given.items() if value != "auto"} | parse_overrides(options.set)
        config = tasks.read_config(options.config, overrides)
        if options.decoding:
            config = replace(config, tagging=replace(config.tagging, decoding=options.decoding))
        findings, names = audit_by_training(config, source)
    if page:
        write_audit(page, options.file, findings, names)
    print("\n".join(map(as_json_line, findings)) if options.json else format_audit(findings, names))
