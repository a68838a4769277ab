import os

import torch.distributed as dist


def create(store, rank, size, timeout):
    with open(os.environ["CALL_LOG"], "a") as file:
        print(rank, size, file=file)
    return dist.ProcessGroupGloo(store, rank, size, timeout)


dist.Backend.register_backend("logged", create, devices=["cpu"])
