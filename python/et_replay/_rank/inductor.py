"""Compiles a saved graph with Inductor, for this rank's device."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import make_fx

from .._internals import compile_with_inductor, fake_tensors_for_inductor
from .._plain_values import dtype_named


def _fake(layout: dict[str, Any]) -> torch.Tensor:
    dtype = dtype_named(layout["dtype"])
    return torch.empty_strided(
        layout["shape"], layout["strides"], dtype=dtype, device=layout["device"]
    )


def _interpret(*inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
    return tuple(torch.ops.et_replay.trace_graph.default.decompose(list(inputs)))


def compile_graph(call: dict[str, Any]) -> Callable[[list[torch.Tensor]], list[torch.Tensor]]:
    """Traces the engine's run of the graph on fake tensors, so no text of the trace is run."""
    mode = fake_tensors_for_inductor()
    with mode, torch.no_grad():
        inputs = [_fake(layout) for layout in call["inputs"]]
        module = make_fx(_interpret)(*inputs)
    results: Any = module.graph.output_node().args[0]
    # If a recorded output has different strides, Inductor chose them, and may choose again.
    fixed_strides = [
        position
        for position, (node, layout) in enumerate(zip(results, call["outputs"], strict=True))
        if list(node.meta["val"].stride()) == layout["strides"]
    ]
    kind = call["text"].split()[0]
    with torch.no_grad():
        compiled = compile_with_inductor(module, inputs, mode, kind, fixed_strides)
    return lambda tensors: list(compiled(tensors))
