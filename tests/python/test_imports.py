import pytest
import torch

import et_replay


@pytest.fixture
def squaring_job(modules, tmp_path):
    from python_operators import numpy_square

    x = torch.randn(64, 64)
    with et_replay.record(tmp_path / "job"):
        numpy_square(x).sum()
    return tmp_path / "job"


def messages(certificate, rule):
    return [finding.message for finding in certificate.findings if finding.rule == rule]


@pytest.mark.numpy
def test_a_python_operator_runs_only_with_its_module(squaring_job, tmp_path, monkeypatch):
    monkeypatch.setenv("CALL_LOG", str(tmp_path / "log"))
    assert et_replay.certify(squaring_job).verdict == "incomplete"
    assert not (tmp_path / "log").exists()
    assert et_replay.certify(squaring_job, imports=["python_operators"]).verdict == "certified"
    (tmp_path / "log").unlink()
    et_replay.replay(squaring_job, imports="python_operators.py", warmup=1, iterations=4)
    assert (tmp_path / "log").read_text() == "[64, 64]\n" * 6  # One more pass times each step.


@pytest.mark.numpy
def test_a_crashing_rank_is_a_finding(squaring_job, monkeypatch):
    monkeypatch.setenv("CRASHES", "1")
    certificate = et_replay.certify(squaring_job, imports=["python_operators"], level="probe")
    assert not certificate and "sample::numpy_square" in certificate.findings[0].message


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("import absent_module", "No module named 'absent_module'"),
        ("raise SystemExit(0)", "SystemExit"),
        ("import os; os.abort()", "importing"),
        ("import os; os._exit(0)", "importing"),
    ],
)
def test_a_failed_import_does_not_blame_the_trace(fixtures, tmp_path, source, said):
    (tmp_path / "broken.py").write_text(source)
    certificate = et_replay.certify(fixtures / "mlp_step", imports=[str(tmp_path / "broken.py")])
    assert certificate.verdict == "incomplete"
    assert said in messages(certificate, "REPLAY-023")[0]


def test_a_plain_trace_starts_no_python(fixtures, monkeypatch):
    monkeypatch.setattr("sys.executable", "/bin/false")
    assert et_replay.certify(fixtures / "mlp_step")
    with pytest.raises(et_replay.Error):
        et_replay.replay(fixtures / "mlp_step", imports=["json"])


def test_an_imported_backend_carries_the_collectives(modules, fixtures, tmp_path, monkeypatch):
    monkeypatch.setenv("CALL_LOG", str(tmp_path / "log"))
    flags = ["--backend=logged", "--cpu", "--check-results"]
    measured = et_replay.replay(
        fixtures / "collectives_3r", imports=["python_backend"], flags=flags
    )
    assert {rank.backend for rank in measured.ranks} == {"logged"}
    assert all(rank.collectives.replayed == rank.collectives.total > 0 for rank in measured.ranks)
    assert {"0 3", "1 3", "2 3"} <= set((tmp_path / "log").read_text().splitlines())


def test_an_unknown_backend_is_no_verdict(fixtures):
    with pytest.raises(et_replay.Error, match="no c10d backend absent"):
        et_replay.certify(fixtures / "ddp_2r", imports=["json"], flags=["--backend=absent"])
