"""Launches a Triton kernel from source that came with the trace. It needs --trust-code."""

import ast
import functools
import importlib.util
import inspect
import json
import linecache
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import triton
import triton.language as tl
from triton.runtime.jit import JITFunction

from .._internals import names_in_inductors_kernels
from .._plain_values import dtype_named, from_json

# Inductor autotunes block sizes at run time, and the trace does not record its choice.
_ELEMENTS_IN_BLOCK = 1024
_LONGEST_REDUCTION_BLOCK = 2048


@functools.cache
def _use_interpreter() -> None:
    """Also patches JITFunction, as Triton's built-ins such as tl.sum were set up for compiling."""
    if importlib.util.find_spec("numpy") is None:
        raise ImportError("without a GPU it runs in Triton's interpreter; pip install numpy")
    from triton.runtime.interpreter import InterpretedFunction

    os.environ["TRITON_INTERPRET"] = "1"
    JITFunction.__call__ = lambda own, *arguments, **named: InterpretedFunction(own.fn)(
        *arguments, **named
    )


def _run(source: str, file: str, scope: dict[str, Any]) -> dict[str, Any]:
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    scope["__name__"] = "kernel"
    exec(compile(source, file, "exec"), scope)  # noqa: S102
    return scope


@functools.cache
def _load_own(file: str) -> dict[str, Any]:
    return _run(Path(file).read_text(encoding="utf-8-sig"), file, {})


@functools.cache
def _load_inductors(file: str) -> tuple[Any, dict[str, Any]]:
    """Returns the kernel in a file of Inductor's, and its constant num_warps and num_stages.

    Only functions are loaded. The rest of the file names the recorded GPU and PyTorch's internals.
    """
    functions = [
        node
        for node in ast.parse(Path(file).read_bytes()).body
        if isinstance(node, ast.FunctionDef)
    ]
    kernel = next(node for node in functions if len(node.decorator_list) > 1)
    tuner = kernel.decorator_list[0]
    options = {
        keyword.arg: keyword.value.value
        for keyword in getattr(tuner, "keywords", ())
        if keyword.arg in ("num_warps", "num_stages") and isinstance(keyword.value, ast.Constant)
    }
    for node in functions:
        node.decorator_list = [ast.parse("triton.jit", mode="eval").body]
    scope = {"triton": triton, "tl": tl, **names_in_inductors_kernels()}
    source = "\n\n".join(map(ast.unparse, functions)) + "\n"
    return _run(source, f"{file} (functions)", scope)[kernel.name], options


def _choose_blocks(names: list[str], given: dict[str, Any]) -> dict[str, int]:
    """Chooses XBLOCK, YBLOCK, RBLOCK, R0_BLOCK and so on from xnumel, rnumel and so on."""
    blocks, room = {}, _ELEMENTS_IN_BLOCK
    for name in sorted(names, key=lambda name: not name.startswith("R")):
        size = triton.next_power_of_2(given[name.removesuffix("BLOCK").lower() + "numel"])
        blocks[name] = min(size, _LONGEST_REDUCTION_BLOCK if name.startswith("R") else room)
        room = max(room // blocks[name], 1)
    return blocks


def _inductors_launch(note: dict[str, Any]) -> tuple[Any, dict[str, Any], list[int]]:
    kernel, options = _load_inductors(note["file"])
    parameters = inspect.signature(kernel.fn).parameters
    fixed = [name for name, each in parameters.items() if "constexpr" in str(each.annotation)]
    names = [name for name in parameters if name not in fixed]
    given = dict(zip(names, note["arguments"][: len(names)], strict=True))
    sizes = [name for name in "xyz" if f"{name}numel" in given]
    if not sizes:
        # A template kernel has its grid after its arguments, or in older versions as a string.
        text = note.get("grid", "")
        grid = note["arguments"][len(names) :][-3:] or [int(n) for n in re.findall(r"\b\d+", text)]
        if fixed or not 1 <= len(grid) <= 3 or re.search(r"[a-z_]\w*\([^(]", text):
            raise ValueError("the trace does not hold its grid and block sizes")
        return kernel, given | options, grid
    # Persistent reductions and kernels with no x dimension set block sizes in their own source.
    source = inspect.getsource(kernel.fn)
    own = {
        name: int(size) for name, size in re.findall(r"(\w+BLOCK): tl.constexpr = (\d+)", source)
    }
    whole = {name.removesuffix("BLOCK").lower() + "numel": size for name, size in own.items()}
    blocks = _choose_blocks([*fixed, *own], given | whole) | own
    grid = [triton.cdiv(given[f"{name}numel"], blocks[f"{name.upper()}BLOCK"]) for name in sizes]
    return kernel, given | {name: blocks[name] for name in fixed} | options, grid


def _decode(value: Any, tensors: list[Any]) -> Any:
    if isinstance(value, dict) and "triton_dtype" in value:
        return tl.dtype(value["triton_dtype"])
    return from_json(value, tensors)


def prepare_kernel(call: dict[str, Any]) -> Callable[[list[torch.Tensor]], list[torch.Tensor]]:
    note = json.loads(call["text"])
    if call["device"] == "cpu":
        _use_interpreter()
    if note.get("inductor"):
        kernel, named, grid = _inductors_launch(note)
    else:
        kernel, named, grid = _load_own(note["file"])[note["name"]], note["named"], note["grid"]

    def run(tensors: list[Any], *, warmup: bool) -> None:
        arguments = {name: _decode(value, tensors) for name, value in named.items()}
        kernel.run(grid=tuple(grid), warmup=warmup, **arguments)

    def launch(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        run(tensors, warmup=False)
        return []

    # Compile here, so that no timed pass includes the compilation.
    if not isinstance(kernel, JITFunction):
        kernel.rewrite()
    run([triton.MockTensor(dtype_named(each["dtype"])) for each in call["inputs"]], warmup=True)
    return launch
