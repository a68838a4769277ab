"""What the tests on the stand-ins share."""

import sys

import et_replay

# A script's text follows these, and runs on two ranks.
TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
TORCHRUN += ["--nproc-per-node=2", "--no-python", sys.executable, "-c"]
JOIN = """import os, torch, torch.distributed as dist, et_replay
rank = int(os.environ["RANK"])
torch.cuda.set_device(rank)
dist.init_process_group("nccl")
"""


def assert_all_ran(traces, flags=()):
    """The stand-ins compute nothing, which alone keeps the job from being certified."""
    certificate = et_replay.certify(traces, flags=flags)
    rules = {each.rule for each in certificate.findings if each.severity != "warning"}
    assert rules == {"REPLAY-021"}, certificate.findings
    return certificate


def flops_of(traces):
    return sum(op.flops for op in et_replay.load(traces).operators if op.rank == 0)
