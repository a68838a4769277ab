"""Converts a call's arguments to and from JSON. A tensor becomes its index in a separate list."""

import math
from collections.abc import Sequence
from typing import Any

import torch


def to_json(value: Any, tensors: list[torch.Tensor]) -> Any:
    """Appends each tensor to `tensors`. Raises TypeError for a value that is not plain data."""
    if isinstance(value, torch.Tensor):
        if type(value) not in (torch.Tensor, torch.nn.Parameter) or value.layout != torch.strided:
            raise TypeError(type(value))
        tensors.append(value)
        return {"tensor": len(tensors) - 1}
    if type(value) is float and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) is list:
        return [to_json(item, tensors) for item in value]
    if type(value) in (tuple, torch.Size):
        return {"tuple": [to_json(item, tensors) for item in value]}
    if isinstance(value, torch.dtype):
        return {"dtype": str(value).removeprefix("torch.")}
    raise TypeError(type(value))


def dtype_named(name: str) -> torch.dtype:
    if not isinstance(dtype := vars(torch).get(name), torch.dtype):
        raise TypeError(f"there is no dtype {name}")
    return dtype


def from_json(value: Any, tensors: Sequence[Any]) -> Any:
    if isinstance(value, list):
        return [from_json(item, tensors) for item in value]
    if not isinstance(value, dict):
        return value
    if "tensor" in value:
        return tensors[value["tensor"]]
    if "tuple" in value:
        return tuple(from_json(value["tuple"], tensors))
    return float(value["float"]) if "float" in value else dtype_named(value["dtype"])
