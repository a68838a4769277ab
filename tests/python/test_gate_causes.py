"""The gate on the job's own memory, its compiled code and its collectives."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import torch

import et_replay


def et_trace(*arguments):
    program = Path(et_replay.__file__).parent / "bin" / "et_trace"
    return json.loads(
        subprocess.run([program, *arguments, "--json"], check=True, capture_output=True).stdout
    )


def test_the_holders_add_up_to_the_peak_that_pytorchs_allocator_has(tmp_path, python):
    script = """import sys, torch, et_replay
model = torch.nn.Sequential(torch.nn.Linear(512, 2048), torch.nn.GELU(), torch.nn.Linear(2048, 512))
optimizer, x = torch.optim.Adam(model.parameters()), torch.ones(1024, 512)
def step():
    model(x).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
step()
with torch.profiler.profile(profile_memory=True) as profiler:
    step()
profiler.export_chrome_trace("witness.json")
with et_replay.record("traces"):
    step()"""
    assert python("-c", script, cwd=tmp_path).returncode == 0
    events = json.loads((tmp_path / "witness.json").read_text())["traceEvents"]
    made = max(event["args"]["Total Allocated"] for event in events if event["name"] == "[memory]")
    info = et_trace("info", tmp_path / "traces")
    holders, peak = info["estimate"]["ranks"][0]["holders"], info["ranks"][0]["job_peak_bytes"]
    held = lambda kind: sum(holder["bytes"] for holder in holders if holder["kind"] == kind)
    weights = 4 * (2 * 512 * 2048 + 2048 + 512)
    assert sum(holder["bytes"] for holder in holders) == peak
    assert (held("weights"), held("optimizer state")) == (weights, 2 * weights + 4 * 4)
    assert peak == pytest.approx(3 * weights + 4 * 1024 * 512 + made, rel=0.01)
    assert {holder["source"]["line"] for holder in holders if holder["kind"] == "activations"} == {
        5
    }


def test_more_optimizer_state_is_not_put_down_to_a_line_of_the_model(recorded, tmp_path):
    script = """import sys, torch
model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.Dropout())
optimizer = torch.optim.Adam(model.parameters(), fused=True, amsgrad="more" in sys.argv)
for _ in range(3):
    model(torch.ones(48 if "more" in sys.argv else 32, 256)).sum().backward()
    optimizer.step()
    optimizer.zero_grad()"""
    baseline = tmp_path / "baseline.json"
    et_replay.certify(recorded("-c", script)[0], level="static", write_baseline=baseline)
    result = et_replay.certify(recorded("-c", script, "more")[0], level="static", baseline=baseline)
    (peak,) = (each for each in result.changes if each.what == "peak memory")
    assert "optimizer state" in peak.cause and peak.source is None


SHARDED = """import sys, torch, torch.distributed as dist
from torch.distributed.fsdp import fully_shard
dist.init_process_group("nccl")
model = torch.nn.Sequential(*[torch.nn.Linear(4096, 4096, bias=False, device="cuda") for _ in range(6)]).bfloat16()
for part in (*model, model):
    fully_shard(part, reshard_after_forward="kept" not in sys.argv)
for layer in model if "late" in sys.argv else ():
    layer.set_modules_to_backward_prefetch([layer])
optimizer = torch.optim.SGD(model.parameters())
for _ in range(3):
    rows = 8 if "few_rows" in sys.argv else 8192
    model(torch.ones(rows, 4096, device="cuda", dtype=torch.bfloat16)).sum().backward()
    optimizer.step()
    optimizer.zero_grad()"""


@pytest.fixture
def dry_run(recorded, tmp_path):
    def run(script, *edits):
        flags, folder = ["--dry-run", "--world-size", "4"], "-".join(["job", *edits])
        recorded("-c", script, *edits, flags=flags, folder=folder)
        return tmp_path / folder

    return run


@pytest.mark.long
def test_weights_that_stay_gathered_fail(dry_run):
    change = et_replay.diff(
        dry_run(SHARDED, "few_rows"), dry_run(SHARDED, "few_rows", "kept")
    ).changes[0]
    assert (change.effect, change.what) == ("worse", "peak memory")
    assert "of gathered shards" in change.cause


@pytest.mark.long
def test_fsdps_prefetch_is_hidden_until_it_is_turned_off(dry_run):
    before, after = dry_run(SHARDED), dry_run(SHARDED, "late")
    # Without the multiprocessors that NCCL takes, which count as exposed.
    rank = et_trace("estimate", before, "--machine", "h100", "--set", "overlap=1")["ranks"][0]
    assert rank["hidden_ms"] > 4 * rank["exposed_ms"]
    assert "for communication" in et_replay.diff(before, after, machine="h100").changes[0].cause


REDUCING = """import sys, torch, torch.distributed as dist
dist.init_process_group("nccl")
weights = [torch.ones(8192, 8192, device="cuda", dtype=torch.bfloat16, requires_grad=True) for _ in range(4)]
optimizer, pending = torch.optim.SGD(weights), []
def reduce(weight):
    pending.append(dist.all_reduce(weight.grad, async_op=True))
    if "waits" in sys.argv:
        pending.pop().wait()
for weight in weights[1:] if "forgets" in sys.argv else weights:
    weight.register_post_accumulate_grad_hook(reduce)
for _ in range(3):
    x = torch.ones(4096, 8192, device="cuda", dtype=torch.bfloat16)
    for weight in weights:
        x = x @ weight
        if "synchronizes" in sys.argv:
            torch.cuda.synchronize()
    x.sum().backward()
    while pending:
        pending.pop().wait()
    optimizer.step()
    optimizer.zero_grad()"""


@pytest.mark.long
def test_lost_overlap_fails_and_a_lost_collective_is_no_gain(dry_run):
    before, waits = dry_run(REDUCING), dry_run(REDUCING, "waits")
    assert not et_replay.diff(before, waits).regressed
    change = et_replay.diff(before, waits, machine="h100").changes[0]
    assert (change.effect, change.source.line) == ("worse", 6)
    change = et_replay.diff(before, dry_run(REDUCING, "synchronizes")).changes[0]
    assert (change.effect, change.what) == ("worse", "reads of a value on the host")
    changes = et_replay.diff(before, dry_run(REDUCING, "forgets")).changes
    assert (changes[0].effect, changes[0].cause) == (
        "worse",
        "3 all-reduces, was 4, so the ranks exchange less than they did",
    )
    assert "better" not in {change.effect for change in changes}


COMPILED = """import sys, torch
weight = torch.ones(8, requires_grad=True)
optimizer = torch.optim.SGD([weight])
@torch.compile(backend="eager")
def score(x, prompt):
    assert prompt.startswith("secret")
    if "branches" in sys.argv and x.sum() > 0:
        x = x + 0
    return (x * weight).sum()
for step in range(7):
    rows = 3 if "grows_once" in sys.argv and step >= 2 else 2
    score(torch.ones(rows, 8), f"secret {step}" if "recompiles" in sys.argv else "secret").backward()
    optimizer.step()"""


@pytest.mark.long
def test_recompilations_and_graph_breaks_fail_with_their_cause(recorded, tmp_path):
    (tmp_path / "job.py").write_text(COMPILED)
    for edit in ("none", "recompiles", "branches", "grows_once"):
        recorded("job.py", edit, folder=edit)
    first = lambda edit: et_replay.diff(tmp_path / "none", tmp_path / edit).changes[0]
    assert (
        first("recompiles").cause
        == "`score` is compiled again because a guard fails: prompt changed"
    )
    assert "secret" not in (tmp_path / "recompiles" / "rank-0.notes").read_text()
    assert (first("branches").what, first("branches").source.line) == ("compiled graphs", 7)
    assert '"for_sizes":true' in (tmp_path / "grows_once" / "rank-0.notes").read_text()
    changes = et_replay.diff(tmp_path / "none", tmp_path / "grows_once").changes
    assert not any("compil" in change.what for change in changes)


def test_an_annotation_is_at_the_users_line_and_names_the_librarys(tmp_path, python):
    library = tmp_path / "site-packages"
    library.mkdir()
    (library / "layers.py").write_text(
        "import torch\nclass Layer(torch.nn.Module):\n    def forward(self, x, sorts):\n"
        "        return x.sort().values if sorts else x.exp()\n"
    )
    (tmp_path / "train.py").write_text(
        f"import sys, torch, et_replay\nsys.path.append({str(library)!r})\nimport layers\n"
        "layer, x = layers.Layer(), torch.rand(256, 256, requires_grad=True)\n"
        "for sorts in (False, True):\n    with et_replay.record(str(sorts)):\n"
        "        layer(x, sorts).sum().backward()\n"
    )
    assert python("train.py", cwd=tmp_path).returncode == 0
    baseline, annotations = tmp_path / "baseline.json", tmp_path / "annotations"
    et_replay.certify(tmp_path / "False", level="static", write_baseline=baseline)
    flags = [f"--annotations={annotations}"]
    source = (
        et_replay.certify(tmp_path / "True", level="static", baseline=baseline, flags=flags)
        .changes[0]
        .source
    )
    assert (source.file, source.line, source.user_file, source.user_line) == (
        "layers.py",
        4,
        "train.py",
        7,
    )
    assert re.match(
        r"::error file=train.py,line=7,.*aten::sort.*layers.py:4", annotations.read_text()
    )


def test_counting_leaves_a_debugger_and_tracemalloc_alone(tmp_path, python):
    script = """import sys, tracemalloc, torch, et_replay
for traces_memory in (True, False):
    with et_replay.record("traces"):
        torch.ones(2).exp()
        if traces_memory:
            tracemalloc.start()
    rows = [[number] for number in range(10_000)]
    assert (tracemalloc.get_traced_memory()[0] > 400_000) == traces_memory
    tracemalloc.stop()
tracer = lambda *_: None
sys.settrace(tracer)
with et_replay.record("debugged"):
    torch.ones(2).exp()
assert sys.gettrace() is tracer
assert not hasattr(sys, "monitoring") or not any(map(sys.monitoring.get_tool, range(6)))"""
    ended = python("-c", script, cwd=tmp_path)
    assert ended.returncode == 0, ended.stderr
    assert '{"python":' in (tmp_path / "traces" / "rank-0.notes").read_text()
    assert '{"python":' not in (tmp_path / "debugged" / "rank-0.notes").read_text()


def test_a_block_is_not_charged_for_the_tensors_of_other_tests(tmp_path):
    layer, x, others = torch.nn.Linear(64, 64), torch.ones(8, 64), []
    for name in ("alone", "among_others"):
        with et_replay.record(tmp_path / name):
            layer(x)
        others += [torch.nn.Linear(512, 512), torch.ones(1 << 20)]
    assert et_replay.diff(tmp_path / "alone", tmp_path / "among_others").changes == []


def test_an_interrupt_reaches_a_job_that_is_being_counted(tmp_path, python):
    script = """import signal, torch, et_replay
signal.signal(signal.SIGALRM, signal.default_int_handler)
with et_replay.record("traces"):
    torch.ones(1)
    for _ in range(200):
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.001)
            for _ in range(20_000):
                eval(compile("list(range(1000))", "new", "eval"))
            raise SystemExit("an interrupt was lost")
        except KeyboardInterrupt:
            pass"""
    ended = python("-c", script, cwd=tmp_path)
    assert ended.returncode == 0, ended.stderr
