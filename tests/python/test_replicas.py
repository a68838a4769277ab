"""The SYNC rules on real jobs. The witness is whether the replicas' weights differ afterwards."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import et_replay

pytestmark = pytest.mark.numpy  # The jobs use PyTorch's collectives of objects, which need it.

JOB = Path(__file__).parent / "jobs" / "replicas.py"
LONG = pytest.mark.long
HEALTHY = [
    *["ddp", "hooks", "hooks:power_sgd", "two_optimizers", "by_hand", "skips", "ring", "zero"],
    *["zero_redundancy", "fsdp", "fsdp:flat", "sequence_parallel", "tensor_parallel_fsdp"],
    *["tensor_parallel", "tensor_parallel:equal", "tensor_parallel:unmarked", "pipeline"],
    *["experts", "context_parallel", "owners", "overlapped", "tied", "averaged"],
]
BUGS = {
    "ddp:no_sync": ("SYNC-001", "`1.down.weight` gets 3 local gradients after its last all_reduce"),
    "ddp:local_factor": ("SYNC-001", "a factor that each rank computes from its own values"),
    "ddp:rates": ("SYNC-001", "is updated with a Python number that differs by rank"),
    "ddp:reset": ("SYNC-001", "`3.down.weight` differs between ranks 0 and 1"),
    "two_optimizers:bypass": ("SYNC-001", "`up.weight` gets a gradient that is never reduced"),
    "fsdp:noise": ("SYNC-001", "drift apart on ranks [0, 2]"),
    "tensor_parallel:lost_reduction": ("SYNC-001", "depends on each rank's own `0.up.weight`"),
    "tensor_parallel:dropout": ("SYNC-001", "from generators in different states"),
    "by_hand:forgets": ("SYNC-002", "`1.up.weight` gets a gradient that is never reduced"),
    "by_hand:seeds": ("SYNC-002", "started out different"),
    "zero:no_gather": ("SYNC-002", "changed on only some ranks"),
    "sequence_parallel:plain_norm": ("SYNC-002", "on ranks [0, 1]: `1.norm.weight`"),
    "pipeline:forgets": ("SYNC-002", "on ranks [2, 3]: `down.weight`"),
    "experts:forgets": ("SYNC-002", "on ranks [0, 2]: `expert.up.weight`"),
    "later:skips": (
        "SYNC-001",
        "equal after the recorded step, but differs between ranks 0 and 1 after step 4",
    ),
    "tied:forgets": ("SYNC-002", "`weight` of rank 0 and `weight` of rank 2 started out equal"),
    "wrong_group": (
        "SYNC-002",
        "on ranks [0, 1]: `0.weight` gets a gradient that is never reduced",
    ),
    "by_hand:order": ("SYNC-003", "in 1.norm (LayerNorm) of rank 1"),
    "by_hand:stack": ("SYNC-003", "of rank 0 with the result of aten::sum"),
    "by_hand:numbers": ("SYNC-003", "of rank 0 with the result of aten::sum"),
    "skips:own_loss": ("SYNC-004", "decides whether all_reduce (sum) of float32[2208]"),
    "ddp:syncs_always": ("SYNC-005", "3 of 4 all-reduces of each gradient"),
}
# These need the steps before or after the recorded one.
NEED_ET_RECORD = ["later:skips", "tied:forgets", "wrong_group"]
ONLY_IN_VALUES = {"ddp:reset", "by_hand:seeds", "zero:no_gather"}


def launch(folder, script, *arguments):
    command = [sys.executable, "-B", "-m", "torch.distributed.run", "--standalone"]
    command += ["--local-addr=127.0.0.1", "--nproc-per-node=4", script, *arguments]
    settings = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    job = subprocess.run(
        command, cwd=folder, env=os.environ | settings, capture_output=True, text=True, check=False
    )
    assert job.returncode == 0 and "et_record:" not in job.stderr, job.stderr
    return folder


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    return launch(tmp_path_factory.mktemp("replicas"), JOB, "--blocks", *HEALTHY, *BUGS)


def findings(traces, **options):
    certificate = et_replay.certify(traces, level="static", **options)
    check = next(each for each in certificate.checks if each.name == "Static.ReplicasAgree")
    assert check.outcome != "not_run", certificate
    return [each for each in certificate.findings if each.rule.startswith("SYNC")]


def drifted(traces):
    return set(json.loads(Path(f"{traces}.json").read_text()))


def named(found):
    """The parameters that drift, without those that they depend on."""
    texts = (re.sub("own `.*?`", "", each.message) for each in found if each.rule < "SYNC-003")
    return {name for text in texts for name in re.findall("`(.*?)`", text)}


def edited(traces, pattern, replacement=""):
    copy = Path(shutil.copytree(traces, f"{traces}-edited", dirs_exist_ok=True))
    for notes in copy.glob("*.notes"):
        notes.write_text(re.sub(pattern, replacement, notes.read_text(), flags=re.MULTILINE))
    return copy


def without_values(traces):
    """As in a dry run, nothing but the dataflow then tells whether parameters are equal."""
    return edited(traces, r',"digest":\d+')


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_job_has_no_finding(jobs, name):
    assert not drifted(jobs / name)
    assert findings(jobs / name) == findings(without_values(jobs / name)) == []


@pytest.mark.parametrize("name", [name for name in BUGS if name not in NEED_ET_RECORD])
def test_a_bug_is_named_with_the_parameters_that_drift(jobs, name):
    rule, text = BUGS[name]
    found = findings(jobs / name)
    assert {each.rule for each in found} == {rule}
    assert named(found) <= drifted(jobs / name)
    if name not in ONLY_IN_VALUES:
        found = findings(without_values(jobs / name))
    finding = next(each for each in found if text in each.message)
    lines = JOB.read_text().splitlines()
    marked = [n for n, line in enumerate(lines, 1) if line.endswith(f"# {name.partition(':')[2]}")]
    assert marked in ([], [finding.source.line] if finding.source else [])


def test_a_model_and_its_average_are_told_apart_in_any_order(jobs):
    traces = edited(jobs / "averaged", "^$")
    notes = traces / "rank-1.notes"
    lines = notes.read_text().splitlines(keepends=True)
    places = [at for at, line in enumerate(lines) if line.startswith('{"parameter"')]
    assert len({json.loads(lines[at])["parameter"] for at in places}) == len(places) / 2
    assert findings(traces) == []
    lines[places[0] : places[-1] + 1] = [lines[at] for at in reversed(places)]
    notes.write_text("".join(lines))
    assert findings(traces) == []


def test_a_job_that_drifts_on_purpose_says_so_and_is_replayed(jobs, tmp_path):
    traces = jobs / "two_optimizers:bypass"
    assert et_replay.certify(traces, level="static").verdict == "nonconformant"
    (tmp_path / "expected").write_text("SYNC-001 drift apart\n")
    certificate = et_replay.certify(traces, level="probe", expect_failures=tmp_path / "expected")
    assert certificate and certificate.checks[-1].outcome == "passed", certificate


def test_the_check_says_when_it_lacks_the_facts(jobs, fixtures):
    keys = (f'"digest_key":{rank}' for rank in range(4))
    other_keys = edited(jobs / "ddp:no_sync", r'"digest_key":\d+', lambda _: next(keys))
    for traces, why in ((fixtures / "ddp_2r", "needs the notes"), (other_keys, "different runs")):
        certificate = et_replay.certify(traces, level="static")
        assert certificate.verdict == "certified"
        assert re.search(f"Not checked: whether replicas stay equal.*{why}", certificate.report)


def test_digests_of_the_same_data_differ_from_run_to_run(jobs, tmp_path):
    again = launch(tmp_path, JOB, "--blocks", "by_hand")
    first, second = (
        set(re.findall(r'"digest":(\d+)', (each / "by_hand" / "rank-0.notes").read_text()))
        for each in (jobs, again)
    )
    assert len(first) == len(second) > 10 and not first & second


@pytest.mark.parametrize("seeds", [range(30), pytest.param(range(30, 300), marks=LONG)])
def test_generated_programs_are_judged_as_they_drift(tmp_path, seeds):
    launch(tmp_path, JOB.with_name("generated_jobs.py"), *map(str, seeds))
    drifts = 0
    for traces in (tmp_path / str(seed) for seed in seeds):
        really = {f"program.{name}" for name in drifted(traces)}
        really |= drifted(traces)  # Before Python 3.12, names lack that of their variable.
        drifts += bool(really)
        measured = findings(traces)
        assert bool(measured) == bool(really) and named(measured) <= really, (traces, measured)
        # The dataflow alone raises no false alarm. It loses track only of gathered gradients.
        traced = findings(edited(traces, r'("parameter":"[\w.]*whole.*),"digest":\d+', r"\1"))
        assert named(traced) <= really and len(traced) <= len(really), (traces, traced)
        if "allgather" not in (traces / "rank-0.notes").read_text():
            assert bool(traced) == bool(really), traces
    assert len(seeds) / 6 < drifts < len(seeds) * 5 / 6


@pytest.mark.parametrize(
    ("name", "is_dry"),
    [
        *((name, False) for name in ["zero", *NEED_ET_RECORD]),
        ("by_hand:seeds", True),
        *(
            pytest.param(*each, marks=LONG)
            for each in [
                *((name, False) for name in ["two_optimizers:bypass", "later", *HEALTHY]),
                *((name, True) for name in HEALTHY if name != "hooks:power_sgd"),
                *((name, True) for name in ("ddp:no_sync", "ddp:reset", "tensor_parallel:dropout")),
            ]
        ),
    ],
)
def test_et_record_follows_a_step_to_the_next(recorded, name, is_dry):
    options = {"flags": ["--dry-run", "--world-size=4"]} if is_dry else {"ranks": 4}
    traces = recorded(JOB, name, **options)[0]
    expected = [BUGS[name]] if name in BUGS else []
    found = findings(traces)
    assert {each.rule for each in found} == {rule for rule, _ in expected}
    assert all(text in found[0].message for _, text in expected), found
    assert is_dry or bool(drifted(traces.with_name(name))) == bool(expected)


def test_a_recording_of_all_steps_is_checked_though_the_model_is_gone(recorded):
    traces = recorded(JOB, "two_optimizers:bypass", flags=["--steps=all"], ranks=4)[0]
    assert [each.rule for each in findings(traces)] == ["SYNC-001"]


@LONG
def test_values_are_followed_through_compiled_graphs(tmp_path):
    launch(tmp_path, JOB, "--blocks", "compiled", "compiled:bypass")
    assert findings(without_values(tmp_path / "compiled")) == []
    found = findings(without_values(tmp_path / "compiled:bypass"))
    assert found and named(found) <= drifted(tmp_path / "compiled:bypass")


CHANGES = {
    "clips": "rank 0 changes `0.weight` or its gradient",
    "late_no_sync": "have changed `0.weight` in different ways by the end of step 9",
    "evaluates": None,
    "clips_view": "rank 0 changes `0.weight` or its gradient",
    "clamps": "rank 1 changes `0.weight` or its gradient",
    "loads": "have changed `0.weight` in different ways by the end of the recorded step",
    "loads_first": None,
    "loads_and_broadcasts": None,
    "logs": None,
    "sends_state": None,
    "reloads": None,
    "reverts": "have changed `0.weight` in different ways by the end of step",
    "reverts_all": None,
    "others_load": None,
    "flattens": None,
}
CHANGING_JOB = JOB.with_name("one_rank_changes.py")


@pytest.mark.parametrize(
    "change", [pytest.param(each, marks=[LONG] * (at >= 3)) for at, each in enumerate(CHANGES)]
)
def test_a_dry_run_sees_what_only_one_rank_changes(dry_run, line_of, change):
    traces = dry_run(CHANGING_JOB, change, size=2, flags=["--check-steps=10"])[0]
    certificate = et_replay.certify(traces, level="static")
    assert certificate.verdict == ("incomplete" if CHANGES[change] else "certified"), certificate
    if CHANGES[change]:
        (finding,) = findings(traces)
        assert finding.rule == "SYNC-006" and CHANGES[change] in finding.message
    if change.startswith("cl"):
        assert finding.source.line == line_of(CHANGING_JOB.name, f"# {change.partition('_')[0]}")


@LONG
@pytest.mark.parametrize(("step", "verdict"), [(4, "certified"), (7, "incomplete")])
def test_a_checkpoint_of_gpu_tensors_keeps_their_history(dry_run, step, verdict):
    script = f"""import torch, torch.distributed as dist
dist.init_process_group("nccl")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(300, 300, device="cuda"))
optimizer = torch.optim.AdamW(model.parameters())
for step in range(1, 12):
    model(torch.randn(8, 300, device="cuda")).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    if step == 4 and dist.get_rank() == 0:
        torch.save([model.state_dict(), optimizer.state_dict()], "best.pt")
    if step == {step} and dist.get_rank() == 0:
        for owner, state in zip((model, optimizer), torch.load("best.pt")):
            owner.load_state_dict(state)"""
    traces = dry_run("-c", script, size=2, flags=["--check-steps=10"])[0]
    assert et_replay.certify(traces, level="static").verdict == verdict


@LONG
@pytest.mark.parametrize("change", CHANGES)
def test_those_changes_are_the_ones_that_make_a_real_job_drift(recorded, change):
    traces = recorded(CHANGING_JOB, change, ranks=2)[0]
    assert traces.with_name("drifts").read_text() == str(bool(CHANGES[change]))
    assert {each.rule for each in findings(traces)} == ({"SYNC-001"} if CHANGES[change] else set())
