"""Writes one of Inductor's graphs as data, for the sizes of one call."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from .. import _internals, _recorder
from .higher_order import Expander
from .noting import SaveSource

_FORMATS = (
    torch.contiguous_format,
    torch.preserve_format,
    torch.channels_last,
    torch.channels_last_3d,
)
# These operators compute nothing, and would fail on the values that a replay generates.
_CHECKS = ("aten::_assert", "aten::_functional_assert", "aten::sym_constrain_range")
_TRITON_LAUNCH = "et_replay::triton_launch(str launch, Tensor(a!)[] tensors) -> ()"


class Layout(NamedTuple):
    shape: torch.Size
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device


@dataclass
class GraphCall:
    """What a graph's work depends on, as the recorder saw it in one call."""

    compiled: Any
    arguments: list[Any]  # With a Layout in place of each tensor.
    choices: tuple[bool, ...] = ()  # The predicates of cond and while_loop, in order.
    # By position, the inputs that may be a BlockMask's numbers of blocks.
    block_counts: dict[int, torch.Tensor] = field(default_factory=dict)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


class _Writer(TorchFunctionMode):
    def __init__(self, choices: Sequence[bool], save_source: SaveSource | None) -> None:
        super().__init__()
        self._anonymizes = save_source is None
        self._save_source = save_source
        self.block_counts: dict[int, list[float]] = {}  # By the id of the fake input.
        self.expander = Expander(
            choices, lambda tensor: self.block_counts.get(id(tensor)), self._launch_kernel
        )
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

    def _launch_kernel(self, kernel: Any, given: dict[str, Any], grid: Any) -> None:
        from .triton_notes import describe_compiled_launch

        if self._save_source is None:
            raise ValueError("it has a Triton kernel")
        tensors: list[torch.Tensor] = []
        launch = describe_compiled_launch(kernel, given, grid, tensors, self._save_source)
        inputs = [json.dumps(launch), self._value(tensors)]
        self.nodes.append({"schema": _TRITON_LAUNCH, "inputs": inputs, "outputs": []})

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if _internals.is_higher_order(func):
            with self:
                if func.name().startswith("auto_functionalized"):
                    return _internals.call_in_place(func, args[0], kwargs)
                if expand := getattr(self.expander, func.name(), None):
                    return expand(*args, **kwargs)
            raise ValueError(f"it holds {func.name()}, which is no plain operator")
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


def save_graph(call: GraphCall, save_source: SaveSource | None) -> dict[str, Any]:
    """Without `save_source`, the graph is anonymized."""
    writer = _Writer(call.choices, save_source)
    means = {
        position: counts.cpu().double().mean((0, 1)).tolist()
        for position, counts in call.block_counts.items()
    }
    with _internals.fake_tensors(allows_real_inputs=True), torch.no_grad():
        forward = _internals.load_graph(call.compiled)
        fakes = [
            torch.empty_strided(each.shape, each.strides, dtype=each.dtype, device=each.device)
            if isinstance(each, Layout)
            else each
            for each in call.arguments
        ]
        writer.block_counts = {id(fakes[position]): mean for position, mean in means.items()}
        inputs = [writer.number_of(each) for each in fakes if isinstance(each, torch.Tensor)]
        with writer:
            results = forward(*fakes)
        outputs = [writer.number_of(each) for each in results if isinstance(each, torch.Tensor)]
    if writer.expander.choices:
        raise ValueError("it read a value that is no predicate of a branch")
    saved = {"inputs": inputs, "outputs": outputs, "tensors": writer.tensors, "nodes": writer.nodes}
    return saved | ({"flex_attention": True} if writer.expander.has_flex_attention else {})
