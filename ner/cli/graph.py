"""`ner graph`."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ner.cli.data import as_json, source_from
from ner.cli.models import tagger_from
from ner.data.document import Document
from ner.messages import UserError, counted, note, warn


def graph(options: Namespace) -> None:
    from ner.data.corpora import locate, warn_of_absent_types, with_split
    from ner.report.graphs import check_graph_path, write_graph

    outs = [Path(out) for out in options.out or []]
    inputs = [locate(with_split(source_from(options, path))) for path in options.files if path != "-"]
    for out in outs:
        check_graph_path(out)
        if any(path and path.resolve() == out.resolve() for path in inputs):
            raise UserError(f"{out} is also the input; choose another --out")
    from ner.experiment.extractor import Extractor

    extractor, source = tagger_from(options), source_from(options)
    if not isinstance(extractor, Extractor):
        raise UserError(f"{options.ckpt} finds no relations; train one that does: ner train --set task=relations")
    warn_of_absent_types(source, extractor.types, options.ckpt)
    result = extractor.graph_of(_articles(options), options.min_confidence, source)
    for out in outs:
        write_graph(result, out)
    if options.json or not outs:
        print(as_json(result))
    note(
        f"{counted(len(result['nodes']), 'node')} and {counted(len(result['edges']), 'edge')}"
        + "".join(f"; {out}" for out in outs)
    )


def _articles(options: Namespace) -> Iterator[Document]:
    """Each gets an `id` of its own: its file or its record's id, and else its place."""
    from ner.data.corpora import warn_of_oddities
    from ner.data.stream import stream_articles

    seen: Counter[str] = Counter()
    for path in options.files or ["-"]:
        count = 0
        for part in stream_articles(source_from(options, path)):
            if part.how.get("format", "text") != "text":
                note(f"{part.where}: read as {part.how['format']}; if it is plain text, use --format text")
            warn_of_oddities(part, as_gold=False)
            for document in (each for each in part.documents if each.word_count):
                count += 1
                ids = (
                    value for key, value in document.fields.items() if key.lower() == "id" and value not in (None, "")
                )
                name = str(next(ids, f"{path}:{document.line or count}"))
                seen[name] += 1
                yield replace(document, fields={"id": name if seen[name] == 1 else f"{name}#{seen[name]}"})
        if not count:
            warn(f"{path}: found no text")
