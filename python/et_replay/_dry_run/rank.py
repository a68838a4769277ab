"""Makes this process one rank of a dry run."""

import functools
import importlib
import importlib.util
import logging
import multiprocessing
import os
import random
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

import torch

from .. import _internals
from .._programs import EXIT_MACHINE
from .._record.availability import why_no_notes
from .._record.job_code import Host, LiveObjects
from .._record.observer import DryRun
from .._record.watching import Feature, tell
from .._torch_fit import build_notes

_UNSEEDED = 0x5EED_0000  # A seed that no script is likely to choose.


def stop(status: int) -> NoReturn:
    """Exits at once, because the rest of the script might save values that were never computed."""
    with suppress(ValueError):  # Only the main thread may set a handler, and only it runs one.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # DataLoader's raises when a worker dies.
    for worker in multiprocessing.active_children():
        worker.kill()
    sys.stdout.flush()
    sys.stderr.flush()
    # os._exit would lose the coverage counts. Only an instrumented build has dump_coverage.
    getattr(sys.modules.get("et_replay._recorder"), "dump_coverage", lambda: None)()
    os._exit(status)


def fail(why: str, status: int = EXIT_MACHINE) -> NoReturn:
    tell(f"the dry run cannot go on: {why}")
    stop(status)


def _note_reads() -> None:
    """Wraps the Tensor methods that read values without calling an operator."""
    from .. import _recorder

    def refuse_object(data: torch.Tensor, reader: str) -> None:
        """It would fail to unpickle, and the job would get the blame."""
        is_unknown = _recorder.is_unknown(_internals.address_of(data))
        if is_unknown and reader.startswith("torch.distributed"):
            fail(
                f"the job sends an object of {data.numel() >> 20} MiB, and a dry run delivers "
                f"at most {_recorder.MAX_REAL_BYTES >> 20} MiB"
            )

    def noting(original: Any) -> Any:
        @functools.wraps(original)
        def read(self: torch.Tensor, *arguments: Any, **named: Any) -> Any:
            if self.dtype == torch.uint8 and self.numel() > _recorder.MAX_REAL_BYTES:
                refuse_object(self, sys._getframe(1).f_globals.get("__name__", ""))
            result = original(self, *arguments, **named)
            _recorder.note_read_of(_internals.address_of(self))
            return result

        return _internals.uncompiled(read)

    for name in ("tolist", "numpy", "__reduce_ex__", "__dlpack__"):
        setattr(torch.Tensor, name, noting(getattr(torch.Tensor, name)))


def _prepare_for_compiling() -> None:
    """Patches Inductor only when the job first compiles, because importing it takes a second."""

    def prepare(*_: object, **__: object) -> None:
        importlib.import_module(".inductor", __package__)

    Feature("compiled graphs", fail).watch(_internals.inductor_setup(), prepare)


def _preload() -> None:
    """Does once what each rank would do. A frozen object costs a fork neither time nor memory."""
    for name in ("gate_notes", "replica_notes", "step_facts", "function_notes", "graph_notes"):
        importlib.import_module(f"et_replay._record.{name}")
    if _internals.has_inductor():
        _internals.graph_call()  # It imports a part of Inductor.
    LiveObjects.freeze()


def _seed(rank: int) -> None:
    """Gives the rank its own numbers, which are the same if it is run again.

    A generator that the script has already seeded is left alone.
    """
    seed = _UNSEEDED + 1 + rank
    if random.getstate() == random.Random(_UNSEEDED).getstate():
        random.seed(seed)
    for generator in (torch.default_generator, *torch.cuda.default_generators):
        if generator.initial_seed() == _UNSEEDED:
            generator.manual_seed(seed)
    numpy = sys.modules.get("numpy.random")
    if numpy is not None and numpy.get_bit_generator().seed_seq is not None:
        numpy.seed(seed)


def _begin_rank(options: DryRun, on_begin: Callable[[], None]) -> None:
    from .. import _recorder
    from . import groups

    rank = groups.own_rank()
    groups.require_own_rank(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), options)
    _seed(rank)
    _recorder.stand_in_for_backends(rank, options.log)
    on_begin()


def _install(options: DryRun, on_begin: Callable[[], None]) -> None:
    from .. import _recorder

    if not hasattr(_recorder, "stand_in_for_gpus"):
        fail(build_notes())
    from . import gpus, groups, shapes

    _recorder.set_host(Host(anonymizes=False), False)
    gpus.install(options.gpu)
    random.seed(_UNSEEDED)
    for generator in (torch.default_generator, *torch.cuda.default_generators):
        generator.manual_seed(_UNSEEDED)
    groups.install(options)
    shapes.install()
    # Errors under fake tensors are not logged. If the call is invalid, the real kernel reports it.
    fake_tensors = _internals.fake_tensors(allows_real_inputs=False)
    logging.getLogger(type(fake_tensors).__module__).disabled = True
    with fake_tensors, torch.no_grad():
        _recorder.skip_large_kernels()
    _note_reads()
    _prepare_for_compiling()
    if importlib.util.find_spec("triton") is not None:
        importlib.import_module(".triton_kernels", __package__).install()
    server = sys.modules["et_replay_fork_server"]
    _recorder.before_kernels(_internals.uncompiled(server.become_rank_unless_importing))
    server.when_rank(_or_fail(_preload), _or_fail(lambda: _begin_rank(options, on_begin)))


def _or_fail(action: Callable[[], None]) -> Callable[[], None]:
    """Exits on any failure, because the script would otherwise allocate its full memory."""

    def attempt() -> None:
        try:
            action()
        except Exception as error:  # noqa: BLE001
            fail(repr(error))

    return _internals.uncompiled(attempt)


def install(options: DryRun, on_begin: Callable[[], None]) -> None:
    """`on_begin` is called once the process is a rank, and no longer a fork server."""
    if why := why_no_notes():
        fail(why)
    _or_fail(lambda: _install(options, on_begin))()
