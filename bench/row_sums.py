"""A hand-written Triton kernel, with a function and a constant that its recording must bring along."""

import triton
import triton.language as tl

SHIFT = tl.constexpr(0.5)


@triton.jit  # type: ignore[untyped-decorator]
def shifted(x: tl.tensor) -> tl.tensor:
    return x + SHIFT


@triton.jit  # type: ignore[untyped-decorator]
def row_sums(rows: tl.tensor, sums: tl.tensor, width: tl.tensor, block: tl.constexpr) -> None:
    row, columns = tl.program_id(0), tl.arange(0, block)
    values = tl.load(rows + row * width + columns, columns < width, 0.0)
    tl.store(sums + row, shifted(tl.sum(values, 0)))
