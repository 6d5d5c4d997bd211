"""Checking frozen dataclasses whose fields come from a user's TOML table or from a saved model."""

import dataclasses
import functools
import math
import numbers
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypeVar

import numpy as np

from senone.errors import UsageError
from senone.files import PathLike, read_text

Settings = TypeVar("Settings")

_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a finite number", str: "text"}


def from_table(cls: type[Settings], table: object, what: str) -> Settings:
    """Build the dataclass `cls`, refusing unknown and missing keys. `what` starts each message."""
    fields = {field.name: field for field in dataclasses.fields(cls) if field.init}  # type: ignore[arg-type]
    values = check_keys(table, fields, what)
    for name, field in fields.items():
        if name not in values and field.default is field.default_factory is dataclasses.MISSING:
            raise UsageError(f"{what}: the option `{name}` is missing. Give it a value.")
    return cls(**values)


def from_toml(path: PathLike, build: Callable[[dict[str, Any]], Settings]) -> Settings:
    """What `build` makes of a TOML file's table. Its complaints get the file's name."""
    import tomllib

    try:
        return build(tomllib.loads(read_text(path)))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}: not valid TOML ({error}). Correct that place.") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def check_keys(table: object, known: Iterable[str], what: str) -> Mapping[str, Any]:
    """`table`, once it is known to be a mapping with no keys but the `known` ones."""
    if not isinstance(table, Mapping):
        raise UsageError(f"{what}: expected a table of options, not {table!r}.")
    for key in table:
        if key not in known:
            raise UsageError(f"{what}: unknown option `{key}`. {suggestion(key, known)}")
    return table


def suggestion(wrong: object, known: Iterable[str]) -> str:
    """A sentence that names the likeliest intended word, or else all of them."""
    import difflib

    choices = list(known)
    if close := difflib.get_close_matches(str(wrong), choices, n=1):
        return f"Did you mean `{close[0]}`?"
    return f"Choose from: {', '.join(choices)}." if choices else "Remove it."


def check_types(settings: object, what: str) -> None:
    """Check scalar fields against their annotations, and store them as plain Python values.

    `25` becomes `25.0` in a float field, so that equal settings have equal fingerprints.
    """
    for name, annotation in _annotations(type(settings)).items():  # type: ignore[arg-type]
        value = getattr(settings, name)
        if isinstance(annotation, types.UnionType) and type(None) in annotation.__args__:
            if value is None:
                continue
            annotation = annotation.__args__[0]
        if typing.get_origin(annotation) is Literal:
            choices = typing.get_args(annotation)
            valid = isinstance(value, str) and value in choices
            require(settings, what, name, valid, " or ".join(map(repr, choices)))
        elif annotation in _TYPE_NAMES:
            require(settings, what, name, _is_a(annotation, value), _TYPE_NAMES[annotation])
            object.__setattr__(settings, name, annotation(value))


def require(settings: object, what: str, name: str, valid: bool, expected: str) -> None:
    """Unless `valid`, say that the field `name` must be `expected`."""
    if not valid:
        raise UsageError(f"{what}: `{name}` must be {expected}, not {getattr(settings, name)!r}.")


def require_ranges(settings: object, what: str, **ranges: tuple[float, float]) -> None:
    """Check that each named field is None, or within its (lowest, highest) values."""
    for name, (lowest, highest) in ranges.items():
        value = getattr(settings, name)
        valid = value is None or lowest <= value <= highest
        require(settings, what, name, valid, f"from {lowest:g} to {highest:g}")


@functools.cache
def _annotations(cls: type) -> dict[str, Any]:
    hints = typing.get_type_hints(cls)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls) if field.init}


def _is_a(kind: type, value: object) -> bool:
    if isinstance(value, bool | np.bool_):
        return kind is bool
    if kind is float:
        return isinstance(value, numbers.Real) and math.isfinite(value)
    return isinstance(value, numbers.Integral if kind is int else kind)
