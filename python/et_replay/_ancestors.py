"""What a process knows of those that started it, so that a helper does not take the trainer's place."""

import os
from dataclasses import dataclass

_VARIABLE = "PYTHON_ET_ANCESTORS"


@dataclass
class Ancestors:
    """Those that imported PyTorch under the recorder."""

    count: int = 0
    has_trainer: bool = False  # One had ended a step when it started the next.
    _has_stepped: bool = False

    @classmethod
    def inherit(cls) -> "Ancestors":
        count, _, trainer = os.environ.get(_VARIABLE, "0").partition("-")
        own = cls(int(count), bool(trainer))
        own._pass_on()
        os.register_at_fork(after_in_child=own._become_child)
        return own

    def note_step(self) -> None:
        if not self._has_stepped:
            self._has_stepped = True
            self._pass_on()

    def _pass_on(self) -> None:
        is_trainer = self.has_trainer or self._has_stepped
        os.environ[_VARIABLE] = f"{self.count + 1}{'-trainer' * is_trainer}"

    def _become_child(self) -> None:
        self.count += 1
        self.has_trainer |= self._has_stepped
        self._has_stepped = False
        self._pass_on()
