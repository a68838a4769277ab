"""Jobs with kernels of their own: kernel_jobs.py JOB FOLDER. A replay imports it for `keep`."""

import os
import sys
from pathlib import Path

import torch

import et_replay


@torch.library.custom_op("witness::keep", mutates_args=())
def keep(x: torch.Tensor) -> torch.Tensor:
    torch.save(x, os.environ["WITNESS"])
    return x.clone()


def triton_job():
    sys.path.append(str(Path(__file__).parents[2] / "bench"))
    from row_sums import row_sums

    def step():
        sums = torch.empty(6)
        row_sums[lambda given: (6,)](torch.arange(60.0), sums, 10, block=16)
        keep(sums)

    return step


def dlrm_job():
    from torch.distributed.optim import _apply_optimizer_in_backward
    from torchrec import EmbeddingBagCollection, EmbeddingBagConfig, KeyedJaggedTensor
    from torchrec.distributed.model_parallel import DistributedModelParallel
    from torchrec.models.dlrm import DLRM

    torch.distributed.init_process_group("gloo")
    heights = {"a": 1000, "b": 50000, "c": 300, "d": 7000}
    tables = [
        EmbeddingBagConfig(name=name, embedding_dim=32, num_embeddings=rows, feature_names=[name])
        for name, rows in heights.items()
    ]
    model = DLRM(EmbeddingBagCollection(tables, device=torch.device("meta")), 13, [32], [64, 1])
    _apply_optimizer_in_backward(torch.optim.Adagrad, model.sparse_arch.parameters(), {"lr": 0.1})
    model = DistributedModelParallel(model, device=torch.device("cpu"))

    def step():
        lengths = torch.randint(1, 5, (4 * 256,))
        ids = torch.randint(300, (int(lengths.sum()),))
        features = KeyedJaggedTensor(list(heights), ids, lengths=lengths)
        model(torch.randn(256, 13), features).sum().backward()

    return step


if __name__ == "__main__":
    step = globals()[f"{sys.argv[1]}_job"]()
    step()
    with et_replay.record(sys.argv[2]):
        step()
