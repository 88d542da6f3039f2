"""Scores, comparisons and corpus summaries as text for a terminal."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from ner.messages import counted

SHOWN = 5  # items of a long list
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
STRICT_RELATIONS = "strict relation scores, with predicted entities: both spans, both types, direction and label"
COLOURS = (36, 33, 35, 32, 34, 31)


def percent(value: float) -> str:
    return f"{100 * value:.2f}"


def columns(rows: Sequence[Sequence[object]], left: int = 1) -> str:
    """The first `left` columns are aligned to the left, and the rest to the right."""
    cells = [[CONTROL.sub(" ", str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligned = (
        [cell.ljust(widths[at]) if at < left else cell.rjust(widths[at]) for at, cell in enumerate(row)]
        for row in cells
    )
    return "\n".join("  ".join(row).rstrip() for row in aligned)


def score_rows(report: dict[str, Any]) -> list[list[str]]:
    rows = [["", "precision", "recall", "F1", "95% interval", "gold", "predicted"]]
    for name, each in [*report["types"].items(), *((name, report[name]) for name in ("micro", "macro", "weighted"))]:
        scores = [percent(each[key]) for key in ("precision", "recall", "f1")]
        rows.append([name, *scores, _bounds(each), f"{each['gold']:,}", f"{each['predicted']:,}"])
    return rows


def score_remarks(report: dict[str, Any]) -> list[str]:
    words, lenient = report["words"], report["lenient"]
    macro = " / ".join(percent(words["macro"][key]) for key in ("precision", "recall", "f1"))
    lines = [
        "errors: " + ", ".join(f"{count:,} {kind.replace('_', ' ')}" for kind, count in report["errors"].items()),
        "lenient, not strict: " + ", ".join(f"{name} F1 {percent(each['f1'])}" for name, each in lenient.items()),
        f"word level, not entities: accuracy {percent(words['accuracy'])}, macro P / R / F1 {macro}",
    ]
    if training := report.get("training"):
        parts = (f"{percent(training[key]['recall'])} of {training[key]['gold']:,} {key}" for key in ("seen", "unseen"))
        lines.append(f"recall: {' and '.join(parts)} in training")
    if report.get("unreachable"):
        lines.append(f"recall counts {counted(report['unreachable'], 'gold span')} out of a flat tagger's reach")
    if report.get("skipped_rows"):
        lines.append(f"{counted(report['skipped_rows'], 'ruined row was', 'ruined rows were')} skipped")
    return lines


def relation_remarks(relations: dict[str, Any]) -> list[str]:
    names = {"boundaries_only": "boundaries only, whatever the entities' types", "gold_entities": "given gold entities"}
    lines = [
        f"not strict, {name}: micro F1 {percent(relations[key]['micro']['f1'])} ({_bounds(relations[key]['micro'])})"
        for key, name in names.items()
        if key in relations
    ]
    if relations.get("unreachable"):
        lines.append(f"recall counts {counted(relations['unreachable'], 'gold relation')} out of reach")
    return lines


def _bounds(scores: dict[str, Any]) -> str:
    return " to ".join(f"{100 * bound:.1f}" for bound in scores["interval"])


def confusion_rows(report: dict[str, Any]) -> list[list[str]]:
    names = [*report["types"], "(none)"]
    table = report["confusion"]
    return [["gold \\ predicted", *names], *([a, *(f"{table.get(a, {}).get(b, 0):,}" for b in names)] for a in names)]


def format_scores(report: dict[str, Any], confusion: bool = True) -> str:
    title = f"{report.get('name', 'scores')}: strict entity scores, with intervals over {report['resampled']}"
    parts = [title, columns(score_rows(report)), "", *score_remarks(report), ""]
    if confusion and 1 < len(report["types"]) <= 10:  # more would not fit a terminal; the JSON and HTML have them
        parts += [columns(confusion_rows(report)), ""]
    if relations := report.get("relations"):
        parts += [f"{report.get('name', 'scores')}: {STRICT_RELATIONS}", columns(score_rows(relations)), ""]
        parts += [*relation_remarks(relations), ""]
    return "\n".join(parts)


def matrix_rows(results: dict[str, Any]) -> list[list[str]]:
    """The union is of the tasks learnt so far."""
    rows = [["after stage", *results["tasks"], "union: micro", "macro", "weighted"]]
    for stage, scores in zip(results["stages"], results["matrix"], strict=True):
        union = [stage["union"][name]["f1"] for name in ("micro", "macro", "weighted")]
        rows.append([stage["name"], *("-" if score is None else percent(score) for score in (*scores, *union))])
    return rows


def matrix_remark(results: dict[str, Any]) -> str:
    keys = ("average", "forgetting", "backward_transfer", "average_over_stages")
    return ", ".join(f"{key.replace('_', ' ')} {percent(results[key])}" for key in keys if results[key] is not None)


def format_matrix(results: dict[str, Any]) -> str:
    title = "strict micro F1 on each task's test set, and on the union of the tasks learnt so far"
    return "\n".join([title, columns(matrix_rows(results)), "", matrix_remark(results), ""])


def format_taus(report: dict[str, Any]) -> str:
    def shown(scores: dict[str, Any]) -> list[str]:
        if scores["kendall_tau"] is None:
            return ["-", ""]
        return [f"{scores['kendall_tau']:.4f}", " to ".join(f"{bound:.3f}" for bound in scores["interval"])]

    rows = [["", "notebooks", "tau", "95% interval", "with argmax", "95% interval"]]
    for name in ("all", "english", "other"):
        ours, baseline = (each.get(name, each) for each in (report, report["argmax"]))
        rows.append([name, f"{ours['notebooks']:,}", *shown(ours), *shown(baseline)])
    title = f"{report['name']}: pooled Kendall tau, with intervals over notebooks"
    cut = f"{report['cut_cells']:,} of {report['cells']:,} cells were cut to the token limit"
    return "\n".join([title, columns(rows), "", cut, ""])


def format_comparison(result: dict[str, Any]) -> str:
    low, high = result["interval"]
    verdict = "B is better" if low > 0 else "A is better" if high < 0 else "no measurable difference"
    lines = [f"{result['name']}{', relations' * (result['of'] == 'relations')}: {verdict}"]
    of_orders = result["of"] == "orders"
    title, key, scale, digits = ("tau", "kendall_tau", 1, 4) if of_orders else ("F1", "f1", 100, 2)
    for side in "ab":
        mean, *runs = (f"{scale * score:.{digits}f}" for score in (result[side][key], *result[side]["runs"]))
        lines.append(f"  {side.upper()}: {title} {mean}" + f" (mean of {', '.join(runs)})" * (len(runs) > 1))
    difference, low, high = (f"{scale * each:+.{digits}f}" for each in (result["difference"], low, high))
    lines.append(f"  B - A: {difference}, 95% interval {low} to {high}, p = {result['p_value']:.3f}")
    seeds = (
        "and seed noise"
        if result["covers_seed_noise"]
        else "only; seed noise is not covered without several seeds a side"
    )
    lines.append(f"  this covers the choice of test {result['resampled']} {seeds}")
    for side in "" if of_orders else "ab":
        found = result[f"only_{side}"]
        more = " (--json lists all)" * (len(found) > SHOWN)
        lines.append(f"  only {side.upper()} gets {len(found):,} {result['of']} right{more}")
        lines += [f"    {each['text']!r} ({each['label']}, sentence {each['sentence']})" for each in found[:SHOWN]]
    return "\n".join([*lines, ""])


def format_summary(summary: dict[str, Any]) -> str:
    facts = [[key, value] for key, value in sorted(summary["read_as"].items(), key=lambda pair: pair[0] != "format")]
    facts += [[key, f"{summary[key]:,}"] for key in ("documents", "sentences", "words", "entities")]
    facts += [[f"  {name}", f"{count:,}"] for name, count in summary["types"].items()]
    facts += [["relations", f"{summary['relations']:,}"]] * bool(summary["relations"])
    facts += [[f"  {name}", f"{count:,}"] for name, count in summary["relation_types"].items()]
    facts.append(
        ["words a sentence", ", ".join(f"{key} {value}" for key, value in summary["sentence_lengths"].items())]
    )
    for key, name in (("repeated_sentences", ""), ("unreachable", "spans out of reach"), ("ruined_rows", "")):
        facts += [[name or key.replace("_", " "), f"{summary[key]:,}"]] * bool(summary[key])
    facts += [
        ["shared", f"{counted(count, 'sentence')} with {path}"] for path, count in summary.get("shared", {}).items()
    ]
    lines = [summary["path"], columns([["", *fact] for fact in facts], left=3)]

    for kind, group in groupby(sorted(summary["oddities"], key=lambda each: each["kind"]), lambda each: each["kind"]):
        found, shown = list(group), 4 * SHOWN if kind == "ruined row" else SHOWN
        lines.append(f"\n  {kind}: {len(found):,}{' (--json lists all)' * (len(found) > shown)}")
        lines += [CONTROL.sub(" ", f"    {each['place']}: {each['detail']}".rstrip(": ")) for each in found[:shown]]
    if view := summary.get("subwords"):
        rates = f"{view['subwords_per_word']:.2f} subwords a word, {view['unknown_rate']:.2%} unknown tokens"
        lines.append(f"\n  {rates}, longest sentence {view['longest_sentence']:,} subwords")
        for words in view["examples"]:
            lines += [
                "",
                columns([["", each["word"], each["tag"], " ".join(each["subwords"])] for each in words], left=4),
            ]
    return "\n".join([*lines, ""])


def highlight(record: dict[str, Any], colour: bool, linked: bool = False) -> str:
    """`[Ada PER] sang`. Control characters in the text are blanked, so that it cannot drive the terminal."""
    text, parts, position = CONTROL.sub(" ", record["text"]), [], 0
    for entity in record["entities"]:
        label = CONTROL.sub(" ", entity["label"])
        marked = f"[{text[entity['start'] : entity['end']]} {label}]"
        code = COLOURS[sum(label.encode()) % len(COLOURS)]
        parts += [text[position : entity["start"]], f"\x1b[1;{code}m{marked}\x1b[0m" if colour else marked]
        position = entity["end"]
    lines = ["".join([*parts, text[position:]])]
    for each in record.get("relations", []) if linked else ():
        head, tail = (" ".join(record["entities"][each[end]]["text"].split()) for end in ("head", "tail"))
        lines.append(CONTROL.sub(" ", f"  {head} → {each['label']} → {tail} ({each['score']:.2f})"))
    return "\n".join(lines)
