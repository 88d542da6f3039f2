"""YAML values to frozen dataclasses, checked against their annotations."""

import dataclasses
import math
import os
import types
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from ner.messages import UserError, suggest

T = TypeVar("T")
KINDS = {int: "a whole number", float: "a number", str: "text", bool: "true or false", type(None): "null"}


def build(cls: type[T], values: Any, path: str = "") -> T:
    """Make `cls` from a mapping. Where its first field has no default, text, a list or a source stands for that."""
    fields = dataclasses.fields(cls)  # type: ignore[arg-type]
    required = fields[0].name if fields[0].default is dataclasses.MISSING else None
    if isinstance(values, cls):
        return values
    is_source = isinstance(values, dict) and "path" in values
    if required and (
        isinstance(values, str | os.PathLike) or required != "path" and (is_source or type(values) is list)
    ):
        values = {required: values}
    if values is None and not required:
        values = {}
    if not isinstance(values, dict):
        raise UserError(f"{path or 'the config'} should hold keys and values, not {values!r}")
    hints = get_type_hints(cls)
    prefix = f"{path}." if path else ""
    for key in values:
        if key not in hints:
            raise UserError(f"unknown key {prefix + str(key)!r}; {_hint(str(key), hints, prefix)}")
    if required and required not in values:
        raise UserError(f"{path} needs the key {required!r}")
    return cls(**{key: _convert(hints[key], value, prefix + key) for key, value in values.items()})


def _hint(key: str, hints: dict[str, Any], prefix: str) -> str:
    for section, kind in hints.items():
        if dataclasses.is_dataclass(kind) and key in get_type_hints(kind):
            return f"did you mean '{prefix}{section}.{key}'?"
    return suggest(key, hints)


def _convert(kind: Any, value: Any, path: str) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        return None if value is None else _convert(arguments[0], value, path)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return build(kind, value, path)
    if origin is tuple:
        items = value if isinstance(value, list | tuple) else [] if value is None else [value]
        return tuple(_convert(arguments[0], item, path) for item in items)
    if origin is dict:
        if not isinstance(value, dict):
            raise UserError(f"{path} should hold keys and values, not {value!r}")
        return {str(key): _convert(arguments[1], item, f"{path}.{key}") for key, item in value.items()}
    if origin is Literal:
        if value not in arguments:
            raise UserError(f"{path} cannot be {value!r}; {suggest(str(value), arguments)}")
        return value
    if kind is str and (type(value) is int or isinstance(value, os.PathLike)):
        return str(value)
    if kind is float and type(value) in (int, float) and math.isfinite(value):
        return float(value)
    if kind is int and type(value) is float and value.is_integer():
        return int(value)
    if kind is float or type(value) is not kind:
        raise UserError(f"{path} should be {KINDS[kind]}, not {value!r}")
    return value


def plain(value: Any) -> Any:
    """The inverse of `build`. Items of a list keep only the fields that differ from their defaults."""
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, tuple):
        return [_changed_fields(item) if dataclasses.is_dataclass(item) else item for item in value]
    return value


def _changed_fields(item: Any) -> dict[str, Any]:
    fields = (field for field in dataclasses.fields(item) if getattr(item, field.name) != field.default)
    return {field.name: plain(getattr(item, field.name)) for field in fields}


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys as dotted ones."""
    flat = {}
    for key, value in values.items():
        flat.update(flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value})
    return flat
