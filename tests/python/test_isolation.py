"""A dry run changes nothing outside its output folder, and reaches no other program."""

import ctypes
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

import et_replay

DRY = ["--dry-run", "--world-size=1"]


def contents(folder):
    return {file: file.is_file() and file.read_bytes() for file in folder.rglob("*")}


@pytest.fixture
def scratch(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("tmp")
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


RESUMES = """
import os, shutil, subprocess, torch, torch.distributed as dist
dist.init_process_group("gloo")
model = torch.nn.Linear(512, 512)
model.load_state_dict(torch.load("run/last.pt"))
optimizer = torch.optim.SGD(model.parameters())
data = torch.utils.data.DataLoader(torch.ones(8, 512), num_workers=1)
for step, x in enumerate(data):
    model(x).sum().backward()
    optimizer.step()
    if dist.get_rank() == 0:
        torch.save(model.state_dict(), "run/last.pt")
        subprocess.run(f"mv run/step-{step} run/step-{step + 1}", shell=True, check=True)
    dist.barrier()
    assert os.listdir(f"run/step-{step + 1}") == ["state"]
    dist.barrier()
"""


def test_a_checkpoint_is_untouched_and_ranks_see_each_others_writes(recorded, tmp_path, scratch):
    run = tmp_path / "run"
    (run / "step-0").mkdir(parents=True)
    (run / "step-0" / "state").write_text("kept")
    torch.save(torch.nn.Linear(512, 512).state_dict(), run / "last.pt")
    before = contents(run)
    traces, _ = recorded("-c", RESUMES, flags=["--dry-run", "--world-size=2"])
    assert contents(run) == before and not contents(scratch)
    assert len(contents(traces)) == 4 and et_replay.certify(traces, level="static")


def test_allow_writes_opts_out(recorded, tmp_path):
    script = (
        "import os; open('made', 'w'); open('traces/made', 'w'); os.fchmod(os.open('.', 0), 0o711)"
    )
    recorded("-c", script, flags=DRY)
    assert not list(tmp_path.rglob("made")) and tmp_path.stat().st_mode & 0o777 != 0o711
    recorded("-c", script, flags=[*DRY, "--allow-writes"])
    assert len(list(tmp_path.rglob("made"))) == 2


@pytest.mark.parametrize("kind", ["tcp", "udp", "unix", "abstract"])
@pytest.mark.parametrize("flag", ["--allow-writes", "--allow-network"])
def test_only_allow_network_reaches_a_server(recorded, tmp_path, monkeypatch, kind, flag):
    monkeypatch.chdir(tmp_path)
    family = socket.AF_INET if kind in ("tcp", "udp") else socket.AF_UNIX
    style = socket.SOCK_DGRAM if kind == "udp" else socket.SOCK_STREAM
    with socket.socket(family, style) as server:
        names = {"unix": "server", "abstract": f"\0test-{os.getpid()}"}
        server.bind(names.get(kind, ("127.0.0.1", 0)))
        if kind != "udp":
            server.listen()
        send = "sendmsg([b'loss'], [], 0, address)" if kind == "udp" else "connect(address)"
        script = f"import socket\naddress = {server.getsockname()!r}\n"
        script += f"socket.socket({family.value}, {style.value}).{send}"
        is_allowed = flag == "--allow-network"
        for flags in [[flag]] if is_allowed else [[], [flag]]:
            _, output = recorded("-c", script, flags=DRY + flags, status=0 if is_allowed else 1)
            assert bool(select.select([server], [], [], 0)[0]) == is_allowed
            assert ("--allow-network permits" in output) == (not is_allowed)


OWN_SERVERS = """
import multiprocessing, socket
with socket.create_server(("127.0.0.1", 0)) as server:
    socket.create_connection(server.getsockname())
with multiprocessing.get_context("fork").Manager() as manager:
    print(manager.list(["reached"])[0])
"""


def test_a_script_reaches_its_own_servers(recorded):
    output = recorded("-c", OWN_SERVERS, flags=DRY)[1]
    assert "reached" in output and "--allow-network" not in output


def test_a_script_signals_only_its_own_processes(recorded):
    with subprocess.Popen(["sleep", "60"]) as other:
        script = "import os, subprocess\nsubprocess.Popen(['sleep', '60']).kill()\nprint('own')\n"
        output = recorded("-c", f"{script}os.kill({other.pid}, 9)", flags=DRY, status=1)[1]
        assert "own\n" in output and "PermissionError" in output and other.poll() is None
        other.kill()


def test_an_interrupt_leaves_no_process_and_no_file(et_record, tmp_path, scratch):
    job = et_record("-c", "import time; open('mark', 'w'); time.sleep(60)", str(scratch), flags=DRY)
    while not list(scratch.rglob("mark")):
        assert job.poll() is None
        time.sleep(0.05)
    job.send_signal(signal.SIGINT)
    job.wait()
    while subprocess.run(["pgrep", "-f", scratch], capture_output=True, check=False).stdout:
        time.sleep(0.05)
    assert not contents(scratch) and not contents(tmp_path / "traces")


def forbid_ptrace():
    """As a container's seccomp profile may."""
    number = {"x86_64": 101, "aarch64": 117}[os.uname().machine]
    rules = [(0x20, 0, 0, 0), (0x15, 0, 1, number), (6, 0, 0, 0x50001), (6, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    prctl = ctypes.CDLL(None).prctl
    assert prctl(38, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    assert prctl(22, ctypes.c_ulong(2), struct.pack("HP", len(rules), ctypes.addressof(code))) == 0


def test_without_isolation_a_dry_run_refuses_to_start(tmp_path):
    def run(*flags):
        program = Path(et_replay.__file__).parent / "bin" / "et_record"
        command = [
            program,
            "-o",
            "traces",
            *DRY,
            *flags,
            "--",
            sys.executable,
            "-c",
            "open('made', 'w')",
        ]
        return subprocess.run(
            command,
            cwd=tmp_path,
            preexec_fn=forbid_ptrace,
            capture_output=True,
            text=True,
            check=False,
        )

    refused = run()
    assert refused.returncode == 4 and "ptrace failed" in refused.stderr
    assert "--allow-writes" in refused.stderr and not (tmp_path / "made").exists()
    assert run("--allow-writes", "--allow-network").returncode == 0 and (tmp_path / "made").exists()
