"""Score predictions against gold, with no model."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ner.cli import flags
from ner.storage import as_json_line


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("gold", metavar="GOLD", help="alone: a file whose last two columns are gold and predicted")
    parser.add_argument("predicted", metavar="PREDICTED", nargs="?")
    parser.add_argument("--predicted-column", metavar="COLUMN", help="where a file has several columns of tags")
    flags.add_symmetric_flag(parser)
    flags.add_report_flags(parser)
    flags.add_source_flags(parser)


def run(options: Namespace) -> None:
    from ner.report.page import write_report
    from ner.report.terminal import format_scores
    from ner.scoring.predictions import read_passages
    from ner.scoring.relations import undirected
    from ner.scoring.scores import score_passages

    predicted = options.predicted or options.gold
    page = flags.page_from(options, [options.gold, predicted])
    separate_gold = flags.source_from(options, options.gold) if options.predicted else None
    passages = read_passages(flags.source_from(options, predicted), separate_gold, options.predicted_column)
    passages = undirected(passages, flags.listed(options.symmetric), check=True)
    report = {"name": Path(options.gold).name} | score_passages(passages)
    if page:  # before printing, which a closed pipe would cut short
        write_report(page, predicted, [(report, passages)], None, not options.no_text)
    print(as_json_line(report) if options.json else format_scores(report))
