"""Training curves from metrics.jsonl, as inline SVG."""

import json
from pathlib import Path

CHARTS = {"Loss": ("train_loss", "dev_loss"), "Strict F1": ("train_f1", "dev_f1"), "Learning rate": ("lr",)}
LEFT, RIGHT, TOP, BOTTOM = 56, 310, 10, 140
MOST_POINTS = 400


def draw_curves(metrics: Path) -> str:
    # A run that was killed may have left half a line.
    records = [json.loads(line) for line in metrics.read_text().splitlines() if line.endswith("}")]
    charts = []
    for title, keys in CHARTS.items():
        series = {key: [(record["step"], record[key]) for record in records if key in record] for key in keys}
        if series := {key: points for key, points in series.items() if points}:
            charts.append(_chart(title, series))
    return f'<div class="row">{"".join(charts)}</div>'


def _chart(title: str, series: dict[str, list[tuple[int, float]]]) -> str:
    """Dev is a line with dots and train a plain one, so that they differ in more than colour."""
    last, top = (max(point[axis] for points in series.values() for point in points) or 1 for axis in (0, 1))
    marks = [f'<path class="axis" d="M{LEFT},{TOP}V{BOTTOM}H{RIGHT}"/>']
    for share in (0, 0.5, 1):
        y, x = BOTTOM - share * (BOTTOM - TOP), LEFT + share * (RIGHT - LEFT)
        marks.append(f'<text x="{LEFT - 5}" y="{y + 4}" text-anchor="end">{share * top:.3g}</text>')
        marks.append(f'<text x="{x}" y="{BOTTOM + 15}" text-anchor="middle">{share * last:,.0f}</text>')
    for key, points in series.items():
        kind, thinned = key.partition("_")[0], [*points[: -1 : len(points) // MOST_POINTS + 1], points[-1]]
        placed = [
            (LEFT + step / last * (RIGHT - LEFT), BOTTOM - value / top * (BOTTOM - TOP)) for step, value in thinned
        ]
        marks.append(f'<polyline class="{kind}" points="{" ".join(f"{x:.1f},{y:.1f}" for x, y in placed)}"/>')
        marks += [f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3"/>' for x, y in placed if kind == "dev"]
    legend = ", ".join({"train": "─ train", "dev": "● dev"}[key.partition("_")[0]] for key in series if "_" in key)
    drawing = f'<svg viewBox="0 0 330 160" width="330" role="img" aria-label="{title} by step">{"".join(marks)}</svg>'
    return f"<figure><figcaption>{title} by step{f' ({legend})' if legend else ''}</figcaption>{drawing}</figure>"
