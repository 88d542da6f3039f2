"""Plans and sums up one config over a grid of settings and seeds. Each cell is an ordinary run in its own folder."""

import hashlib
import itertools
import json
import re
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ner.config.loading import parse_yaml
from ner.config.sections import Config
from ner.messages import UserError
from ner.runs.folder import Results, RunFolder

Settings = dict[str, Any]  # config values by their dotted keys
Axis = list[Settings]
LONGEST_FOLDER_NAME = 100


class Cell(NamedTuple):
    settings: Settings
    config: Config
    folder: RunFolder

    @property
    def state(self) -> str:
        if self.folder.results.exists():
            return "finished"
        return "started" if self.folder.exists() else "waiting"


class Headlines(NamedTuple):
    """The figures that a finished run is judged by."""

    dev: float | None  # with folds the out-of-fold score, and None if the run has neither
    test: dict[str, float]  # by the title of the column


def parse_axis(pairs: Sequence[str]) -> Axis:
    """Reads one axis of the grid. `["a=1,2", "b=x,y"]` moves both keys together: a=1 with b=x, then a=2 with b=y."""
    columns = {}
    for pair in pairs:
        key, _, listed = pair.partition("=")
        columns[key] = parse_yaml(f"[{listed}]", pair)
        if not columns[key]:
            raise UserError(f"expected KEY=VALUE,VALUE,..., such as encoder.layers=12,11, not {pair!r}")
    if len(set(map(len, columns.values()))) > 1:
        raise UserError(f"linked settings need the same number of values each: {' '.join(pairs)}")
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def plan_cells(config_with: Callable[[Settings], Config], axes: list[Axis], seeds: list[int], out: Path) -> list[Cell]:
    """Checks every cell's config before any is trained. Seeds come outermost, so that early results are balanced."""
    keys = [key for axis in axes for key in axis[0]]
    if "seed" in keys or len(set(keys)) < len(keys):
        raise UserError("give each key once, and the seeds with --seeds")
    cells = []
    for seed in seeds or [config_with({}).seed]:
        for point in itertools.product(*axes):
            settings = {key: value for part in point for key, value in part.items()}
            folder = RunFolder(out / _folder_name(settings) / f"seed-{seed}")
            cells.append(Cell(settings, config_with(settings | {"seed": seed}), folder))
    if len({cell.folder.path for cell in cells}) < len(cells):
        raise UserError("a seed or a value is given twice")
    return cells


def _folder_name(settings: Settings) -> str:
    values = {key: value if isinstance(value, str) else json.dumps(value) for key, value in settings.items()}
    name = ",".join(f"{key}={value}" for key, value in values.items()) or "base"
    safe = re.sub(r"[^\w.,=+-]+", "_", name)[:LONGEST_FOLDER_NAME]
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def summarise_cells(cells: Sequence[Cell], headlines_of: Callable[[Results], Headlines]) -> list[dict[str, Any]]:
    """Returns a row for each setting, over its finished seeds. The best is ahead of all the others on dev."""
    rows = []
    rows_by_dev_set: dict[str, list[dict[str, Any]]] = {}  # scores on different dev sets do not compete
    for folder in dict.fromkeys(cell.folder.path.parent for cell in cells):
        planned = [cell for cell in cells if cell.folder.path.parent == folder]
        finished = [cell.folder for cell in planned if cell.state == "finished"]
        runs = _with_shared_titles(finished, [headlines_of(run.read_results()) for run in finished])
        titles = dict.fromkeys(title for run in runs for title in run.test)
        dev_scores = [run.dev for run in runs if run.dev is not None]
        row = {
            "settings": planned[0].settings,
            "folder": str(folder),
            "seeds": len(finished),
            "planned": len(planned),
            "best": False,
            "dev": _spread(dev_scores) if dev_scores else None,
            "test": {title: _spread([run.test[title] for run in runs if title in run.test]) for title in titles},
        }
        rows.append(row)
        if dev_scores:
            data = finished[0].config().data
            scored_on = finished[0].record()["data"]["train" if data.folds or data.trial else "dev"]
            rows_by_dev_set.setdefault(scored_on, []).append(row)
    for rivals in rows_by_dev_set.values():
        first, *others = sorted(rivals, key=lambda row: -row["dev"]["mean"])
        first["best"] = bool(others) and first["dev"]["mean"] > others[0]["dev"]["mean"]
    return rows


def _with_shared_titles(folders: Sequence[RunFolder], runs: Sequence[Headlines]) -> list[Headlines]:
    """Gives runs with the same test data the titles of the first, since a file may be renamed between two seeds."""
    first_titles: dict[tuple[str, int], list[str]] = {}
    retitled = []
    for folder, run in zip(folders, runs, strict=True):
        test_data = (folder.record()["data"]["test"], len(run.test))
        titles = first_titles.setdefault(test_data, list(run.test))
        retitled.append(Headlines(run.dev, dict(zip(titles, run.test.values(), strict=True))))
    return retitled


def _spread(scores: list[float]) -> dict[str, Any]:
    deviation = statistics.stdev(scores) if len(scores) > 1 else None
    return {"mean": statistics.fmean(scores), "sd": deviation, "runs": scores}
