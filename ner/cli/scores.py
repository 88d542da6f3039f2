"""`ner score` and `ner compare`."""

from argparse import Namespace
from pathlib import Path

from ner.cli.data import as_json, listed, source_from
from ner.report.terminal import format_comparison, format_scores


def score(options: Namespace) -> None:
    from ner.report.page import check_report_path, write_report
    from ner.scoring.predictions import read_passages
    from ner.scoring.relations import undirected
    from ner.scoring.scores import score_passages

    check_report_path(options.report)
    gold = source_from(options, options.gold)
    files = (source_from(options, options.predicted), gold) if options.predicted else (gold, None)
    passages = undirected(
        read_passages(files[0], files[1], options.predicted_column), listed(options.symmetric), check=True
    )
    report = {"name": Path(options.gold).name} | score_passages(passages)
    print(as_json(report) if options.json else format_scores(report))
    if options.report:
        write_report(
            Path(options.report), options.predicted or options.gold, [(report, passages)], None, not options.no_text
        )


def compare(options: Namespace) -> None:
    from ner.experiment.comparison import compare_sides

    symmetric = listed(options.symmetric)
    for result in compare_sides(options.a, options.b, source_from(options), options.gold, options.test, symmetric):
        print(as_json(result) if options.json else format_comparison(result))
