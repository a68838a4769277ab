"""A dry run of many ranks and many steps."""

import json
from pathlib import Path

import pytest

import et_replay

JOBS = Path(__file__).parent / "jobs"
LATE = JOBS / "late_steps.py"
long = pytest.mark.long
numpy = pytest.mark.numpy


def check(traces, **options):
    return et_replay.certify(traces, level="static", **options)


@numpy
def test_a_checkpoint_that_only_rank_0_saves_is_named(dry_run, line_of):
    flags = ["--check-steps=500", "--trace-ranks=1"]
    traces, _ = dry_run(LATE, "rank_0_saves", size=3, flags=flags)
    certificate = check(traces)
    hang = certificate.findings[0]
    assert (certificate.verdict, hang.rank) == ("nonconformant", 0)
    assert hang.source.line == line_of(LATE.name, "# saves")
    assert hang.message.startswith("the job would hang after step 500: ")


@numpy
@pytest.mark.parametrize("steps", [500, pytest.param(1000, marks=long)])
def test_repeated_steps_take_a_line_each_and_none_may_be_lost(dry_run, steps):
    traces, _ = dry_run(LATE, "none", size=3, flags=[f"--check-steps={steps}"])
    assert check(traces).verdict == "certified"
    notes = traces / "rank-1.notes"
    lines = notes.read_text().splitlines(keepends=True)
    assert sum(line.startswith('{"call"') for line in lines) < 30
    assert json.loads(lines[-1 - (steps > 700)])["checked_step"] == min(steps, 700) + 1
    assert ("after step 700" in str(check(traces))) == (steps > 700)
    notes.write_text("".join(lines[:-100]))
    assert check(traces).verdict == "incomplete"


@long
@numpy
@pytest.mark.parametrize(("bug", "rank", "step"), [("skips_log", 2, 300), ("leaves", 1, 200)])
def test_one_odd_step_among_repeated_ones_is_found(dry_run, bug, rank, step):
    hang = check(dry_run(LATE, bug, size=3, flags=["--check-steps=400"])[0]).findings[0]
    assert (hang.rank, hang.message.partition(":")[0]) == (
        rank,
        f"the job would hang after step {step}",
    )


@long
@numpy
def test_a_checkpoint_in_the_background_is_no_hang(dry_run):
    traces, _ = dry_run(LATE, "saves_in_background", size=5, flags=["--check-steps=100"])
    assert check(traces).verdict == "certified"


def test_ranks_on_one_gpu_get_a_warning(dry_run):
    (warning,) = check(dry_run(LATE, "shares_gpu", size=2)[0]).findings
    assert warning.rule == "MATCH-020"
    assert warning.message == "ranks 0 and 1 both keep their tensors on GPU 0 of host 0"


@long
def test_a_rank_that_sleeps_while_its_thread_waits_is_not_stuck(dry_run):
    _, output = dry_run(LATE, "sleeps", size=2, flags=["--check-steps=6"])
    assert "hang" not in output and "stuck" not in output, output


@long
def test_an_all_to_all_of_a_later_step_is_checked(dry_run, line_of):
    traces, _ = dry_run(LATE, "uneven", size=3, flags=["--check-steps=60", "--trace-ranks=0"])
    fault = check(traces).findings[0]
    assert (fault.rule, fault.rank) == ("MATCH-008", 1)
    assert fault.source.line == line_of(LATE.name, "# swaps")


@long
@pytest.mark.parametrize(("room", "verdict"), [(5, "certified"), (1, "incomplete")])
def test_no_rank_begins_with_a_later_steps_checkpoint_if_all_fit(dry_run, room, verdict):
    flags = ["--check-steps=30", f"--max-processes={room}"]
    assert check(dry_run(LATE, "resumes", size=5, flags=flags)[0]).verdict == verdict


PADS = """
import torch, torch.distributed as dist
dist.init_process_group("nccl")
weight = torch.nn.Parameter(torch.ones(1))
optimizer = torch.optim.SGD([weight])
for _ in range(3):
    length = torch.tensor(1 + dist.get_rank(), device="cuda")
    dist.all_reduce(length, dist.ReduceOp.MAX)
    dist.all_reduce(torch.ones(int(length), device="cuda"))
    weight.sum().backward()
    optimizer.step()
"""


@long
def test_sizes_that_tasks_could_not_agree_on_are_no_hang(dry_run, monkeypatch, tmp_path):
    for task in "01":
        step = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": task, "XDG_CACHE_HOME": str(tmp_path)}
        for name, value in step.items():
            monkeypatch.setenv(name, value)
        traces, _ = dry_run("-c", PADS, size=2)
    certificate = check(traces)
    assert (certificate.verdict, certificate.findings[0].rule) == ("incomplete", "PATH-010")


@long
@numpy
def test_an_exception_in_a_later_step_fails_the_run(dry_run):
    traces, output = dry_run(LATE, "raises", size=3, flags=["--check-steps=400"], status=1)
    assert "a late fault" in output and check(traces).verdict != "certified"


def test_ranks_without_traces_are_checked_and_priced(dry_run, tmp_path):
    script = (JOBS / "parallel.py", "tp_fsdp")
    check(dry_run(*script, size=4)[0], write_baseline=tmp_path / "baseline.json")
    traces, _ = dry_run(*script, size=4, flags=["--trace-ranks=3"])
    assert [file.name for file in traces.glob("*.json")] == ["rank-3.json"]
    certificate = check(traces, baseline=tmp_path / "baseline.json")
    assert certificate.verdict == "certified", certificate
    assert "untraced_ranks" in {each.kind for each in certificate.assumptions}
    notes = traces / "rank-1.notes"
    notes.write_text("".join(notes.read_text().splitlines(keepends=True)[:-1]))
    assert check(traces).verdict != "certified"
    notes.unlink()
    assert check(traces).verdict != "certified"


@long
def test_a_bug_on_a_rank_without_a_trace_is_named(dry_run, line_of):
    traces, _ = dry_run(JOBS / "planted.py", "logged", size=3, flags=["--trace-ranks=0"])
    hang = check(traces).findings[0]
    assert (hang.rule, hang.rank) == ("MATCH-016", 1)
    assert hang.source.line == line_of("planted.py", "# logged")


@long
@numpy
def test_one_traced_stage_serves_the_check_and_no_baseline(dry_run, tmp_path):
    traces, _ = dry_run(JOBS / "parallel.py", "pipeline", size=4, flags=["--trace-ranks=0"])
    assert check(traces).verdict == "certified"
    assert check(traces, write_baseline=tmp_path / "baseline.json").verdict == "incomplete"
    assert et_replay.certify(traces).verdict == "incomplete"


SHARED_START = """
import json, os, random, sys
print("importing")
import torch
from torch import nn
if sys.argv[1] == "seeded":
    random.seed(0), torch.manual_seed(0)
model = nn.Sequential(nn.Linear(2, 2))
facts = [os.getppid(), hash("text"), random.random(), model[0].bias.tolist(), os.environ["RANK"]]
json.dump(facts, open(f"{os.environ['RANK']}.facts", "w"))
optimizer = torch.optim.SGD(model.parameters())
for _ in range(3):
    model(torch.ones(2)).sum().backward()
    optimizer.step()
"""


@pytest.mark.parametrize(
    ("kind", "draws"), [("unseeded", 5), pytest.param("seeded", 1, marks=long)]
)
def test_ranks_share_their_imports_and_nothing_else(dry_run, tmp_path, monkeypatch, kind, draws):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    traces, output = dry_run("-c", SHARED_START, kind, size=5, flags=["--allow-writes"])
    assert output.count("importing") == 1
    facts = [json.loads((tmp_path / f"{rank}.facts").read_text()) for rank in range(5)]
    assert [len({str(each) for each in column}) for column in zip(*facts)] == [
        2,
        2,
        draws,
        draws,
        5,
    ]
    assert '"module":"0","class":"Linear"' in (traces / "rank-4.notes").read_text()


def test_the_first_ranks_output_comes_while_it_runs(et_record, tmp_path):
    script = "import os, time\nprint('waiting')\nwhile not os.path.exists('go'): time.sleep(0.05)"
    job = et_record("-c", script, flags=["--dry-run", "--world-size=4"])
    assert job.stdout.readline() == "waiting\n"
    (tmp_path / "go").touch()
    assert "waiting" not in job.communicate(timeout=60)[0]


@long
def test_a_rank_that_makes_no_progress_is_named(et_record):
    job = et_record(
        "-Wignore", "-c", "import torch\nwhile True: pass", flags=["--dry-run", "--world-size=1"]
    )
    assert (
        job.stdout.readline()
        == "et_record: rank 0 has spent 30 s in step 1, and is at <string>:2\n"
    )


@long
@numpy
@pytest.mark.parametrize("is_array", [False, True])
def test_slurms_tasks_fill_one_folder(dry_run, monkeypatch, tmp_path, is_array):
    def run(job, task):
        step = {"JOB_ID": job, "STEP_NUM_TASKS": 2, "PROCID": task}
        for name, value in ({"ARRAY_JOB_ID": job} if is_array else step).items():
            monkeypatch.setenv(f"SLURM_{name}", str(value))
        flags = [f"--ranks={task}-3:2"] * is_array
        return dry_run(JOBS / "parallel.py", "ddp", size=4, flags=flags)[0]

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    traces = run(job=1, task=1)
    assert sorted(file.name for file in traces.glob("*.json")) == ["rank-1.json", "rank-3.json"]
    assert check(traces).verdict != "certified"
    certificate = check(run(job=1, task=0))
    assert (certificate.verdict, certificate.findings) == ("certified", [])
    assert not list(traces.glob(".*"))
    keys = {line for file in traces.glob("*.notes") for line in file.open() if "digest_key" in line}
    assert len(keys) == 1
    assert "different dry runs" in check(run(job=2, task=0)).findings[0].message


@numpy
@pytest.mark.parametrize("backend", ["nccl", pytest.param("gloo", marks=long)])
def test_large_objects_arrive(dry_run, backend):
    traces, _ = dry_run(JOBS / "large_objects.py", str(5 << 20), backend, size=2)
    assert check(traces).verdict == "certified"


@long
@numpy
def test_an_object_past_the_limit_is_refused_and_the_job_is_not_blamed(dry_run):
    _, output = dry_run(JOBS / "large_objects.py", str(257 << 20), "nccl", size=2, status=4)
    assert "an object of 257 MiB, and a dry run delivers at most 256 MiB" in output
