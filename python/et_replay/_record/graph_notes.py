"""Notes the calls of Inductor's graphs, and saves the graphs when the recording ends."""

import gc
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from typing import Any

import torch

from .. import _internals, _recorder
from .._torch_fit import find_fit
from .noting import add_record, begin_label, is_noting, label_results, own_time, tensors_in
from .saved_graph import Layout, save_graph
from .watching import RAISED, After, Feature, tell

# These backends run only Inductor graphs or plain operators, so the recorder sees all their work.
_KNOWN_BACKENDS = {"inductor", "eager", "aot_eager", "aot_eager_decomp_partition"}


def _leave_out(starts: bool) -> None:
    _recorder.leave_out(starts)
    _internals.show_operators(not starts)


class GraphNotes:
    """After a fault it writes all_graphs as false, so a replay uses stand-ins for compiled code."""

    def __init__(self, undo: ExitStack, end_notes: Callable[[str], None], anonymizes: bool) -> None:
        self._anonymizes = anonymizes
        self._numbers: dict[tuple[Any, ...], int] = {}
        self._graphs: list[tuple[Any, list[Any]]] = []
        self._was_noting = False
        self._feature = feature = Feature("compiled graphs")
        with feature.guard():
            feature.watch(_internals.graph_call(), self._note_call, undo, is_leaf=True)
            if dry_run := sys.modules.get("et_replay._dry_run.inductor"):
                unfused = (dry_run.UnfusedGraph, "__call__")
                feature.watch(unfused, self._note_call, undo, is_leaf=True)
            begin, end = _internals.compiling_edges()
            feature.watch(begin, self._pause, undo, is_leaf=True)
            feature.watch(end, lambda *_: self._resume, undo, is_leaf=True)
            self._watch_standalone_graphs(undo, end_notes)

    def _watch_standalone_graphs(self, undo: ExitStack, end_notes: Callable[[str], None]) -> None:
        """Ends the notes if one runs: its kernels leave no node, and it has no graph to save."""
        why = "cannot note the kernels of a script that Inductor wrote ahead of time"
        end_once = cache(lambda: end_notes(why))
        for scope, name in _internals.find_standalone_graphs(gc.get_objects()):
            undo.callback(scope.__setitem__, name, scope[name])
            scope[name] = self._feature.around(
                scope[name], lambda *_, **__: end_once(), is_leaf=True
            )

    def _pause(self, *_: object) -> None:
        self._was_noting = is_noting()
        if self._was_noting:
            _leave_out(True)

    def _resume(self, *_: object) -> None:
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

    def _note_call(self, graph: Any, inputs: list[Any]) -> After | None:
        if not is_noting():
            return None
        with own_time():
            number = self._number_of(graph, inputs)
        label, op = begin_label("## et_replay graph ##", tensors_in(inputs))
        add_record({"region": op, "graph": number})

        def after(outputs: Any) -> None:
            if outputs is not RAISED:
                label_results(tensors_in(outputs))
            _internals.exit_label(label)

        return after

    def _has_seen_all(self) -> bool:
        backends = _internals.backend_names()
        if "inductor" in backends and not self._graphs and not find_fit().is_tested:
            return False  # A new release may run its graphs in a way that we do not watch.
        return backends <= _KNOWN_BACKENDS and not self._feature.has_failed

    def save(self) -> None:
        faults = []
        with self._feature.guard(), ExitStack() as undo, _internals.no_modes():
            undo.callback(_leave_out, False)
            _leave_out(True)
            for number, (graph, arguments) in enumerate(self._graphs):
                try:
                    saved = save_graph(graph, arguments, self._anonymizes)
                    add_record({"graph": number, "pass": _internals.pass_of(graph), **saved})
                except Exception as error:  # noqa: BLE001
                    faults.append(str(error).partition("\n")[0][:200])
                    why = "the reason is anonymized" if self._anonymizes else faults[-1]
                    add_record({"graph": number, "unsaved": why})
            add_record({"all_graphs": self._has_seen_all()})
        if faults:
            tell(f"cannot save {len(faults)} of {len(self._graphs)} compiled graphs: {faults[0]}")
