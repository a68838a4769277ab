"""Compiles a saved graph with Inductor, for this rank's device."""

from collections.abc import Callable
from typing import Any

import torch
import torch._inductor.inductor_prims
from torch._guards import TracingContext, tracing
from torch._inductor.compile_fx import compile_fx_inner
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from ._plain_values import dtype_named


def _fake(layout: dict[str, Any]) -> torch.Tensor:
    dtype = dtype_named(layout["dtype"])
    return torch.empty_strided(
        layout["shape"], layout["strides"], dtype=dtype, device=layout["device"]
    )


def _interpret(*inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
    return tuple(torch.ops.et_replay.trace_graph.default.decompose(list(inputs)))


def compile_graph(call: dict[str, Any]) -> Callable[[list[torch.Tensor]], list[torch.Tensor]]:
    """The engine runs the graph's operators on fake tensors, so no text of the trace's is here."""
    mode = FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv(), static_shapes=True)
    with mode, torch.no_grad():
        inputs = [_fake(layout) for layout in call["inputs"]]
        module = make_fx(_interpret)(*inputs)
    output = module.graph.output_node()
    results: Any = output.args[0]
    # Where the job's result had other strides, Inductor chose them, and is free to again.
    output.meta["user_visible_output_idxs"] = [
        position
        for position, (node, layout) in enumerate(zip(results, call["outputs"], strict=True))
        if list(node.meta["val"].stride()) == layout["strides"]
    ]
    kind = call["text"].split()[0]
    with tracing(TracingContext(mode)), torch.no_grad():
        compiled: Any = compile_fx_inner(
            module, inputs, is_backward=kind == "backward", is_inference=kind == "inference"
        )
    return lambda tensors: list(compiled(tensors))
