"""Finds optimizers that skip steps, such as a GAN's generator while only its critic trains."""

import gc
import weakref
from typing import Any

from torch.optim import Optimizer

from .._internals import is_initialized


def _trained_by(optimizer: Optimizer) -> dict[int, Any]:
    parameters = (each for group in optimizer.param_groups for each in group["params"])
    return {id(each): each for each in parameters if each.requires_grad}


def _is_counted(candidate: Any) -> bool:
    """Avoids isinstance, which would make a lazy proxy load its target."""
    return issubclass(type(candidate), Optimizer) and is_initialized(candidate)


class IdleOptimizers:
    """Tracks the optimizers that exist when it is created."""

    def __init__(self) -> None:
        found = {id(each): each for each in gc.get_objects() if _is_counted(each)}
        self._all = weakref.WeakValueDictionary(found)

    def count_parameters(self, busy: set[int]) -> list[int]:
        """For each optimizer whose id is not in `busy`, the elements that no busy one updates."""
        if busy.issuperset(self._all):
            return []
        trained = {key: _trained_by(optimizer) for key, optimizer in self._all.items()}
        updated = {each for key in busy for each in trained.get(key, {})}
        counts = (
            sum(parameter.numel() for key, parameter in parameters.items() if key not in updated)
            for parameters in trained.values()
        )
        return sorted(filter(None, counts))
