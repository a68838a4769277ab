import json
import subprocess
from pathlib import Path

import pytest

import et_replay

HERE = Path(__file__).parent
TORCHRUN = ["torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]


@pytest.mark.parametrize("name", ["trainer", "lightning", "zero3"])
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
    assert certificate.verdict == "certified", certificate


def test_megatrons_own_model_runs_dry_on_three_axes(tmp_path):
    command = ["et_record", "-o", tmp_path, "--dry-run", "--world-size=8", "--", "python"]
    subprocess.run([*command, HERE / "megatron_job.py"], check=True)
    certificate = et_replay.certify(tmp_path, level="static")
    assert certificate.verdict == "certified", certificate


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
