"""A model card for the Hugging Face Hub. It holds no text of any corpus, and no path."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from ner import schema
from ner.config.loading import load_stored_config
from ner.config.sections import Config
from ner.data.corpora import BUILT_IN, WELL_KNOWN
from ner.report.escaping import on_one_line
from ner.report.terminal import f1_interval, percent

OWN_DATA = "YOUR_DATA"
OWN_MODEL = "YOUR_MODEL"
HUB_MODEL = re.compile(r"[\w-][\w.-]*(/[\w.-]+)?")
NOT_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&$~!#]")


def model_card(results: Mapping[str, Any], types: Sequence[str], loads_in_transformers: bool) -> str:
    """Return the README.md of a tagger, from its run's results."""
    recipe = _recipe(results)
    base = results["config"]["encoder"]["name"] if results["encoder_revision"] else None
    reports = {key.replace("_", " "): value for key, value in results.items() if _is_scores(value)}
    reports |= {f"test: {name}": report for name, report in results["test"].items()}
    metadata: dict[str, Any] = {"pipeline_tag": "token-classification", "tags": ["named-entity-recognition", "ner-lab"]}
    metadata |= {"library_name": "transformers" if loads_in_transformers else "ner-lab"}
    metadata |= {"base_model": base} if base else {}
    if results["test"]:
        entries = [_index_entry(name, report) for name, report in results["test"].items()]
        metadata["model-index"] = [{"name": "ner-lab tagger", "results": entries}]

    rows = ["| data | of | F1 | 95% interval | precision | recall |", "|---|---|---|---|---|---|"]
    rows += [row for name, report in reports.items() for row in _score_rows(name, report)]
    scores_text = (
        "An entity counts only if its span and its type are exactly right. The intervals are from a bootstrap over the "
        "data, and do not cover the noise between seeds."
    )
    scores_text += " Dev chose the checkpoint, so its score flatters the model.\n\n" if results["dev"] else "\n\n"
    sections = [
        f"---\n{yaml.safe_dump(metadata, sort_keys=False, allow_unicode=True)}---",
        "# A named-entity tagger",
        f"This model was fine-tuned{f' from {base}' if base else ''} with ner-lab. It finds these types: "
        f"{', '.join(map(_as_text, types))}.",
        "## Usage",
        '```python\nimport ner\n\ntagger = ner.load("OWNER/NAME")  # this repository, or its folder\n'
        'tagger.predict("Your text goes here.")\n```',
        "## Scores",
        scores_text + "\n".join(rows) if len(rows) > 2 else "The run had neither a dev set nor a test set.",
        "## Recipe",
        "These settings differ from the defaults. Placeholders in capitals stand for files that are not public.",
        "".join(f"    {line}\n" for line in yaml.safe_dump(recipe, sort_keys=False, allow_unicode=True).splitlines()),
    ]
    return "\n\n".join(sections)


def _is_scores(value: object) -> bool:
    """Tell whether a value is the strict scorer's output, under whichever key a task has put it."""
    return isinstance(value, Mapping) and isinstance(value.get("resampled"), str)


def _score_rows(name: str, report: Mapping[str, Any]) -> Iterator[str]:
    """Yield a row for a data set's entities, and one for each other thing that its report scores in the same way."""
    for kind, scores in {"entities": report, **report}.items():
        if _is_scores(scores):
            f1, precision, recall = (percent(scores["micro"][key]) for key in ("f1", "precision", "recall"))
            yield f"| {_as_text(name)} | {kind} | {f1} | {f1_interval(scores['micro'])} | {precision} | {recall} |"


def _index_entry(name: str, report: Mapping[str, Any]) -> dict[str, Any]:
    metrics = [{"type": key, "value": round(report["micro"][key], 4)} for key in ("f1", "precision", "recall")]
    dataset = {"name": on_one_line(name), "type": re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII).strip("-.") or "data"}
    return {"task": {"type": "token-classification"}, "dataset": dataset, "metrics": metrics}


def _recipe(results: Mapping[str, Any]) -> dict[str, Any]:
    """Return the run's config without its defaults, and with a placeholder for each local file."""
    defaults = schema.flatten(schema.plain(Config()))
    settings = schema.flatten(schema.plain(load_stored_config(results["config"])))
    recipe: dict[str, Any] = {}
    for key, value in settings.items():
        section, _, name = key.partition(".")
        if value == defaults.get(key) or section in ("tracking", "chosen"):
            continue
        if key == "encoder.name":
            value = _public_name(value, is_on_the_hub=bool(results["encoder_revision"]))
        elif key == "teacher.ckpt":
            value = [_public_name(name, is_on_the_hub=not Path(name).exists()) for name in value]
        elif key == "continual.after":
            value = OWN_MODEL
        value = OWN_DATA if key == "teacher.terms" else _without_paths(value)
        if name:
            recipe.setdefault(section, {})[name] = value
        else:
            recipe[section] = value
    if results["config"].get("chosen"):  # all that was chosen is listed, and nothing else should be
        recipe.setdefault("train", {})["auto"] = False
    return recipe


def _public_name(model: str, is_on_the_hub: bool) -> str:
    return model if is_on_the_hub and HUB_MODEL.fullmatch(model) else OWN_MODEL


def _without_paths(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_without_paths, value))
    if not isinstance(value, dict):
        return value
    is_local = "path" in value and value["path"] not in (*WELL_KNOWN, *BUILT_IN) and not value["path"].startswith("hf:")
    return {key: _without_paths(item) for key, item in value.items()} | ({"path": OWN_DATA} if is_local else {})


def _as_text(text: str) -> str:
    return NOT_MARKDOWN.sub(lambda found: f"&#{ord(found[0])};" if found[0] != "_" else r"\_", on_one_line(text))
