"""The recorded step must stand for the job, and what follows it is not passed over."""

import json
import time

import pytest

import et_replay

JOB = """import sys, torch; torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 8))
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
def update():
    model(torch.ones(8)).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
@torch.no_grad()
def roll_out(passes):
    for _ in range(passes):
        model(torch.ones(8))
"""
ROUNDS = JOB + "for _ in range(3):\n    {}\n    for _ in range(4): update()\n"
TWO_RANKS = """import datetime, time, torch.distributed as dist
dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=60))
rank = dist.get_rank()
def train(steps):
    for _ in range(steps):
        dist.all_reduce(torch.ones(2))
        update()
"""


def check(traces, **options):
    certificate = et_replay.certify(traces, level="static", **options)
    findings = [f for f in certificate.findings if f.rule not in ("WORK-003", "GRAPH-004")]
    return certificate.verdict, findings


def test_rollouts_that_several_updates_share_need_a_whole_round(recorded):
    script = ROUNDS.format("roll_out(20)")
    verdict, [finding] = check(recorded("-c", script)[0])
    assert (verdict, finding.rule) == ("incomplete", "FILE-017")
    assert "step 5" in finding.message and "--steps 4." in finding.remedy
    assert check(recorded("-c", script, flags=["--steps=4"])[0]) == ("certified", [])


def test_notes_that_lose_what_followed_the_step_are_cut_off(recorded):
    traces, _ = recorded("-c", ROUNDS.format("roll_out(20)"))
    lines = (traces / "rank-0.notes").read_text().splitlines(keepends=True)
    end = next(number for number, line in enumerate(lines) if line.startswith('{"end"'))
    assert len(lines) - end > 3
    for kept in range(end + 1, len(lines)):
        (traces / "rank-0.notes").write_text("".join(lines[:kept]), newline="\r\n")
        assert "FILE-013" in [each.rule for each in check(traces)[1]]
    (traces / "rank-0.notes").write_text("".join(lines), newline="\r\n")
    assert [each.rule for each in check(traces)[1]] == ["FILE-017"]


def test_evaluation_is_a_hint_and_logging_is_nothing(recorded):
    traces, _ = recorded("-c", ROUNDS.format("model.eval(); roll_out(20); model.train()"))
    verdict, findings = check(traces, flags=["--strict"])
    assert (verdict, [f.rule for f in findings]) == ("certified", ["FILE-018"])
    logs = "roll_out(1); [p.norm().item() for p in model.parameters() for _ in range(50)]"
    assert check(recorded("-c", ROUNDS.format(logs))[0]) == ("certified", [])


def test_a_step_under_a_dispatch_mode_is_not_heavier(recorded):
    script = (
        JOB
        + """from torch.utils.flop_counter import FlopCounterMode
for _ in range(4): update()
with FlopCounterMode(display=False), FlopCounterMode(display=False): update()
"""
    )
    assert check(recorded("-c", script)[0]) == ("certified", [])


def test_a_step_that_overflowed_is_left_out_for_a_fused_optimizer(recorded):
    script = (
        JOB
        + """scaler = torch.amp.GradScaler("cpu")
for step in range(8):
    scaler.scale(model(torch.ones(8)).sum() * (float("inf") if step in (0, 3, 4) else 1)).backward()
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
"""
    )
    traces, _ = recorded("-c", script)
    records = map(json.loads, (traces / "rank-0.notes").read_text().splitlines())
    flags = [value for r in records for value in r.get("steering", {}).values()]
    assert flags[-1] == [0]  # The optimizer's found_inf.
    names = [op.name for op in et_replay.load(traces).operators]
    assert names.count("aten::_fused_adamw_") == 1 and "aten::any" not in names


def test_an_exception_after_the_step_is_reported_with_its_line(recorded, tmp_path):
    (tmp_path / "job.py").write_text(
        JOB + "for step in range(9):\n    update()\n    1 / (step - 7)\n"
    )
    verdict, [finding] = check(recorded("job.py", status=1)[0])
    assert (verdict, finding.rule, finding.rank) == ("certified", "FILE-019", 0)
    assert (finding.source.file, finding.source.line) == ("job.py", 14)


def test_a_job_that_is_killed_after_the_step_gets_a_hint(recorded):
    traces, _ = recorded(
        "-c", JOB + "for _ in range(4): update()\nimport os; os._exit(9)", status=9
    )
    verdict, findings = check(traces, flags=["--strict"])
    assert (verdict, [f.rule for f in findings]) == ("certified", ["FILE-020"])


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_job_in_its_recorded_step_is_unfinished_until_it_dies(et_record, tmp_path, ranks):
    script = """import os, pathlib, time
for step in range(3):
    if step == 2:
        model(torch.ones(8))
        pathlib.Path(f"{os.getpid()}.waits").touch()
        while not os.path.exists("die"): time.sleep(0.05)
        os._exit(9)
    update()
"""
    (tmp_path / "job.py").write_text(JOB + TWO_RANKS * (ranks > 1) + script)
    job = et_record("job.py", ranks=ranks)
    while len(list(tmp_path.glob("*.waits"))) < ranks:
        assert job.poll() is None
        time.sleep(0.05)
    verdict, [finding] = check(tmp_path / "traces")
    assert (verdict, finding.rule) == ("incomplete", "FILE-015")
    assert "still running" in finding.message
    (tmp_path / "die").touch()
    job.communicate(timeout=60)
    verdict, findings = check(tmp_path / "traces")
    assert verdict == "nonconformant" and "FILE-002" in [each.rule for each in findings]


def test_the_script_can_record_again_after_the_step(recorded, tmp_path):
    script = JOB + "for _ in range(4): update()\nimport et_replay\n"
    traces, _ = recorded("-c", script + "with et_replay.record('own'): update()\nupdate()")
    assert check(traces) == check(tmp_path / "own") == ("certified", [])


@pytest.mark.parametrize("moves", [False, True])
def test_a_file_that_takes_the_place_of_the_notes_is_left_alone(recorded, moves):
    script = JOB + "for _ in range(4): update()\nimport os\n"
    script += "os.rename('traces', 'moved'); os.mkdir('traces')\n" * moves
    traces, output = recorded(
        "-c", script + "open('traces/rank-0.notes', 'w').write('mine'); update()"
    )
    assert (traces / "rank-0.notes").read_text() == "mine" and "for longer" not in output


@pytest.mark.parametrize(
    ("timeout", "verdict", "rule"),
    [
        (10, "nonconformant", "MATCH-016"),
        # The alarm kills rank 0 first, so rank 1 may only have been saving a checkpoint.
        pytest.param(60, "certified", "FILE-020", marks=pytest.mark.long),
    ],
)
def test_a_stall_after_the_step_is_a_hang_once_a_rank_times_out(
    recorded, tmp_path, timeout, verdict, rule
):
    script = (
        JOB
        + TWO_RANKS
        + f"""group = dist.new_group(timeout=datetime.timedelta(seconds={timeout}))
model = torch.nn.parallel.DistributedDataParallel(model, process_group=group)
train(4)
time.sleep(100 * rank)
import signal; signal.alarm({30 if timeout == 10 else 10})
update()
"""
    )
    (tmp_path / "job.py").write_text(script)
    found, (first, *_) = check(recorded("job.py", ranks=2, status=1)[0])
    assert (found, first.rule) == (verdict, rule)
    assert "rank 1 stalled outside any collective at job.py:22" in first.message
    assert "hung after its recorded step" in first.message


def test_a_crash_on_calls_of_different_sizes_fails_the_check(recorded, tmp_path):
    script = """model = torch.nn.parallel.DistributedDataParallel(model)
train(6)
if rank == 0:
    dist.all_reduce(torch.ones(1))
update()
"""
    (tmp_path / "job.py").write_text(JOB + TWO_RANKS + script)
    traces, _ = recorded("job.py", ranks=2, status=1)
    verdict, (first, *_) = check(traces)
    assert (verdict, first.rule) == ("nonconformant", "MATCH-016")
    assert "after its recorded step" in first.message and "job.py:22" in first.message
    # The launcher may kill the other rank before it raises.
    for notes in traces.glob("*.notes"):
        notes.write_text(notes.read_text().partition('{"raised"')[0])
    assert check(traces)[0] == "nonconformant"


def test_a_hang_long_after_the_step_is_diagnosed(recorded, tmp_path):
    # So many calls pass that the recorder drops the older ones, and the step must survive that.
    script = (
        JOB
        + TWO_RANKS
        + """group = dist.new_group(timeout=datetime.timedelta(seconds=3))
train(4)
for _ in range(6000): dist.all_reduce(torch.ones(1))
if rank == 0:
    dist.broadcast(torch.ones(4), 1, group)
dist.barrier(group)
"""
    )
    (tmp_path / "job.py").write_text(script)
    traces, _ = recorded("job.py", ranks=2, status=1)
    verdict, findings = check(traces)
    assert verdict == "nonconformant"
    assert "after its recorded step" in findings[0].message and "job.py:23" in findings[0].message
    assert "FILE-013" not in [f.rule for f in findings]
    assert (traces / "rank-0.notes").read_text().count('{"call":') < 6000


def test_a_healthy_job_of_two_ranks_gets_no_finding(recorded, tmp_path):
    (tmp_path / "job.py").write_text(JOB + TWO_RANKS + "train(9)\ndist.destroy_process_group()")
    traces, output = recorded("job.py", ranks=2)
    assert check(traces) == ("certified", []) and output.endswith("has 2 ranks\n")


@pytest.mark.parametrize("has_earlier", [False, True])
def test_a_hang_before_the_step_is_diagnosed(recorded, tmp_path, has_earlier):
    if has_earlier:
        recorded("-c", JOB + "for _ in range(3): update()")
    hang = """group = dist.new_group(timeout=datetime.timedelta(seconds=3))
train(1)
if rank == 0:
    dist.broadcast(torch.ones(4), 1, group)
dist.barrier(group)
"""
    (tmp_path / "job.py").write_text(JOB + TWO_RANKS + hang)
    traces, output = recorded("job.py", ranks=2, status=1)
    assert "et_conformance traces/before-step" in output and "for longer" not in output
    verdict, findings = check(traces / "before-step" if has_earlier else traces)
    assert verdict == "nonconformant" and "job.py:22" in findings[0].message
    assert not has_earlier or check(traces) == ("certified", [])
    recorded("-c", JOB + "for _ in range(3): update()")
    assert not (traces / "before-step").exists()


def test_a_hang_after_one_rank_has_evaluated_is_diagnosed(recorded, tmp_path):
    script = """group = dist.new_group(timeout=datetime.timedelta(seconds=3))
dist.barrier(group)
roll_out(4 if rank == 0 else 0)
dist.barrier(group)
train(1)
dist.broadcast(torch.ones(4), 1, group) if rank == 0 else dist.barrier(group)
"""
    (tmp_path / "job.py").write_text(JOB + TWO_RANKS + script)
    verdict, findings = check(recorded("job.py", ranks=2, status=1)[0])
    assert verdict == "nonconformant" and "job.py:24" in findings[0].message
    assert "job.py:20" not in findings[0].message and "job.py:22" not in findings[0].message
