"""Formats scores, comparisons and corpus summaries as text for a terminal.

Every `format_` function blanks the control characters in what it returns, so that no data can drive the terminal.
The tables are shared with the HTML report.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from ner.messages import counted
from ner.report.escaping import for_terminal, on_one_line
from ner.scoring.errors import NO_ENTITY
from ner.scoring.scores import ScoreRow
from ner.text.span_limits import MUCH_OVERLAP

AVERAGES = ("micro", "macro", "weighted")
MEASURES = ("precision", "recall", "f1")
LENIENT_RELATIONS = {
    "boundaries_only": "boundaries only, whatever the entities' types",
    "gold_entities": "given gold entities",
}
# A summary shows these counts, under these names, only when they are not zero.
OPTIONAL_COUNTS = {
    "groups": "groups of mentions",
    "facts": "facts between groups",
    "repeated_sentences": "repeated sentences",
    "unreachable": "spans out of reach",
    "ruined_rows": "ruined rows",
}
MAX_LISTED = 5  # items of a long list
MAX_LISTED_RUINED_ROWS = 20
MAX_CONFUSION_TYPES = 10  # more would not fit a terminal; the JSON and the HTML have them all


class Table(NamedTuple):
    """Figures that a terminal and a page both show."""

    title: str
    rows: list[list[str]]  # the header comes first
    remark: str = ""  # the lines that go under it


def percent(value: float) -> str:
    """Format a fraction as a percentage with two decimals, without the % sign."""
    return f"{100 * value:.2f}"


def columns(rows: Sequence[Sequence[object]], left: int = 1) -> str:
    """Lay out a table. The first `left` columns are aligned to the left, and the rest to the right."""
    table = [[on_one_line(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = []
    for row in table:
        cells = []
        for index, (cell, width) in enumerate(zip(row, widths, strict=True)):
            cells.append(cell.ljust(width) if index < left else cell.rjust(width))
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)


def join_lines(lines: Iterable[str]) -> str:
    return for_terminal("\n".join(lines)) + "\n"


def f1_interval(scores: Mapping[str, Any]) -> str:
    low, high = scores["interval"]
    return f"{100 * low:.1f} to {100 * high:.1f}"


def f1_with_interval(report: Mapping[str, Any]) -> str:
    return f"{percent(report['micro']['f1'])} ({f1_interval(report['micro'])})"


def format_table(table: Table, name: str = "") -> str:
    title = f"{name}: {table.title}" if name else table.title
    return join_lines([title, columns(table.rows), *(["", table.remark] if table.remark else [])])


def _hint_if_cut(items: Sequence[object], limit: int) -> str:
    return " (--json lists all)" if len(items) > limit else ""


# Entity and relation scores


def format_scores(report: Mapping[str, Any], confusion: bool = True, more: Sequence[Table] = ()) -> str:
    """Format one data set's score report, and after it any `more` tables that a task has made of it."""
    tables = [entity_table(report)]
    if confusion and 1 < len(report["types"]) <= MAX_CONFUSION_TYPES:
        tables.append(confusion_table(report))
    if confusion and "confidence" in report:
        tables.append(threshold_table(report["confidence"]))
    tables += [*relation_tables(report), *more]
    return "\n".join(format_table(table, report.get("name", "")) for table in tables)


def by_type(report: Mapping[str, Any]) -> list[tuple[str, ScoreRow]]:
    """List the scores of each type, and then each average."""
    return [*report["types"].items(), *((name, report[name]) for name in AVERAGES)]


def score_table(title: str, named_scores: Iterable[tuple[str, ScoreRow]], remarks: Sequence[str] = ()) -> Table:
    rows = [["", "precision", "recall", "F1", "95% interval", "gold", "predicted"]]
    for name, scores in named_scores:
        measures = map(percent, (scores["precision"], scores["recall"], scores["f1"]))
        rows.append([name, *measures, f1_interval(scores), f"{scores['gold']:,}", f"{scores['predicted']:,}"])
    return Table(title, rows, "\n".join(remarks))


def entity_table(report: Mapping[str, Any]) -> Table:
    """Tabulate the strict scores of the entities, with the other figures as remarks."""
    errors = ", ".join(f"{count:,} {kind.replace('_', ' ')}" for kind, count in report["errors"].items())
    lenient = ", ".join(f"{name} F1 {percent(scores['f1'])}" for name, scores in report["lenient"].items())
    word_accuracy = percent(report["words"]["accuracy"])
    word_macro = " / ".join(percent(report["words"]["macro"][measure]) for measure in MEASURES)
    lines = [
        f"errors: {errors}",
        f"lenient, not strict: {lenient}",
        f"word level, not entities: accuracy {word_accuracy}, macro P / R / F1 {word_macro}",
    ]
    if training := report.get("training"):
        seen = f"{percent(training['seen']['recall'])} of {training['seen']['gold']:,} seen"
        unseen = f"{percent(training['unseen']['recall'])} of {training['unseen']['gold']:,} unseen"
        lines.append(f"recall: {seen} and {unseen} in training")
    if (error := report.get("confidence", {}).get("error")) is not None:
        lines.append(f"calibration error {error:.3f}: the mean gap between confidence and precision, in 10 bins")
    if redaction := report.get("redaction"):
        shares = f"{percent(redaction['share'])}% of the gold entities, and {percent(redaction['other_words'])}%"
        lines.append(f"--to redacted would wholly hide {shares} of the other words")
    if report.get("unreachable"):
        lines.append(f"recall counts {counted(report['unreachable'], 'gold span')} out of this tagger's reach")
    if report.get("skipped_rows"):
        lines.append(f"{counted(report['skipped_rows'], 'ruined row was', 'ruined rows were')} skipped")
    return score_table(f"strict entity scores, with intervals over {report['resampled']}", by_type(report), lines)


def threshold_table(confidence: Mapping[str, Any]) -> Table:
    rows = [["least confidence", "precision", "recall", "predicted"]]
    for row in confidence["thresholds"]:
        precision = "-" if row["precision"] is None else percent(row["precision"])
        rows.append([f"{row['threshold']:.2f}", precision, percent(row["recall"]), f"{row['predicted']:,}"])
    remark = _target_remark(confidence["target"]) if "target" in confidence else ""
    return Table("what each least confidence keeps", rows, remark)


def _target_remark(target: dict[str, Any]) -> str:
    """Return the line that names the threshold for a wanted precision, or says that the data supports none."""
    wanted = f"a precision of {100 * target['precision']:g}"
    if not (found := target["found"]):
        most = percent(target["most_supported"])
        return f"this data supports no threshold for {wanted}; with 95% confidence, the most that it supports is {most}"
    scores = f"precision {percent(found['precision'])} and recall {percent(found['recall'])}"
    return f"for {wanted} with 95% confidence, use --min-confidence {found['threshold']:g}; here it gives {scores}"


def relation_tables(report: Mapping[str, Any]) -> list[Table]:
    """Tabulate the scores of the relations, if the scorer found any on both sides."""
    if not (relations := report.get("relations")):
        return []
    lines = []
    for key, description in LENIENT_RELATIONS.items():
        if key in relations:
            lines.append(f"not strict, {description}: micro F1 {f1_with_interval(relations[key])}")
    if relations.get("unreachable"):
        lines.append(f"recall counts {counted(relations['unreachable'], 'gold relation')} out of reach")
    title = "strict relation scores, with predicted entities: both spans, both types, direction and label"
    return [score_table(title, by_type(relations), lines)]


def confusion_table(report: Mapping[str, Any]) -> Table:
    types = [*report["types"], NO_ENTITY]
    rows = [["gold \\ predicted", *types]]
    for gold_type in types:
        counts = report["confusion"].get(gold_type, {})
        rows.append([gold_type, *(f"{counts.get(predicted_type, 0):,}" for predicted_type in types)])
    return Table("types of overlapping gold and predicted entities", rows)


# Comparisons


def format_comparison(result: Mapping[str, Any], metric: str = "F1", number: Callable[[float], str] = percent) -> str:
    """Format the comparison of two systems on one test set. `number` formats a value of the metric."""

    def signed(value: float) -> str:
        return f"{'-' if value < 0 else '+'}{number(abs(value))}"

    low, high = result["interval"]
    lines = [f"{result['name']}, {result['of']}: {_verdict(low, high)}"]
    for side in ("a", "b"):
        runs = result[side]["runs"]
        each_run = f" (mean of {', '.join(map(number, runs))})" if len(runs) > 1 else ""
        lines.append(f"  {side.upper()}: {metric} {number(fmean(runs))}{each_run}")

    bounds = f"{signed(low)} to {signed(high)}"
    lines.append(f"  B - A: {signed(result['difference'])}, 95% interval {bounds}, p = {result['p_value']:.3f}")
    covers = f"  this covers the choice of test {result['resampled']}"
    if result["covers_seed_noise"]:
        lines.append(f"{covers} and seed noise")
    else:
        lines.append(f"{covers} only; seed noise is not covered without several seeds a side")

    if "only_a" in result:
        lines += _found_only_by("A", result["only_a"], result["of"])
        lines += _found_only_by("B", result["only_b"], result["of"])
    return join_lines(lines)


def _verdict(low: float, high: float) -> str:
    if low > 0:
        return "B is better"
    if high < 0:
        return "A is better"
    return "no measurable difference"


def _found_only_by(side: str, found: list[dict[str, Any]], noun: str) -> list[str]:
    lines = [f"  only {side} gets {len(found):,} {noun} right{_hint_if_cut(found, MAX_LISTED)}"]
    for item in found[:MAX_LISTED]:
        lines.append(f"    {item['text']!r} ({item['label']}, sentence {item['sentence']})")
    return lines


# Corpus summaries


def format_summary(summary: dict[str, Any]) -> str:
    """Format what `ner inspect` found in one corpus."""
    facts = [["", name, value] for name, value in _summary_facts(summary)]  # the empty column indents the table
    lines = [summary["path"], columns(facts, left=3)]
    if summary["overlapping"] > MUCH_OVERLAP * summary["entities"]:
        entities = counted(summary["overlapping"], "entity lies", "entities lie")
        lines += ["", f"  {entities} inside others; to learn them, train with --set tagging.head=spans"]
    lines += _oddity_lines(summary["oddities"])
    if subwords := summary.get("subwords"):
        lines += _subword_lines(subwords)
    return join_lines(lines)


def _summary_facts(summary: dict[str, Any]) -> list[tuple[str, str]]:
    facts = sorted(summary["read_as"].items(), key=lambda fact: fact[0] != "format")  # the format comes first
    for key in ("documents", "sentences", "words", "entities"):
        facts.append((key, f"{summary[key]:,}"))
    for name, count in summary["types"].items():
        facts.append((f"  {name}", f"{count:,}"))
    if summary["relations"]:
        facts.append(("relations", f"{summary['relations']:,}"))
    for name, count in summary["relation_types"].items():
        facts.append((f"  {name}", f"{count:,}"))

    lengths = ", ".join(f"{statistic} {length}" for statistic, length in summary["sentence_lengths"].items())
    facts.append(("words a sentence", lengths))
    for key, name in OPTIONAL_COUNTS.items():
        if summary[key]:
            facts.append((name, f"{summary[key]:,}"))
    for path, count in summary.get("shared", {}).items():
        facts.append(("shared", f"{counted(count, 'sentence')} with {path}"))
    return facts


def _oddity_lines(oddities: list[dict[str, Any]]) -> list[str]:
    by_kind = defaultdict(list)
    for oddity in oddities:
        by_kind[oddity["kind"]].append(oddity)
    lines = []
    for kind, found in sorted(by_kind.items()):
        limit = MAX_LISTED_RUINED_ROWS if kind == "ruined row" else MAX_LISTED
        lines += ["", f"  {kind}: {len(found):,}{_hint_if_cut(found, limit)}"]
        for oddity in found[:limit]:
            lines.append(f"    {oddity['place']}: {oddity['detail']}".rstrip(": "))
    return lines


def _subword_lines(subwords: dict[str, Any]) -> list[str]:
    rates = f"{subwords['subwords_per_word']:.2f} subwords a word, {subwords['unknown_rate']:.2%} unknown tokens"
    lines = ["", f"  {rates}, longest sentence {subwords['longest_sentence']:,} subwords"]
    for sentence in subwords["examples"]:
        rows = [["", word["word"], word["tag"], " ".join(word["subwords"])] for word in sentence]
        lines += ["", columns(rows, left=4)]
    return lines
