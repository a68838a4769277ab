"""The recorder's settings, passed on as launchers pass them to another host."""

import pytest

import et_replay

# It starts the rank with no other environment than that which `passing` gives it.
LAUNCHER = """
import os, subprocess, sys
names = ("PYTHONPATH", "PYTHON_ET_RECORD")
pairs = [(name, os.environ[name]) for name in names]
rank = f"{{sys.executable}} rank.py"
sys.exit(subprocess.call(["env", "-i", *{passing}]))
"""
RANK = "import torch, et_replay\nfor _ in range(3): torch.ones(1); et_replay.step()"
QUOTINGS = {
    "ssh": """["sh", "-c", " ".join(f"{n}={v}" for n, v in pairs) + " " + rank]""",
    "pdsh": """["sh", "-c", "".join(f'export {n}="{v}"; ' for n, v in pairs) + rank]""",
    "srun": """[*",".join(f"{n}={v}" for n, v in pairs).split(","), *rank.split()]""",
}


@pytest.mark.parametrize("launcher", QUOTINGS)
def test_settings_survive_a_launchers_quoting(recorded, tmp_path, launcher):
    (tmp_path / "rank.py").write_text(RANK)
    folder = tmp_path / 'it\'s "a" folder, $HOME %h; é'
    recorded("-c", LAUNCHER.format(passing=QUOTINGS[launcher]), folder=folder)
    assert et_replay.certify(folder, level="static")
