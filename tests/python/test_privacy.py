"""Secrets are planted in a job, and looked for in every file of its recording."""

import json
import re

import pytest
import torch
from torch import nn

import et_replay

TOKENS = [41_777, 38_123, 45_679, 33_331]
VOCABULARY, WIDTH = 50_000, 4


def text_of(folder):
    return "".join(file.read_text() for file in folder.rglob("*") if file.is_file())


def numbers_in(folder):
    """All but ids, times and the like, which could equal a token by chance."""
    nodes = json.loads((folder / "rank-0.json").read_text())["nodes"]
    values = [[node[side]["values"] for side in ("inputs", "outputs")] for node in nodes]
    notes = (folder / "rank-0.notes").read_text().splitlines()
    inputs = [line for line in notes if line.startswith('{"inputs"')]
    return set(map(int, re.findall(r"\d+", f"{values}{inputs}")))


USES = {
    "item": lambda table, token: table(token) if token.item() else None,
    "row": lambda table, token: table.weight[int(token)].unsqueeze(0)[:, 1:].sum().backward(),
    "row by tensor": lambda table, token: table.weight[token] + 1,
    "row from a list": lambda table, token: table.weight[token.tolist()] + 1,
    "penalty": lambda _, token: torch.zeros(1, VOCABULARY).__setitem__((0, token.tolist()), -1.0),
    "store": lambda _, token: torch.zeros(8, dtype=torch.long).__setitem__(3, token.tolist()),
    "full": lambda table, token: table(torch.full((1, 1), token.tolist())),
    "compare": lambda _, token: torch.arange(8) == token.item(),
    "count": lambda _, token: (torch.arange(8) == token.tolist()).sum(),
    "slice": lambda table, token: table.weight[token : token + 1].sum().backward(),
    "narrow": lambda table, token: table.weight.narrow(0, token.tolist(), 1) + 1,
    "as a float": lambda _, token: torch.ones(2).fill_(float(token.item())) * float(token.item()),
    "add": lambda _, token: torch.arange(8) + token.item(),
    "one_hot": lambda _, token: nn.functional.one_hot(token, VOCABULARY),
    "max_norm": lambda table, token: nn.functional.embedding(
        token[None], table.weight, max_norm=0.1
    ),
}


@pytest.mark.parametrize("use", USES)
def test_token_ids_are_not_kept_and_the_job_still_replays(tmp_path, use):
    table, tokens = nn.Embedding(VOCABULARY, WIDTH), torch.tensor(TOKENS)
    with et_replay.record(tmp_path):
        for token in tokens:
            USES[use](table, token)
    secrets = {
        token * stride + start for token in TOKENS for stride in (1, WIDTH) for start in (0, 1)
    }
    assert not secrets & numbers_in(tmp_path)
    certificate = et_replay.certify(tmp_path)
    assert certificate, certificate


def test_save_integers_keeps_what_item_read(tmp_path):
    with et_replay.record(tmp_path, save_integers=True):
        torch.tensor(TOKENS[0]).item()
    assert TOKENS[0] in numbers_in(tmp_path)


def test_renumbered_rows_overlap_as_the_jobs_did(tmp_path):
    table = torch.zeros(VOCABULARY, WIDTH)
    with et_replay.record(tmp_path):
        for token in [*TOKENS, TOKENS[1]]:
            table[token].neg_()
    nodes = json.loads((tmp_path / "rank-0.json").read_text())["nodes"]
    offsets = [node["inputs"]["values"][0][2] for node in nodes if node["name"] == "aten::neg_"]
    assert offsets == [0, WIDTH, 2 * WIDTH, 3 * WIDTH, WIDTH]


LABELS = """
secret | a secret café | SecretBackward0 | gloo:secret | nccl:secret | FSDP::secret
FSDP::pre_forward (secret) | FullyShardedDataParallel._secret | Optimizer.step#Adam.secret
Optimizer.step#Secret.step | Torch-Compiled Region: secret | ## Call CompiledFxGraph secret ##
torch::autograd::secret | torch::distributed::secret | triton_secret | secret (dynamo_timed)
enumerate(DataLoader)#_SecretDataLoaderIter.__next__ | autograd::engine::evaluate_function: SecretBackward0
record_param_comms | ## process_group:init ## | [pytorch|profiler|execution_trace|thread] secret
"""
PLANTED = f"""
import re, torch, torch.distributed as dist, et_replay
dist.init_process_group("gloo")
group = dist.new_group([0, 1], group_desc="secret_group")

@torch.library.custom_op("lib::load", mutates_args=())
def load(x: torch.Tensor, path: str) -> torch.Tensor:
    return x.clone()
load.register_fake(lambda x, path: torch.empty_like(x))

class SecretBackward0(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x, text: x * 2)
    backward = staticmethod(lambda ctx, gradient: (gradient, None))

class SecretModel(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.secret_layer = torch.nn.Linear(4, 4)
    def forward(self, x):
        return SecretBackward0.apply(self.secret_layer(x), "secret text")

class SecretOptimizer(torch.optim.SGD):
    pass

model, x = SecretModel(), torch.ones(4)
optimizer = SecretOptimizer(model.parameters())
compiled = torch.compile(lambda x: load(x, "/secret/in/graph"))
open("secret.bin", "wb").write(bytes(16))
for _ in range(3):
    optimizer.zero_grad()
    for label in re.split(r" \\| |\\n", {LABELS.strip()!r}):
        with torch.profiler.record_function(label, "secret café"):
            torch.nn.functional.gelu(x, approximate="tanh")
    load(x, "/secret/path")
    compiled(x)
    torch.from_file("secret.bin", size=4)
    torch._assert_async(x[0] > 0, "secret message")
    model(x).sum().backward()
    dist.all_reduce(x, group=group)
    optimizer.step()
dist.destroy_process_group()
"""


@pytest.mark.parametrize("is_dry", [pytest.param(False, marks=pytest.mark.long), True])
def test_anonymize_keeps_only_what_is_on_its_list(recorded, tmp_path, is_dry):
    (tmp_path / "secret_script.py").write_text(PLANTED)
    flags = ["--anonymize", *(["--dry-run", "--world-size=2"] if is_dry else [])]
    traces, _ = recorded("secret_script.py", flags=flags, ranks=1 if is_dry else 2)
    text = text_of(traces)
    assert not re.findall(r".{0,40}(?:secret|caf|\.py\b).{0,20}", text, re.IGNORECASE)
    for kept in ('"tanh"', "AddmmBackward0", "AccumulateGrad", "default_pg", '"nodes":[{"schema"'):
        assert kept in text
