"""Notes each launch of a hand-written Triton kernel, and saves its source beside the trace."""

import functools
import hashlib
import inspect
import sys
import textwrap
from contextlib import ExitStack
from types import ModuleType
from typing import Any

import torch
import triton.language as tl
from triton.runtime.jit import JITFunction

from .._internals import exit_label, is_fake
from .._plain_values import to_json
from .noting import SaveSource, add_record, begin_label, is_noting, own_time, tensors_in
from .watching import After, Feature


def _kernel_classes() -> tuple[type, ...]:
    """Triton's interpreter imports NumPy, so it is included only if the job has loaded it."""
    interpreter = sys.modules.get("triton.runtime.interpreter")
    return (JITFunction, interpreter.InterpretedFunction) if interpreter else (JITFunction,)


def _add_definition(name: str, value: Any, lines: dict[str, str]) -> None:
    """Adds the definition of a kernel's global name to `lines`, after those that it depends on."""
    if name in lines:
        return
    lines[name] = ""
    inner = getattr(value, "fn", value)
    if isinstance(value, ModuleType):
        text = f"import {value.__name__} as {name}"
    elif isinstance(value, tl.constexpr):
        text = f"{name} = triton.language.constexpr({_literal(value.value)})"
    elif isinstance(value, _kernel_classes()) and not inner.__module__.startswith("triton."):
        for used in inner.__code__.co_names:
            if used in inner.__globals__:
                _add_definition(used, inner.__globals__[used], lines)
        source = textwrap.dedent(inspect.getsource(inner))
        source = source[source.index(f"def {inner.__name__}") :]
        text = f"@triton.jit\n{source}{name} = {inner.__name__}"
    elif callable(inner):
        text = f"from {inner.__module__} import {inner.__name__} as {name}"
    else:
        text = f"{name} = {_literal(value)}"
    del lines[name]
    lines[name] = text


def _literal(value: Any) -> str:
    if isinstance(value, tl.dtype):
        return f"triton.language.dtype({value.name!r})"
    return f"float('{value}')" if isinstance(value, float) else repr(value)


def _argument(value: Any, tensors: list[torch.Tensor]) -> Any:
    value = value.value if isinstance(value, tl.constexpr) else value
    if is_fake(value):  # As all tensors are while a graph is saved.
        tensors.append(value)
        return {"tensor": len(tensors) - 1}
    return {"triton_dtype": value.name} if isinstance(value, tl.dtype) else to_json(value, tensors)


@functools.lru_cache(maxsize=1024)
def _source_of(kernel: Any) -> tuple[str, str]:
    lines = {"triton": "import triton", "tl": "import triton.language as tl"}
    _add_definition(kernel.fn.__name__, kernel, lines)
    source = "\n\n".join(lines.values()) + "\n"
    return hashlib.sha256(source.encode()).hexdigest()[:32] + ".py", source


def _describe_launch(
    kernel: Any, given: dict[str, Any], grid: Any, tensors: list[torch.Tensor], save: SaveSource
) -> dict[str, Any]:
    """Appends the kernel's tensors to `tensors`."""
    defaults = inspect.signature(kernel.fn).parameters
    known = {name: each.default for name, each in defaults.items()} | given
    file, source = _source_of(kernel)
    save(file, source)
    return {
        "file": file,
        "name": kernel.fn.__name__,
        "grid": [int(size) for size in (grid(known) if callable(grid) else grid)],
        "named": {name: _argument(value, tensors) for name, value in given.items()},
    }


def describe_compiled_launch(
    kernel: Any, given: dict[str, Any], grid: Any, tensors: list[torch.Tensor], save: SaveSource
) -> dict[str, Any]:
    """For a kernel in a compiled graph. Inductor tunes it unseen, so it gets its first config."""
    if configs := getattr(kernel, "configs", None):
        kernel, given = kernel.fn, configs[0].all_kwargs() | given
    names = {name for name, each in given.items() if isinstance(each, torch.Tensor)}
    if not names <= {*kernel.arg_names}:
        raise ValueError("its Triton kernel is not the one that this process traced")
    return _describe_launch(kernel, given, grid, tensors, save)


class _Launches:
    def __init__(self, save: SaveSource | None) -> None:
        self._save = save

    def _describe(
        self, kernel: Any, given: dict[str, Any], grid: Any, tensors: list[torch.Tensor]
    ) -> dict[str, Any] | None:
        """None for a launch that cannot be repeated. A replay then uses a stand-in for it."""
        try:
            return self._save and _describe_launch(kernel, given, grid, tensors, self._save)
        except Exception:  # noqa: BLE001
            return None

    def note(
        self, kernel: Any, /, *arguments: Any, grid: Any, warmup: bool, **named: Any
    ) -> After | None:
        if warmup or not is_noting():
            return None
        with own_time():
            given = dict(zip(kernel.arg_names, arguments, strict=False)) | named
            tensors: list[torch.Tensor] = []
            launch = self._describe(kernel, given, grid, tensors)
        label, op = begin_label(
            f"triton_kernel {kernel.fn.__name__}", tensors if launch else tensors_in(given.values())
        )
        if launch:
            add_record({"triton": op, **launch})
        return lambda _: exit_label(label)


def note_triton_kernels(feature: Feature, undo: ExitStack, save: SaveSource | None) -> None:
    """If `save` is None, launches get a label in the trace but cannot be replayed."""
    launches = _Launches(save)
    for kind in _kernel_classes():
        feature.watch((kind, "run"), launches.note, undo, is_leaf=True)
