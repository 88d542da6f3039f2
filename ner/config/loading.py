"""Reads a config from YAML and `--set` overrides, and writes it back."""

import copy
import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from ner import schema
from ner.config.sections import COMMON_KEYS, Config
from ner.data.formats.memory import as_path, is_table
from ner.data.textfile import read_text
from ner.messages import UserError, suggest

ConfigSource = str | Path | Mapping[str, Any] | None  # a YAML file, a mapping of the same shape, or the defaults
PACKAGE = Path(__file__).parents[1]
# A wheel holds a copy of the clone's configs/.
RECIPES = PACKAGE / "recipes" if (PACKAGE / "recipes").is_dir() else PACKAGE.parent / "configs"
SOURCE_KEYS = ("train", "dev", "test", "unlabelled", "path")


class _Loader(yaml.SafeLoader):
    """Reads YAML as people mean it: `2e-5` is a number, `no` is Norwegian, and a key given twice is a mistake."""

    yaml_implicit_resolvers = {
        first: [pair for pair in pairs if not pair[0].endswith((":bool", ":timestamp"))]
        for first, pairs in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile("(?i)(true|false)$"), list("tTfF"))
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)


def parse_yaml(text: str, where: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise UserError(f"{where}{line}: not valid YAML: {getattr(error, 'problem', error)}") from error


def parse_overrides(pairs: list[str]) -> dict[str, Any]:
    """Turns `["train.lr=2e-5"]` into `{"train.lr": 2e-5}`."""
    overrides = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise UserError(f"expected KEY=VALUE, such as train.lr=2e-5, not {pair!r}")
        overrides[key.strip()] = parse_yaml(value, pair)
    return overrides


def load_config(
    base: ConfigSource, overrides: Mapping[str, Any] | None = None, check: Callable[[Config], Config] | None = None
) -> Config:
    """Reads a config, applies dotted overrides, and checks every key, type and range.

    `check` adds a task's own checks and defaults. Like the others, its errors get the line of the key that they name.
    """
    if not isinstance(base, str | Path | Mapping | None):
        raise UserError(
            f"the config should be the path of a YAML file, or a mapping such as {{'data': {{'train': 'train.txt'}}}}, "
            f"not a {type(base).__name__}"
        )
    overrides = overrides or {}
    base = find_config(base) if isinstance(base, str | Path) else base
    text = read_text(Path(base)).text if isinstance(base, str | Path) else ""
    values = (
        copy.deepcopy(_with_data_as_paths(dict(base)))
        if isinstance(base, Mapping)
        else parse_yaml(text, str(base)) or {}
    )
    if not isinstance(values, dict):
        raise UserError(f"{base} should hold keys and values, such as 'data: {{train: train.txt}}'")
    for key, value in overrides.items():
        _assign(values, key.split("."), copy.deepcopy(value))
    try:
        config = schema.build(Config, values)
        if config.train.auto:
            config = replace(config, given=frozenset(schema.flatten(values)), chosen=())
        if overrides.get("train.epochs") and config.train.steps:
            raise UserError("train.epochs does nothing while train.steps is set; set train.steps=null too")
        if config.train.schedule == "constant":
            refuse_keys(config, ["train.lr_floor"], "train.schedule: constant")
        return check(config) if check else config
    except UserError as error:
        raise UserError(f"{_place_of(str(error), base, text, overrides)}{error}") from None


def find_config(name: str | Path) -> Path:
    """Returns a config file, or else the shipped recipe of that name."""
    recipes = {path.stem: path for path in sorted(RECIPES.glob("*.yaml"))}
    wanted = Path(name).as_posix().removeprefix("configs/").removesuffix(".yaml")
    if Path(name).exists() and not (wanted in recipes and Path(name).is_dir()):
        return Path(name)
    if wanted not in recipes:
        raise UserError(f"{name}: no such file, and no recipe of that name; {suggest(wanted, recipes)}")
    return recipes[wanted]


def _with_data_as_paths(value: Any, key: str = "") -> Any:
    """Wraps each DataFrame, Dataset or list of records that stands where a source could."""
    if key == "data" and (wrapped := as_path(value)) is not value:
        return {"train": wrapped}
    # A stage is a mapping too, so among stages only a table is data.
    if is_table(value) or (key in SOURCE_KEYS and (as_path(value) is not value)):
        return as_path(value)
    if isinstance(value, Mapping):
        return {name: _with_data_as_paths(item, name) for name, item in value.items()}
    return [_with_data_as_paths(item, key) for item in value] if isinstance(value, list) else value


def load_stored_config(stored: Path | dict[str, Any]) -> Config:
    """Reads the config that a run recorded. Its ranges are not checked, since an earlier release had wider ones."""
    values = parse_yaml(read_text(stored).text, str(stored)) if isinstance(stored, Path) else stored
    try:
        return schema.build(Config, values, check_ranges=False)
    except UserError as error:
        raise UserError(f"{stored if isinstance(stored, Path) else 'the config in run.json'}: {error}") from None


def with_chosen(config: Config, settings: Mapping[str, Any]) -> Config:
    """Fills in those of these dotted keys that the config does not give, and lists them as chosen."""
    chosen = {key: value for key, value in settings.items() if key not in (config.given or ())}
    for key, value in chosen.items():
        section, _, name = key.partition(".")
        config = replace(config, **{section: replace(getattr(config, section), **{name: value})})
    return replace(config, chosen=tuple(chosen), given=None)


def changed_sections(config: Config) -> set[str]:
    """Names the sections of tasks and recipes in which a config changes something."""
    return {
        name for name, default in vars(Config()).items() if name not in COMMON_KEYS and getattr(config, name) != default
    }


def refuse_keys(config: Config, keys: Iterable[str], other_setting: str) -> None:
    """Refuses a config that changes any of these dotted keys, which `other_setting` would leave without effect."""
    values = schema.flatten(schema.plain(config))
    defaults = schema.flatten(schema.plain(Config()))
    for key in keys:
        if values.get(key, "a mapping") != defaults[key]:
            raise UserError(f"{key} does not work with {other_setting}; leave it out")


def require_dev(config: Config, what: str) -> None:
    if not config.data.dev_fraction and not config.data.dev:
        raise UserError(f"data.dev_fraction cannot be 0 without data.dev, since {what} needs a dev set")


def _assign(values: dict[str, Any], keys: list[str], value: Any) -> None:
    """Sets a nested key. A source may be a bare path or a list, and an option set from outside applies to each item."""
    key, *inner_keys = keys
    if not inner_keys:
        values[key] = value
        return
    inner = values.get(key) or {}
    items = inner if isinstance(inner, list) else [inner]
    items = [item if isinstance(item, dict) else {"path": item} for item in items]
    for item in items:
        _assign(item, inner_keys, value)
    values[key] = items if isinstance(inner, list) else items[0]


def _place_of(message: str, file: object, text: str, overrides: Mapping[str, Any]) -> str:
    """Returns the file and line of the key that a message starts with, unless that key came from an override."""
    named = re.match(r"(?:unknown key ')?([\w.-]+)", message)
    if not text or not named or any(named[1].startswith(key) or key.startswith(named[1]) for key in overrides):
        return ""
    position = 0
    for key in named[1].split("."):
        found = re.compile(rf"(?<![\w.]){re.escape(key)}\s*:").search(text, position)
        if not found:
            return f"{file}: "
        position = found.end()
    return f"{file}, line {len(text[:position].splitlines())}: "


def to_yaml(config: Config) -> str:
    return yaml.safe_dump(schema.plain(config), sort_keys=False, allow_unicode=True)


def describe_settings() -> str:
    """Lists each recipe with its first comment, and each key with its fixed default."""
    recipes = [f"  {path.stem:24}{read_text(path).text.splitlines()[0][2:]}" for path in sorted(RECIPES.glob("*.yaml"))]
    keys = [f"  {key}={json.dumps(value)}" for key, value in schema.flatten(schema.plain(Config())).items()]
    return "\n".join(["recipes, for --config NAME:", *recipes, "", "keys, for --set (see docs/config.md):", *keys])
