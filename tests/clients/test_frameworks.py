import json
import os
import subprocess
from pathlib import Path

import pytest

import et_replay

HERE = Path(__file__).parent
TORCHRUN = ["torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]


def replicas_agree(certificate):
    outcomes = {check.name: check.outcome for check in certificate.checks}
    has_findings = any(each.rule.startswith("SYNC") for each in certificate.findings)
    return outcomes["Static.ReplicasAgree"] == "passed" and not has_findings


@pytest.mark.parametrize("name", ["trainer", "lightning", "zero1", "zero2", "zero3"])
def test_an_unchanged_script_is_certified_with_a_witnesss_calls(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("DS_ACCELERATOR", "cpu")
    script = [HERE / "frameworks.py", name]
    subprocess.run(["et_record", "-o", "traces", "--", *TORCHRUN, *script], check=True)
    subprocess.run([*TORCHRUN, HERE.parent / "python" / "jobs" / "witness.py", *script], check=True)

    calls = et_replay.load("traces").collectives
    for rank in range(2):
        own = [[call.group, call.peer, call.reduction] for call in calls if call.rank == rank]
        assert own and own == json.loads(Path(f"calls.{rank}").read_text())
    sources = {source for call in calls for source in (call.group_source, call.reduction_source)}
    assert sources <= {"recorded", None}
    certificate = et_replay.certify("traces")
    assert certificate.verdict == "certified" and replicas_agree(certificate), certificate


@pytest.mark.parametrize("name", ["trainer", "lightning", "zero1", "zero2", "zero3"])
def test_a_dry_run_finds_no_drift_in_an_unchanged_script(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DS_ACCELERATOR", "cpu")
    flags = ["--dry-run", "--world-size=2", "--check-steps=4"]
    script = ["python", HERE / "frameworks.py", name]
    subprocess.run(["et_record", "-o", "traces", *flags, "--", *script], check=True)
    certificate = et_replay.certify("traces", level="static")
    assert certificate.verdict == "certified" and replicas_agree(certificate), certificate


def test_a_dry_run_of_a_trainer_that_resumes_leaves_its_checkpoints(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    script = [HERE / "frameworks.py", "resumes"]
    subprocess.run([*TORCHRUN, *script], check=True)
    contents = lambda: {
        file: file.is_file() and file.read_bytes() for file in Path("out").rglob("*")
    }
    before = contents()
    unprivileged = (
        ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    )
    command = ["et_record", "-o", "traces", "--dry-run", "--world-size=2", "--", "python", *script]
    output = subprocess.check_output([*unprivileged, *command], text=True)
    assert "sees checkpoint-3 checkpoint-4\n" in output
    assert contents() == before and Path("out/checkpoint-1/model.safetensors") in before
    assert et_replay.certify("traces", level="static")


def test_megatrons_own_model_runs_dry_on_three_axes(tmp_path):
    command = ["et_record", "-o", tmp_path, "--dry-run", "--world-size=8", "--", "python"]
    subprocess.run([*command, HERE / "megatron_job.py"], check=True)
    certificate = et_replay.certify(tmp_path, level="static")
    assert certificate.verdict == "certified" and replicas_agree(certificate), certificate


def test_a_small_llama_is_not_blamed_for_the_vmaps_that_make_its_mask(tmp_path, monkeypatch):
    script = """
import torch, et_replay
from transformers import LlamaConfig, LlamaForCausalLM
sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 4}
model = LlamaForCausalLM(LlamaConfig(vocab_size=512, pad_token_id=0, **sizes)).eval()
tokens = torch.randint(3, 512, (2, 32))
tokens[0, :5] = 0
for _ in range(3):
    model.generate(tokens, attention_mask=tokens > 0, max_new_tokens=10)
    et_replay.step()
"""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    subprocess.run(["et_record", "-o", tmp_path, "--", "python", "-c", script], check=True)
    certificate = et_replay.certify(tmp_path)
    assert certificate.verdict == "certified", certificate


# Each runs here what the real one would run on another host, with none of this environment.
REMOTE_SHELLS = {
    "pdsh": """while [ "$1" != -w ]; do shift; done; shift 2
exec env -i PATH="$PATH" DS_ACCELERATOR=cpu sh -c "$(echo "$*" | sed s/%n/0/)" """,
    "srun": """while [ "${1#--export=ALL,}" = "$1" ]; do shift; done
IFS=, && exports=${1#--export=ALL,} && shift && exec env -i $exports "$@" """,
    "sinfo": "",
}


@pytest.mark.parametrize("launcher", ["pdsh", "slurm"])
def test_deepspeeds_runners_pass_the_settings_on(launcher, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, script in REMOTE_SHELLS.items():
        Path(name).write_text(f"#!/bin/sh\n{script}\n")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("DS_ACCELERATOR", "cpu")
    Path("hosts").write_text("localhost slots=1\n")
    Path("job.py").write_text(
        "import torch, et_replay\nfor _ in range(3): torch.ones(1); et_replay.step()"
    )
    flags = "--hostfile=hosts --force_multi --no_ssh_check --master_addr=127.0.0.1"
    command = ["deepspeed", *flags.split(), f"--launcher={launcher}", "job.py"]
    subprocess.run(["et_record", "-o", "my traces", "--", *command], check=True)
    assert et_replay.certify("my traces", level="static")


def test_a_compiled_hugging_face_model_is_certified_with_its_flops(tmp_path):
    script = """
import torch
from torch.utils.flop_counter import FlopCounterMode
from transformers import LlamaConfig, LlamaForCausalLM
sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
model = LlamaForCausalLM(LlamaConfig(vocab_size=512, attn_implementation="eager", **sizes))
tokens, optimizer = torch.randint(512, (2, 32)), torch.optim.AdamW(model.parameters())
with FlopCounterMode(display=False) as witness:
    model(tokens, labels=tokens).loss.backward()
print(witness.get_total_flops())
model = torch.compile(model)
for _ in range(3):
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
"""
    printed = subprocess.check_output(["et_record", "-o", tmp_path, "--", "python", "-c", script])
    certificate = et_replay.certify(tmp_path)
    assert certificate.verdict == "certified", certificate
    flops = sum(op.flops for op in et_replay.load(tmp_path).operators)
    assert flops == pytest.approx(
        int(printed), rel=0.001
    )  # Inductor makes outer products pointwise.
