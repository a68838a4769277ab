import shutil

import pytest

pytestmark = pytest.mark.long

DISTRIBUTED = """
import os, torch, torch.distributed as dist

def test_reduction(et_baseline):
    dist.init_process_group("gloo")
    data = torch.ones(int(os.environ["SIZE"]))
    et_baseline.check(lambda: dist.all_reduce(data))
"""

SEVERAL = """
import pytest, torch

@pytest.mark.xdist_group("products")
@pytest.mark.parametrize("name", ["a/b", "a:b", "wide one"])
def test_product(et_baseline, name):
    x = torch.ones(len(name) + ord(name[1]), 8)
    et_baseline.check(lambda: x @ x.T)
    et_baseline.check(lambda: x.T @ x, name="other way")
"""


def test_the_example_fails_when_widened_and_passes_after_an_update(project, python):
    def run(*flags):
        return python("-m", "pytest", "-q", *flags, cwd=project)

    assert run().returncode == 0
    model = project / "model.py"
    model.write_text(model.read_text().replace("WIDTH = 64", "WIDTH = 128"))
    failed = run()
    assert failed.returncode == 1
    assert "FLOPs" in failed.stdout and "--et-update accepts" in failed.stdout
    assert run("--et-update").returncode == 0
    assert run().returncode == 0


def test_a_missing_baseline_fails(project, python):
    shutil.rmtree(project / "et_baselines")
    ended = python("-m", "pytest", "-q", cwd=project)
    assert ended.returncode == 1 and "there is no baseline" in ended.stdout


def test_xdist_writes_a_baseline_for_each_step(tmp_path, python):
    (tmp_path / "test_several.py").write_text(SEVERAL)
    assert (
        python("-m", "pytest", "-n2", "--dist=loadgroup", "--et-update", cwd=tmp_path).returncode
        == 0
    )
    assert len(list((tmp_path / "et_baselines" / "test_several").iterdir())) == 6
    assert python("-m", "pytest", cwd=tmp_path).returncode == 0


def test_all_ranks_of_a_test_get_one_verdict(tmp_path, python, monkeypatch):
    (tmp_path / "test_job.py").write_text(DISTRIBUTED)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*torchrun, "--nproc-per-node=2", "-m", "pytest", "-q"]
    monkeypatch.setenv("SIZE", "100")
    assert python(*command, "--et-update", cwd=tmp_path).returncode == 0
    monkeypatch.setenv("SIZE", "200")
    ended = python(*command, cwd=tmp_path)
    assert ended.returncode != 0 and "bytes sent" in ended.stdout
