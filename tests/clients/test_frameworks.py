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
