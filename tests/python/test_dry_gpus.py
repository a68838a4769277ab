"""What a script for GPUs gets from a dry run."""

import json
import os
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

import et_replay

JOBS = Path(__file__).parent / "jobs"
FEATURES = JOBS / "gpu_features.py"
long = pytest.mark.long


def certified(traces):
    certificate = et_replay.certify(traces, level="static")
    assert certificate.verdict == "certified", certificate
    return certificate


def work_of(traces):
    job = et_replay.load(traces)
    flops = sum(op.flops for op in job.operators if op.rank == 0)
    return flops, [call.kind for call in job.collectives if call.rank == 0]


def peak_of(traces):
    records = map(json.loads, (traces / "rank-0.notes").open())
    return max(each.get("gpu_memory", 0) for each in records)


@pytest.mark.parametrize("feature", ["values", pytest.param("checkpoint", marks=pytest.mark.numpy)])
def test_small_values_are_true(dry_run, feature):
    certified(dry_run(FEATURES, feature, size=2)[0])


@pytest.mark.parametrize(
    "kernel",
    [
        "cudnn_attention",
        *(pytest.param(f"{each}_attention", marks=long) for each in ("ragged", "flex")),
    ],
)
def test_fused_attention_has_its_work_and_keeps_no_scores(dry_run, kernel):
    traces, _ = dry_run(FEATURES, kernel, size=1)
    certified(traces)
    assert work_of(traces)[0] == 14 * 16 * 4096**2 * 64
    assert peak_of(traces) < 16 * 4096**2 // 2


@pytest.mark.parametrize(
    "job", [pytest.param("graph_of_each_step", marks=long), "graph_after_warm_up"]
)
def test_a_graph_counts_as_the_work_that_it_captured(dry_run, job):
    traces, _ = dry_run(FEATURES, job, size=2, flags=["--check-steps=9"])
    certified(traces)
    assert work_of(traces) == (2 * 16 * 64 * 64 * 4096, ["all_reduce"])


@long
def test_a_launch_that_one_rank_skips_is_found(dry_run):
    flags = ["--check-steps=20", "--trace-ranks=0"]
    traces, _ = dry_run(FEATURES, "graph_after_warm_up", "skips", size=2, flags=flags)
    assert "the job would hang" in et_replay.certify(traces, level="static").findings[0].message


@long
def test_a_read_in_a_capture_fails_as_on_a_gpu(dry_run):
    assert "when stream is capturing" in dry_run(FEATURES, "read_in_graph", size=1, status=1)[1]


@pytest.mark.parametrize(
    ("machine", "seen"),
    [
        pytest.param([], "NVIDIA A100-SXM4-80GB (8, 0) 79", marks=long),
        pytest.param(["--machine=h200"], "NVIDIA H200 (9, 0) 139", marks=long),
        (["--machine=own.json"], "L40S (8, 9) 44"),
    ],
)
def test_the_script_sees_the_named_gpu(dry_run, tmp_path, machine, seen):
    rates = {"float32_tflops": 90, "memory_gb_per_s": 864}
    gpu = {"memory_gib": 44.5, "compute_capability": 8.9, "multiprocessors": 142}
    own = {"format_version": 1, "name": "L40S", "device": "gpu", **rates, **gpu}
    (tmp_path / "own.json").write_text(json.dumps(own))
    assert seen in dry_run(FEATURES, "describes_gpu", size=1, flags=machine)[1]


@pytest.mark.parametrize(
    "script",
    [
        "torch.nn.EmbeddingBag(9, 4, sparse=True).cuda()(torch.tensor([[1]]).cuda()).sum().backward()",
        pytest.param("torch.eye(2).to_sparse().cuda()", marks=long),
    ],
)
def test_a_sparse_tensor_on_a_gpu_is_refused_by_name(dry_run, script):
    _, output = dry_run("-c", f"import torch; {script}", size=1, status=1)
    assert "needs a sparse tensor on a GPU" in output


READS_EVERY_PROPERTY = """import ast, pathlib, torch
stub = ast.parse(pathlib.Path(torch.__file__).with_name("_C").joinpath("__init__.pyi").read_text())
(own,) = (each for each in stub.body if getattr(each, "name", "") == "_CudaDeviceProperties")
gpu = torch.cuda.get_device_properties()
print("lacks", [each.target.id for each in own.body if not hasattr(gpu, each.target.id)])
print(round(2 * gpu.memory_clock_rate * gpu.memory_bus_width / 8 / 1e6), "GB/s")
weight = torch.nn.Parameter(torch.ones(1, 1, 2**17, 128, device="cuda", dtype=torch.bfloat16))
optimizer = torch.optim.SGD([weight])
for _ in range(4):
    attend = torch.nn.functional.scaled_dot_product_attention
    attend(weight, weight, weight, is_causal=True).sum().backward()
    optimizer.step()
"""


def test_the_gpu_has_every_property_and_mfu_leaves_out_masked_attention(dry_run, tmp_path):
    (tmp_path / "job.py").write_text(READS_EVERY_PROPERTY)
    traces, output = dry_run("job.py", size=1, flags=["--machine=a100"])
    assert "lacks []" in output
    assert "2039 GB/s" in output
    estimate = et_replay.estimate(traces)
    assert estimate.limit == "attention"
    flops = 6 * 128 * 2**34  # Six products, each on half of the scores.
    assert estimate.mfu == pytest.approx(flops / (estimate.step_ms / 1e3) / 312e12, rel=0.01)


def test_memory_that_runs_out_in_a_later_step_is_named(dry_run, line_of):
    traces, _ = dry_run(FEATURES, "grows_late", size=1, flags=["--check-steps=8"])
    (warning,) = certified(traces).findings
    assert warning.rule == "MEMORY-002"
    certificate = et_replay.certify(traces, level="static", flags=["--machine=h100"])
    (error,) = certificate.findings
    assert (certificate.verdict, error.rule) == ("nonconformant", "MEMORY-001")
    assert error.source.line == line_of(FEATURES.name, "# too much")
    assert "100.0 GiB of tensors at its peak in step 6" in error.message
    assert not et_replay.certify(traces, level="static", flags=["--machine=h200"]).findings

    traces, _ = dry_run(FEATURES, "grows_late", size=1, flags=["--check-steps=8", "--machine=h100"])
    assert [f.rule for f in et_replay.certify(traces, level="static").findings] == ["MEMORY-001"]
    assert not et_replay.certify(traces, level="static", flags=["--machine=h200"]).findings


@long
def test_compiled_code_keeps_only_the_tensors_between_its_kernels(dry_run):
    weight = 2 * 16 * 4096 * 64
    traces, _ = dry_run(FEATURES, "compiled_chain", size=1)
    assert 2 * weight <= peak_of(traces) < 2.1 * weight  # With its gradient.


def test_an_unknown_mask_selects_half_of_the_rows(dry_run):
    traces, _ = dry_run(FEATURES, "masked_rows", size=1)
    assert work_of(traces)[0] == 2 * 2 * (1 << 16) * 32 * 8


@long
@pytest.mark.parametrize(("dims", "passes"), [(["1"], 2), (["0", "1"], 3)])
def test_compiled_code_reads_its_input_again_only_after_a_whole_reduction(dry_run, dims, passes):
    traces, _ = dry_run(FEATURES, "compiled_scaling", *dims, size=1)
    estimate = et_replay.estimate(traces, machine="h100", flags=["--set=vector_gops=1e9"])
    assert (estimate.machine, estimate.limit) == ("h100, vector_gops=1000000000", "memory traffic")
    assert estimate.step_ms == pytest.approx(passes * 2**31 / (0.89 * 3350e6), rel=0.1)


@long
def test_a_cuda_graph_spares_the_hosts_launches(dry_run):
    eager = et_replay.estimate(
        dry_run(FEATURES, "many_small_kernels", "eager", size=1, flags=["--machine=b200"])[0]
    )
    assert eager.machine == "b200"
    assert eager.limit == "the overhead of calling operators" and eager.step_range_ms is None
    assert "expect a longer step" in eager.warnings[0]
    graphed = et_replay.estimate(
        dry_run(FEATURES, "many_small_kernels", "graph", size=1)[0], machine="b200"
    )
    assert graphed.step_ms < eager.step_ms / 3


@long
def test_flex_attention_skips_what_a_large_mask_leaves_out(dry_run):
    assert work_of(dry_run(FEATURES, "flex_window", size=1)[0])[0] == 14 * 16 * 4096 * 512 * 64


def test_streams_share_the_gpu_and_an_estimate_is_of_one_step(dry_run):
    traces, _ = dry_run(FEATURES, "products_on_streams", size=1, flags=["--steps=3"])
    estimate = et_replay.estimate(traces, machine="a100")
    assert estimate.step_ms == pytest.approx(4 * 2 * 8192**3 / 260e9, rel=0.1)
    assert estimate.mfu < 0.9


@long
def test_the_host_works_on_a_copy_only_once_it_has_arrived(dry_run):
    estimate = et_replay.estimate(dry_run(FEATURES, "offloads", size=1)[0])
    product_ms, copy_ms = 2 * 16384**3 / 260e9, 2 * 16384**2 / 32e6
    assert estimate.step_ms == pytest.approx(product_ms + 3 * copy_ms, rel=0.1)
    assert "CPU tensors" in estimate.warnings[0]


@long
def test_a_job_must_fit_the_share_that_it_allows_itself(dry_run):
    traces, _ = dry_run(FEATURES, "limits_itself", size=1)
    (error,) = et_replay.certify(traces, level="static", machine="h100").findings
    assert error.rule == "MEMORY-001" and "5% of h100" in error.message


def layers_of(traces, steps=1):
    """The calls of one step that have weights or mix elements, with the shapes of their tensors."""
    kinds = (
        "conv",
        "mm",
        "norm",
        "pool",
        "dropout",
        "softmax",
        "embedding",
        "relu",
        "threshold",
        "tanh",
    )
    calls = Counter()
    for op in et_replay.load(traces).operators:
        shapes = [tuple(each.shape) for each in op.inputs if each.dtype == "float32"]
        if op.name == "aten::linear" and len(shapes) == 3:  # A replay may run either of the two.
            calls["aten::addmm", shapes[2], shapes[0], shapes[1][::-1]] += 1
        elif any(kind in op.name for kind in kinds):
            calls[(op.name, *shapes)] += 1
    return {call: count / steps for call, count in calls.items()}


@long
@pytest.mark.parametrize(
    ("model", "folder", "steps"), [("resnet", "resnet_1.1.1", 3), ("gpt2", "gpt2", 1)]
)
def test_the_operators_are_those_of_a_real_gpu(dry_run, model, folder, steps):
    if "ET_CORPUS_DIR" not in os.environ:
        pytest.skip("ET_CORPUS_DIR is not set")
    real = Path(os.environ["ET_CORPUS_DIR"], "public", folder)
    traces, _ = dry_run(JOBS / "public_models.py", model, size=1)
    assert work_of(traces)[0] * steps == work_of(real)[0]
    assert layers_of(traces) == layers_of(real, steps)


@long
def test_several_jobs_give_one_table(dry_run, tmp_path):
    shutil.move(
        dry_run(FEATURES, "grows_late", size=1, flags=["--check-steps=8"])[0], tmp_path / "large"
    )
    small, _ = dry_run(FEATURES, "cudnn_attention", size=2)
    program = Path(et_replay.__file__).parent / "bin" / "et_trace"
    command = [program, "estimate", "--machine=h100", "--tokens=8192", "--json", tmp_path / "large"]
    assert subprocess.run(command, capture_output=True, check=False).returncode == 1
    large, fitting = json.loads(subprocess.check_output([*command, small]))["jobs"]
    assert (large["fits"], fitting["fits"]) == (False, True)
    assert (
        large["ranks"][0]["peak_reserved_bytes"]
        > large["ranks"][0]["peak_allocated_bytes"]
        > 100 << 30
    )
    seconds = fitting["step_ms"] / 1000
    assert fitting["tokens_per_s"] == pytest.approx(4096 / seconds)
    assert 0 < fitting["mfu"] < work_of(small)[0] / seconds / 989e12
    table = subprocess.check_output([*command[:4], small, tmp_path / "large"], text=True)
    assert "with its own --tokens" in table


PEAKS_IN_BACKWARD = """import torch
weight = torch.nn.Parameter(torch.ones(4096, 2**17, device="cuda", dtype=torch.bfloat16))
optimizer = torch.optim.SGD([weight])
for _ in range(4):
    logits = torch.ones(2**17, 4096, device="cuda", dtype=torch.bfloat16) @ weight
    loss = logits.log_softmax(-1).square().sum()
    del logits
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
"""


def test_a_peak_in_backward_has_a_line_and_an_export_keeps_the_gpu(dry_run, tmp_path):
    (tmp_path / "job.py").write_text(PEAKS_IN_BACKWARD)
    traces, _ = dry_run("job.py", size=1, flags=["--machine=h100"])
    (error,) = et_replay.certify(traces, level="static").findings
    assert (error.rule, error.source.line) == ("MEMORY-001", 6)

    def et_trace(*arguments):
        program = Path(et_replay.__file__).parent / "bin" / "et_trace"
        return subprocess.check_output([program, *arguments], text=True)

    assert "for h100" in et_trace("export", traces, "--format=chakra", "-o", tmp_path / "sim/job")
    own, exported = (
        et_replay.estimate(each, machine="h100") for each in (traces, tmp_path / "sim")
    )
    assert exported.step_ms == pytest.approx(own.step_ms, rel=0.4)
