"""What a recording notes for the checks of replicas: parameters, digests and branches."""

import hashlib
import inspect
import json
import math
import struct
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from .. import _internals, _recorder
from . import branches, digest_key
from .declarations import Declarations, Ranks
from .gate_notes import write_records
from .gpu_clock import no_new_capture
from .job_code import WRAPPERS, Code, Host, LiveObjects, Model, find_models
from .observer import Options, rank_and_world_size
from .watching import Feature

Record = dict[str, Any]


def _variables() -> dict[int, str]:
    """A name for each value that the job's own running code has in a variable, by its id."""
    names: dict[int, str] = {}
    frame, host = inspect.currentframe(), Host(anonymizes=False)
    while frame := frame and frame.f_back:
        if host.classify(frame.f_code)[0] == Code.USER:
            local = (*frame.f_code.co_varnames, *frame.f_code.co_cellvars)
            values = [(name, _recorder.local_variable(frame, name)) for name in local]
            for name, value in [*values, *frame.f_globals.copy().items()]:
                names.setdefault(id(value), name)
    return names


def _prefixes(models: list[Model]) -> list[str]:
    """Paths alone would not tell several models apart, so those get the names of their variables."""
    count = sum(any(_internals.tensors_of(each)[0] for _, each in model) for model in models)
    variables = _variables() if count > 1 else {}
    tops = ([each for path, each in model if not WRAPPERS.sub("", path)] for model in models)
    return [
        next((variables[id(each)] for each in top if id(each) in variables), "") for top in tops
    ]


def _local(tensor: object) -> torch.Tensor | None:
    return next(_internals.plain_tensors_in(tensor), None)


def _region(tensor: object) -> list[int] | None:
    """The number of the tensor's storage, and the first and the end of its bytes in that."""
    local = _local(tensor)
    if local is None or local.layout != torch.strided or local.numel() == 0:
        return None
    storage = _recorder.storage_of(_internals.address_of(local))
    begin = int(local.storage_offset()) * local.element_size()
    return [storage, begin, begin + local.nbytes] if storage >= 0 else None


def _regions(parameter: torch.Tensor) -> list[list[int] | None]:
    return [_region(parameter), _region(parameter.grad) if parameter.is_leaf else None]


def _hash(tensor: object) -> tuple[int, bool] | None:
    """It waits for the GPU, so it is left out if that is stuck or a CUDA graph is being captured."""
    local = _local(tensor)
    with no_new_capture() as is_free:
        if local is None or not is_free or _recorder.fault():
            return None
        return _recorder.hash_parameter(_internals.address_of(local))


_initial: dict[int, tuple[int, bool] | None] = {}  # By the id of a parameter.


def note_initial_values(optimizer: torch.optim.Optimizer) -> None:
    """Call this before an optimizer's first update. It shows which parameters started out equal."""
    with _internals.no_subclasses():
        for parameter in (each for group in optimizer.param_groups for each in group["params"]):
            if _local(parameter) is parameter and id(parameter) not in _initial:
                _initial[id(parameter)] = _hash(parameter)


@dataclass(frozen=True)
class _Parameter:
    """A reference to the tensor itself, even a weak one, would make swap_tensors fail."""

    module: "weakref.ref[torch.nn.Module]"
    attribute: str
    record: Record
    may_have_replicas: bool

    def find(self) -> torch.Tensor | None:
        module = self.module()
        return None if module is None else _internals.tensors_of(module)[0].get(self.attribute)


class ReplicaNotes:
    """If any part fails, nothing is written, and the checks say that they did not run."""

    def __init__(
        self, live: LiveObjects, names: dict[int, tuple[str, str]], options: Options
    ) -> None:
        self._feature = Feature("which parameters are replicas")
        self._options = options
        self._key = options.dry_run.digest_key.encode() if options.dry_run else digest_key.agree()
        self._rank_sets: dict[Ranks, int] = {}
        self._parameters: list[_Parameter] = []
        self._described: list[tuple[_Parameter, Record]] = []
        self._next_step = 0
        self._is_on_gpu = False
        # Then the other parameters may have gone the same way unnoticed, so none is compared.
        self._has_lost_history = False
        if self._key:
            with self._feature.guard(), _internals.no_subclasses():
                self._parameters = list(self._find_parameters(find_models(live.modules), names))
                _recorder.follow_replicas()

    def _numbers_of(self, sets: set[Ranks]) -> list[int]:
        return [self._rank_sets.setdefault(each, len(self._rank_sets)) for each in sorted(sets)]

    def _find_parameters(
        self, models: list[Model], names: dict[int, tuple[str, str]]
    ) -> Iterator[_Parameter]:
        declarations, seen = Declarations(models), set()
        anonymizes = self._options.anonymize
        for model, prefix in reversed(list(zip(models, _prefixes(models), strict=True))):
            for _, module in model:
                own = _internals.tensors_of(module)[0]
                for position, (attribute, parameter) in enumerate(own.items()):
                    if id(parameter) in seen:
                        continue
                    seen.add(id(parameter))
                    path, declared = names[id(module)][0], declarations.of(parameter)
                    parts = (path, str(position)) if anonymizes else (prefix, path, attribute)
                    record = {
                        "parameter": ".".join(filter(None, parts)),
                        "before": _regions(parameter),
                        "replicas": self._numbers_of(declared.replicas),
                        "shards": self._numbers_of(declared.shards),
                        "tensor_parallel": declared.tensor_parallel,
                        "embedding": "Embedding" in type(module).__name__,
                    }
                    shards = math.prod(map(len, declared.shards))
                    is_shared = bool(declared.replicas) or shards < rank_and_world_size()[1]
                    yield _Parameter(weakref.ref(module), attribute, record, is_shared)

    def _digest(self, *numbers: int) -> int:
        message = struct.pack(f"<{len(numbers)}Q", *numbers)
        return int.from_bytes(
            hashlib.blake2b(message, key=self._key, digest_size=6).digest(), "big"
        )

    def _digest_of(self, tensor: torch.Tensor | None, parameter: _Parameter) -> Record:
        """A shard that no other rank can have is not read, and those are the large parameters."""
        if tensor is None or not tensor.requires_grad or not parameter.may_have_replicas:
            return {}
        value = _hash(tensor)
        record: Record = {"digest": self._digest(value[0]), "drawn": value[1]} if value else {}
        if self._options.dry_run and (local := _local(tensor)) is not None:
            history = _recorder.history_of(_internals.address_of(local))
            record |= {"history": self._digest(history)} if history else {}
            self._has_lost_history |= history == _recorder.LOST_HISTORY
        return record

    def _describe(self, parameter: _Parameter) -> Record | None:
        tensor = parameter.find()
        if tensor is None:
            return None
        record = parameter.record | {"after": _regions(tensor)} | self._digest_of(tensor, parameter)
        self._is_on_gpu = self._is_on_gpu or (tensor.is_cuda and not self._options.dry_run)
        if initial := _initial.get(id(tensor)):
            record |= {"initial": self._digest(initial[0]), "initial_drawn": initial[1]}
        return {key: value for key, value in record.items() if value}

    def _describe_all(self) -> list[tuple[_Parameter, Record]]:
        with _internals.no_subclasses():
            return [(each, record) for each in self._parameters if (record := self._describe(each))]

    def _records(self) -> Iterator[Record | None]:
        yield {"digest_key": self._digest(), "first_step": self._options.is_first_step}
        for ranks, number in self._rank_sets.items():
            yield {"rank_set": number, "ranks": ranks}
        self._described = self._described or self._describe_all()
        for _, record in self._described:
            if self._has_lost_history:
                record.pop("history", None)
            yield record
        digests, reuses = _recorder.take_digests()
        yield from ({"reused": read, "op": op, "element": at} for read, op, at in reuses)
        # With the site and the turn in it, a digest does not show where a rank saw a value twice.
        for op, position, site, turn, value in digests:
            record = {
                "digest": self._digest(site, turn, value),
                "op": op,
                "site": self._digest(site),
            }
            yield record | ({"input": position} if position >= 0 else {})
        for read, call, (file, line) in branches.find_guards(_recorder.take_stacks()):
            place = {"file": Host(anonymizes=False).shorten(file), "line": line}
            yield {"branch": read, "guards": call} | ({} if self._options.anonymize else place)

    @property
    def _is_on(self) -> bool:
        return bool(self._key) and not self._feature.has_failed

    def end_recorded_step(self) -> None:
        """For a recording that ends with the job, when the model may be gone."""
        if self._is_on:
            _recorder.leave_out(True)
            self._described = self._feature.attempt(self._describe_all)
            _recorder.leave_out(False)

    def end(self) -> None:
        if self._is_on:
            with self._feature.guard():
                write_records(list(self._records()))

    def end_later_step(self, step: int, *, is_last: bool = False) -> None:
        """The steps that are read get further apart. They are rare if each read waits for a GPU."""
        is_due = (
            step >= 32 and step.bit_count() == 1 if self._is_on_gpu else step >= self._next_step
        )
        if not self._is_on or not (is_due or is_last):
            return
        self._next_step = step + max(step // 4 - 1, 1)
        with self._feature.guard(), _internals.no_subclasses():
            found = [self._digest_of(each.find(), each) for each, _ in self._described]
            if any(found) and not self._has_lost_history:
                kind = "history" if self._options.dry_run else "digest"
                digests = [each.get(kind, -1) for each in found]
                record = {
                    "digests_after": step,
                    "digests": digests,
                    "calls": _recorder.call_totals(),
                }
                _recorder.keep_record(json.dumps(record, separators=(",", ":")))
