"""Notes the calls of Inductor's graphs, and saves the graphs when the recording ends."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch._dynamo import eval_frame
from torch._dynamo.callback import callback_handler
from torch._inductor.output_code import CompiledFxGraph
from torch.utils._python_dispatch import _disable_current_modes

from . import _recorder
from ._job_code import uncompiled
from ._noting import RESULTS_LABEL, add_record, begin_label, end_label, is_noting, tensors_in, wrap
from ._saved_graph import Layout, save_graph

# What these compile runs as Inductor's graphs, or as operators.
_KNOWN_BACKENDS = ("inductor", "eager", "aot_eager", "aot_eager_decomp_partition")


@uncompiled
def _leave_out(starts: bool) -> None:
    _recorder.leave_out(starts)
    torch._C._autograd._enable_record_function(not starts)


@contextmanager
def _unseen() -> Iterator[None]:
    _leave_out(True)
    try:
        with (
            torch._C.DisableTorchFunctionSubclass(),
            torch._C._DisableAutocast(),
            _disable_current_modes(),
        ):
            yield
    finally:
        _leave_out(False)


def _has_only_known_backends() -> bool:
    backends = filter(callable, eval_frame.cached_backends.values())  # Disabling adds a None.
    return all(getattr(each, "compiler_name", None) in _KNOWN_BACKENDS for each in backends)


def _pass_of(graph: Any) -> str:
    if graph.fx_kwargs.get("is_backward"):
        return "backward"
    return "inference" if graph.fx_kwargs.get("is_inference") else "forward"


class GraphNotes:
    def __init__(self, undo: ExitStack) -> None:
        self._numbers: dict[tuple[Any, ...], int] = {}
        self._graphs: list[tuple[Any, list[Any]]] = []
        self._was_noting = False
        wrap(undo, CompiledFxGraph, "__call__", self._noting_call)
        if dry_run := sys.modules.get(f"{__package__}._dry_compile"):
            wrap(undo, dry_run.UnfusedGraph, "__call__", self._noting_call)
        callback_handler.register_start_callback(self._begin_compiling)
        callback_handler.register_end_callback(self._end_compiling)
        undo.callback(self._stop_watching)

    def _stop_watching(self) -> None:
        for callbacks, ours in (
            (callback_handler.start_callbacks, self._begin_compiling),
            (callback_handler.end_callbacks, self._end_compiling),
        ):
            callbacks[:] = [each for each in callbacks if each != ours]

    @uncompiled
    def _begin_compiling(self, _: object) -> None:
        self._was_noting = is_noting()
        if self._was_noting:
            _leave_out(True)

    @uncompiled
    def _end_compiling(self, _: object) -> None:
        if self._was_noting:
            _leave_out(False)

    def _number_of(self, graph: Any, inputs: list[Any]) -> int:
        arguments = [
            Layout(each.shape, each.stride(), each.dtype, each.device)
            if isinstance(each, torch.Tensor)
            else each
            for each in inputs
        ]
        key = (id(graph), *(each if isinstance(each, Layout | int) else None for each in arguments))
        if key not in self._numbers:
            self._numbers[key] = len(self._graphs)
            self._graphs.append((graph, arguments))
        return self._numbers[key]

    def _noting_call(self, original: Any) -> Any:
        def call(graph: Any, inputs: list[Any]) -> Any:
            if not is_noting():
                return original(graph, inputs)
            _recorder.leave_out(True)
            number = self._number_of(graph, inputs)
            _recorder.leave_out(False)
            label, op = begin_label("## et_replay graph ##", tensors_in(inputs))
            try:
                add_record({"region": op, "graph": number})
                outputs = original(graph, inputs)
                end_label(begin_label(RESULTS_LABEL, tensors_in(outputs))[0])
                return outputs
            finally:
                end_label(label)

        return call

    def save(self) -> None:
        with _unseen():
            for number, (graph, arguments) in enumerate(self._graphs):
                try:
                    saved = save_graph(graph.runnable_graph_str, arguments)
                    add_record({"graph": number, "pass": _pass_of(graph), **saved})
                except Exception as error:  # noqa: BLE001
                    add_record({"graph": number, "unsaved": str(error).partition("\n")[0][:200]})
            add_record({"all_graphs": _has_only_known_backends()})
