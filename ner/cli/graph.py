"""Turn articles into a knowledge graph, with a checkpoint of task: relations."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ner.cli import flags
from ner.messages import UserError, counted, note
from ner.storage import as_json_line


def add_flags(parser: ArgumentParser) -> None:
    flags.add_tagger_flags(parser)
    parser.add_argument("files", nargs="*", metavar="FILE", help="a text file is one article; default: standard input")
    parser.add_argument(
        "--out",
        action="append",
        default=[],
        metavar="FILE",
        help=".json, .graphml, .ttl, .csv or .html; may be repeated (default: print)",
    )
    parser.add_argument("--min-confidence", type=float, metavar="P", help="default: the threshold chosen on dev")
    flags.add_linker_flags(parser)
    flags.add_source_flags(parser)


def run(options: Namespace) -> None:
    from ner import tasks
    from ner.data.corpora import warn_of_absent_types
    from ner.relations.graph.articles import read_articles
    from ner.relations.graph.files import check_graph_path

    outs = list(map(Path, options.out))
    for out in outs:
        check_graph_path(out)
    sources = [flags.source_from(options, path) for path in options.files or ["-"]]
    extractor = tasks.load(options.ckpt, flags.load_options_from(options), "predict", outs)
    if not extractor.finds_relations:
        raise UserError(f"{options.ckpt} finds no relations; train one that does: ner train --set task=relations")
    warn_of_absent_types(sources[0], extractor.types, options.ckpt)

    graph = extractor.graph_of(read_articles(sources, outs), options.min_confidence, sources[0], outs)
    if options.json or not outs:
        print(as_json_line(graph))
    size = f"{counted(len(graph['nodes']), 'node')} and {counted(len(graph['edges']), 'edge')}"
    note("; ".join([size, *map(str, outs)]))
