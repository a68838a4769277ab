"""Writes one of Inductor's graphs as data, for the sizes of one call."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from .. import _internals, _recorder

_FORMATS = (
    torch.contiguous_format,
    torch.preserve_format,
    torch.channels_last,
    torch.channels_last_3d,
)
# These operators compute nothing, and would fail on the values that a replay generates.
_CHECKS = ("aten::_assert", "aten::_functional_assert", "aten::sym_constrain_range")


class Layout(NamedTuple):
    shape: torch.Size
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


class _Writer(TorchFunctionMode):
    def __init__(self, anonymizes: bool) -> None:
        super().__init__()
        self._anonymizes = anonymizes
        self.tensors: list[dict[str, Any]] = []
        self.nodes: list[dict[str, Any]] = []
        self._numbers: dict[int, int] = {}
        self._storages: dict[int, int] = {}
        self._alive: list[torch.Tensor] = []

    def number_of(self, tensor: torch.Tensor, *, is_new: bool = False) -> int:
        if is_new or id(tensor) not in self._numbers:
            self._alive.append(tensor)
            self._numbers[id(tensor)] = len(self.tensors)
            storage = _internals.address_of(tensor.untyped_storage())
            self.tensors.append(
                {
                    "dtype": dtype_name(tensor.dtype),
                    "shape": list(tensor.shape),
                    "strides": tensor.stride(),
                    "offset": tensor.storage_offset(),
                    "storage": self._storages.setdefault(storage, len(self._storages)),
                    "device": str(tensor.device),
                }
            )
        return self._numbers[id(tensor)]

    def _value(self, value: Any, *, is_new: bool = False) -> Any:
        if isinstance(value, torch.Tensor):
            return {"tensor": self.number_of(value, is_new=is_new)}
        if isinstance(value, list | tuple):
            return [self._value(item, is_new=is_new) for item in value]
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, int | float | str):
            return value
        if isinstance(value, torch.dtype):
            return {"dtype": dtype_name(value)}
        if isinstance(value, torch.device):
            return {"device": str(value)}
        if value is torch.strided:
            return 0
        if isinstance(value, torch.memory_format):
            return _FORMATS.index(value)
        if isinstance(value, torch.distributed.ProcessGroup | torch.Generator):
            return None  # The trace records the collective, and a replay has its own generator.
        raise ValueError(f"it has a {type(value).__name__} as an argument")

    def _inputs(self, schema: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        inputs = []
        for position, argument in enumerate(schema.arguments):
            is_given = position < len(args)
            value = (
                args[position] if is_given else kwargs.get(argument.name, argument.default_value)
            )
            if argument.N and isinstance(value, int):
                value = [value] * argument.N
            inputs.append(self._shown(self._value(value), schema.name, argument.name))
        return inputs

    def _shown(self, value: Any, operator: str, argument: str) -> Any:
        if isinstance(value, list):
            return [self._shown(item, operator, argument) for item in value]
        is_text = self._anonymizes and isinstance(value, str)
        return "" if is_text and not _recorder.is_public_text(operator, argument, value) else value

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if _internals.is_higher_order(func):
            if not func.name().startswith("auto_functionalized"):
                raise ValueError(f"it holds {func.name()}, which is no plain operator")
            with self:
                return _internals.call_in_place(func, args[0], kwargs)
        if _internals.schema_of(func) is None:
            return self._call_method(func, args, kwargs)
        if func.name().startswith(_CHECKS):
            return None
        if func is torch.ops.aten.view.default:
            # Inductor does the same, because it may have changed the strides of the input.
            func = torch.ops.aten.reshape.default
        schema = _internals.schema_of(func)
        inputs = self._inputs(schema, args, kwargs)
        result = func(*args, **kwargs)
        count = len(schema.returns)
        results = self._value([result] if count == 1 else result or [], is_new=True)
        outputs = self._shown(results, "", "")
        if count == 0 or any(isinstance(output, dict | list) for output in outputs):
            self.nodes.append({"schema": str(schema), "inputs": inputs, "outputs": outputs})
        return result

    def _call_method(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Graphs call no Tensor methods, but auto_functionalized uses them to make views."""
        result = func(*args, **kwargs)
        if not isinstance(result, torch.Tensor) or id(result) in self._numbers:
            return result
        if not _internals.is_view(result):
            raise ValueError(f"it calls {func}, which is no operator")
        layout = (args[0], result.shape, result.stride(), result.storage_offset())
        return self.__torch_function__(torch.ops.aten.as_strided.default, (), layout)


def save_graph(compiled: Any, arguments: Sequence[Any], anonymizes: bool) -> dict[str, Any]:
    """`arguments` has a Layout in place of each tensor."""
    writer = _Writer(anonymizes)
    with _internals.fake_tensors(allows_real_inputs=True), torch.no_grad():
        forward = _internals.load_graph(compiled)
        fakes = [
            torch.empty_strided(each.shape, each.strides, dtype=each.dtype, device=each.device)
            if isinstance(each, Layout)
            else each
            for each in arguments
        ]
        inputs = [writer.number_of(each) for each in fakes if isinstance(each, torch.Tensor)]
        with writer:
            results = forward(*fakes)
        outputs = [writer.number_of(each) for each in results if isinstance(each, torch.Tensor)]
    return {"inputs": inputs, "outputs": outputs, "tensors": writer.tensors, "nodes": writer.nodes}
