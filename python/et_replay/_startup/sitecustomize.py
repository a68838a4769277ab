"""et_record puts this folder on PYTHONPATH, so every Python process of the job runs this file."""

import importlib.machinery
import importlib.util
import os
import sys
from types import ModuleType

FOLDER = os.path.dirname(__file__)


def install() -> None:
    import json

    # Load the package by path, because the job's Python may have no et_replay, or have PARAM's.
    if "et_replay" not in sys.modules:
        file = os.path.join(os.path.dirname(FOLDER), "__init__.py")
        spec = importlib.util.spec_from_file_location("et_replay", file)
        assert spec is not None and spec.loader is not None
        sys.modules["et_replay"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["et_replay"])
    settings = json.loads(bytes.fromhex(os.environ["PYTHON_ET_RECORD"]))
    reasons = importlib.import_module("et_replay._record.reasons")
    try:
        importlib.import_module("et_replay._record.install").install(dict(settings))
    except Exception as error:
        why = f"the recorder cannot start: {error!r}"
        reasons.give_reason(settings["socket"], reasons.Progress.FAULT, why)
        raise


class AfterTorch:
    """Runs `install` once torch has been imported, and does not import it any sooner."""

    is_finding = False

    def find_spec(self, name: str, *_: object) -> "importlib.machinery.ModuleSpec | None":
        if name != "torch" or self.is_finding:
            return None
        self.is_finding = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_finding = False
        if spec is None or spec.loader is None:
            return spec
        load = spec.loader.exec_module

        def load_and_install(module: ModuleType) -> None:
            load(module)
            try:
                install()
            except Exception as error:  # noqa: BLE001  # The job goes on.
                print(f"et_record: this process is not recorded: {error!r}", file=sys.stderr)

        spec.loader.exec_module = load_and_install  # type: ignore[method-assign]
        return spec


def run_the_one_that_this_hides() -> None:
    sys.path[:] = [folder for folder in sys.path if folder != FOLDER]
    spec = importlib.machinery.PathFinder.find_spec(__name__)
    if spec is not None and spec.loader is not None:
        sys.modules[__name__] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])


if "PYTHON_ET_DRY_RANK" in os.environ:
    importlib.import_module("et_replay_fork_server")
if "PYTHON_ET_RECORD" in os.environ:
    sys.meta_path.insert(0, AfterTorch())
run_the_one_that_this_hides()
