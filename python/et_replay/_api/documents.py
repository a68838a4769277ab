"""Turns a JSON document into the dataclasses that mirror it."""

from dataclasses import fields, is_dataclass
from functools import cache
from keyword import iskeyword
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin

T = TypeVar("T")


@cache
def _types_of(kind: Any) -> dict[str, Any]:
    return {member.name: member.type for member in fields(kind)}


def _convert(kind: Any, value: Any) -> Any:
    if value is None:
        return None
    if isinstance(kind, UnionType):
        return _convert(get_args(kind)[0], value)
    if get_origin(kind) is list:
        (item,) = get_args(kind)
        return [_convert(item, each) for each in value]
    return from_json(kind, value) if isinstance(kind, type) and is_dataclass(kind) else value


def from_json(kind: type[T], document: dict[str, Any]) -> T:
    types = _types_of(kind)  # type: ignore[arg-type]
    members = {name + "_" * iskeyword(name): value for name, value in document.items()}
    return kind(**{name: _convert(types[name], value) for name, value in members.items()})
