"""The et_baseline fixture and --et-update. Every pytest run loads this, so it imports no PyTorch."""

import pickle
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import pytest

from . import Certificate, Error, certify, record
from .results import Level

T = TypeVar("T")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("et_replay").addoption(
        "--et-update", action="store_true", help="Write the baselines of et_baseline anew"
    )


def _file_name(name: str) -> str:
    """A safe file name for `name`. A checksum keeps different names from sharing a file."""
    safe = re.sub(r"[^\w.\[\]=-]", "_", name, flags=re.ASCII)[:150]
    return safe if safe == name else f"{safe}-{zlib.crc32(name.encode(errors='replace')):08x}"


def _broadcast(data: bytes) -> bytes:
    """Returns rank 0's `data` on every rank. broadcast_object_list would need NumPy."""
    import torch
    import torch.distributed as dist

    device = (
        "cpu" if "cpu:" in dist.get_backend_config() else torch.accelerator.current_accelerator()
    )
    size = torch.tensor(len(data), device=device)
    dist.broadcast(size, 0)
    own = data.ljust(int(size))[: int(size)]
    shared = torch.frombuffer(bytearray(own), dtype=torch.uint8).to(device)
    dist.broadcast(shared, 0)
    return bytes(shared.tolist())


def _on_first_rank(action: Callable[[], T]) -> T:
    """Runs `action` on rank 0, after a barrier. Every rank gets its result or its Error."""
    import torch.distributed as dist

    if not dist.is_available() or not dist.is_initialized():
        return action()
    dist.barrier()
    outcome: T | Error | None = None
    if dist.get_rank() == 0:
        try:
            outcome = action()
        except Error as error:
            outcome = error
    shared: T | Error = pickle.loads(_broadcast(pickle.dumps(outcome)))
    if isinstance(shared, Error):
        raise shared
    return shared


class Baseline:
    """Compares a step with the baseline that is committed beside its test."""

    def __init__(self, request: pytest.FixtureRequest) -> None:
        self._folder = request.path.parent / "et_baselines" / request.path.stem
        # The name is not taken from the node id, because pytest-xdist appends its group to that.
        classes = [node for node in request.node.listchain() if isinstance(node, pytest.Class)]
        self._test = ".".join(node.name for node in [*classes, request.node])
        self._updates = bool(request.config.getoption("et_update"))
        self._names: set[str] = set()

    def check(
        self,
        step: Callable[[], object],
        *,
        name: str = "",
        warmup: int = 2,
        level: Level = "static",
        **options: Any,
    ) -> Certificate:
        """Calls `step` `warmup` times, records it once, and fails the test unless it passes the gate.

        A test that checks several steps gives each a `name`. `options` are those of `certify`.
        """
        __tracebackhide__ = True
        if name in self._names:
            pytest.fail("this test checks several steps, so give each a name=", pytrace=False)
        self._names.add(name)
        file = self._folder / f"{_file_name(self._test + (name and '.' + name))}.json"
        for _ in range(warmup):
            step()
        traces = _on_first_rank(lambda: tempfile.mkdtemp(prefix="et_baseline-"))
        with record(traces):
            step()
        try:
            certificate = _on_first_rank(lambda: self._gate(traces, file, level, options))
        except Error as error:
            fault = str(error)
        else:
            if certificate.passed:
                return certificate
            effects = {change.effect for change in certificate.changes or []}
            accept = "\npytest --et-update accepts the change." * bool(
                certificate.verdict == "regressed" or "undecided" in effects
            )
            fault = f"{certificate.verdict}\n  {certificate}\n\nBaseline: {file}\nTraces: {traces}{accept}"
        pytest.fail(fault, pytrace=False)

    def _gate(self, traces: str, file: Path, level: Level, options: dict[str, Any]) -> Certificate:
        if self._updates:
            self._folder.mkdir(parents=True, exist_ok=True)
        elif not file.exists():
            shutil.rmtree(traces)
            raise Error(f"there is no baseline {file}; write it with pytest --et-update")
        role: dict[str, Any] = {"write_baseline" if self._updates else "baseline": file}
        certificate = certify(traces, level=level, **role, **options)
        if certificate.passed:
            shutil.rmtree(traces)
        return certificate


@pytest.fixture
def et_baseline(request: pytest.FixtureRequest) -> Baseline:
    """et_baseline.check(step) fails the test if the step costs more than its committed baseline."""
    return Baseline(request)
