"""Tracks a process's ancestors, so that a helper process cannot replace the trainer's recording."""

import os
from dataclasses import dataclass

_VARIABLE = "PYTHON_ET_ANCESTORS"


@dataclass
class Ancestors:
    """The ancestor processes that imported PyTorch under the recorder."""

    count: int = 0
    trainer_ranks: int = 0  # The largest world size among ancestors that had finished a step.
    _own_ranks: int = 0

    @classmethod
    def inherit(cls) -> "Ancestors":
        own = cls(*map(int, os.environ.get(_VARIABLE, "0-0").split("-")))
        own._pass_on()
        os.register_at_fork(after_in_child=own._become_child)
        return own

    def note_step(self, world_size: int) -> None:
        self._own_ranks = world_size
        self._pass_on()

    def _pass_on(self) -> None:
        os.environ[_VARIABLE] = f"{self.count + 1}-{max(self.trainer_ranks, self._own_ranks)}"

    def _become_child(self) -> None:
        self.count += 1
        self.trainer_ranks, self._own_ranks = max(self.trainer_ranks, self._own_ranks), 0
        self._pass_on()
