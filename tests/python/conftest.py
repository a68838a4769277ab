import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import et_replay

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


@pytest.fixture
def et_record(tmp_path, monkeypatch):
    """Starts a job under et_record, which writes to tmp_path/traces."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    started = []

    def start(*script, flags=(), ranks=1, folder="traces"):
        launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        launcher = [*launcher, f"--nproc-per-node={ranks}"] if ranks > 1 else []
        program = Path(et_replay.__file__).parent / "bin" / "et_record"
        command = [program, "-o", folder, *flags, "--", sys.executable, *launcher, *script]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        started.append(subprocess.Popen(command, cwd=tmp_path, text=True, **pipes))
        return started[-1]

    yield start
    for job in started:
        job.terminate()
        job.wait()


@pytest.fixture
def recorded(et_record, tmp_path):
    """Runs a job under et_record to its end, and gives the folder and the job's output."""

    def run(*script, status=0, **options):
        job = et_record(*script, **options)
        output = job.communicate(timeout=300)[0]
        assert job.returncode == status, output
        return tmp_path / "traces", output

    return run


@pytest.fixture
def dry_run(recorded):
    def run(*script, size, flags=(), **options):
        return recorded(*script, flags=["--dry-run", f"--world-size={size}", *flags], **options)

    return run


@pytest.fixture
def line_of():
    def find(job, text):
        lines = (Path(__file__).parent / "jobs" / job).read_text().splitlines()
        return next(number for number, line in enumerate(lines, 1) if text in line)

    return find
