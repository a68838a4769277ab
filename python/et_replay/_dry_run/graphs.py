"""CUDA graphs for a dry run. A capture runs its operators once, and a launch runs nothing.

The recorder adds the captured work at each launch. What a graph computes is unknown.
"""

import itertools
import weakref
from typing import Any

import torch

from .. import _recorder

Pool = tuple[int, int]
_pools = itertools.count(1)
_is_capturing = False


def is_capturing() -> bool:
    return _is_capturing and torch.cuda.current_stream() != torch.cuda.default_stream()


def graph_pool_handle() -> Pool:
    return 0, next(_pools)


class CUDAGraph:
    def __init__(self, *_: object, **__: object) -> None:
        self._pool: Pool | None = None
        self._release: Any = lambda: None

    def capture_begin(self, pool: Pool | None = None, *_: object, **__: object) -> None:
        global _is_capturing
        if torch.cuda.current_stream() == torch.cuda.default_stream():
            raise RuntimeError("CUDA graphs must be captured on a non-default stream")
        self._pool = pool or graph_pool_handle()
        gpu, number = torch.cuda.current_device(), self._pool[1]
        _recorder.hold_pool(gpu, number, True)
        self._release = weakref.finalize(self, _recorder.hold_pool, gpu, number, False)
        _recorder.set_capturing_pool(number)
        _is_capturing = True

    def capture_end(self) -> None:
        global _is_capturing
        _is_capturing = False
        _recorder.set_capturing_pool(0)

    def replay(self) -> None:
        self.pool()

    def pool(self) -> Pool:
        if self._pool is None:
            raise RuntimeError("This CUDA graph has no preceding successful capture")
        return self._pool

    def reset(self) -> None:
        self._release()
        self._pool = None

    def instantiate(self) -> None:
        pass

    def register_generator_state(self, _generator: torch.Generator) -> None:
        pass


class graph:
    default_capture_stream: torch.cuda.Stream | None = None

    def __init__(
        self,
        cuda_graph: CUDAGraph,
        pool: Pool | None = None,
        stream: torch.cuda.Stream | None = None,
        *_: object,
        **__: object,
    ) -> None:
        if stream is None:
            stream = graph.default_capture_stream or torch.cuda.Stream()
            graph.default_capture_stream = stream
        self.cuda_graph, self._pool, self._on_stream = cuda_graph, pool, torch.cuda.stream(stream)

    def __enter__(self) -> None:
        torch.cuda.synchronize()
        torch.cuda.empty_cache()
        self._on_stream.__enter__()
        self.cuda_graph.capture_begin(self._pool)

    def __exit__(self, *error: object) -> None:
        self.cuda_graph.capture_end()
        self._on_stream.__exit__(*error)
