"""Under et_record a job gets each signal once, and does not outlive it."""

import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import et_replay

COUNTS = """
import os, signal, sys
wanted = {int(sys.argv[1])}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
if sys.argv[2:]:
    os.setsid()
print(os.getpid(), flush=True)
signal.sigwait(wanted)
sys.exit(20 if signal.sigtimedwait(wanted, 1) else 10)
"""


def start(folder, *script):
    program = Path(et_replay.__file__).parent / "bin" / "et_record"
    command = [program, "-o", folder, "--", sys.executable, "-c", *script]
    job = subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True)
    return job, int(job.stdout.readline())


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGUSR1", "SIGXCPU"])
def test_a_signal_arrives_once(tmp_path, send, name):
    number = getattr(signal, name)
    job, _ = start(tmp_path, COUNTS, str(number.value))
    send(job.pid, number)
    assert job.wait(30) == 10


def test_a_job_that_left_the_group_still_gets_the_groups_signal(tmp_path):
    job, _ = start(tmp_path, COUNTS, "15", "leaves")
    os.killpg(job.pid, 15)
    assert job.wait(30) == 10


@pytest.mark.parametrize("pattern", ["{folder}.mark", "et_record -o {folder}"])
def test_pkill_reaches_the_job_once(tmp_path, pattern):
    script = COUNTS + f"# {tmp_path}.mark"
    job, _ = start(tmp_path, script, "15")
    subprocess.run(["pkill", "-f", pattern.format(folder=tmp_path)], check=True)
    assert job.wait(30) == 10


def test_killing_et_record_leaves_no_orphan(tmp_path):
    script = "import subprocess as s; c = s.Popen(['sleep', '99'], start_new_session=True)\n"
    job, _ = start(tmp_path, script + "print(c.pid, flush=True); c.wait()")
    job.kill()
    # The pipe ends when the last process that has it does.
    assert select.select([job.stdout], [], [], 30)[0] and job.stdout.read() == b""
