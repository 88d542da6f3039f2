"""Builds frozen dataclasses from YAML values, and checks them against their annotations."""

import dataclasses
import math
import os
import types
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from ner.messages import UserError, suggest

T = TypeVar("T")
TYPE_NAMES = {int: "a whole number", float: "a number", str: "text", bool: "true or false", type(None): "null"}
LARGEST = 10**15  # no setting needs more, and products of larger ones overflow


@dataclasses.dataclass(frozen=True)
class Range:
    """The values that a number may take, as in `Annotated[float, Range(0, 1)]`."""

    low: int
    high: int = LARGEST
    low_included: bool = True
    high_included: bool = True

    def check(self, value: float, path: str) -> None:
        if value < self.low or (value == self.low and not self.low_included):
            raise UserError(f"{path} should be {'at least' if self.low_included else 'above'} {self.low}, not {value}")
        if value > self.high or (value == self.high and not self.high_included):
            raise UserError(
                f"{path} should be {'at most' if self.high_included else 'below'} {self.high:,}, not {value}"
            )


def build(cls: type[T], values: Any, path: str = "", check_ranges: bool = True) -> T:
    """Makes `cls` from a mapping. `path` is the mapping's dotted key, for messages."""
    if isinstance(values, cls):
        return values
    fields = dataclasses.fields(cls)  # type: ignore[arg-type]
    required = next((field.name for field in fields if field.default is field.default_factory), None)  # both MISSING
    if required and _is_shorthand(values, required):
        values = {required: values}
    if values is None and not required:
        values = {}
    if not isinstance(values, dict):
        raise UserError(f"{path or 'the config'} should hold keys and values, not {values!r}")

    hints = get_type_hints(cls, include_extras=True)
    annotations = {field.name: hints[field.name] for field in fields if field.compare}
    prefix = f"{path}." if path else ""
    for key in values:
        if key not in annotations:
            raise UserError(f"unknown key {prefix + str(key)!r}; {_hint(str(key), annotations, prefix)}")
    if required and required not in values:
        raise UserError(f"{path} needs the key {required!r}")
    return cls(**{key: convert(annotations[key], value, prefix + key, check_ranges) for key, value in values.items()})


def _is_shorthand(values: Any, required: str) -> bool:
    """Tells whether a value stands for the one required key: a path for a source, or sources for a stage."""
    if isinstance(values, str | os.PathLike):
        return True
    are_sources = isinstance(values, list) or (isinstance(values, dict) and "path" in values)
    return are_sources and required != "path"


def _hint(key: str, annotations: dict[str, Any], prefix: str) -> str:
    for section, annotation in annotations.items():
        if dataclasses.is_dataclass(annotation) and key in get_type_hints(annotation):
            return f"did you mean '{prefix}{section}.{key}'?"
    return suggest(key, annotations) if annotations else "no key belongs here"


def convert(annotation: Any, value: Any, path: str, check_ranges: bool = True) -> Any:
    """Returns the value as the annotated type, or raises an error that names it by its `path`."""
    if getattr(value, "shape", None) == ():  # a scalar of NumPy or torch
        value = value.item()
    if annotation is Any:
        return value
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Annotated:
        number = convert(arguments[0], value, path)
        if number is not None and check_ranges:
            arguments[1].check(number, path)
        return number
    if origin in (Union, types.UnionType):
        return None if value is None else convert(arguments[0], value, path, check_ranges)
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        return build(annotation, value, path, check_ranges)
    if origin in (tuple, list):
        if not isinstance(value, list | tuple):
            value = [] if value is None else [value]
        return origin(convert(arguments[0], item, path, check_ranges) for item in value)
    if origin is dict:
        if not isinstance(value, dict):
            raise UserError(f"{path} should hold keys and values, not {value!r}")
        return {str(key): convert(arguments[1], item, f"{path}.{key}", check_ranges) for key, item in value.items()}
    if origin is Literal:
        if not isinstance(value, str) or value not in arguments:
            raise UserError(f"{path} cannot be {value!r}; {suggest(str(value), arguments)}")
        return value
    return _convert_scalar(annotation, value, path)


def _convert_scalar(annotation: type, value: Any, path: str) -> Any:
    if annotation is str and (type(value) is int or isinstance(value, os.PathLike)):
        return str(value)
    if annotation is str and isinstance(value, str):  # of any subclass
        return value
    if annotation is int and type(value) is float and value.is_integer():
        return int(value)
    if annotation is float and type(value) is int and abs(value) <= LARGEST:
        return float(value)
    if type(value) is not annotation or (isinstance(value, float) and not math.isfinite(value)):
        raise UserError(f"{path} should be {TYPE_NAMES[annotation]}, not {value!r}")
    return value


def plain(value: Any) -> Any:
    """Undoes `build`. The items of a list keep only the fields that differ from their defaults."""
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value) if field.compare}
    if isinstance(value, tuple):
        return [changed_fields(item) if dataclasses.is_dataclass(item) else item for item in value]
    return str(value) if isinstance(value, str) else value


def changed_fields(item: Any) -> dict[str, Any]:
    """Returns the fields of a dataclass that differ from their defaults."""
    fields = (field for field in dataclasses.fields(item) if getattr(item, field.name) != field.default)
    return {field.name: plain(getattr(item, field.name)) for field in fields}


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turns nested keys into dotted ones."""
    flat = {}
    for key, value in values.items():
        flat.update(flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value})
    return flat
