"""Checks that the installed PyTorch is the one that the package's native code was built for."""

import importlib.util
import json
import re
import runpy
from dataclasses import dataclass
from pathlib import Path

PACKAGE = Path(__file__).absolute().parent
REBUILD = "run pip install --force-reinstall --no-cache-dir on et_replay's source"


@dataclass(frozen=True)
class Torch:
    version: str
    cuda: str

    @property
    def series(self) -> str:
        """Releases share their binary interface within a minor version; nightlies share none."""
        release = re.fullmatch(r"(\d+\.\d+)\.\d+(\.post\d+)?(\+.*)?", self.version)
        return f"{release[1]}.*" if release else self.version

    @property
    def cuda_major(self) -> str:
        return self.cuda.split(".")[0]

    def serves(self, built: "Torch") -> bool:
        return self.series == built.series and built.cuda_major in ("", self.cuda_major)

    def __str__(self) -> str:
        return f"PyTorch {self.version} " + (
            f"for CUDA {self.cuda}" if self.cuda else "for the CPU"
        )


@dataclass(frozen=True)
class Fit:
    fault: str = ""  # Why the engine cannot run, and what to install.
    library_folders: tuple[Path, ...] = ()  # Folders that the engine needs beyond its RPATH.
    is_tested: bool = True  # False for a release newer than any that the project tests.


def build_notes() -> str:
    """What the build left out, and why."""
    notes = PACKAGE / "build_notes.txt"
    return " ".join(notes.read_text().splitlines()) if notes.exists() else ""


def find_fit() -> Fit:
    """Does not import PyTorch, which takes seconds."""
    description = PACKAGE / "built_for.json"
    if not description.exists():  # In a build tree the RPATH already names the right libraries.
        return Fit()
    facts = json.loads(description.read_text())
    if not facts["torch"]:
        return Fit(f"{build_notes()} Install torch, and then {REBUILD}.")
    built = Torch(facts["torch"], facts["cuda"])
    advice = f"Install torch=={built.series}" + (
        f" for CUDA {built.cuda_major}" if built.cuda else ""
    )
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        return Fit(f"this et_replay was built for {built}, and there is no PyTorch. {advice}.")
    root = Path(spec.origin).parent
    names = runpy.run_path(str(root / "version.py"))
    installed = Torch(names["__version__"], names.get("cuda") or "")
    if not installed.serves(built):
        return Fit(
            f"this et_replay was built for {built}, but {installed} is installed. {advice}; or "
            f"keep yours, and install the wheel that is built for it or {REBUILD}."
        )
    folders = [] if root == PACKAGE.parent / "torch" else facts["folders"].split(":")
    return Fit("", tuple(root / folder for folder in folders), facts["is_tested"])
