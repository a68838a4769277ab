"""Inductor for a dry run. Its graphs are made and noted as ever, but run as their operators."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._dynamo.repro.after_aot import NNModuleToString  # type: ignore[attr-defined]
from torch._inductor.output_code import OutputCode

from ._job_code import uncompiled


class UnfusedGraph(OutputCode):
    """With what the recorder reads of a CompiledFxGraph."""

    def __init__(self, graph: torch.fx.GraphModule, _inputs: object, **options: Any) -> None:
        super().__init__()
        self._boxed_call = True
        self._graph = graph
        self.fx_kwargs = options
        self.runnable_graph_str = f"{NNModuleToString.convert(graph)}\ndef load_args("

    @uncompiled
    def __call__(self, inputs: Sequence[Any]) -> Any:
        with torch.no_grad():
            return torch.fx.Interpreter(self._graph).boxed_run(inputs)  # type: ignore[arg-type]


def replace_code_generation() -> None:
    """Generated kernels would compute on every element, and on a GPU need a driver."""
    from torch._functorch import config as autograd
    from torch._inductor import compile_fx, config

    compile_fx._compile_fx_inner = UnfusedGraph  # type: ignore[assignment]
    config.fx_graph_cache = autograd.enable_autograd_cache = False
    config.shape_padding = False  # It would time kernels.
    config.compile_threads = 1
