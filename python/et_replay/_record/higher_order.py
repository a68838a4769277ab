"""Turns the higher-order operators of a compiled graph into the plain operators that they run."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _internals

aten = torch.ops.aten
Tensor = torch.Tensor


def _zeros_like(tensor: Tensor) -> Tensor:
    return aten.zeros.default(tensor.shape, dtype=tensor.dtype, device=tensor.device)  # type: ignore[no-any-return]


def _resized(tensor: Tensor, rows: int, width: int) -> Tensor:
    """Cuts the last two dimensions to this size, or pads them with zeros."""
    if tensor.shape[2] > rows:
        tensor = aten.slice.Tensor(tensor, 2, 0, rows)
    if tensor.shape[3] > width:
        tensor = aten.slice.Tensor(tensor, 3, 0, width)
    padding = [0, width - tensor.shape[3], 0, rows - tensor.shape[2]]
    return aten.constant_pad_nd.default(tensor, padding) if any(padding) else tensor


class FlexAttention:
    """PyTorch's own attention in place of flex attention, on as many keys as the mask leaves.

    `blocks` has, for each block of queries, the mean number of blocks of keys that it attends to.
    If it is None or all 0, every query is taken to attend to every key. The score_mod is left out.
    """

    def __init__(
        self, factors: Sequence[Tensor], blocks: list[float] | None, block_size: int
    ) -> None:
        self._factors = query, key, value = factors
        keys = key.shape[2]
        blocks = blocks if blocks and any(blocks) else None
        self._is_causal = False
        if blocks and len(blocks) > 1 and query.shape[2] == keys:
            self._is_causal = blocks == list(range(1, len(blocks) + 1))
        if blocks and not self._is_causal:
            keys = max(min(round(sum(blocks) / len(blocks) * block_size), keys), 1)
        self._width = max(key.shape[3], value.shape[3])  # The kernel has one size for all heads.
        self._fitted = [_resized(query, query.shape[2], self._width)]
        for each in (_resized(key, keys, self._width), _resized(value, keys, self._width)):
            is_shared = each.shape[0] != query.shape[0]
            shape = [query.shape[0], *each.shape[1:]]
            self._fitted.append(aten.expand.default(each, shape) if is_shared else each)

    def forward(self) -> list[Tensor]:
        out, logsumexp = _internals.attention()(*self._fitted, 0.0, self._is_causal)
        return [_resized(out, out.shape[2], self._factors[2].shape[3]), logsumexp, logsumexp]

    def backward(self, out: Tensor, logsumexp: Tensor, gradient: Tensor | None) -> list[Tensor]:
        out = _resized(out, out.shape[2], self._width)
        gradient = out if gradient is None else _resized(gradient, out.shape[2], self._width)
        gradients = _internals.attention_backward()(
            gradient, *self._fitted, out, logsumexp, 0.0, self._is_causal
        )
        results = []
        for own, factor in zip(gradients, self._factors, strict=True):
            summed = (
                own if own.shape[0] == factor.shape[0] else aten.sum.dim_IntList(own, [0], True)
            )
            results.append(_resized(summed, *factor.shape[2:]))
        return results


class Expander:
    """Each method runs the operator of its name, on the fake tensors of a graph that is saved."""

    def __init__(
        self,
        choices: Sequence[bool],
        values_of: Callable[[Tensor], list[float] | None],
        launch_kernel: Callable[[Any, dict[str, Any], Any], None],
    ) -> None:
        """`choices` has the predicates that the job read. `values_of` looks up BlockCounts."""
        self.choices = list(choices)
        self.has_flex_attention = False
        self._values_of = values_of
        self._launch_kernel = launch_kernel

    def _choose(self, predicate: Any) -> bool:
        if not isinstance(predicate, Tensor):
            return bool(predicate)
        if not self.choices:
            raise ValueError("it branches on a value, and the recorder did not see which way")
        return self.choices.pop(0)

    def cond(self, predicate: Any, if_true: Any, if_false: Any, operands: Sequence[Any]) -> Any:
        return (if_true if self._choose(predicate) else if_false)(*operands)

    def while_loop(
        self, goes_on: Any, body: Any, carried: Sequence[Any], fixed: Sequence[Any]
    ) -> Any:
        while self._choose(goes_on(*carried, *fixed)):
            carried = body(*carried, *fixed)
        return carried

    def invoke_subgraph(self, subgraph: Any, _name: str, *operands: Any) -> Any:
        return subgraph(*operands)

    # The partitioner wraps random operators that it recomputes. A replay has its own generator.
    def run_and_save_rng_state(self, operator: Any, *arguments: Any, **named: Any) -> Any:
        result = operator(*arguments, **named)
        first = result[0] if isinstance(result, tuple | list) else result
        size = _internals.rng_state_bytes(first.device)
        return aten.zeros.default([size], dtype=torch.uint8, device=torch.device("cpu")), result

    def run_with_rng_state(
        self, _state: Tensor, operator: Any, *arguments: Any, **named: Any
    ) -> Any:
        return operator(*arguments, **named)

    def graphsafe_run_with_rng_state(self, operator: Any, *arguments: Any, **named: Any) -> Any:
        named.pop("rng_state", None)
        return operator(*arguments, **named)

    def _attention(self, factors: Sequence[Tensor], mask: Sequence[Any]) -> FlexAttention:
        self.has_flex_attention = True
        # BlockMask.as_tuple() has the numbers of partial and of full blocks at these positions.
        counts = [self._values_of(each) for each in (mask[2], mask[4]) if each is not None]
        known = [each for each in counts if each is not None]
        blocks = [sum(row) for row in zip(*known, strict=True)] if known == counts else None
        return FlexAttention(factors, blocks, block_size=mask[-2])

    def flex_attention(self, *arguments: Any) -> Any:
        return self._attention(arguments[:3], arguments[4]).forward()

    def flex_attention_backward(self, *arguments: Any) -> Any:
        gradients = self._attention(arguments[:3], arguments[9]).backward(*arguments[3:6])
        captured = arguments[12] if len(arguments) > 12 else ()
        return *gradients, [
            _zeros_like(each) if isinstance(each, Tensor) else None for each in captured
        ]

    def triton_kernel_wrapper_functional(self, **named: Any) -> Any:
        """It writes its arguments in place, as Inductor makes it do."""
        if named["tma_descriptor_metadata"]:
            raise ValueError("it has a Triton kernel that takes a tensor descriptor")
        kernel, given = _internals.triton_kernel_of(named)
        self._launch_kernel(kernel, given, named["grid"][0])
        return named["kwargs"]

    triton_kernel_wrapper_mutation = triton_kernel_wrapper_functional
