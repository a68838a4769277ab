import json
import subprocess
import sys
from pathlib import Path

import pytest

import et_replay

JOBS = Path(__file__).parent / "jobs"
EXAMPLE = Path(__file__).parents[2] / "examples" / "dry_run" / "train.py"
PROGRAMS = Path(et_replay.__file__).parent / "bin"
long = pytest.mark.long
numpy = pytest.mark.numpy  # PyTorch's collectives of objects need it.


def baseline_of(traces):
    """Without Python's work, the one count that may differ between recordings."""
    file = traces.with_suffix(".json")
    et_replay.certify(traces, level="static", write_baseline=file)
    return json.loads(file.read_text()) | {"python": None}


def assumed(certificate, kind):
    return next((each.calls for each in certificate.assumptions if each.kind == kind), {})


@long
@pytest.mark.parametrize(
    ("kind", "width", "size"),
    [
        ("ddp", 32, 2),
        ("hsdp", 32, 4),
        ("tp_fsdp", 32, 4),
        ("tp_fsdp", 1024, 4),
        pytest.param("pipeline", 32, 2, marks=numpy),
        ("compiled", 32, 1),
    ],
)
def test_the_baseline_is_that_of_the_real_job(recorded, dry_run, monkeypatch, kind, width, size):
    script = (JOBS / "parallel.py", kind, str(width))
    alone = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
    for name, value in alone.items():
        monkeypatch.setenv(name, value)
    real = baseline_of(recorded(*script, ranks=size)[0])
    traces, _ = dry_run(*script, size=size)
    assert baseline_of(traces) == real
    certificate = et_replay.certify(traces)
    assert certificate.verdict == "certified", certificate
    assert not assumed(certificate, "unknown_values")


@pytest.mark.parametrize(
    ("bug", "at"),
    [
        (["logged", "0"], "# logged"),
        pytest.param(["logged"], "# logged", marks=long),
        pytest.param(["backward"], "# forward", marks=long),
        pytest.param(["backward", "2"], "# forward", marks=long),
        pytest.param(["unused"], "layers.forward =", marks=long),
        pytest.param(["evaluation"], "# evaluation", marks=long),
    ],
)
def test_a_bug_on_one_rank_is_named_with_its_line(dry_run, line_of, bug, at):
    traces, _ = dry_run(JOBS / "planted.py", *bug, size=3)
    certificate = et_replay.certify(traces, level="static")
    hang = certificate.findings[0]
    assert (certificate.verdict, hang.rule, hang.rank) == ("nonconformant", "MATCH-016", 1)
    assert hang.source.line == line_of("planted.py", at)


@long
@pytest.mark.parametrize("bug", [["receive"], ["receive_count", "1"]])
def test_ranks_that_both_receive_first_do_not_hang_the_dry_run(dry_run, line_of, bug):
    traces, _ = dry_run(JOBS / "planted.py", *bug, size=2)
    hang = et_replay.certify(traces, level="static").findings[0]
    assert hang.rule == "MATCH-010"
    assert hang.message.count(f"planted.py:{line_of('planted.py', '# receive')}") == 2


@pytest.mark.parametrize(
    ("device", "flags"), [("cuda", []), pytest.param("cpu", ["--max-processes=2"], marks=long)]
)
@numpy
def test_small_messages_arrive_and_a_read_of_routing_is_named(dry_run, line_of, device, flags):
    traces, _ = dry_run(JOBS / "messages.py", device, size=3 if flags else 2, flags=flags)
    certificate = et_replay.certify(traces)
    assert certificate.verdict == "certified", certificate
    lines = {int(place.rpartition(":")[2]) for place in assumed(certificate, "unknown_values")}
    assert line_of("messages.py", "# routing") in lines
    assert min(lines) > line_of("messages.py", "def route")
    assert f'"{device}' in (traces / "rank-0.json").read_text()


@long
def test_a_script_for_gpus_runs_without_one(dry_run, line_of):
    traces, _ = dry_run(JOBS / "for_gpus.py", size=2)
    certificate = et_replay.certify(traces, level="static")
    assert certificate.verdict == "certified", certificate
    saved = f"for_gpus.py:{line_of('for_gpus.py', '# saved')}"
    assert any(place.endswith(saved) for place in assumed(certificate, "unknown_values"))


@long
@pytest.mark.parametrize(
    ("fault", "text"),
    [("token", "index 1000 is out of range"), ("dtype", "one dtype"), ("host", "No backend type")],
)
def test_a_fault_that_a_kernel_would_find_fails_the_dry_run(dry_run, fault, text):
    assert text in dry_run(JOBS / "for_gpus.py", fault, size=1, status=1)[1]


@long
@numpy
def test_a_sender_that_was_left_out_is_run_and_not_recorded(dry_run):
    traces, output = dry_run(JOBS / "parallel.py", "pipeline", size=4, flags=["--ranks=1"])
    assert output.endswith("traces has 1 of the job's 4 ranks\n")
    assert sorted(file.name for file in traces.iterdir()) == ["rank-1.json", "rank-1.notes"]
    assert et_replay.certify(traces, level="static").verdict == "incomplete"


@long
@pytest.mark.parametrize("script", [("parallel.py", "tp_fsdp"), ("parallel.py", "ddp")])
def test_one_rank_stands_for_all(dry_run, script):
    whole = baseline_of(dry_run(JOBS / script[0], script[1], size=4)[0])
    traces, _ = dry_run(JOBS / script[0], script[1], size=4, flags=["--ranks=3"])
    assert [file.name for file in traces.glob("*.json")] == ["rank-3.json"]
    assert baseline_of(traces) == whole
    certificate = et_replay.certify(traces, level="static")
    assert (certificate.verdict, certificate.findings[0].rule) == ("incomplete", "PATH-009")
    shrunk = [PROGRAMS / "et_replay", "--trace-path", traces, "--auto-shrink"]
    assert "shrunk to 2" in subprocess.run(shrunk, capture_output=True, text=True).stdout  # noqa: PLW1510


@long
def test_an_8b_model_on_512_gpus_has_the_work_that_a_hand_calculation_gives(dry_run):
    traces, _ = dry_run(EXAMPLE, size=512, flags=["--ranks=0"])
    (ranks,) = baseline_of(traces)["costs"]
    tp, dp, layers, tokens, width, vocabulary = 8, 64, 32, 8192, 4096, 128256
    block = (2 * width + 2 * 1024 + 3 * 14336) * width // tp
    products = 6 * tokens * (layers * block + vocabulary * width // tp)
    attention = 14 * layers * tokens**2 * width // tp  # Its backward pass repeats one product.
    assert sum(ranks["flops"].values()) == products + attention

    blocks = layers * (block + 2 * width) // dp
    root = 2 * -(-vocabulary // tp // dp) * width + width // dp
    sharded = (dp - 1) * (2 * (2 * blocks + root) + 4 * (blocks + root))
    all_reduces = (7 * layers + 2) * 2 * (tp - 1) * 2 * tokens * width // tp
    logits = (tp - 1) * 2 * tokens * vocabulary // tp
    assert (ranks["ranks"], ranks["bytes_sent"]) == ("0-511", sharded + all_reduces + logits)


def test_a_script_that_fails_ends_the_run_with_its_status(dry_run):
    _, output = dry_run("-c", "print('no data'); exit(7)", size=4096, status=7)
    assert "no data\net_record: rank " in output


@long
def test_a_launcher_is_refused(dry_run):
    script = "import torch; torch.distributed.init_process_group('gloo', rank=0, world_size=8)"
    _, output = dry_run("-c", script, size=1, status=2)
    assert "command of one rank, with no launcher" in output


@pytest.mark.parametrize(
    "flags",
    [
        ["--ranks=4"],
        ["--ranks=1-"],
        ["--hang-mode"],
        ["--machine=cpu"],
        ["--machine=absent"],
        ["--ranks=1", "--trace-ranks=0"],
        ["--check-steps=0"],
    ],
)
def test_flags_that_do_not_fit_are_refused(tmp_path, flags):
    dry = ["--dry-run", "--world-size=4", *flags]
    command = [PROGRAMS / "et_record", "-o", tmp_path, *dry, "--", sys.executable]
    assert subprocess.run(command, capture_output=True, check=False).returncode == 2
