import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import torch
from torchao import quantization

import et_replay

JOBS = Path(__file__).parent / "kernel_jobs.py"


def test_a_triton_kernel_gives_its_result_only_with_trust(tmp_path, monkeypatch):
    witness = tmp_path / "sums.pt"
    monkeypatch.setenv("WITNESS", str(witness))
    interpreted = os.environ | {"TRITON_INTERPRET": "1"}
    subprocess.run([sys.executable, JOBS, "triton", tmp_path / "job"], env=interpreted, check=True)
    expected = torch.arange(60.0).view(6, 10).sum(1) + 0.5
    options = {"path": tmp_path / "job", "imports": [str(JOBS)]}

    refused = et_replay.certify(**options)
    assert refused.verdict == "incomplete" and "--trust-code" in refused.report
    assert not torch.equal(torch.load(witness), expected)
    trusted = et_replay.certify(**options, flags=["--trust-code"])
    assert trusted.verdict == "certified", trusted
    assert torch.equal(torch.load(witness), expected)

    (source,) = (tmp_path / "job" / "rank-0_resources").iterdir()
    source.write_text("def (")
    broken = et_replay.certify(**options, flags=["--trust-code"])
    assert broken.verdict == "incomplete" and "row_sums was stood in: SyntaxError" in broken.report


@pytest.mark.skipif("ET_CORPUS_DIR" not in os.environ, reason="ET_CORPUS_DIR is not set")
def test_inductors_kernel_in_a_plain_trace_is_launched(tmp_path):
    public = Path(os.environ["ET_CORPUS_DIR"], "public", "triton")
    shutil.copy(public / "pt2_et.json.gz", tmp_path)
    with tarfile.open(public / "pt2_et_resources.tar.gz") as archive:
        archive.extractall(tmp_path)
    assert et_replay.certify(tmp_path).verdict == "incomplete"
    trusted = et_replay.certify(tmp_path, flags=["--trust-code"])
    assert trusted.verdict == "certified", trusted
    assert "inductor_kernels" in [each.kind for each in trusted.assumptions]


def test_a_dlrm_runs_fbgemms_own_kernels_on_any_seed(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    launcher = ["torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    subprocess.run([*launcher, JOBS, "dlrm", tmp_path], check=True)
    for seed in range(12):
        certificate = et_replay.certify(tmp_path, imports=["fbgemm_gpu"], flags=[f"--seed={seed}"])
        assert certificate.verdict == "certified", certificate
        rests_on = {each.kind: each.calls for each in certificate.assumptions}
        assert "equivalent" not in rests_on
        assert any("embedding_backward" in name for name in rests_on["library_values"])
    certificate = et_replay.certify(tmp_path)
    assert certificate.verdict == "certified", certificate
    assert "equivalent" in [each.kind for each in certificate.assumptions]


@pytest.mark.parametrize(
    "config",
    [
        quantization.Int8WeightOnlyConfig(),
        quantization.Int8DynamicActivationInt8WeightConfig(),
        quantization.IntxWeightOnlyConfig(weight_dtype=torch.int4),
    ],
)
def test_torchao_models_keep_their_products(tmp_path, config):
    model = torch.nn.Sequential(torch.nn.Linear(256, 512))
    quantization.quantize_(model, config)
    with torch.no_grad(), et_replay.record(tmp_path):
        model(torch.ones(64, 256))
    certificate = et_replay.certify(tmp_path, imports=["torchao"])
    assert certificate.verdict == "certified", certificate
    assert sum(op.flops for op in et_replay.load(tmp_path).operators) == 2 * 64 * 256 * 512
