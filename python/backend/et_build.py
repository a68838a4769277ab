"""A build backend that wraps scikit-build-core and finds the PyTorch that build isolation hides.

A part that does not build against that PyTorch is left out, so that the rest still installs.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import build_sdist, get_requires_for_build_sdist

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
]

Settings = dict[str, Any]
DESCRIBE_TORCH = Path(__file__).parents[2] / "cmake" / "describe_torch.py"
HAS_TORCH = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('torch'))"
BUILD_WHEEL = (
    "import json, sys; from scikit_build_core.build import build_wheel; "
    "print(build_wheel(*json.loads(sys.argv[1])))"
)
# For each target that links PyTorch, the parts of cmake/Parts.cmake to give up until it builds.
OPTIONAL_PARTS = {"et_replay_parts": ("gpu", "replay"), "_recorder": ("dry_run", "recorder")}


@cache
def find_python() -> str | None:
    """The Python that has the user's PyTorch. pip builds with that Python, but uv does not."""
    if named := os.environ.get("ET_PYTHON"):
        return named
    active = os.environ.get("VIRTUAL_ENV")
    for python in [sys.executable, *([f"{active}/bin/python"] if active else [])]:
        # -E, since pip hides the installed packages through PYTHONPATH and PYTHONNOUSERSITE.
        if subprocess.run([python, "-E", "-c", HAS_TORCH], check=False).returncode == 0:
            return python
    return None


@cache
def describe_torch() -> dict[str, Any] | None:
    python = find_python()
    if python is None:
        return None
    command = [python, "-E", "-W", "ignore", str(DESCRIBE_TORCH)]
    ended = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    return dict(json.loads(ended.stdout.splitlines()[-1])) if ended.returncode == 0 else None


def cuda_headers() -> list[str]:
    return list((describe_torch() or {}).get("cuda_headers", []))


def get_requires_for_build_wheel(config_settings: Settings | None = None) -> list[str]:
    return [*build.get_requires_for_build_wheel(config_settings), *cuda_headers()]


def settings_for_torch() -> Settings:
    facts = describe_torch()
    if facts is None:
        why = "import torch failed in the build" if find_python() else ""
        return {"cmake.define.ET_WITH_LIBTORCH": "OFF", "cmake.define.ET_WHY_NO_TORCH": why}
    os.environ["ET_TORCH_FACTS"] = json.dumps(facts)
    for requirement in cuda_headers():
        for package in distributions(name=requirement.partition("<")[0]):
            os.environ.setdefault("ET_CUDA_HEADERS", str(package.locate_file("")))
    series = "".join(facts["version"].split(".")[:2])
    device = f"cu{facts['cuda'].split('.')[0]}" if facts["cuda"] else "cpu"
    return {"cmake.define.ET_PYTHON": find_python(), "wheel.build-tag": series + device}


class Build:
    """Build attempts that share a folder, so each is incremental. Compiler output goes to `log`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.log: list[str] = []

    def run(self, *command: str) -> bool:
        self.log = []
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
        ) as process:
            for line in process.stdout or ():
                self.log.append(line)
                if re.match(r"\[\d+/\d+\] |-- ", line):
                    print(line, end="", flush=True)
        return process.returncode == 0

    def makes(self, target: str) -> bool:
        cache = (self.folder / "CMakeCache.txt").read_text()
        (cmake,) = re.findall(r"^CMAKE_COMMAND:INTERNAL=(.*)", cache, re.MULTILINE)
        return self.run(cmake, "--build", str(self.folder), "--target", target)

    def find_unfit_parts(self, left_out: list[str]) -> list[str]:
        """The parts to leave out next. Exits on another cause, such as an old compiler."""
        failure = "".join(self.log)
        unfit = []
        if (self.folder / "build.ninja").exists() and self.makes("et_trace"):
            for target, parts in OPTIONAL_PARTS.items():
                remaining = [part for part in parts if part not in left_out]
                if remaining and not self.makes(target):
                    unfit.append(remaining[0])
        if not unfit:
            sys.exit(failure)
        return unfit


def announce(notes: str) -> None:
    text = "".join(f"et_replay: {line}\n" for line in notes.splitlines())
    print(text, end="", file=sys.stderr)
    # Without -v, pip hides the output of a build that succeeds.
    with suppress(OSError), open("/dev/tty", "w") as terminal:
        terminal.write(text and f"\n{text}")


def build_wheel(
    wheel_directory: str,
    config_settings: Settings | None = None,
    metadata_directory: str | None = None,
) -> str:
    with tempfile.TemporaryDirectory(prefix="et_replay-") as scratch:
        settings = {"build-dir": scratch, **settings_for_torch(), **(config_settings or {})}
        attempts = Build(Path(settings["build-dir"]))
        left_out = re.findall(r"\w+", settings.get("cmake.define.ET_LEAVE_OUT", ""))
        while True:
            settings["cmake.define.ET_LEAVE_OUT"] = ",".join(left_out)
            arguments = json.dumps([wheel_directory, settings, metadata_directory])
            if attempts.run(sys.executable, "-c", BUILD_WHEEL, arguments):
                announce((attempts.folder / "build_notes.txt").read_text())
                return attempts.log[-1].strip()
            left_out += attempts.find_unfit_parts(left_out)
