"""Every command on every kind of recording."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import et_replay

PROGRAMS = Path(et_replay.__file__).parent / "bin"
JOB = """
import sys, torch, torch.distributed as dist
dist.init_process_group("gloo")
layer = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(layer.parameters())
for step in range(4):
    layer(torch.ones(4)).sum().backward()
    dist.all_reduce(layer.weight.grad)
    if step == 2 and sys.argv[1:]:
        raise RuntimeError
    optimizer.step()
dist.destroy_process_group()
"""
DRY = "--dry-run --world-size 4"
# The flags of et_record, the script's, a shell command that then edits the folder, and the flags to read it with.
KINDS = {
    "real": ("", "", "", ""),
    "anonymized steps": ("--anonymize --skip 1 --steps 2", "", "", ""),
    "dry": ("--dry-run --world-size 2", "", "", ""),
    "lost notes": ("", "", "rm *.notes", ""),
    "gzipped": ("", "", "gzip *", ""),
    "dry with --ranks": (f"{DRY} --ranks 1", "", "", ""),
    "--some-ranks": ("", "", "rm rank-0*", "--some-ranks"),
    "hang mode": ("--hang-mode", "", "", ""),
    "raised": ("--dry-run --world-size 1", "raises", "", ""),
    "cut off": ("", "", "truncate -s 3000 *.json", ""),
}
# The exit status for each kind, in that order.
COMMANDS = {
    "et_conformance {job} --level static --html r.html --json r.json": "0003033331",
    "et_conformance {job} --level static --write-baseline b.json": "0001033111",
    "et_conformance {job} --level probe": "0003033331",
    "et_trace info {job} --json": "0000000001",
    "et_trace estimate {job} --machine h100 --json": "0000000111",
    "et_trace plan {job}": "0000000001",
    "et_trace plan {job} --json": "0000000001",
    "et_trace comms {job} --json": "0000000001",
    "et_trace diff {folder} {job} --json": "0000000111",
    "et_trace export {job} --format chakra -o out/job": "0000000331",
    "et_replay --trace-path {job}": "0000000111",
}


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    root, made = tmp_path_factory.mktemp("recordings"), {}
    (root / "job.py").write_text(JOB)

    def run(flags, arguments):
        if (flags, arguments) not in made:
            folder = made[flags, arguments] = root / str(len(made))
            torchrun = (
                "-m torch.distributed.run --standalone --local-addr=127.0.0.1 --nproc-per-node=2"
            )
            script = f"{'' if '--dry-run' in flags else torchrun} job.py {arguments}".split()
            command = [
                PROGRAMS / "et_record",
                "-o",
                folder,
                *flags.split(),
                "--",
                sys.executable,
                *script,
            ]
            environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
            subprocess.run(command, cwd=root, env=environment, check=not arguments)
        return made[flags, arguments]

    return run


@pytest.mark.parametrize("kind", KINDS)
def test_each_command_ends_as_it_should(record, tmp_path, kind):
    flags, arguments, edit, reading = KINDS[kind]
    folder = shutil.copytree(record(flags, arguments), tmp_path / "job")
    subprocess.run(edit, shell=True, cwd=folder, check=True)
    statuses = {}
    for command in COMMANDS:
        program, *words = command.format(folder="job", job=f"job {reading}").split()
        ended = subprocess.run(
            [PROGRAMS / program, *words], cwd=tmp_path, capture_output=True, check=False
        )
        statuses[command] = str(ended.returncode)
        if words[-1] == "--json" and ended.returncode == 0:
            assert json.loads(ended.stdout)
    assert statuses == {command: row[list(KINDS).index(kind)] for command, row in COMMANDS.items()}
    if kind in ("dry with --ranks", "--some-ranks"):
        job = et_replay.load(folder, flags=reading.split())
        assert (
            {each.rank for each in job.operators} == {each.rank for each in job.collectives} == {1}
        )
