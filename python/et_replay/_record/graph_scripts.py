"""Saves the input graphs of Inductor, in the PyTorch releases that do not keep them."""

import functools
from typing import Any

from .. import _internals
from .watching import RAISED, After, Feature


def _keep_script(graph: Any, *_: object, **__: object) -> After:
    script = _internals.script_of(graph)  # Before compiling, as Inductor's passes edit the graph.

    def after(compiled: Any) -> None:
        if compiled is not RAISED:
            compiled.et_replay_script = script

    return after


def keep_graph_scripts() -> None:
    """Applies to graphs that are compiled later. It imports Inductor only when the job does."""
    feature = Feature("graphs as they were before Inductor's passes")

    @functools.cache
    def watch_compiler() -> None:
        feature.watch(_internals.graph_compiler(), _keep_script)
        _internals.bypass_autograd_cache()

    if not _internals.INDUCTOR_KEEPS_ITS_INPUT:
        with feature.guard():
            feature.watch(_internals.inductor_setup(), lambda *_, **__: watch_compiler())
