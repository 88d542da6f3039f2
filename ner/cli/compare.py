"""Test whether B is better than A."""

from argparse import ArgumentParser, Namespace

from ner.cli import flags
from ner.storage import as_json_line


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="a run, a prediction file, or a folder or pattern of several")
    parser.add_argument("b", metavar="B", help="the same")
    parser.add_argument(
        "--gold", metavar="FILE", help="for prediction files that do not hold it; or a folder of notebooks"
    )
    parser.add_argument("--test", metavar="NAME", help="only this test set of the runs")
    flags.add_symmetric_flag(parser)
    flags.add_source_flags(parser)


def run(options: Namespace) -> None:
    from ner import tasks
    from ner.runs.comparison import CompareRequest, find_systems, shared_test_sets

    a = find_systems(options.a)
    b = find_systems(options.b)
    test_sets = shared_test_sets([*a, *b], options.test)
    request = CompareRequest(a, b, test_sets, options.gold, flags.source_from(options), flags.listed(options.symmetric))
    comparisons, text = tasks.compare(request)
    print("\n".join(map(as_json_line, comparisons)) if options.json else text)
