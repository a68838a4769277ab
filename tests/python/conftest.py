import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def fixtures():
    return ROOT / "fixtures"


@pytest.fixture
def project(tmp_path):
    """A copy of the example project."""
    return Path(shutil.copytree(ROOT / "examples" / "pytest_gate", tmp_path / "project"))


@pytest.fixture
def modules(monkeypatch):
    """Works in the folder of the modules that ranks import."""
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.syspath_prepend(Path(__file__).parent / "modules")
    monkeypatch.chdir(Path(__file__).parent / "modules")


@pytest.fixture
def python():
    def run(*arguments, **options):
        command = [sys.executable, "-B", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False, **options)

    return run
