"""What only a job on a GPU does."""

import shlex
import sys
from pathlib import Path

import pytest
from standins import JOIN, TORCHRUN, assert_all_ran, flops_of

import et_replay

pytestmark = pytest.mark.long
START = """import ctypes, time, torch, et_replay
x = torch.ones(64, 64, device="cuda")
def run(step):
    for _ in range(3):
        step()
        et_replay.step()
    time.sleep(1)  # PyTorch's autograd thread can abort a process that exits right after backward.
"""


def replayed(logged, traces, **options):
    return logged(lambda: et_replay.replay(traces, iterations=2, **options))


@pytest.mark.parametrize("is_async", [False, True])
def test_a_blocking_collective_runs_on_the_callers_stream(record, logged, is_async):
    call = f"dist.all_reduce(x.neg(), async_op={is_async})" + ".wait()" * is_async
    traces, _ = record(*TORCHRUN, JOIN + START + f"run(lambda: {call})")
    streams = {
        line[1] for line in replayed(logged, traces) if line[:1] + line[3:4] == ["nccl", "16384"]
    }
    assert len(streams) == 1 and (streams == {"s0"}) != is_async
    assert_all_ran(traces)


def test_ranks_that_nccl_takes_for_two_hosts_may_share_a_gpu(record, monkeypatch, tmp_path):
    traces, _ = record(*TORCHRUN, JOIN + START + "run(lambda: dist.all_reduce(x.neg()))")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ET_STANDIN_DEVICES", "1")
    torchrun = shlex.join([sys.executable, *TORCHRUN[:-2]])
    assert et_replay.certify(traces, flags=["--launcher", torchrun]).verdict == "certified"  # Gloo
    assert_all_ran(traces, ["--launcher", f"{torchrun} {Path(__file__).parents[1]}/gpu/own_host"])


@pytest.mark.parametrize("module", ["torch", "torch.cuda"])
def test_streams_keep_their_priority_and_their_waits(record, logged, module):
    script = f"""side, main = {module}.Stream(priority=-1), torch.accelerator.current_stream()
def step():
    for _ in range(3): x.neg()
    side.wait_stream(main)
    with side if {module == "torch"} else torch.cuda.stream(side):
        for _ in range(2): x.abs()
    main.wait_event(side.record_event())
    x.neg()
run(step)"""
    traces, _ = record("-c", START + script)
    log = replayed(logged, traces)
    [(_, urgent, priority)] = [line for line in log if line[0] == "priority"]
    assert priority == "-1" and any(line[:2] == ["kernel", urgent] for line in log)
    # No tensor links the streams, so only the waits keep six kernels of 10 us in a row.
    assert et_replay.replay(traces, iterations=2).iteration_ms.p50 == pytest.approx(0.06)


HIDES = """def kernel(tensor):
    ctypes.memset(tensor.data_ptr(), 7 * {writes}, 4 * tensor.numel() * {writes})
    return tensor
class Scale(torch.autograd.Function):
    forward = staticmethod(lambda _, x: kernel(x.clone()) if {forward} else x.clone())
    backward = staticmethod(lambda _, g: g.clone() if {forward} else kernel(g.clone()))
x.requires_grad_()
run(lambda: (Scale.apply(x) @ x).sum().backward())
"""


@pytest.mark.parametrize(("forward", "writes"), [(True, 1), (False, 1), (True, 0)])
def test_a_kernel_that_changes_a_clone_is_found(record, forward, writes):
    traces, _ = record("-c", START + HIDES.format(forward=forward, writes=writes))
    rules = {each.rule for each in et_replay.certify(traces).findings}
    assert ("REPLAY-004" in rules) == bool(writes) and "WORK-002" not in rules


def test_symmetric_memory_is_named(record):
    script = """library = torch.library.Library("symm_mem", "FRAGMENT")
library.define("gather_here(Tensor x) -> Tensor")
library.impl("gather_here", torch.clone, "CUDA")
run(lambda: torch.ops.symm_mem.gather_here(x))"""
    certificate = et_replay.certify(record("-c", START + script)[0], level="static")
    assert certificate.verdict == "incomplete" and "symm_mem::gather_here" in str(
        certificate.findings
    )


def test_attention_on_packed_sequences_has_flops(record):
    script = """from torch.nn.attention.varlen import varlen_attn
q = torch.ones(48, 2, 64, device="cuda", dtype=torch.bfloat16, requires_grad=True)
ends = torch.tensor([0, 16, 48], dtype=torch.int32).cuda()
run(lambda: varlen_attn(q, q, q, ends, ends, 32, 32).sum().backward())"""
    assert flops_of(record("-c", START + script)[0]) == (2 + 5) * 2 * (16**2 + 32**2) * 2 * 64


def test_a_data_loaders_pinning_is_left_out(record):
    script = """loader = torch.utils.data.DataLoader(torch.ones(99, 64), num_workers=1, pin_memory=True)
batches = iter(loader)
run(lambda: (next(batches).cuda(non_blocking=True) @ x, time.sleep(1)))"""
    traces, _ = record("-c", START + script)
    assert "aten::pin_memory" in (traces / "rank-0.json").read_text()
    assert [op.name for op in et_replay.load(traces).operators] == ["aten::to", "aten::matmul"]
    assert_all_ran(traces)


def test_the_pace_keeps_what_follows_a_wait_for_the_gpu(record):
    script = """def step():
    x.neg(); torch.accelerator.synchronize()
    end = time.thread_time() + 0.2
    while time.thread_time() < end: pass
    x.neg()
run(step)"""
    [rank] = et_replay.replay(record("-c", START + script)[0], iterations=1).ranks
    assert rank.host_gaps_ms > 150


def test_no_room_for_what_nccl_allocates_late_is_the_machines_fault(record, monkeypatch):
    traces, _ = record(*TORCHRUN, JOIN + START + "run(lambda: dist.all_reduce(x.neg()))")
    monkeypatch.setenv("ET_STANDIN_MEMORY_MIB", "480")
    monkeypatch.setenv("ET_STANDIN_CONNECTION_MIB", "300")
    certificate = et_replay.certify(traces)
    assert certificate.verdict == "incomplete" and "NCCL's buffers" in str(certificate.findings)


def test_a_step_that_overflowed_is_left_out(record):
    script = """weight = torch.nn.Parameter(x)
optimizer = torch.optim.AdamW([weight], fused=True)
for step in range(6):
    (weight @ x[:, : step + 1]).sum().backward()
    # As GradScaler does. The stand-ins compute nothing, so it would never find an overflow here.
    optimizer.found_inf = torch.tensor(float(step == 2)).cuda()
    optimizer.step()"""
    traces, _ = record("-c", START + script)
    assert flops_of(traces) == 2 * 2 * 64 * 64 * 4


COMPILED = {
    "recomputed attention": """from torch.utils.checkpoint import checkpoint
attend = lambda q: torch.nn.functional.scaled_dot_product_attention(q, q, q, dropout_p=0.1)
compiled = torch.compile(lambda q: checkpoint(attend, q, use_reentrant=False) * 2)""",
    "flex attention": """from torch.nn.attention.flex_attention import flex_attention
compiled = torch.compile(lambda q: flex_attention(q, q + 1, q + 2) * 2)""",
}


@pytest.mark.parametrize(("name", "products"), [("recomputed attention", 9), ("flex attention", 7)])
def test_compiled_attention(record, name, products):
    script = """
q = torch.ones(1, 2, 128, 64, device="cuda", dtype=torch.bfloat16, requires_grad=True)
run(lambda: compiled(q).sum().backward())"""
    traces, _ = record("-c", START + COMPILED[name] + script)
    assert flops_of(traces) == products * 2 * 2 * 128 * 128 * 64
    assert_all_ran(traces)


def test_a_users_triton_kernel_in_a_compiled_graph(record, logged, tmp_path):
    (tmp_path / "job.py").write_text(
        START
        + """import triton, triton.language as tl
@triton.jit
def users_own(source, target, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + at, tl.load(source + at) * 2)
@torch.compile
def compiled(x):
    y = torch.empty_like(x)
    users_own[(4,)](x @ x, y, BLOCK=1024)
    return y @ x
run(lambda: compiled(x))"""
    )
    traces, _ = record(tmp_path / "job.py")
    assert flops_of(traces) == 2 * 2 * 64**3
    untrusted = et_replay.certify(traces)
    assert any("--trust-code" in each.remedy for each in untrusted.findings)
    assert_all_ran(traces, ["--trust-code"])
    assert any("users_own" in line[-1] for line in replayed(logged, traces, flags=["--trust-code"]))
