"""Runs real jobs on the stand-ins. ci/pytorch sets ET_STANDIN_LIBRARY."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest


@pytest.fixture
def record(tmp_path, monkeypatch):
    library = Path(os.environ["ET_STANDIN_LIBRARY"])
    for name, value in {
        "LD_PRELOAD": library,
        "TRITON_LIBCUDA_PATH": library.parent,
        "TRITON_CACHE_DIR": tmp_path / "triton",
        "TORCHINDUCTOR_CACHE_DIR": tmp_path / "inductor",
        "ET_STANDIN_DEVICES": 2,
        "ET_STANDIN_REAL_COPIES": 1,
    }.items():
        monkeypatch.setenv(name, str(value))

    def run(*script, flags=(), status=0):
        command = ["et_record", "-o", tmp_path / "traces", *flags, "--", sys.executable, *script]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == status and "cannot" not in done.stderr, done.stderr
        return tmp_path / "traces", done.stdout

    return run


@pytest.fixture
def logged(tmp_path, monkeypatch):
    """Runs an action, and gives the words of each line that the stand-ins logged in its last process."""

    def run(action):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        with monkeypatch.context() as patch:
            patch.setenv("ET_STANDIN_LOG", str(folder))
            action()
        last = max(folder.iterdir(), key=lambda log: int(log.name))
        return [line.split() for line in last.read_text().splitlines()]

    return run
