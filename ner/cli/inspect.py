"""Say what is read from a file, and how."""

from argparse import ArgumentParser, Namespace

from ner.cli import flags
from ner.storage import as_json_line


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE")
    parser.add_argument("--encoder", metavar="NAME", help="also show this encoder's subwords and unknown-token rate")
    flags.add_source_flags(parser)


def run(options: Namespace) -> None:
    from ner.data.summary import read_for_inspection, shared_sentences, summarise
    from ner.report.terminal import format_summary

    corpora = [read_for_inspection(flags.source_from(options, path)) for path in options.files]
    pairs = zip(corpora, shared_sentences(corpora), strict=True)
    summaries = [{**summarise(corpus), "shared": shared} for corpus, shared in pairs]
    if options.encoder:
        from ner.encoder.files import CheckpointFiles
        from ner.encoder.preview import preview_subwords
        from ner.encoder.subwords import load_subwords
        from ner.runs.folder import checkpoint_of

        subwords = load_subwords(CheckpointFiles(checkpoint_of(options.encoder)))
        for summary, corpus in zip(summaries, corpora, strict=True):
            summary["subwords"] = preview_subwords(corpus, subwords)
    for summary in summaries:
        print(as_json_line(summary) if options.json else format_summary(summary))
