import json
import subprocess
import sys
from pathlib import Path

import pytest

import et_replay

pytestmark = pytest.mark.long

# A machine can only make these longer, so no test depends on its speed.
SLEEPING = """
import time, torch, et_replay
for step in range(3):
    time.sleep(0.1)
    ones = torch.ones(4)
    time.sleep(0.2)
    ones.neg()
    time.sleep(0.1)
    et_replay.step()
"""


def test_a_paced_replay_keeps_the_gaps_that_a_plain_one_names(recorded):
    traces, _ = recorded("-c", SLEEPING)
    flat, paced = (et_replay.replay(traces, iterations=1, pace=p) for p in (None, "recorded"))
    assert flat.ranks[0].host_gaps_ms == paced.ranks[0].host_gaps_ms > 399
    assert (flat.ranks[0].is_paced, paced.ranks[0].is_paced) == (False, True)
    assert paced.iteration_ms.min > 399


def test_waits_for_a_core_are_named_and_are_no_part_of_the_pace(recorded, tmp_path):
    script = """
import os, subprocess, time, torch, et_replay
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
loops = [subprocess.Popen(["timeout", "60", "sh", "-c", "while :; do :; done"]) for _ in range(4)]
for step in range(3):
    began = time.time(), time.thread_time()
    for _ in range(10):
        end = time.thread_time() + 0.02
        while time.thread_time() < end: pass
        torch.ones(4)
    took = time.time() - began[0], time.thread_time() - began[1]
    et_replay.step()
[loop.terminate() for loop in loops]
print(*took)
"""
    traces, output = recorded("-c", script)
    wall_s, cpu_s = map(float, output.splitlines()[-2].split())
    gaps_s = et_replay.replay(traces, iterations=1).ranks[0].host_gaps_ms / 1000
    assert 0.19 < gaps_s < (wall_s + cpu_s) / 2
    program = Path(et_replay.__file__).parent / "bin" / "et_replay"
    report = subprocess.check_output([program, "--trace-path", traces], text=True)
    assert "the job waited for a core" in report


def test_an_earlier_wait_for_a_core_does_not_shorten_the_next_sleep(recorded):
    script = """
import os, subprocess, time, torch, et_replay
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
torch.set_num_threads(1)
square = torch.ones(1024, 1024)
loops = [subprocess.Popen(["timeout", "60", "sh", "-c", "while :; do :; done"]) for _ in range(4)]
for step in range(3):
    end = time.thread_time() + 0.02
    while time.thread_time() < end: pass
    torch.ones(4)
    time.sleep(0.2)
    square @ square
    time.sleep(0.2)
    torch.ones(4)
    et_replay.step()
[loop.terminate() for loop in loops]
"""
    traces, _ = recorded("-c", script)
    notes = map(json.loads, (traces / "rank-0.notes").read_text().splitlines())
    idle_ns = max(note["host_ns"][-1] for note in notes if "host_ns" in note)
    assert idle_ns > 399e6


def test_a_trace_without_times_cannot_be_paced(fixtures):
    with pytest.raises(et_replay.Error, match="--pace recorded needs the job's times"):
        et_replay.replay(fixtures / "ddp_2r", pace="recorded")


def test_a_gap_is_kept_after_an_expanded_operator_and_after_a_wait(recorded):
    script = """
import time, torch, torch.distributed as dist
layer = torch.nn.Linear(8, 8)
optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
dist.init_process_group("gloo")
layer = torch.nn.parallel.DistributedDataParallel(layer, gradient_as_bucket_view=True)
for step in range(3):
    result = layer(torch.ones(2, 4, 8, requires_grad=True))
    time.sleep(0.4 + 2 * dist.get_rank() * (step == 2))
    result.sum().backward()
    time.sleep(0.4)
    optimizer.step()
del layer
dist.barrier()
dist.destroy_process_group()
"""
    traces, _ = recorded("--no-python", sys.executable, "-c", script, ranks=2)
    for mode in ("full", "comp"):
        prompt, late = et_replay.replay(traces, mode=mode, iterations=1).ranks
        assert prompt.host_gaps_ms > 700
        assert late.host_gaps_ms > 2700
        assert prompt.host_gaps_ms < late.host_gaps_ms - 1000


@pytest.mark.parametrize("has_notes", [True, False])
def test_a_slow_ranks_sleep_is_kept_and_the_wait_for_it_is_not(recorded, tmp_path, has_notes):
    script = """
import sys, time, torch, torch.distributed as dist, et_replay
dist.init_process_group("gloo")
ones, rank = torch.ones(4), dist.get_rank()
def step():
    for call in dist.barrier, lambda: dist.broadcast(ones, 1):
        ones.neg()
        time.sleep(rank)
        call()
    ones.neg()
if sys.argv[2:]:
    observer = torch.profiler.ExecutionTraceObserver().register_callback(f"{sys.argv[2]}/rank-{rank}.json")
    with torch.profiler.profile(execution_trace_observer=observer) as profile:
        step()
    profile.export_chrome_trace(f"{sys.argv[2]}/kineto-{rank}.json")
else:
    et_replay.step(), et_replay.step(), step(), et_replay.step()
dist.barrier()
dist.destroy_process_group()
"""
    plain = tmp_path / "plain"
    plain.mkdir()
    command = ["--no-python", sys.executable, "-c", script, "into", *([] if has_notes else [plain])]
    traces, _ = recorded(*command, ranks=2)
    prompt, late = et_replay.replay(traces if has_notes else plain, iterations=1).ranks
    assert late.host_gaps_ms > 1900
    assert prompt.host_gaps_ms < late.host_gaps_ms - 1000


def test_notes_that_are_cut_off_or_a_pause_past_the_timeout_are_refused(recorded):
    traces, _ = recorded("-c", SLEEPING)
    notes = traces / "rank-0.notes"
    lines = notes.read_text().splitlines(keepends=True)
    *lines, end = lines[: [line.startswith('{"end"') for line in lines].index(True) + 1]
    lines.remove([line for line in lines if line.startswith('{"edge_ns"')][-1])
    notes.write_text("".join([*lines, '{"edge_ns":3600000000000}\n', end]))
    with pytest.raises(et_replay.Error, match="raise --timeout"):
        et_replay.replay(traces, pace="recorded")
    notes.write_text("".join(lines))
    with pytest.raises(et_replay.Error, match="the notes are cut off"):
        et_replay.replay(traces, pace="recorded")


def test_the_jobs_page_faults_are_noted_and_paid_for(recorded):
    script = """
import mmap, torch, et_replay
for step in range(3):
    with mmap.mmap(-1, 5000 * 4096, mmap.MAP_PRIVATE) as pages:
        pages.madvise(mmap.MADV_NOHUGEPAGE)
        pages[::4096] = bytes(5000)
    torch.ones(400, 400) @ torch.ones(400, 400)
    et_replay.step()
"""
    traces, _ = recorded("-c", script)
    notes = traces / "rank-0.notes"
    header, records = notes.read_text().split("\n", 1)
    header = json.loads(header)
    assert header["unrecorded_page_faults"] >= 5000
    notes.write_text(json.dumps(header | {"unrecorded_page_faults": 10**6}) + "\n" + records)
    paced = et_replay.replay(traces, warmup=1, iterations=1, pace="recorded")
    assert paced.iteration_ms.min > paced.ranks[0].host_gaps_ms + 100  # At 0.1 µs each.
